"""The results that a PACS is owed, and those that it has: a folder each, on disk."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Lock

from ctsel.files import sync


class Outbox:
    def __init__(self, own: Path) -> None:
        self.waiting, self.sent = own / "outbox", own / "sent"
        self.has_news, self._on_its_way = Event(), Lock()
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
        """It waits for an object that is on its way, so that `sent` says what the PACS has."""
        for result in results:
            if (folder := self.waiting / result).exists():
                with self._on_its_way:
                    shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def sending(self, file: Path) -> Iterator[None]:
        """FileNotFoundError if it has been withdrawn."""
        with self._on_its_way:
            file.stat()
            yield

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
