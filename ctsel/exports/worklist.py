"""The radiologist's worklist. Its last column is theirs to fill in."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ctsel.exports.spreadsheet import write_csv

HEADER = ["rank", "scan", "decision", "probability", "reason", "key_slices", "path", "read"]


def write_worklist(path: Path, scans: Iterable[Mapping[str, Any]]) -> None:
    """Those of a run's scans that have a decision, the most urgent first."""
    write_csv(path, HEADER, sorted(_line(scan) for scan in scans if scan["rank"]))


def _line(scan: Mapping[str, Any]) -> list[Any]:
    probability = scan["probability"] and round(scan["probability"], 4)
    key_slices = " ".join(map(str, scan["key_slices"] or ()))
    shown = {**scan, "scan": scan["name"], "read": scan["answer"]}
    shown |= {"probability": probability, "key_slices": key_slices}
    return [shown[column] for column in HEADER]
