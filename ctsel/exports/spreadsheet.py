"""CSV in which text stays text."""

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from ctsel.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def write_rows(stream: TextIO, header: Sequence[object], rows: Iterable[Iterable[object]]) -> None:
    csv.writer(stream).writerows(map(_inert, row) for row in (header, *rows))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    # Without the byte-order mark, Excel garbles every name that is not ASCII.
    with replacing(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        write_rows(file, header, rows)


def _inert(value: object) -> object:
    if isinstance(value, dict | list):
        return json.dumps(value)
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS)
        else value
    )
