"""A recorded run's scans, found again on disk."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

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
    found: list[Scan]
    """What lies at its path today."""

    def scan(self, *, untouched: bool = False) -> Scan:
        """The scan that the run saw. UIDs outlive an edit of the pixels, which `untouched` sees."""
        scan = next((scan for scan in self.found if scan.key == self.row["key"]), None)
        if scan is None or (untouched and scan.source.fingerprint() != self.row["fingerprint"]):
            raise ScanError(
                f"{self.row['path']} has moved or changed since run {self.row['run_id']}."
            )
        return replace(scan, id=self.row["name"])


def scans_by_path(
    session: Session, run: Run, found: Sequence[Scan] | None = None
) -> dict[str, list[Scan]]:
    """What lies under the run's paths today, unless that has just been `found`."""
    if found is None:
        cohort = Cohort.recorded(run.row["options"]).existing()
        found = cohort.find(session) if cohort.paths else ()
    at_path = defaultdict(list)
    for scan in found:
        at_path[str(scan.path)].append(scan)
    return at_path


def recorded_scans(session: Session, run: Run) -> Iterator[RecordedScan]:
    at_path, kept = scans_by_path(session, run), by_scan(run, "slices")
    for row in scan_rows(run, "predictions"):
        if slices := kept[row["scan_id"]]:
            yield RecordedScan(row, slices, at_path[row["path"]])
