"""A screened series' DICOM exports, into the outbox: once for each state of the series."""

import shutil
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from ctsel.digest import digest
from ctsel.exports.folder import REPORT, unfit
from ctsel.pacs.outbox import Outbox
from ctsel.running.exporting import Decided, Exporter, export_decided
from ctsel.running.progress import say
from ctsel.running.session import Session
from ctsel.running.task import Record, Task, work
from ctsel.scans.scan import Scan
from ctsel.store.queries import scan_rows
from ctsel.store.rows import ScanRow
from ctsel.store.runs import Run
from ctsel.workflows.watch.ledger import Ledger


class Returning:
    def __init__(
        self, session: Session, run: Run, ledger: Ledger, outbox: Outbox, note: str | None
    ) -> None:
        self.session, self.run, self.ledger, self.outbox = session, run, ledger, outbox
        folder = outbox.waiting.with_name("exporting")
        self.exporter = Exporter(["dicom"], folder, folder / ".partial", note)

    def queue(self, names: Iterable[str], scans: Mapping[str, Scan]) -> None:
        """Of these names, withdraw what is outdated and unsent, and add what `scans` lack."""
        shutil.rmtree(self.exporter.folder, ignore_errors=True)  # a killed watcher's
        tables = "predictions", "decisions"
        rows = {name: row for name in names for row in scan_rows(self.run, *tables, name=name)}
        current = {name: _result(row) for name, row in rows.items() if row["status"] == "done"}
        for name in names:
            self.outbox.withdraw(set(self.ledger.results(name)) - set(current.values()))
        owed = [
            name
            for name, result in current.items()
            if name in scans and not unfit("dicom", scans[name]) and result not in self.outbox
        ]
        tasks = [self._task(scans[name], rows[name]) for name in owed]
        for name, outcome in zip(owed, self.session.workers.map(work, tasks), strict=True):
            folder, faults = outcome.value if isinstance(outcome, Record) else (None, {"": outcome})
            if faults or not folder:
                say(f"Nothing is sent for {name}: {' '.join(map(str, faults.values()))}")
            elif current[name] not in self.outbox:
                self._follow(folder / REPORT, self.ledger.results(name, current[name]))
                self.outbox.put(current[name], folder)

    def _task(self, scan: Scan, row: ScanRow) -> Task:
        slices, findings = (
            self.run.select(t, scan_id=row["scan_id"]) for t in ("slices", "findings")
        )
        decided = Decided(row, slices, findings, self.run.details["model_sha256"])  # type: ignore[arg-type]
        job = partial(export_decided, self.exporter, decided)
        return Task(scan, job, self.session.cache, self.session.device)

    def _follow(self, report: Path, results: Iterable[str]) -> None:
        """Nothing can be taken back from a PACS, so a report names those that it replaces."""
        if earlier := [f for one in results if (f := self.outbox.sent / one / REPORT).exists()]:
            from ctsel.exports.dicom.succession import name_predecessors

            name_predecessors(report, earlier)


def _result(row: ScanRow) -> str:
    """The same for the same images, also under another model or release of ctsel."""
    return digest([row["key"], row["likeness"], row["patient_id"]], 24)
