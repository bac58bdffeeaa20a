"""The rows of each table, from which the schema is made. Workers import this, and no database."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

if TYPE_CHECKING:  # `ctsel --help` imports this file
    from ctsel.screening.card import Promise, StoredBand, Validation

ENDLESS = "watch"  # the command whose run goes on whenever it is started again


class NotExported(TypedDict):
    id: str
    path: str
    format: str
    reason: str
    failed: bool  # false where such a scan never gets this format


class Details(TypedDict, total=False):
    """The JSON of `runs.details`."""

    cache: str
    workers: int | str | None
    out: str  # compress
    classes: list[str]  # runs with predictions
    labels_from: str | None
    validation: "Validation | None"
    changed: str | None
    model: str
    model_sha256: str
    features: str | None
    left_out: dict[str, int]
    confusion: list[list[int]]
    schedule: dict[str, float]  # train
    band: "StoredBand"  # triage
    decisions: dict[str, int]
    referred: float
    promise: "Promise"
    worklist: str
    caution: str | None
    exports: str
    not_exported: list[NotExported]
    plot: str  # benchmarks
    froc_plot: str
    data: str
    cores: int


class RunColumns(TypedDict, total=False):
    command: str
    status: str
    started_at: str
    finished_at: str | None
    error: str | None
    method: str | None
    m: int | None
    seed: int | None
    range: str | None
    encoder: str | None
    classifier: str | None
    device: str
    weights_hash: str | None
    options: dict[str, Any]
    versions: dict[str, str]
    details: Details
    signature: str
    process: dict[str, Any]


class RunRow(RunColumns, total=False):
    id: int
    parent_id: int | None
    source_id: int | None


class Scan(TypedDict, total=False):
    key: str | None
    name: str
    path: str
    format: str
    scanner: str
    n_slices: int
    n_rows: int
    n_columns: int


class Result(TypedDict, total=False):
    status: str
    reason: str | None
    patient: str | None
    label: str | None
    fingerprint: str
    likeness: str
    kind: str
    range_start: int
    range_stop: int
    lungs_found: bool | None
    findings: dict[str, str] | None  # what was inferred in reading it
    output: str | None
    patient_id: str | None
    person: int | None
    series_uid: str | None
    opacity: float | None  # None unless it went through the detector
    worst_slices: list[tuple[int, float]] | None  # each with the opaque share of its lung


class Slice(TypedDict):
    slice_index: int | None
    position_mm: float | None
    place: float
    reason: str | None
    mark: tuple[float, float, float] | None


class Finding(TypedDict):
    probability: float
    kind: str
    slice_index: int
    image: int
    row: float
    column: float
    position_mm: tuple[float, float, float] | None
    diameter_mm: float
    volume_ml: float
    mean_hu: float
    side: str
    outline: list[list[list[float]]]  # its closed borders in that slice, as (row, column) points
    sections: dict[str, list[list[list[float]]]] | None  # the same in other pictured slices


FINDING_FACTS = [name for name in Finding.__annotations__ if name not in ("outline", "sections")]


class Timing(TypedDict):
    stage: str
    seconds: float


class Prediction(TypedDict, total=False):
    fold: int | None
    label: str | None
    probability: float | None
    predicted: str
    key_slices: list[int] | None
    doubt: str | None
    left_out: str | None


class Lesion(TypedDict):
    lesion: str
    kind: str | None
    diameter_mm: float | None
    kept: float | None
    centred: float | None
    contrast: float | None
    found_at: NotRequired[float | None]
    found_diameter_mm: NotRequired[float | None]


class Coverage(TypedDict):
    all_kept: float | None
    outside_lungs: float | None
    false_findings: NotRequired[list[float] | None]


class Tables(TypedDict, total=False):
    """What a job may leave of one scan, beside its result."""

    slices: list[Slice]
    findings: list[Finding]
    timings: list[Timing]
    predictions: list[Prediction]
    lesions: list[Lesion]
    coverage: list[Coverage]


class ScanRow(Scan, Result, Prediction, total=False):
    """A scan of a run, joined with its rows in other tables."""

    run_id: int
    scan_id: int
    rank: int | None
    decision: str | None
    answer: str | None


class Cell(RunRow, total=False):
    run: int
    metrics: dict[str, Any]


class ScanSummary(Scan, Prediction, total=False):
    id: str
    kind: str
    indices: list[int] | None
    lungs_found: bool | None
    patient: str | None
    decision: str
    reason: str | None
    read: str | None
    opacity: float
    findings: list[Finding]  # without their outlines


class Summary(Cell, Details, total=False):
    """A run as `--json` prints it, and what tables and pages are made from."""

    scans: list[ScanSummary]
    skipped: list[dict[str, str]]
    failed: list[dict[str, str]]
    cells: list[Cell]


def is_measured(scan: Prediction) -> bool:
    """Whether it counts in a run's figures: labelled, scored and not left out."""
    return bool(scan.get("label") and scan["probability"] is not None and not scan["left_out"])


def is_triage(run: Mapping[str, Any]) -> bool:
    """Whether its decisions stand. Those of a watch do from the start."""
    return run["command"] == ENDLESS or (run["command"], run["status"]) == ("triage", "finished")


def picked(row: Mapping[str, Any], *names: str) -> Any:
    return {name: row[name] for name in names}
