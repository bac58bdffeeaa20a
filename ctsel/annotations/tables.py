"""Tables as people save them: CSV, TSV or xlsx, with title rows, blank rows and any letter case."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctsel.errors import UsageError

MAX_TABLE_BYTES = 200 << 20
MAX_TITLE_ROWS = 50
DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
NO_VALUE = {"", "-", "?", "na", "n/a", "nan", "null", "\\n"}
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")

Columns = Mapping[str, Sequence[str]]
"""Each column, with the other headings that stand for it."""

SCAN_COLUMN = {"scan": ("scan_id", "id", "path", "file", "filename")}


@dataclass(frozen=True)
class TableRow:
    where: str
    """The file and line, for messages."""
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        """The cell's text; empty if it has no value or the table has no such column."""
        text = self.cells.get(column, "")
        missing = text.casefold() in NO_VALUE or SPREADSHEET_ERROR.fullmatch(text)
        return "" if missing and column != "scan" else text

    def word(self, column: str) -> str:
        """The text, with 1.0 as 1: for classes or folds that a spreadsheet took for numbers."""
        return re.sub(r"^(\d+)[.,]0+$", r"\1", self[column])

    def number(self, column: str) -> float | None:
        text = self[column].replace("−", "-")
        if not text:
            return None
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
            raise UsageError(
                f"{self.where}: the comma in {column} {text!r} is ambiguous. Use a decimal point."
            )
        try:
            if math.isfinite(value := float(text.replace(",", "."))):
                return value
        except ValueError:
            pass
        raise UsageError(f"{self.where}: {column} is {text!r}, which is not a plain number.")


def read_table(path: Path, required: Columns, optional: Columns) -> list[TableRow]:
    if not path.is_file():
        raise UsageError(f"There is no table at {path}.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise UsageError(
            f"{path} is larger than the {MAX_TABLE_BYTES >> 20} MB that a table may be."
        )
    tables = [
        (grid, number)
        for grid in _grids(path)
        if (number := _header_line(grid, required)) is not None
    ]
    if not tables:
        raise UsageError(f"{path} needs a header row with the columns {' and '.join(required)}.")
    if len(tables) > 1:
        raise UsageError(f"{path} has such a table on several sheets. Keep one.")
    grid, number = tables[0]
    header = [_heading(cell) for cell in grid[number]]
    places = _places(header, {**required, **optional})
    if twice := [name for name, place in places.items() if header.count(header[place]) > 1]:
        raise UsageError(f"{path} has two columns named {twice[0]}. Keep one.")
    rows = []
    for line, cells in enumerate(grid[number + 1 :], number + 2):
        if any(cells[len(header) :]):
            raise UsageError(
                f"{path}, line {line}, has more cells than the header. "
                "Quote any that hold the separator."
            )
        if any(cells) and cells != grid[number] and not cells[0].startswith("# "):
            named = {name: cells[place] for name, place in places.items() if place < len(cells)}
            rows.append(TableRow(f"{path}, line {line}", named))
    return rows


def _grids(path: Path) -> Iterator[list[list[str]]]:
    """Each way to see the file as rows of cells: by sheet, or by separator."""
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            import openpyxl

            for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=True):
                yield _tidy([_shown(cell) for cell in row] for row in sheet.iter_rows())
            return
        import charset_normalizer

        text = str(charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1).best())
        for delimiter in filter(text.__contains__, DELIMITERS):
            lines = io.StringIO(text, newline=None)
            yield _tidy(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except Exception as error:
        raise UsageError(
            f"{path} cannot be read as a table ({error}). Save it as CSV or xlsx."
        ) from error


def _shown(cell: Any) -> str:
    """As the spreadsheet shows it, so that 7 in the format 000 is 007."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)


def _tidy(grid: Iterable[Iterable[str]]) -> list[list[str]]:
    def tidy(cell: str) -> str:
        text = unicodedata.normalize("NFKC", re.sub("[\ufeff\u200b\x00\x1a]", "", cell)).strip()
        return re.sub(r"""^="(.*)"$|^'(.*?)'?$""", r"\1\2", text)  # two ways to force text

    return [[tidy(cell) for cell in row] for row in grid]


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def _places(header: list[str], columns: Columns) -> dict[str, int]:
    places = {}
    for name, others in columns.items():
        if present := [h for h in map(_heading, (name, *others)) if h in header]:
            places[name] = header.index(present[0])
    return places


def _header_line(grid: list[list[str]], required: Columns) -> int | None:
    for number, cells in enumerate(grid[:MAX_TITLE_ROWS]):
        if len(_places([_heading(cell) for cell in cells], required)) == len(required):
            return number
    return None
