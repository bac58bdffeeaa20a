"""A radiologist's answers, matched to the scans of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ctsel.annotations.matching import Matcher, unmatched
from ctsel.annotations.tables import SCAN_COLUMN, TableRow, read_table
from ctsel.errors import UsageError
from ctsel.store.rows import ScanRow

WORDS = {
    **dict.fromkeys(["negative", "neg", "normal", "healthy", "no", "false", "0"], "negative"),
    **dict.fromkeys(["positive", "pos", "abnormal", "ill", "yes", "true", "1"], "positive"),
}


class Recorded(NamedTuple):
    id: str
    path: Path
    patient: str
    scan_id: int


def read_answers(path: Path, classes: Sequence[str]) -> list[tuple[TableRow, str]]:
    """The rows that hold an answer, with it as `negative` or `positive`."""
    words = (
        WORDS
        | {name.casefold(): "positive" for name in classes}
        | {classes[0].casefold(): "negative"}
    )
    answers = []
    for row in read_table(
        path, {**SCAN_COLUMN, "read": ("answer", "label", "diagnosis")}, {"path": ()}
    ):
        if word := row.word("read"):
            if word.casefold() not in words:
                raise UsageError(
                    f"{row.where}: {word!r} is no answer. Write negative, "
                    f"positive or one of {', '.join(classes)}."
                )
            answers.append((row, words[word.casefold()]))
    if not answers:
        raise UsageError(f"{path} holds no answer. Write negative or positive in its read column.")
    return answers


def match_answers(
    answers: Sequence[tuple[TableRow, str]], scans: Sequence[ScanRow]
) -> tuple[dict[int, str], list[str]]:
    """The answer by scan id, and a message for each row that names no scan."""
    match = Matcher(
        Recorded(s["name"], Path(s["path"]), s["patient"] or "", s["scan_id"]) for s in scans
    )
    by_scan: dict[int, str] = {}
    unused = []
    for row, answer in answers:
        # A spreadsheet may turn the id 007 into 7, but it leaves the worklist's path alone.
        at_path = (
            match(row["path"], row.where)
            if row["path"] and "/" in row["path"].replace("\\", "/")
            else []
        )
        matches = at_path if len(at_path) == 1 else match(row["scan"], row.where)
        if not matches:
            unused.append(f"{row.where}: {unmatched(row['scan'])}")
        for scan in matches:
            if by_scan.setdefault(scan.scan_id, answer) != answer:
                raise UsageError(
                    f"{row.where} contradicts an earlier line about {scan.id}. Correct one."
                )
    return by_scan, unused
