"""The one loop over a cohort. It owns the workers, the progress, the failures and the record."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ctsel.annotations.labels import Label
from ctsel.errors import ScanError
from ctsel.running.progress import progress
from ctsel.running.session import Session
from ctsel.running.task import Job, Record, Rows, Task, work
from ctsel.scans.discovery.search import Found
from ctsel.scans.problem import Problem
from ctsel.scans.scan import Scan
from ctsel.store.queries import scan_rows
from ctsel.store.rows import Result, ScanRow, picked
from ctsel.store.runs import Run
from ctsel.store.schema import PER_SCAN


class Done(NamedTuple):
    scan: Scan
    scan_id: int
    value: Any


def each_scan(
    session: Session,
    run: Run,
    found: Found,
    job_for: Callable[[Scan], Job],
    title: str,
    *,
    labels: Mapping[Scan | Problem, Label] | None = None,
    redo: bool = False,
    replaces: Sequence[ScanRow] | None = None,
) -> list[Done]:
    """Run each scan's job and commit its rows. Unless `redo`, scans done earlier are left alone.

    `found` takes the place of all that the run holds, or only of the rows that it `replaces`.
    """
    writer = _Writer(run, labels or {}, scan_rows(run) if replaces is None else replaces)
    with run.database.writing():
        writer.keep_only(found)
        if replaces is None:
            run.replace("skipped", [])
        skipped = [{"path": p.path, "reason": p.reason} for p in found.skipped]
        run.database.insert("skipped", skipped, run_id=run.id)
        run.replace("timings", [{"stage": "headers", "seconds": session.headers_s}], scan_id=None)
        for problem in found.failed:
            writer.write(problem, ScanError(problem.reason))
    tasks = (
        Task(s, job_for(s), session.cache, session.device, None if redo else writer.done(s))
        for s in found
    )
    done = []
    with progress(title, len(found)) as advance:
        for scan, outcome in zip(found, session.workers.map(work, tasks), strict=True):
            if outcome is not None:
                with run.database.writing():
                    scan_id = writer.write(scan, outcome)
                if isinstance(outcome, Record):
                    done.append(Done(scan, scan_id, outcome.value))
            advance()
    return done


class _Writer:
    def __init__(
        self, run: Run, labels: Mapping[Scan | Problem, Label], earlier: Sequence[ScanRow]
    ) -> None:
        self.run, self.database, self.labels = run, run.database, labels
        self.earlier = {(row["name"], row["path"]): row for row in earlier}

    def done(self, scan: Scan) -> Result | None:
        row, who = self.earlier.get(_address(scan)), self._who(scan)
        return row if row and row["status"] == "done" and picked(row, *who) == who else None

    def keep_only(self, found: Found) -> None:
        for address in self.earlier.keys() - set(map(_address, found)):
            self.run.forget_scan(self.earlier.pop(address)["scan_id"])

    def write(self, item: Scan | Problem, outcome: Record | ScanError) -> int:
        if isinstance(outcome, ScanError):
            outcome = Record(result={"status": "failed", "reason": str(outcome)})
        scan_id = self._scan_id(item, outcome.key)
        parts = {self.run.id: outcome, **outcome.cells}
        if earlier := self.earlier.get(_address(item)):
            # For an unchanged scan, what later steps added stands: a finished cell's predictions.
            now = scan_id, outcome.result.get("fingerprint")
            same = (earlier["scan_id"], earlier["fingerprint"]) == now
            rewritten = {"results", *(table for rows in parts.values() for table in rows.tables)}
            outdated = set(PER_SCAN) - ({"reads"} if earlier["scan_id"] == scan_id else set())
            self.run.forget_scan(earlier["scan_id"], rewritten if same else outdated)
        shared: Result = {"status": "done", **self._who(item), **outcome.result}
        for run_id, rows in parts.items():
            self._insert(run_id, scan_id, rows, shared)
        return scan_id

    def _insert(self, run_id: int, scan_id: int, rows: Rows, shared: Result) -> None:
        tables: dict[str, Any] = {"results": [shared | rows.result], **rows.tables}
        for table, content in tables.items():
            self.database.insert(table, content, run_id=run_id, scan_id=scan_id)
        if rows.run:
            self.database.update("runs", rows.run, id=run_id)

    def _who(self, item: Scan | Problem) -> Result:
        label = self.labels.get(item, Label(""))
        who = Result(patient=label.patient or item.patient or None, person=label.person)
        if isinstance(item, Scan):
            who |= {"patient_id": item.patient_id or None, "series_uid": item.series_uid or None}
        return who | {"label": label.name or None}

    def _scan_id(self, item: Scan | Problem, key: str | None) -> int:
        row: dict[str, Any] = {"key": key, "name": _address(item)[0], "path": item.path}
        if isinstance(item, Scan):
            row |= dict(zip(("n_slices", "n_rows", "n_columns"), map(int, item.shape), strict=True))
            row |= {"format": item.format, "scanner": item.scanner}
        known = self.database.select("scans", **row)
        return known[0]["id"] if known else self.database.create("scans", **row)


def _address(item: Scan | Problem) -> tuple[str, str]:
    return item.id or item.path.name, str(item.path)
