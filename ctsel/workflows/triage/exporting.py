"""A triage run's exports: where they go, those that are still owed, and the record of both."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ctsel.exports.folder import unfit
from ctsel.exports.formats import marked_folder
from ctsel.files import unused
from ctsel.running.exporting import Decided, Exporter, export_decided
from ctsel.running.progress import progress
from ctsel.running.revisiting import scans_by_path
from ctsel.running.session import Session
from ctsel.running.task import Record, Task, work
from ctsel.scans.scan import Scan
from ctsel.store.queries import by_scan, scan_rows
from ctsel.store.rows import NotExported, ScanRow
from ctsel.store.runs import Run


def exporter_of(
    session: Session, formats: Sequence[str], folder: Path | None, note: str | None, run: Run
) -> Exporter:
    if folder is None:  # Another database's run of this number may have decided otherwise.
        own = Path(run.details.get("exports") or unused(Path(f"exports-{run.id}")))
        # Left empty and unmarked among the scans, it would pass for a patient without one.
        folder = marked_folder(own)
    folder = folder.absolute()
    run.note(exports=str(folder))
    if (scratch := folder / f".ctsel-partial-{run.name}") not in session.leftovers:
        session.leftovers.append(scratch)
    return Exporter(formats, folder, scratch, note)


def export_rest(
    session: Session, run: Run, exporter: Exporter, found: Sequence[Scan] | None
) -> None:
    """Export each decided scan that its own job did not. `found` saves a search for the scans."""
    rows = [r for r in scan_rows(run, "predictions", "decisions") if r["probability"] is not None]
    at_path, slices = scans_by_path(session, run, found), by_scan(run, "slices")
    findings, model = by_scan(run, "findings"), run.details.get("model_sha256", "")
    owed, problems = list[tuple[ScanRow, Task]](), list[NotExported]()

    def note(row: ScanRow, format: str, reason: str, *, failed: bool = True) -> None:
        problems.append(
            NotExported(
                id=row["name"], path=row["path"], format=format, reason=reason, failed=failed
            )
        )

    for row in rows:
        if (scan := _same_scan(row, at_path[row["path"]])) is None:
            for format in exporter.formats:
                note(row, format, "it has moved or changed since it was screened. Screen it again.")
            continue
        lacking = {format: why for format in exporter.formats if (why := unfit(format, scan))}
        for format, why in lacking.items():
            note(row, format, f"{why}.", failed=False)
        if not row["output"] and len(lacking) < len(exporter.formats):
            decided = Decided(row, slices[row["scan_id"]], findings[row["scan_id"]], model)
            job = partial(export_decided, exporter, decided)
            owed.append((row, Task(scan, job, session.cache, session.device)))
    outcomes = session.workers.map(work, [task for _, task in owed])
    with progress("Exporting", len(owed)) as advance:
        for (row, task), outcome in zip(owed, outcomes, strict=True):
            if isinstance(outcome, Record):
                folder, faults = outcome.value
                run.database.update(
                    "results", {"output": folder}, run_id=run.id, scan_id=row["scan_id"]
                )
            else:
                faults = {f: str(outcome) for f in exporter.formats if not unfit(f, task.scan)}
            for format, why in faults.items():
                note(row, format, why)
            advance()
    run.note(not_exported=problems)
    shutil.rmtree(exporter.scratch, ignore_errors=True)
    session.leftovers.remove(exporter.scratch)


def _same_scan(row: ScanRow, there: Sequence[Scan]) -> Scan | None:
    """One file is one scan, whose content a worker will check; a folder may hold several."""
    fitting = [scan for scan in there if scan.format == row["format"]]
    if len(fitting) > 1 or row["format"] == "dicom":
        fitting = [scan for scan in fitting if scan.key == row["key"]]
    fitting.sort(key=lambda scan: scan.patient_id != row["patient_id"])  # two may share their UIDs
    return replace(fitting[0], id=row["name"]) if fitting else None
