"""The watcher's round: what has become quiet goes through the loop, and onto the worklist."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from threading import Event

from ctsel.cores import cores
from ctsel.running.cohort import Cohort
from ctsel.running.loop import each_scan
from ctsel.running.progress import say
from ctsel.running.session import Session
from ctsel.running.task import Job
from ctsel.scans.discovery.search import Found
from ctsel.store.queries import scan_rows
from ctsel.store.rows import ScanRow
from ctsel.store.runs import Run, is_from_disk
from ctsel.store.wording import leading
from ctsel.workflows.watch.bundles import Files, has_left, scans_in
from ctsel.workflows.watch.inbox import Inbox
from ctsel.workflows.watch.returning import Returning
from ctsel.workflows.watch.worklist import Worklist

BUNDLES_A_WORKER = 2  # in one round, so that a backlog does not hold up the worklist
RETRY_S = 1


@dataclass
class Watcher:
    session: Session
    run: Run
    cohort: Cohort
    job: Job
    inbox: Inbox
    worklist: Worklist
    returning: Returning | None
    _skipped: set[int] = field(default_factory=set)
    """Hashes of what the run has recorded as skipped."""

    def serve(self, stopping: Event) -> None:
        """Until told to stop. A full disk pauses it, and loses nothing."""
        self._skipped = {hash((row["path"], row["reason"])) for row in self.run.select("skipped")}
        is_paused = False
        while not stopping.is_set():
            try:
                if is_paused:
                    self.worklist.load()
                wait_s = self.round()
                if is_paused:
                    say("Going on.")
                is_paused = False
            except Exception as error:
                if not is_from_disk(error):
                    raise
                if not is_paused:
                    with suppress(OSError):
                        say(f"Paused until it can write again; check the disk's space. {error}")
                is_paused, wait_s = True, RETRY_S
            time.sleep(wait_s)

    def round(self) -> float:
        """Returns how long the next can wait."""
        wait_s = self.inbox.poll()
        self.worklist.publish()  # which takes in answers before their scans can be replaced
        most = BUNDLES_A_WORKER * (self.session.worker_count or cores())
        if bundles := dict(islice(self._ready(), most)):
            self._screen(bundles)
            self.inbox.ledger.finish(bundles)
        return 0 if bundles else wait_s

    def _ready(self) -> Iterator[tuple[str, Files]]:
        """The bundles that are owed, unless a file that was quiet is being rewritten or removed."""
        for bundle in self.inbox.ledger.owed():
            files = self.inbox.ledger.files(bundle)
            for folder in {path.parent for path in files}:
                self.inbox.look(folder)
            if not any(path in self.inbox.arrivals for path in files):
                yield bundle, files

    def _screen(self, bundles: dict[str, Files]) -> None:
        found, names, replaced = Found(), dict[str, None](), dict[str, ScanRow]()
        for bundle, files in bundles.items():
            part = scans_in(self.session, self.cohort, files)
            found += part
            found.failed += part.failed
            found.skipped += part.skipped
            now = {item.id for item in (*part, *part.failed)}
            uids = {scan.series_uid for scan in part} - {""}
            for name in self.inbox.ledger.claim(bundle, now):
                names[name] = None
                for row in scan_rows(self.run, name=name):
                    has_moved = row["series_uid"] in uids and row["key"] in {s.key for s in part}
                    stands = row["status"] == "done" and not has_moved and has_left(row, files)
                    if name in now or not stands:
                        replaced[name] = row
        skipped = {hash((str(p.path), p.reason)): p for p in found.skipped}
        found.skipped = [problem for key, problem in skipped.items() if key not in self._skipped]
        rows = list(replaced.values())
        each_scan(self.session, self.run, found, lambda _: self.job, "Screening", replaces=rows)
        self._skipped.update(skipped)
        news = self.worklist.update(names)
        self.worklist.publish()
        for row in news:
            self._tell(row)
        if self.returning:
            self.returning.queue(list(names), {scan.id: scan for scan in found})

    def _tell(self, row: ScanRow) -> None:
        findings = self.run.select("findings", scan_id=row["scan_id"])
        why = filter(None, [row["reason"], leading(findings, row["opacity"])])  # type: ignore[arg-type]
        probability = "" if row["probability"] is None else f" ({row['probability']:.3f})"
        say("; ".join([f"{row['name']}: {row['decision']}{probability}", *why]))
