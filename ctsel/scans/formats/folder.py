"""A folder of files, on disk or inside a ZIP archive."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import xxhash

from ctsel.scans.formats.archive import open_archive

CHUNK_BYTES = 2**20
DIGITS = re.compile(r"([0-9]+)")


@dataclass(frozen=True, slots=True)
class Folder:
    """Plain strings, since pathlib would cost as much as parsing a header does."""

    location: str
    """An absolute path, or a path inside `archive`; it ends with a slash unless empty."""
    archive: str = ""

    @property
    def path(self) -> Path:
        return Path(self.archive, self.location.lstrip("/") if self.archive else self.location)

    def open(self, name: str) -> IO[bytes]:
        if not self.archive:
            return open(self.location + name, "rb", buffering=0)  # noqa: PTH123
        return open_archive(self.archive).open(self.location + name)

    def has(self, name: str) -> bool:
        if self.archive:
            return self.location + name in open_archive(self.archive).members
        return os.path.exists(self.location + name)  # noqa: PTH110

    def stamp(self, name: str) -> tuple[int, int, int]:
        """A file's size, a number that changes as it is written, and one that cannot be forged."""
        if self.archive:
            member = open_archive(self.archive).members[self.location + name]
            return member.file_size, member.CRC, 0
        status = os.stat(self.location + name)  # noqa: PTH116
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def content_hash(files: Iterable[tuple[Folder, str]]) -> str:
    digest = xxhash.xxh3_128()
    for folder, name in files:
        with folder.open(name) as stream:
            while chunk := stream.read(CHUNK_BYTES):
                digest.update(chunk)
    return digest.hexdigest()


def common_folder(paths: Collection[Path]) -> Path:
    return next(iter(paths)) if len(paths) == 1 else Path(os.path.commonpath(list(paths)))


def natural(text: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = DIGITS.split(text.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], text
