"""Noticing what changes in the inbox, with a bounded effort however large it is.

It polls, which also works on a network share and finds what came while nobody watched.
"""

import os
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ctsel.running.progress import say
from ctsel.scans.discovery.walk import CLUTTER, OUTPUT_MARKER
from ctsel.scans.formats.extensions import is_document
from ctsel.scans.problem import cause
from ctsel.workflows.watch.arrivals import Arrivals, Stamp, group_of
from ctsel.workflows.watch.ledger import Ledger

POLL_EVERY_S = 0.2
# The most that one poll spends on what is new, on old folders' dates, and on old files' dates.
NEW_S, FOLDERS_S, FILES_S = 0.1, 0.01, 0.002
COARSEST_CLOCK_NS = 2 * 10**9  # a folder that changed so lately may change again unseen

T = TypeVar("T")


class Inbox:
    def __init__(self, ledger: Ledger, quiet_s: float, own: Collection[Path | None]) -> None:
        """`own` are ctsel's files and folders, which may lie in the inbox."""
        self.ledger, self.root, self.arrivals = ledger, ledger.inbox, Arrivals(quiet_s)
        self.announced: deque[tuple[Path, float]] = deque()
        """Files that the receiver has stored, and when. Its threads add to this."""
        self._own = set(map(str, own))
        self._new = [*map(str, ledger.folders()), str(self.root)]
        self._dates: dict[str, int] = dict.fromkeys(self._new, 0)
        self._folders_round: list[str] = []
        self._files_round: list[str] = []
        self._unlisted: set[Path] = set()

    def poll(self) -> float:
        """Hand what has become quiet to the ledger. Returns how long the next poll can wait."""
        started_s = time.monotonic()
        for _ in range(len(self.announced)):
            path, at_s = self.announced.popleft()
            with suppress(OSError):
                self.arrivals.note(path, _stamp(path.stat()), group_of(path), at_s)
        # A file that is being written changes no folder's date.
        for busy in list(self.arrivals.by_folder):
            if not busy.is_relative_to(self.ledger.received):
                self.look(busy)
        self._sweep()
        times = self.arrivals.due_times()
        due = [arrival for at_s, arrival in reversed(times) if at_s <= started_s]
        for arrival in _for_up_to(NEW_S, due):
            self.ledger.settle(arrival)
            self.arrivals.remove(arrival)
        waits = [at_s - time.monotonic() for at_s, _ in times if at_s > started_s]
        return 0 if due or self._new else max(0, min([POLL_EVERY_S, *waits[:1]]))

    def look(self, folder: Path) -> None:
        """Note each of its files that is not as it was."""
        try:
            stamps = self._list(folder)
        except (FileNotFoundError, NotADirectoryError):
            stamps = {}
            self._dates.pop(str(folder), None)
        except OSError as error:
            if folder not in self._unlisted:
                self._unlisted.add(folder)
                say(f"Cannot look into {folder}: {cause(error)}. Check its permissions.")
            return
        known, now_s = (
            {**self.ledger.stamps(folder), **self.arrivals.stamps(folder)},
            time.monotonic(),
        )
        for name in sorted({name for name, _ in stamps.items() ^ known.items()}):
            if (stamp := stamps.get(name)) != known.get(name):
                path = folder / name
                group = (None if stamp else self.ledger.group(path)) or group_of(path)
                self.arrivals.note(path, stamp, group, now_s)

    def _sweep(self) -> None:
        self._folders_round = self._folders_round or list(self._dates)
        self._files_round = self._files_round or list(self._dates)
        self._check(str(self.root))
        for folder in _for_up_to(FOLDERS_S, self._folders_round):
            self._check(folder)
        for folder in _for_up_to(FILES_S, self._files_round):
            self.look(Path(folder))
        for folder in _for_up_to(NEW_S, self._new):
            self.look(Path(folder))

    def _check(self, folder: str) -> None:
        with suppress(OSError):
            if os.stat(folder).st_mtime_ns == self._dates.get(folder):  # noqa: PTH116
                return
        self.look(Path(folder))

    def _list(self, folder: Path) -> dict[str, Stamp]:
        date, stamps = folder.stat().st_mtime_ns, {}
        entries = list(os.scandir(folder))
        is_fresh = abs(time.time_ns() - date) < COARSEST_CLOCK_NS
        self._dates[str(folder)] = 0 if is_fresh else date
        for entry in [] if (folder / OUTPUT_MARKER).exists() else entries:
            if entry.path in self._dates and entry.is_dir():
                continue
            if entry.name.startswith((".", *CLUTTER)) or entry.path in self._own:
                continue
            with suppress(OSError):  # gone again
                if entry.is_file() and not is_document(entry.name):
                    stamps[entry.name] = _stamp(entry.stat())
                elif entry.is_dir() and not (entry.is_symlink() and self._leads_back(Path(entry))):
                    self._dates[entry.path] = 0
                    self._new.append(entry.path)
        return stamps

    def _leads_back(self, link: Path) -> bool:
        target = link.resolve()
        is_above = any(folder.resolve().is_relative_to(target) for folder in link.parents)
        return is_above or target.is_relative_to(self.root.resolve())


def _stamp(status: os.stat_result) -> Stamp:
    return f"{status.st_size:x} {status.st_mtime_ns:x} {status.st_ctime_ns:x}"


def _for_up_to(seconds: float, stack: list[T]) -> Iterator[T]:
    until = time.monotonic() + seconds
    while stack and time.monotonic() < until:
        yield stack.pop()
