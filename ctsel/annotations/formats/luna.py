"""LUNA16's tables: annotations.csv, annotations_excluded.csv and seriesuids.csv."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ctsel.annotations.grid import Grid
from ctsel.annotations.lesions import UNSIZED_MM, Ball, KnownLesion
from ctsel.annotations.references import Index, uid_of
from ctsel.annotations.structures import UID, Reference
from ctsel.annotations.tables import MAX_TABLE_BYTES, NoSuchTable, TableRow, read_table
from ctsel.errors import ScanError, UsageError
from ctsel.scans.discovery.walk import Walk
from ctsel.scans.formats.folder import Folder
from ctsel.scans.problem import Problem, reading
from ctsel.scans.scan import Scan

AXES = ("coordX", "coordY", "coordZ")
COLUMNS = {
    "scan": ("seriesuid", "series_instance_uid"),
    **dict.fromkeys([*AXES, "diameter_mm"], ()),
}
NEEDED = "seriesuid, coordX, coordY, coordZ and diameter_mm"
OF_OTHER_TABLES = dict.fromkeys(["probability", "z_min_mm", "first_slice", "slice_min", "mask"], ())
BESIDE = ("*.csv", "*.tsv", "*.xlsx", "evaluationScript*")
TABLE = re.compile(r".*annotation.*\.(csv|tsv|xlsx)", re.IGNORECASE)
OWN_NAME = re.compile(r"annotations(_excluded)?\.\w+", re.IGNORECASE)
EXCLUDED = re.compile("exclu", re.IGNORECASE)
SCAN_LIST = "seriesuids.csv"

File = tuple[Folder, str]
Tables = dict[Path, list[TableRow]]


@dataclass(frozen=True)
class Mark:
    """A row of either table."""

    ball: Ball
    counts: bool
    line: str = field(compare=False)

    def place(self, scan: Scan) -> list[KnownLesion]:
        grid = Grid(scan)
        if not self.counts:
            return [self.ball.left_out()]
        if not len(nearest := grid.nearest(self.ball.centre_mm)):
            raise ScanError(
                f"the nodule of {self.line} lies outside it. Give the scan as downloaded."
            )
        depth, row, column = grid.places(self.ball.centre_mm).tolist()
        crossed = np.abs(grid.depths - depth) * grid.spacing_mm[0] < self.ball.radius_mm
        held = [*np.flatnonzero(crossed).tolist(), int(nearest[0, 0])]
        slices, diameter_mm = range(min(held), max(held) + 1), 2 * self.ball.radius_mm
        return [
            KnownLesion(self.line, "nodule", diameter_mm, slices, None, (row, column), self.ball)
        ]


def tables_among(files: list[File], *, is_given: bool) -> tuple[Tables, list[File]] | None:
    """The tables and the lists of scans. One that `is_given` by itself may have any name."""
    named = [file for file in files if is_given or TABLE.fullmatch(file[1])]
    if not (tables := _tables(named)):
        return None
    if is_given:
        files = _beside(files[0][0])
        named = [file for file in files if TABLE.fullmatch(file[1]) and EXCLUDED.search(file[1])]
        tables |= _tables(named)
    for folder, name in named:
        if OWN_NAME.fullmatch(name) and folder.path / name not in tables:
            raise UsageError(f"{folder.path / name} needs {NEEDED}. Download it again.")
    return tables, [file for file in files if file[1].lower() == SCAN_LIST]


def _beside(folder: Folder) -> list[File]:
    """A folder's tables, and the files of the evaluation script in it."""
    roots = [p for pattern in BESIDE for p in sorted(folder.path.glob(pattern))]
    listings = Walk([folder.path] if folder.archive else roots)
    return [(inner, name) for inner, names in listings for name in names]


def _tables(files: Iterable[File]) -> Tables:
    tables = {}
    for folder, name in files:
        with suppress(NoSuchTable):
            rows = read_table(
                folder.path / name, COLUMNS, OF_OTHER_TABLES, _content((folder, name))
            )
            if not any(row[column] for row in rows for column in OF_OTHER_TABLES):
                tables[folder.path / name] = rows
    return tables


def read_luna(
    tables: Tables, lists: Iterable[File], index: Index, scans: Sequence[Scan]
) -> tuple[dict[Scan, list[Mark]], list[Problem]]:
    """The marks of each scan that was read for the tables, even if it has none."""
    first = next((path for path in tables if tables[path] and not EXCLUDED.search(path.name)), None)
    if first is None:
        raise UsageError(f"{min(tables)} holds no lesions. Give annotations.csv, or their folder.")
    marks: dict[str, list[Mark]] = defaultdict(list)
    given: dict[tuple[str, bool], tuple[Path, set[Mark]]] = {}
    for path, rows in tables.items():
        counts, own = not EXCLUDED.search(path.name), defaultdict(list)
        for row in rows:
            own[row["scan"]].append(_mark(row, counts=counts))
        for uid, found in own.items():  # the download holds annotations.csv twice
            earlier, same = given.setdefault((uid, counts), (path, set(found)))
            if same != set(found):
                raise UsageError(f"{earlier} and {path} differ about {uid}. Give one of them.")
            marks[uid] += dict.fromkeys(found) if earlier == path else ()
    listed = [uid for file in lists for uid in UID.findall(_content(file).decode("latin-1"))]
    as_published = (
        uid_of(s) for s in scans if s.format == "metaimage" and UID.fullmatch(uid_of(s))
    )
    annotations, unused = {}, defaultdict(list)
    for uid in dict.fromkeys([*marks, *(listed or as_published)]):
        try:
            annotations[index.scan(Reference(series=frozenset([uid])))] = marks[uid]
        except ScanError as error:
            unused[str(error)].append(uid)
    problems = [
        Problem(first, f"{len(uids)} of its series, such as {uids[0]}: {reason}")
        for reason, uids in unused.items()
    ]
    if not any(EXCLUDED.search(path.name) for path in tables):
        reason = "it is not there, so no finding is left out. LUNA16's is in evaluationScript.zip"
        problems.append(Problem(first.with_name("annotations_excluded.csv"), reason))
    return annotations, problems


def _mark(row: TableRow, *, counts: bool) -> Mark:
    x, y, z, diameter_mm = (row.number(column) for column in (*AXES, "diameter_mm"))
    if x is None or y is None or z is None or diameter_mm is None or not row["scan"]:
        raise UsageError(f"{row.where} needs {NEEDED}.")
    if counts and diameter_mm <= 0:
        raise UsageError(
            f"{row.where}: a nodule cannot measure {diameter_mm:g} mm. If these are the excluded "
            "findings, call the table annotations_excluded.csv."
        )
    radius_mm = (UNSIZED_MM if diameter_mm < 0 else diameter_mm) / 2
    return Mark(Ball((x, y, z), radius_mm), counts, row.where.rpartition(", ")[2])


def _content(file: File) -> bytes:
    with reading(file[1]), file[0].open(file[1]) as stream:
        return stream.read(min(file[0].stamp(file[1])[0], MAX_TABLE_BYTES + 1))
