"""Noticing what changes in the inbox, with a bounded effort however large it is.

It polls, which also works on a network share and finds what came while nobody watched.
"""

import os
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TypeVar

from ctsel.running.progress import say
from ctsel.scans.discovery.walk import CLUTTER, OUTPUT_MARKER
from ctsel.scans.formats.extensions import is_document
from ctsel.scans.problem import cause
from ctsel.workflows.watch.arrivals import Arrivals, Stamp, group_of
from ctsel.workflows.watch.ledger import Ledger

POLL_EVERY_S = 0.1
# The most that one poll spends on what is new, on files that may still be growing, on old folders'
# dates, and on old files' dates.
NEW_S, GROWING_S, FOLDERS_S, FILES_S = 0.1, 0.01, 0.005, 0.001
LIVELY_FOLDERS = 64  # those that changed last are checked at every poll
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
        self._lively: deque[str] = deque(maxlen=LIVELY_FOLDERS)
        self._rounds: tuple[list[Path], list[str], list[str]] = [], [], []
        self._unlisted: set[Path] = set()

    def poll(self) -> float:
        """Hand what has become quiet to the ledger. Returns how long the next poll can wait."""
        started_s = time.monotonic()
        for _ in range(len(self.announced)):
            path, at_s = self.announced.popleft()
            with suppress(OSError):
                self.arrivals.note(path, _stamp(path.stat()), group_of(path), at_s)
        self._sweep()
        times, looked = self.arrivals.due_times(), set[Path]()
        due = [arrival for at_s, arrival in reversed(times) if at_s <= started_s]
        for arrival in _for_up_to(NEW_S, due):
            for folder in {path.parent for path in arrival.files} - looked:
                self.look(folder)
                looked.add(folder)
            if arrival.files and arrival.last_s + self.arrivals.quiet_s <= started_s:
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
        """Each round goes on where the last poll left it."""
        growing, folders, files = self._rounds
        for folder in {str(self.root), *self._lively}:
            self._check(folder)
        growing += [] if growing else self.arrivals.by_folder
        for busy in _for_up_to(GROWING_S, growing):  # writing to a file changes no folder's date
            if not busy.is_relative_to(self.ledger.received):
                self.look(busy)
        folders += [] if folders else self._dates
        for folder in _for_up_to(FOLDERS_S, folders):
            self._check(folder)
        files += [] if files else self._dates
        for folder in chain(_for_up_to(FILES_S, files), _for_up_to(NEW_S, self._new)):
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
        is_announced = folder.is_relative_to(self.ledger.received)
        if is_fresh and not is_announced and str(folder) not in self._lively:
            self._lively.append(str(folder))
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
