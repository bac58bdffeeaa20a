"""The results that a PACS is owed, and those that it has: a folder each, on disk."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Condition, Event

from ctsel.files import sync


class Outbox:
    def __init__(self, own: Path) -> None:
        self.waiting, self.sent = own / "outbox", own / "sent"
        self.has_news, self._turn = Event(), Condition()
        self._on_its_way = self._withdrawing = ""  # each a result
        for folder in (self.waiting, self.sent):
            folder.mkdir(exist_ok=True)
        sync(own)

    def __contains__(self, result: str) -> bool:
        """Whether it was ever put here, and not withdrawn."""
        return (self.waiting / result).exists() or (self.sent / result).exists()

    def put(self, result: str, folder: Path) -> None:
        """Take over a folder on the same disk, whole or not at all."""
        sync(*folder.iterdir(), folder)
        folder.rename(self.waiting / result)
        sync(self.waiting)
        self.has_news.set()

    def withdraw(self, results: Iterable[str]) -> None:
        """It waits for their object that is on its way, so that `sent` says what the PACS has."""
        with self._turn:
            for result in results:
                self._withdrawing = result
                self._turn.wait_for(lambda: self._on_its_way != self._withdrawing)
                shutil.rmtree(self.waiting / result, ignore_errors=True)
            self._withdrawing = ""

    @contextmanager
    def sending(self, file: Path) -> Iterator[None]:
        """FileNotFoundError if it is withdrawn."""
        with self._turn:
            if file.parent.name == self._withdrawing or not file.exists():
                raise FileNotFoundError
            self._on_its_way = file.parent.name
        try:
            yield
        finally:
            with self._turn:
                self._on_its_way = ""
                self._turn.notify()

    def results(self) -> list[Path]:
        """The folders that wait, the oldest first."""
        dates = {}
        for folder in self.waiting.iterdir():
            with suppress(FileNotFoundError):  # withdrawn meanwhile
                dates[folder] = folder.stat().st_mtime_ns
        return sorted(dates, key=dates.__getitem__)

    def mark_sent(self, file: Path) -> None:
        (folder := self.sent / file.parent.name).mkdir(exist_ok=True)
        file.replace(folder / file.name)
        if not any(file.parent.glob("*.dcm")):
            shutil.rmtree(file.parent)
