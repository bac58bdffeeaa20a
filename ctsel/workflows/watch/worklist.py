"""One worklist that is kept current, and takes in the answers that a reader saves into it."""

import io
import shutil
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ctsel.errors import UsageError
from ctsel.exports.spreadsheet import write_rows
from ctsel.exports.worklist import HEADER, line, ticket
from ctsel.files import replacing, sync, unused
from ctsel.running.progress import say
from ctsel.screening.thresholds import Band
from ctsel.store.queries import by_scan, scan_rows
from ctsel.store.rows import ScanRow, picked
from ctsel.store.runs import Run
from ctsel.workflows.triage.deciding import Urgency, decide, judge, note_counts, urgency
from ctsel.workflows.triage.reads import Reads
from ctsel.workflows.watch.ledger import Ledger

SAVED_FOR_S = 0.3  # a file that has not changed for this long is no longer being saved
CUT_SHORT_WAITS = 30  # so many times as long for one that has no scan or ends within a line


class _Line(NamedTuple):
    urgency: Urgency
    decision: str
    text: str
    """Without the rank, so that a new scan leaves the others' lines as they are."""


class Worklist:
    def __init__(
        self,
        run: Run,
        path: Path,
        band: Band,
        caution: str | None,
        note: str | None,
        ledger: Ledger,
    ) -> None:
        self.run, self.path, self.ledger = run, path, ledger
        self.band, self.caution, self.note = band, caution, note
        self._lines: dict[str, _Line] = {}
        self._order: list[_Line] = []
        self._counts: Counter[str] = Counter()
        self._is_behind = True

    def load(self) -> None:
        """From the database, in which a killed watcher may have left scans undecided."""
        decide(self.run, self.band, self.caution)
        findings = by_scan(self.run, "findings")
        rows = scan_rows(self.run, "predictions", "decisions", "reads")
        rows.sort(key=lambda row: row["rank"] or 0)
        self._lines = {row["name"]: self._line(row, findings[row["scan_id"]]) for row in rows}
        self._order, self._is_behind = list(self._lines.values()), True
        self._counts = Counter(one.decision for one in self._order)

    def update(self, names: Iterable[str]) -> list[ScanRow]:
        """Decide these scans, or drop those that the run no longer has. Returns the news."""
        news = []
        with self.run.database.writing():
            for name in names:
                rows = scan_rows(self.run, "predictions", "reads", name=name)
                old = self._lines.get(name)
                if old and not rows:
                    self._remove(name)
                for row in rows:
                    judge(row, self.band, self.caution)
                    new = self._line(row, self.run.select("findings", scan_id=row["scan_id"]))
                    if new != old or not self.run.select("decisions", scan_id=row["scan_id"]):
                        self._place(row, new)
                    if new != old:
                        news.append(row)
            note_counts(self.run, self._counts)
        return news

    def publish(self) -> None:
        """Write the file, if it is behind, and never over what someone else has written."""
        if (stamp := _stamp(self.path)) and stamp not in self._own_stamps():
            if self._is_being_saved(stamp):
                return
            self._take_answers()
            self.ledger.remember("worklist", stamp)
        if stamp and not self._is_behind:
            return
        write_rows(header := io.StringIO(), HEADER, [])
        lines = (f"{rank},{one.text}" for rank, one in enumerate(self._order, 1))
        try:
            with replacing(self.path) as partial:
                partial.write_bytes("".join([header.getvalue(), *lines]).encode("utf-8-sig"))
                self.ledger.remember("worklist", f"{stamp},{_stamp(partial)}")
                if _stamp(self.path) != stamp:
                    raise InterruptedError
        except InterruptedError:  # a reader saved it just now
            return
        self._is_behind = False

    def _is_being_saved(self, stamp: str) -> bool:
        """What a program writes after its file has been replaced is lost."""
        for _ in range(CUT_SHORT_WAITS):
            time.sleep(SAVED_FOR_S)
            if _stamp(self.path) != stamp:
                return True
            content = self.path.read_bytes().replace(b"\0", b"")  # also in UTF-16
            if len(content.splitlines()) > 1 and content.endswith((b"\n", b"\r")):
                break
        return False

    def _own_stamps(self) -> list[str]:
        """Of the last two files, since a watcher may be killed between noting and renaming."""
        return (self.ledger.recall("worklist") or "").split(",")

    def _take_answers(self) -> None:
        """The saved file is kept whole: it may hold notes, or answers that fit no scan now."""
        kept = unused(self.path.with_stem(f"{self.path.stem}-saved"))
        answers, left = {}, []
        try:
            reads = Reads(self.path)
            tickets = set(map(ticket, scan_rows(self.run)))
            left = reads.set_aside(tickets, self.run.details["classes"])
            answers = reads.by_scan(self.run)
        except UsageError as error:
            left.append(str(error))
        with self.run.database.writing():
            for scan_id, answer in answers.items():
                self.run.replace("reads", [{"answer": answer}], scan_id=scan_id)
        with replacing(kept) as partial:
            sync(shutil.copyfile(self.path, partial))
        say(f"Answers recorded: {len(answers)}. The saved file is kept as {kept}.")
        for problem in left:
            say(f"Not recorded: {problem.replace(str(self.path), str(kept))}")
        self.load()

    def _line(self, row: ScanRow, findings: list[Any]) -> _Line:
        write_rows(text := io.StringIO(), line(row | ScanRow(rank=0), findings, self.note)[1:], [])
        return _Line(urgency(row, self.band), str(row["decision"]), text.getvalue())

    def _remove(self, name: str) -> None:
        del self._order[index := self._order.index(old := self._lines.pop(name))]
        self._counts[old.decision] -= 1
        self.run.shift_ranks(index + 2, -1)
        self._is_behind = True

    def _place(self, row: ScanRow, new: _Line) -> None:
        if row["name"] in self._lines:
            self._remove(row["name"])
        index = bisect_right(self._order, new.urgency, key=lambda one: one.urgency)
        self._order.insert(index, new)
        self._lines[row["name"]], self._is_behind = new, True
        self._counts[new.decision] += 1
        self.run.shift_ranks(index + 1, 1)
        decision = picked(row, "decision", "reason") | {"rank": index + 1}
        self.run.replace("decisions", [decision], scan_id=row["scan_id"])


def _stamp(path: Path) -> str | None:
    """It outlasts a renaming."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"
