"""Arrays on disk, by key. An entry is whole and checked, or it counts as absent."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.numpy
import xxhash
from numpy.typing import NDArray

from ctsel.detection import REVISION
from ctsel.digest import digest
from ctsel.files import replacing

SUFFIX = ".ctsel"  # pruning touches nothing else, whatever folder --cache names
CHECKSUM_BYTES = 16


@dataclass
class Entry:
    facts: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Cache:
    folder: Path | None = None
    """None keeps nothing."""

    def path(self, kind: str, key: str) -> Path | None:
        return self.folder and self.folder / kind / key[:2] / (key + SUFFIX)

    def get(self, kind: str, key: str) -> Entry | None:
        if (content := self.read(kind, key)) is None:
            return None
        facts, _, arrays = content.partition(b"\n")
        return Entry(json.loads(facts), safetensors.numpy.load(arrays))

    def put(self, kind: str, key: str, entry: Entry) -> None:
        if self.folder is not None:
            arrays = {name: array.copy(order="C") for name, array in entry.arrays.items()}
            content = json.dumps(entry.facts).encode() + b"\n" + safetensors.numpy.save(arrays)
            self.write(kind, key, content)

    def remember(self, kind: str, key: str, compute: Callable[[], Entry]) -> Entry:
        if (entry := self.get(kind, key)) is None:
            self.put(kind, key, entry := compute())
        return entry

    def read(self, kind: str, key: str) -> bytes | None:
        if path := self.path(kind, key):
            with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
                checksum, content = file.read(CHECKSUM_BYTES), file.readall()
                if checksum == xxhash.xxh3_128_digest(content):
                    return content
        return None

    def write(self, kind: str, key: str, content: bytes | memoryview) -> None:
        if path := self.path(kind, key):
            with replacing(path) as partial, partial.open("wb") as file:
                file.writelines([xxhash.xxh3_128_digest(content), content])

    def forget(self, kind: str, key: str) -> None:
        if path := self.path(kind, key):
            path.unlink(missing_ok=True)

    def files(self) -> Iterator[tuple[str, Path, os.stat_result]]:
        """Each entry's kind, file and status."""
        for path in self.folder.glob(f"*/??/*{SUFFIX}") if self.folder else ():
            with suppress(FileNotFoundError):  # another process may be pruning too
                yield path.parents[1].name, path, path.stat()

    def prune(self, *, older_than_days: float | None, max_bytes: float | None) -> int:
        """Delete the oldest entries until both limits hold, and count them."""
        files = sorted(self.files(), key=lambda file: file[2].st_mtime, reverse=True)
        total = deleted = 0
        for _, path, status in files:
            total += status.st_size
            age_days = (time.time() - status.st_mtime) / 86400
            too_old = older_than_days is not None and age_days >= older_than_days
            if too_old or (max_bytes is not None and total > max_bytes):
                path.unlink(missing_ok=True)
                deleted += 1
        return deleted


def key_of(*parts: object) -> str:
    return digest([_release(), parts], 32)


@cache
def _release() -> str:
    """A plug-in's result may rest on the findings, so the detector counts too."""
    return f"{version('ctsel')} {REVISION}"
