"""A worker's side of `triage --export`. It imports no database code."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctsel.errors import DISK_ERRORS, ScanError
from ctsel.exports.folder import unfit, write_exports
from ctsel.exports.screened import Screened, Verdict
from ctsel.pipeline.workspace import Workspace
from ctsel.running.jobs import screen_scan
from ctsel.running.task import Record, Rows
from ctsel.screening.model import Model
from ctsel.screening.thresholds import Band
from ctsel.store.rows import Finding, ScanRow, Slice

SAME_PROBABILITY = 0.005  # another processor rounds otherwise


@dataclass(frozen=True)
class Exporter:
    formats: Sequence[str]
    folder: Path
    scratch: Path
    """The run's own hidden folder in `folder`, so that a killed run's leftovers are known."""
    note: str | None

    def __call__(
        self, workspace: Workspace, verdict: Verdict
    ) -> tuple[Path | None, dict[str, str]]:
        """The scan's folder, and by format why it failed."""
        scan, rows = workspace.scan, Rows()
        if not (formats := [format for format in self.formats if not unfit(format, scan)]):
            return None, {}
        rows.detection(scan, found := workspace.findings)
        workspace.detected = verdict.used_detector  # an export changes nothing in the record
        screened = Screened(scan, verdict._replace(note=self.note), found, rows.tables["findings"])
        with workspace.stopwatch("export"):
            return write_exports(screened, formats, self.folder, self.scratch)


def screen_and_export(
    exporter: Exporter, band: Band, model: Model, workspace: Workspace, record: Record
) -> None:
    """An export that fails costs no prediction. It is tried again, and reported, after the run."""
    screen_scan(model, workspace, record)
    (row,) = record.tables["predictions"]
    probability, kept = float(row["probability"] or 0), _nearest(record.tables["slices"])
    decided = band.verdict(probability, row["doubt"], model.judge.caution)
    verdict = Verdict(*decided, probability, model.network.sha256, kept, workspace.detected)
    try:
        folder, faults = exporter(workspace, verdict)
    except Exception as error:
        if getattr(error, "errno", None) in DISK_ERRORS:
            raise
    else:
        record.result["output"] = str(folder) if folder and not faults else None


class Decided(NamedTuple):
    """A scan as a run has recorded it."""

    row: ScanRow
    slices: list[Slice]
    findings: list[Finding]
    model: str


def export_decided(
    exporter: Exporter, decided: Decided, workspace: Workspace, _: Record
) -> tuple[Path | None, dict[str, str]]:
    """Its findings come from the cache, if they are still there."""
    row, slices, findings, model = decided
    if workspace.fingerprint != row["fingerprint"]:
        raise ScanError("it has changed since it was screened. Screen it again.")
    if used_detector := row["opacity"] is not None:
        then = [one["probability"] for one in findings]
        now = [one.probability for one in workspace.findings.findings]
        if len(then) != len(now) or not np.allclose(then, now, atol=SAME_PROBABILITY):
            raise ScanError("the detector has changed since it was screened. Screen it again.")
    said = str(row["decision"]), row["reason"], float(row["probability"] or 0)
    return exporter(workspace, Verdict(*said, model, _nearest(slices), used_detector))


def _nearest(slices: Sequence[Slice]) -> list[int]:
    return [round(row["place"]) for row in slices]
