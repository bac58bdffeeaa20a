"""The radiologist's worklist. Its last column is theirs to fill in."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ctsel.digest import digest
from ctsel.exports.spreadsheet import write_csv
from ctsel.store.rows import Finding, ScanRow
from ctsel.store.wording import leading

HEADER = [
    *("rank", "scan", "patient", "decision", "probability", "finding", "reason", "key_slices"),
    *("series_uid", "path", "note", "ticket", "read"),
]


def write_worklist(
    path: Path, scans: Iterable[ScanRow], findings: Mapping[int, list[Finding]], note: str | None
) -> None:
    """Those of a run's scans that have a decision, the most urgent first."""
    lines = (line(scan, findings[scan["scan_id"]], note) for scan in scans if scan["rank"])
    write_csv(path, HEADER, sorted(lines))


def ticket(scan: ScanRow) -> str:
    """Leads an answer back to its run and its scan. No spreadsheet takes it for a number."""
    return f"run{scan['run_id']}-{seal(scan)}"


def seal(scan: ScanRow) -> str:
    """Differs for another scan, also one that has come to lie at the same path."""
    return digest([scan["key"], scan["name"], scan["path"]], 12)


def shown_probability(scan: ScanRow) -> float | None:
    return scan["probability"] and round(scan["probability"], 4)


def line(scan: ScanRow, findings: list[Finding], note: str | None) -> list[object]:
    shown = {**scan, "scan": scan["name"], "read": scan["answer"], "ticket": ticket(scan)}
    shown |= {"finding": leading(findings, scan["opacity"]), "note": note}
    shown["probability"] = shown_probability(scan)
    shown["key_slices"] = " ".join(map(str, scan["key_slices"] or ()))
    return [shown[column] for column in HEADER]
