"""A recorded run's scans, found again on disk."""

from collections.abc import Iterator
from dataclasses import dataclass

from ctsel.errors import ScanError
from ctsel.running.cohort import Cohort
from ctsel.running.session import Session
from ctsel.scans.scan import Scan
from ctsel.store.queries import by_scan, scan_rows
from ctsel.store.rows import ScanRow, Slice
from ctsel.store.runs import Run


@dataclass(frozen=True)
class RecordedScan:
    row: ScanRow
    slices: list[Slice]
    found: Scan | None

    def scan(self) -> Scan:
        """The scan, if it is still what the run saw."""
        # UIDs outlive an edit of the pixels, so the key alone would not tell.
        if self.found is None or self.found.source.fingerprint() != self.row["fingerprint"]:
            raise ScanError(
                f"{self.row['path']} has moved or changed since run {self.row['run_id']}."
            )
        return self.found


def recorded_scans(session: Session, run: Run) -> Iterator[RecordedScan]:
    cohort, kept = Cohort.recorded(run.row["options"]).existing(), by_scan(run, "slices")
    on_disk = {(s.id, str(s.path)): s for s in (cohort.find(session) if cohort.paths else ())}
    for row in scan_rows(run, "predictions"):
        if slices := kept[row["scan_id"]]:
            yield RecordedScan(row, slices, on_disk.get((row["name"], row["path"])))
