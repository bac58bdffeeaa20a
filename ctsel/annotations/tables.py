"""Tables as people save them: CSV, TSV or xlsx, with title rows, blank rows and any letter case."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from ctsel.errors import UsageError

MAX_TABLE_BYTES = 200 << 20
MAX_TITLE_ROWS = 50
DELIMITERS = ",;\t|"
ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "cp1252",
    "cp1251",
    "gb18030",
]
NO_VALUE = {"", "-", "?", "na", "n/a", "nan", "null", "\\n"}
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")

Columns = Mapping[str, Sequence[str]]
"""Each column, with the other headings that stand for it."""

Grid = list[tuple[int, list[str]]]
"""The rows that hold anything, each with its line."""

NAMING_COLUMNS = {
    "path": ("path", "file_path", "scan_path", "folder"),
    "file": ("file", "file_name", "volume_name"),
    "series_uid": ("series_uid", "series_instance_uid"),
}
PATIENT_HEADINGS = ("patient", "patient_id", "subject", "subject_id", "participant_id", "mrn")
# An id may be no more than the row's number, so it names the scan only where nothing else does.
SCAN_COLUMN = {"scan": (*chain(*NAMING_COLUMNS.values()), "scan_id", "id", *PATIENT_HEADINGS)}


class NoSuchTable(UsageError):
    """The file lacks the columns that were asked for."""


@dataclass(frozen=True)
class TableRow:
    where: str
    """The file and line, for messages."""
    cells: Mapping[str, str]
    named_by: str = "scan"
    """The heading that its `scan` stands under, in lower case and without separators."""
    others: Sequence[str] = ()
    """Its cells under headings that were not asked for."""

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


def read_table(
    path: Path, required: Columns, optional: Columns, content: bytes | None = None
) -> list[TableRow]:
    """`content` is for a table that lies in an archive."""
    if content is None and not path.is_file():
        raise UsageError(f"There is no table at {path}.")
    if (path.stat().st_size if content is None else len(content)) > MAX_TABLE_BYTES:
        raise UsageError(
            f"{path} is larger than the {MAX_TABLE_BYTES >> 20} MB that a table may be."
        )
    tables = [
        (grid, top) for grid in _grids(path, content) if (top := _header_row(grid, required)) >= 0
    ]
    if not tables:
        raise NoSuchTable(f"{path} needs a header row with the columns {' and '.join(required)}.")
    if len(tables) > 1:
        raise UsageError(f"{path} has such a table on several sheets. Keep one.")
    grid, top = tables[0]
    header = [_heading(cell) for cell in grid[top][1]]
    places = _places(header, {**NAMING_COLUMNS, **required, **optional})
    if twice := [name for name, place in places.items() if header.count(header[place]) > 1]:
        raise UsageError(f"{path} has two columns named {twice[0]}. Keep one.")
    rows = []
    for line, cells in grid[top + 1 :]:
        if any(cells[len(header) :]):
            raise UsageError(
                f"{path}, line {line}, has more cells than the header. "
                "Quote any that hold the separator."
            )
        if cells != grid[top][1] and not cells[0].startswith("# "):
            named = {name: cells[place] for name, place in places.items() if place < len(cells)}
            others = [cell for place, cell in enumerate(cells) if place not in places.values()]
            rows.append(TableRow(f"{path}, line {line}", named, header[places["scan"]], others))
    return rows


def _grids(path: Path, content: bytes | None) -> Iterator[Grid]:
    """Each way to see the file as rows of cells: by sheet, or by separator."""
    try:
        content = path.read_bytes() if content is None else content
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            import openpyxl

            for sheet in openpyxl.load_workbook(io.BytesIO(content), True, data_only=True):
                sheet.reset_dimensions()  # one formatted cell can make them a million rows
                rows = enumerate(sheet.iter_rows(), 1)
                yield _tidy((line, map(_shown, row)) for line, row in rows if row)
            return
        import chardet

        guess = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
        text = content.decode(guess["encoding"] or "utf-8")
        for delimiter in filter(text.__contains__, DELIMITERS):
            yield _tidy(_records(path, text, delimiter))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"{path} cannot be read as a table ({error}). Save it as CSV or xlsx."
        ) from error


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """A cell may run over several lines, unless it may have swallowed a row that way."""
    lines = io.StringIO(text, newline=None).readlines()
    reader, start, width = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0, 0
    for cells in reader:
        taken = lines[start : reader.line_num]
        if width > 1 and any(line.strip() for line in taken[1:]):
            closed = re.fullmatch(rf'([^"]|"[^"]*"(?=["{delimiter}\n]|$))*+', "".join(taken))
            inner = (line for cell in cells for line in cell.split("\n")[1:])
            is_row = re.compile(
                rf"[{delimiter}](?! |$)|^([^{delimiter}]*[{delimiter}]){{{width - 1}}}"
            )
            if not closed or any(map(is_row.search, inner)):  # in prose, a space follows a comma
                raise UsageError(
                    f"{path}, line {start + 1}, opens a quote that takes in the lines after it. "
                    "Close the quote, or keep that cell on one line."
                )
        yield start + 1, cells
        start, width = reader.line_num, max(width, len(cells))


def _shown(cell: Any) -> str:
    """As the spreadsheet shows it, so that 7 in the format 000 is 007."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)


def _tidy(rows: Iterable[tuple[int, Iterable[str]]]) -> Grid:
    def tidy(cell: str) -> str:
        text = unicodedata.normalize("NFKC", re.sub("[\ufeff\u200b\x00\x1a]", "", cell)).strip()
        return re.sub(r"""^="(.*)"$|^'(.*?)'?$""", r"\1\2", text)  # two ways to force text

    return [(line, cells) for line, row in rows if any(cells := list(map(tidy, row)))]


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def _places(header: list[str], columns: Columns) -> dict[str, int]:
    places = {}
    for name, others in columns.items():
        if present := [h for h in map(_heading, (name, *others)) if h in header]:
            places[name] = header.index(present[0])
    return places


def _header_row(grid: Grid, required: Columns) -> int:
    for number, (_, cells) in enumerate(grid[:MAX_TITLE_ROWS]):
        if len(_places([_heading(cell) for cell in cells], required)) == len(required):
            return number
    return -1
