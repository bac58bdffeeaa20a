"""ctsel's own table of lesions, and NIfTI masks. Both name their scans as label tables do."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ctsel.annotations.lesions import Annotation
from ctsel.annotations.matching import Item, Matcher, unmatched
from ctsel.annotations.tables import SCAN_COLUMN, TableRow, read_table
from ctsel.errors import UsageError
from ctsel.scans.discovery.walk import OUTPUT_MARKER
from ctsel.scans.formats.extensions import bare
from ctsel.scans.problem import Problem

OPTIONAL_COLUMNS = {
    **dict.fromkeys(["lesion", "kind", "diameter_mm", "z_min_mm", "z_max_mm", "mask"], ()),
    **dict.fromkeys(["x_mm", "y_mm", "row", "column"], ()),
    "first_slice": ("slice_min",),
    "last_slice": ("slice_max",),
}
MASK_SUFFIX = re.compile(r"[-_.](mask|seg|segmentation|labels?|lesions?)$")

Read = tuple[dict[Item, list[Annotation]], list[Problem]]
"""Each scan's annotations, and what matched no scan."""


def read_lesion_table(path: Path, items: Sequence[Item]) -> Read[Item]:
    table = read_table(path, SCAN_COLUMN, OPTIONAL_COLUMNS)
    matched = zip(table, Matcher(items).rows(table), strict=True)
    rows = [(r["scan"], r.where, found, _annotation(r, path.parent)) for r, found in matched]
    return _gathered(path, rows)


def masks_in(path: Path, items: Sequence[Item], *, ctsels: bool) -> list[Path]:
    """One mask, or a folder's: either those that ctsel exported, or the others."""
    scans = {item.path for item in items}
    return [
        mask
        for mask in (sorted(path.rglob("[!.]*.nii*")) if path.is_dir() else [path])
        if ".nii" in mask.name.lower()
        and mask.absolute() not in scans
        and ctsels == any((up / OUTPUT_MARKER).exists() for up in mask.absolute().parents)
    ]


def read_masks(path: Path, masks: Sequence[Path], items: Sequence[Item]) -> Read[Item]:
    match = Matcher(items)
    names = [MASK_SUFFIX.sub("", bare(mask.name.lower())) for mask in masks]
    if len(items) == 1 and masks == [path]:
        names = [items[0].id]
    rows = [
        (name, str(mask), match(name, str(mask)), Annotation(mask=mask.absolute()))
        for name, mask in zip(names, masks, strict=True)
    ]
    return _gathered(path, rows)


def _gathered(path: Path, rows: Iterable[tuple[str, str, list[Item], Annotation]]) -> Read[Item]:
    unused = []
    annotations: dict[Item, list[Annotation]] = defaultdict(list)
    for name, where, matches, annotation in rows:
        if not matches:
            unused.append(Problem(path, f"{where}: {unmatched(name)}"))
        for item in matches:
            if annotation not in annotations[item]:
                annotations[item].append(annotation)
    return dict(annotations), unused


def _annotation(row: TableRow, folder: Path) -> Annotation:
    def pair(*columns: str) -> tuple[float, float] | None:
        first, second = map(row.number, columns)
        return None if first is None or second is None else (first, second)

    def ends(*columns: str) -> tuple[float, float] | None:
        return (min(both), max(both)) if (both := pair(*columns)) else None

    mask = (folder / row["mask"]).absolute() if row["mask"] else None
    z_mm, slices = ends("z_min_mm", "z_max_mm"), ends("first_slice", "last_slice")
    if not (mask or z_mm or slices):
        raise UsageError(
            f"{row.where} needs z_min_mm and z_max_mm, first_slice and last_slice, or mask."
        )
    name = row.word("lesion") or row.where.rpartition(", ")[2]
    kind, diameter_mm = row["kind"].casefold(), row.number("diameter_mm")
    xy_mm, pixel = pair("x_mm", "y_mm"), pair("row", "column")
    return Annotation(name, kind, diameter_mm, z_mm, slices, mask, xy_mm, pixel)
