"""Write a run's page."""

import io
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from ctsel.errors import ScanError, UsageError
from ctsel.exports.spreadsheet import write_rows
from ctsel.exports.worklist import ticket
from ctsel.files import replacing, unused
from ctsel.reports.figures import room_for
from ctsel.reports.page import Entry, page
from ctsel.reports.pictures import Evidence
from ctsel.running.illustrating import Subject, illustrate
from ctsel.running.progress import progress
from ctsel.running.revisiting import RecordedScan, recorded_scans
from ctsel.running.session import Session
from ctsel.store.queries import by_scan, scan_rows
from ctsel.store.rows import Finding, ScanRow, is_triage, picked
from ctsel.store.runs import Run
from ctsel.store.summary import summary
from ctsel.store.wording import leading

OWN_PAGE = b"<title>ctsel run "
SHOWN = ("rank", "path", "patient", "decision", "probability", "reason", "label", "fold")


def report(session: Session, run_id: int | None, out: Path | None) -> Path:
    run = session.earlier_run(run_id, lambda _: True, "anything to report")
    path = out or Path(f"report-{run.id}.html")
    if path.exists() and not (path.is_file() and OWN_PAGE in path.read_bytes()):
        if out:
            raise UsageError(f"{out} exists and is no report. Choose another --out.")
        path = unused(path)
    entries = [] if run.children() else _entries(session, run)
    epochs = Run(run.database, run.row["source_id"] or run.id).select("epochs")
    with replacing(path) as partial_file:
        partial_file.write_text(page(summary(run), run.row, epochs, entries), encoding="utf-8")
    return path


def _entries(session: Session, run: Run) -> list[Entry]:
    """The most urgent first."""
    rows = scan_rows(run, "predictions", "decisions", "reads")
    rows = [row for row in rows if row["status"] == "done" or row["decision"]]
    rows.sort(key=lambda row: row["rank"] or float("inf"))
    findings, drawn = by_scan(run, "findings"), {}
    if run.select("slices"):
        drawn = dict(_drawn(session, run, findings))
    takes_reads = is_triage(run.row)
    return [
        _entry(row, findings[row["scan_id"]], takes_reads) | drawn.get(row["scan_id"], {})
        for row in rows
    ]


def _entry(row: ScanRow, findings: list[Finding], takes_reads: bool) -> Entry:
    entry: Entry = picked(row, *SHOWN) | {"id": row["name"], "recorded": row["answer"]}
    entry["finding"] = leading(findings, row["opacity"]) or None
    if not row["decision"]:
        entry["n_slices"] = row["n_slices"]
    elif takes_reads:
        entry |= {"ticket": ticket(row), "line": _line(row)}
    return entry


def _line(row: ScanRow) -> str:
    """The ticket is first, and names stay on one line: none can pass for a comment or a row."""
    names = [re.sub(r"[\r\n]", " ", name) for name in (row["name"], row["path"])]
    write_rows(text := io.StringIO(), [ticket(row), *names], [])
    return text.getvalue().removesuffix("\r\n")


def _drawn(
    session: Session, run: Run, findings: Mapping[int, list[Finding]]
) -> Iterator[tuple[int, Entry]]:
    scans = list(recorded_scans(session, run))
    if run.row["method"] == "focus":
        _quantify_doubt(scans)
    subjects = (
        Subject(s.found, s.row["key"], Evidence.of(s.row, s.slices, findings[s.row["scan_id"]]))
        for s in scans
    )
    outcomes = session.workers.map(partial(illustrate, room_for(len(scans))), subjects)
    with progress("Drawing", len(scans)) as advance:
        for scan, outcome in zip(scans, outcomes, strict=True):
            failed = isinstance(outcome, ScanError)
            figures, notes = ({}, [f"No picture: {outcome}"]) if failed else outcome
            yield scan.row["scan_id"], Entry(figures=figures, notes=notes)
            advance()


def _quantify_doubt(scans: list[RecordedScan]) -> None:
    """Release 0.1.0 recorded "possibly" for a probability under a half."""
    for row in (row for scan in scans for row in scan.slices):
        row["reason"] = row["reason"] and re.sub("^possibly (.*)", r"\1, p < 0.5", row["reason"])
