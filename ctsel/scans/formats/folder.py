"""A folder of files, on disk or inside a ZIP archive."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import xxhash

from ctsel.errors import ScanError
from ctsel.scans.limits import MAX_FILE_BYTES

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
        archive = open_archive(self.archive)
        member = archive.getinfo(self.location + name)
        if member.file_size > MAX_FILE_BYTES:
            raise ScanError(f"{name} unpacks to more than the limit of {MAX_FILE_BYTES >> 30} GiB.")
        return archive.open(member)

    def stamp(self, name: str) -> tuple[int, int, int]:
        """A file's size, a number that changes as it is written, and one that cannot be forged."""
        if self.archive:
            member = open_archive(self.archive).getinfo(self.location + name)
            return member.file_size, member.CRC, 0
        status = os.stat(self.location + name)  # noqa: PTH116
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def open_archive(path: str) -> ZipFile:
    # Keyed by process, because a forked worker would share the file's read position.
    status = os.stat(path)  # noqa: PTH116
    return _open_archive(path, status.st_size, status.st_ctime_ns, os.getpid())


@lru_cache(maxsize=4)
def _open_archive(path: str, *_identity: int) -> ZipFile:
    return ZipFile(path)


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
