"""A radiologist's answers. Each reaches its own scan, or the command stops."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ctsel.annotations.matching import Matcher, unmatched
from ctsel.annotations.tables import SCAN_COLUMN, TableRow, read_table
from ctsel.errors import UsageError
from ctsel.exports.worklist import seal, shown_probability
from ctsel.store.database import Database
from ctsel.store.queries import scan_rows
from ctsel.store.rows import ScanRow
from ctsel.store.runs import Run

WORDS = {
    **dict.fromkeys(["negative", "neg", "normal", "healthy", "no", "false", "0"], "negative"),
    **dict.fromkeys(["positive", "pos", "abnormal", "ill", "yes", "true", "1"], "positive"),
}
COLUMNS = {"scan": (*SCAN_COLUMN["scan"], "ticket"), "read": ("answer", "label", "diagnosis")}
TICKET = re.compile(r"run(\d{1,15})-([0-9a-f]+)")


class _Recorded(NamedTuple):
    id: str
    path: Path
    patient: str
    series_uid: str
    seal: str


class Reads:
    def __init__(self, path: Path) -> None:
        rows = read_table(path, COLUMNS, {"ticket": (), "probability": ()})
        self.path, self.rows = path, [row for row in rows if row["read"]]
        if not self.rows:
            raise UsageError(
                f"{path} holds no answer. Write negative or positive in its read column."
            )

    def answers(self, classes: Sequence[str]) -> list[str]:
        """Each row's, as `negative` or `positive`."""
        words = WORDS | {name.casefold(): "positive" for name in classes}
        words[classes[0].casefold()] = "negative"
        for row in self.rows:
            if row.word("read").casefold() not in words:
                raise UsageError(
                    f"{row.where}: {row['read']!r} is no answer. "
                    f"Write negative, positive or one of {', '.join(classes)}."
                )
        return [words[row.word("read").casefold()] for row in self.rows]

    def by_scan(self, run: Run) -> dict[int, str]:
        answers: dict[int, str] = {}
        given = self.answers(run.details["classes"])
        for row, scan, answer in zip(self.rows, self._scans_in(run), given, strict=True):
            if answers.setdefault(scan["scan_id"], answer) != answer:
                raise UsageError(
                    f"{row.where} contradicts an earlier line about {scan['name']}. Correct one."
                )
        return answers

    def answered_run(self, database: Database) -> Run:
        """The run on the tickets; else the newest of those that hold the very same scans."""
        rows = database.select("runs", status="finished", parent_id=None)[::-1]
        sorted_ = [Run(database, row["id"]) for row in rows if row["command"] == "triage"]
        others = [Run(database, row["id"]) for row in rows if row["command"] in ("train", "eval")]
        if named := {int(t[1]) for row in self.rows if (t := TICKET.match(row["ticket"].lower()))}:
            sorted_, others = [run for run in sorted_ if run.id in named], []
        errors: list[UsageError] = []
        fitting: dict[Run, list[ScanRow]] = {}
        for run in sorted_ or others:
            try:
                fitting[run] = self._scans_in(run)
            except UsageError as error:
                errors.append(error)
        if not fitting:
            elsewhere = f"{self.path} answers no run in {database.path}. Name its own with --db."
            raise errors[0] if errors else UsageError(elsewhere)
        runs = [run for run, scans in fitting.items() if self._agrees_with(scans)] or list(fitting)
        for run in runs:
            for row, one, other in zip(self.rows, fitting[runs[0]], fitting[run], strict=True):
                if (one["key"], one["path"]) != (other["key"], other["path"]):
                    raise UsageError(
                        f"{row.where} could mean {one['path']} of run {runs[0].id} or "
                        f"{other['path']} of run {run.id}. Say which with --run."
                    )
        return runs[0]

    def _agrees_with(self, scans: Sequence[ScanRow]) -> bool:
        """A worklist without tickets still shows its run's probabilities."""
        with suppress(UsageError):  # a spreadsheet may have spelt them another way
            written = [row.number("probability") for row in self.rows]
            return written == [shown_probability(scan) for scan in scans]
        return False

    def _scans_in(self, run: Run) -> list[ScanRow]:
        scans = {seal(scan): scan for scan in scan_rows(run, "predictions")}
        recorded = [
            _Recorded(s["name"], Path(s["path"]), s["patient"] or "", s["series_uid"] or "", key)
            for key, s in scans.items()
        ]
        match, at_path = Matcher(recorded), defaultdict(list)
        for scan in recorded:
            at_path[str(scan.path)].append(scan)

        def scan_of(row: TableRow) -> ScanRow:
            # A spreadsheet may turn the id 007 into 7, but it leaves the path alone.
            found = at_path.get(row["path"], [])
            if row["ticket"]:
                sealed = row["ticket"].lower().partition("-")[2]
                if sealed not in scans:
                    raise UsageError(
                        f"{row.where}: its ticket is of no scan in run {run.id}. Hand back each "
                        "worklist on its own, to the database that it came from (--db)."
                    )
                if found and sealed not in (scan.seal for scan in found):
                    raise UsageError(
                        f"{row.where}: its path and its ticket are of different scans. "
                        "Were only some of the columns sorted?"
                    )
                return scans[sealed]
            found = found or match(name := row["path"] or row["scan"], row.where)
            found = [scan for scan in found if scan.id == row["scan"]] or found
            if not found:
                raise UsageError(f"{row.where}: in run {run.id}, {unmatched(name)}")
            if found[1:]:
                raise UsageError(
                    f"{row.where} could mean {found[0].id} or {found[1].id}. Give the scan's id."
                )
            return scans[found[0].seal]

        return [scan_of(row) for row in self.rows]
