"""Writing files whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from secrets import token_hex


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden file to write, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{token_hex(6)}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def unused(path: Path) -> Path:
    """`path`, or the first of `name.2.ext`, `name.3.ext`, ... where nothing lies yet."""
    names = (path.with_stem(f"{path.stem}.{n}") if n > 1 else path for n in count(1))
    return next(name for name in names if not name.exists())


def sync(*paths: Path) -> None:
    """Wait until these files, or these folders' lists of names, would outlast a power cut."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
