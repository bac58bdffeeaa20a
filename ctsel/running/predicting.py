"""Giving a run its predictions: from a model on new scans, or from an earlier run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ctsel.errors import UsageError
from ctsel.pipeline.workspace import Workspace
from ctsel.running.cohort import Cohort
from ctsel.running.jobs import screen_scan
from ctsel.running.labelled import Labelled, for_model
from ctsel.running.loop import each_scan
from ctsel.running.measuring import validation_of
from ctsel.running.session import Session
from ctsel.running.task import Record
from ctsel.scans.scan import Scan
from ctsel.screening import built_in
from ctsel.screening.card import Card
from ctsel.screening.model import Model, card_at
from ctsel.store.queries import scan_rows
from ctsel.store.rows import picked
from ctsel.store.runs import Run

ScreeningJob = Callable[[Model, Workspace, Record], None]

COPIED_TABLES = ("results", "skipped", "slices", "findings", "predictions")
COPIED_COLUMNS = ("method", "m", "seed", "range", "encoder", "classifier", "weights_hash")
COPIED_DETAILS = (
    "classes",
    "model",
    "model_sha256",
    "features",
    "labels_from",
    "validation",
    "changed",
)


@dataclass(frozen=True)
class Screening:
    """A model and the scans to try it on."""

    folder: Path | None
    """None for the built-in model."""
    card: Card
    model: Model
    labelled: Labelled

    @classmethod
    def of(
        cls,
        session: Session,
        cohort: Cohort,
        folder: Path | None,
        table: Path | None,
        weights: Path | None,
        *,
        need_labels: bool,
        patient: str | None = None,
    ) -> "Screening | None":
        """None where the command is to work from an earlier run."""
        if not cohort.paths and not folder and not table:
            return None
        if not cohort.paths:
            raise UsageError("To screen scans, give their PATH.")
        card = card_at(folder)
        model = Model.of(folder, card, weights=weights)
        classes = card["judge"]["classes"]
        labelled = for_model(
            session,
            cohort,
            table,
            classes,
            patient,
            need_labels=need_labels,
            any_disease=not folder,
        )
        return cls(folder and folder.absolute(), card, model, labelled)


@contextmanager
def predicting(
    session: Session,
    command: str,
    source: Screening | Run,
    options: Mapping[str, Any],
    job_of: Callable[[Run], ScreeningJob] = lambda _: screen_scan,
) -> Iterator[Run]:
    """A run that has its predictions when the block starts."""
    if isinstance(source, Run):
        options = {**source.row["options"], **options, "run": source.id}
        with session.running(command, options) as run:
            _copy(source, run)
            yield run
        return
    model, labelled = source.model, source.labelled
    options = {**labelled.options, **options}
    with running_model(session, command, source.folder, source.card, model, options) as run:
        run.note(classes=labelled.classes, labels_from=labelled.source)
        job = partial(job_of(run), model)
        each_scan(session, run, labelled.found, lambda _: job, "Screening", labels=labelled.labels)
        _label(run, source)
        yield run


@contextmanager
def running_model(
    session: Session,
    command: str,
    folder: Path | None,
    card: Card,
    model: Model,
    options: Mapping[str, Any],
) -> Iterator[Run]:
    """A run in which this model screens."""
    name = str(folder or built_in.NAME)
    settings = {**model.preparation.recipe.arguments(), "classifier": model.network.classifier}
    options = {**settings, **options, "model": name}
    with session.running(command, options, model.plugins, model.network.sha256) as run:
        run.note(
            model=name,
            model_sha256=model.network.sha256,
            features=card["features"],
            validation=card["validation"],
            changed=model.changed,
        )
        yield run


def is_original(run: Run) -> bool:
    """Whether a run made predictions of its own."""
    return run.row["source_id"] is None and bool(run.select("predictions"))


def _copy(source: Run, run: Run) -> None:
    with run.database.writing():
        for table in COPIED_TABLES:
            run.replace(table, source.select(table))
        run.database.update("results", {"output": None}, run_id=run.id)  # of other decisions
        run.update(source_id=source.id, **picked(source.row, *COPIED_COLUMNS))
        run.note(**picked(source.details, *source.details.keys() & COPIED_DETAILS))
        if source.row["command"] == "train":
            run.note(validation=validation_of(source))


def _label(run: Run, screening: Screening) -> None:
    """Give each prediction its label, and leave out of the figures what the model has seen."""
    seen = {name for names in screening.card["training_scans"] for name in names}
    patients, roots = _training_patients(run, screening.model.network.sha256)
    declared = {
        scan.id
        for scan in screening.labelled.found
        if _declares_patient(scan, screening.labelled)
        or any(root in roots for root in (scan.path, *scan.path.parents))
    }
    with run.database.writing():
        for row in scan_rows(run):
            left_out = None
            if row["key"] in seen or row["likeness"] in seen:
                left_out = "the model was trained or calibrated on them"
            elif row["name"] in declared and patients & _names(row):
                left_out = "the model was trained or calibrated on their patient"
            values = {"label": row["label"], "left_out": left_out}
            run.database.update("predictions", values, run_id=run.id, scan_id=row["scan_id"])


def _declares_patient(scan: Scan, labelled: Labelled) -> bool:
    """A folder's name stands for a patient only within its own cohort: every cohort has a `1`."""
    return bool(scan.patient_id or (scan in labelled.labels and labelled.labels[scan].patient))


def _names(result: Mapping[str, Any]) -> set[str]:
    return {name.casefold() for name in (result["patient"], result["patient_id"]) if name}


def _training_patients(run: Run, model_sha256: str) -> tuple[set[str], set[Path]]:
    """The model's patients and folders, if this database saw it trained."""
    for row in run.database.select("runs", command="train"):
        if row["details"].get("model_sha256") == model_sha256:
            results = Run(run.database, row["id"]).select("results", status="done")
            roots = set(map(Path, row["options"]["paths"]))
            return {name for result in results for name in _names(result)}, roots
    return set(), set()
