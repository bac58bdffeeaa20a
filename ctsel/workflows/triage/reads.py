"""A radiologist's answers. Each reaches its own scan, or the command stops."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ctsel.annotations.labels import ILL_WORDS, WELL_WORDS
from ctsel.annotations.matching import Matcher, unmatched
from ctsel.annotations.tables import SCAN_COLUMN, TableRow, read_table
from ctsel.errors import UsageError
from ctsel.exports.worklist import seal, shown_probability
from ctsel.store.database import Database
from ctsel.store.queries import scan_rows
from ctsel.store.rows import ScanRow, is_triage
from ctsel.store.runs import Run

WORDS = dict.fromkeys(WELL_WORDS, "negative") | dict.fromkeys(ILL_WORDS, "positive")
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
        return [_answer(row, classes) for row in self.rows]

    def set_aside(self, tickets: Collection[str], classes: Sequence[str]) -> list[str]:
        """Drop the rows with another ticket than these, or with no valid answer, and say why."""
        rows, self.rows, problems = self.rows, [], []
        for row in rows:
            try:
                _answer(row, classes)
                if row["ticket"] and row["ticket"].lower() not in tickets:
                    raise UsageError(f"{row.where}: its scan has changed since. Read it again.")
                self.rows.append(row)
            except UsageError as error:
                problems.append(str(error))
        return problems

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
        rows = database.select("runs", parent_id=None)[::-1]
        sorted_ = [Run(database, row["id"]) for row in rows if is_triage(row)]
        rows = [row for row in rows if row["status"] == "finished"]
        others = [Run(database, row["id"]) for row in rows if row["command"] in ("train", "eval")]
        if named := {int(t[1]) for row in self.rows if (t := TICKET.match(row["ticket"].lower()))}:
            sorted_, others = [run for run in sorted_ if run.id in named], []
        if not (matches := {run: self._matches(run) for run in sorted_ or others}):
            raise UsageError(
                f"{self.path} answers no run in {database.path}. Name its own with --db."
            )
        fitting = [run for run, found in matches.items() if all(len(one) == 1 for one in found)]
        same = [run for run in fitting if self._agrees_with([one[0] for one in matches[run]])]
        for number, row in enumerate(self.rows):
            meant = {
                (scan["key"], scan["path"]): f"{scan['path']} of run {run.id}"
                for run in same or matches
                for scan in matches[run][number]
            }
            if len(meant) > 1:
                raise UsageError(
                    f"{row.where} could mean {' or '.join(list(meant.values())[:2])}. "
                    "Give the scan's path, or say which run with --run."
                )
        # Where none fits whole, the closest will say which row it lacks.
        return (same or fitting or [max(matches, key=lambda r: sum(map(bool, matches[r])))])[0]

    def _agrees_with(self, scans: Sequence[ScanRow]) -> bool:
        """A worklist without tickets still shows its run's probabilities."""
        with suppress(UsageError):  # a spreadsheet may have spelt them another way
            written = [row.number("probability") for row in self.rows]
            return written == [shown_probability(scan) for scan in scans]
        return False

    def _scans_in(self, run: Run) -> Iterator[ScanRow]:
        for row, found in zip(self.rows, self._matches(run), strict=True):
            if not found and row["ticket"]:
                raise UsageError(
                    f"{row.where}: its ticket is of no scan in run {run.id}. Hand back each "
                    "worklist on its own, to the database that it came from (--db)."
                )
            if not found:
                name = row["path"] or row["scan"]
                raise UsageError(f"{row.where}: in run {run.id}, {unmatched(name)}")
            if found[1:]:
                raise UsageError(
                    f"{row.where} could mean {found[0]['name']} or {found[1]['name']}. Give one "
                    "scan's id; in a worklist, see that all columns were sorted together."
                )
            yield found[0]

    def _matches(self, run: Run) -> list[list[ScanRow]]:
        """For each row, every scan of the run that it may mean."""
        scans = {seal(scan): scan for scan in scan_rows(run, "predictions")}
        recorded = [
            _Recorded(s["name"], Path(s["path"]), s["patient"] or "", s["series_uid"] or "", key)
            for key, s in scans.items()
        ]
        match, by_id, at_path = Matcher(recorded), {s.id: s for s in recorded}, defaultdict(list)
        for scan in recorded:
            at_path[str(scan.path)].append(scan)

        def seals(row: TableRow) -> list[str]:
            here, named = at_path.get(row["path"], []), by_id.get(row["scan"])
            if row["ticket"]:
                if (sealed := row["ticket"].lower().partition("-")[2]) not in scans:
                    return []
                # A spreadsheet may turn the id 007 into another scan's 7, but into nothing else.
                if named and named.id != scans[sealed]["name"].lstrip("0"):
                    here = [named]
                return (
                    [sealed]
                    if sealed in (s.seal for s in here)
                    else [sealed, *(s.seal for s in here)]
                )
            found = here or match.candidates(row["path"] or row["scan"])
            return [scan.seal for scan in ([named] if named and named in here else found)]

        return [[scans[key] for key in seals(row)] for row in self.rows]


def _answer(row: TableRow, classes: Sequence[str]) -> str:
    words = WORDS | {name.casefold(): "positive" for name in classes}
    words[classes[0].casefold()] = "negative"
    if (word := row.word("read").casefold()) not in words:
        raise UsageError(
            f"{row.where}: {row['read']!r} is no answer. "
            f"Write negative, positive or one of {', '.join(classes)}."
        )
    return words[word]
