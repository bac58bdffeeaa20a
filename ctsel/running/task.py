"""A worker's side of the cohort loop: one job on one scan, and the rows that it leaves."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctsel.detection.diffuse import worst_slices
from ctsel.detection.findings import Finding as Detected
from ctsel.detection.findings import Findings
from ctsel.errors import PluginError, ScanError, is_expected
from ctsel.pipeline.cache import Cache
from ctsel.pipeline.compressed import Compressed
from ctsel.pipeline.workspace import Workspace
from ctsel.scans.scan import Scan
from ctsel.store.rows import Finding, Result, RunRow, Slice, Tables
from ctsel.store.wording import WORTH_NAMING


@dataclass
class Rows:
    """What one scan adds to one run."""

    run: RunRow = field(default_factory=RunRow)
    result: Result = field(default_factory=Result)
    tables: Tables = field(default_factory=Tables)

    def compression(self, compressed: Compressed) -> None:
        span, none = compressed.span, [None] * len(compressed)
        self.result |= {"range_start": span.start, "range_stop": span.stop}
        self.result["lungs_found"] = compressed.lungs_found
        if compressed.encoder:
            self.run["encoder"] = compressed.encoder
        indices, positions = compressed.indices or none, compressed.positions_mm or none
        reasons, marks = compressed.reasons or none, compressed.marks or none
        self.tables["slices"] = [
            Slice(
                slice_index=indices[i],
                position_mm=positions[i],
                place=place,
                reason=reasons[i],
                mark=marks[i],
            )
            for i, place in enumerate(compressed.places)
        ]

    def detection(self, scan: Scan, found: Findings) -> None:
        images = scan.image_numbers() if found.findings else []
        self.result |= {"opacity": found.opacity, "worst_slices": (worst := worst_slices(found))}
        pictured = {round(row["place"]) for row in self.tables.get("slices", ())} | {*dict(worst)}
        self.tables["findings"] = [
            Finding(
                probability=one.probability,
                kind=one.kind,
                slice_index=one.slice_index,
                image=images[one.slice_index],
                row=one.row,
                column=one.column,
                position_mm=one.position_mm,
                diameter_mm=one.diameter_mm,
                volume_ml=one.volume_ml,
                mean_hu=one.mean_hu,
                side=one.side,
                outline=_borders(one, one.slice_index),
                sections={
                    str(index): borders
                    for index in sorted(pictured - {one.slice_index})
                    if one.probability >= WORTH_NAMING and (borders := _borders(one, index))
                },
            )
            for one in found.findings
        ]


def _borders(finding: Detected, index: int) -> list[list[list[float]]]:
    return [border.round(1).tolist() for border in finding.contours(index)]


@dataclass
class Record(Rows):
    """The rows for the command's own run, and for each of its cells by run id."""

    cells: dict[int, Rows] = field(default_factory=lambda: defaultdict(Rows))
    key: str | None = None
    value: Any = None


Job = Callable[[Workspace, Record], Any]


@dataclass(frozen=True)
class Task:
    scan: Scan
    job: Job
    cache: Cache
    device: str
    done: Result | None = None
    """The scan's result in an interrupted run."""


def work(task: Task) -> Record | ScanError | None:
    """None if the result stands already. An error that would meet every scan is raised."""
    workspace, record = Workspace(task.scan, task.cache, task.device), Record()
    try:
        unchanged = (done := task.done) and done["fingerprint"] == workspace.fingerprint
        if done and unchanged and Path(done["output"] or "").exists():
            return None
        record.value = task.job(workspace, record)
        record.result["fingerprint"] = workspace.fingerprint
        record.result["findings"] = workspace.source.inferred() or None
        if workspace.detected:
            record.detection(workspace.scan, workspace.findings)
        record.key = workspace.scan.key
    except (ScanError, PluginError) as error:
        return ScanError(str(error))
    except Exception as error:
        if is_expected(error):
            raise
        return ScanError(f"it met an unexpected {type(error).__name__}: {error}")
    if workspace.device_used != "cpu":
        record.run["device"] = workspace.device_used
    if workspace.weights_hashes:
        record.run["weights_hash"] = " ".join(sorted(set(workspace.weights_hashes.values())))
    seconds = workspace.stopwatch.seconds
    record.tables["timings"] = [{"stage": stage, "seconds": s} for stage, s in seconds.items()]
    return record
