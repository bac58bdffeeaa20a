"""Where a scan's known lesions are: from z ranges, slice ranges or NIfTI masks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctsel.annotations.matching import Item, Matcher, unmatched
from ctsel.annotations.tables import SCAN_COLUMN, TableRow, read_table
from ctsel.errors import ScanError, UsageError
from ctsel.scans.formats.extensions import bare
from ctsel.scans.formats.volumes.nifti import LPS_TO_RAS
from ctsel.scans.geometry import Orientation
from ctsel.scans.problem import Problem
from ctsel.scans.scan import Scan

Z_TOLERANCE_MM = 0.1
OPTIONAL_COLUMNS = {
    **dict.fromkeys(["lesion", "kind", "diameter_mm", "z_min_mm", "z_max_mm", "mask"], ()),
    "first_slice": ("slice_min",),
    "last_slice": ("slice_max",),
}
MASK_SUFFIX = re.compile(r"[-_.](mask|seg|segmentation|labels?|lesions?)$")


@dataclass(frozen=True)
class KnownLesion:
    name: str
    kind: str
    diameter_mm: float | None
    slices: range
    outline: tuple[int, NDArray[np.bool_]] | None = field(default=None, repr=False)
    """From a mask: the slice where the lesion is widest, and its pixels there."""


@dataclass(frozen=True)
class Annotation:
    """One row of a table, not yet placed in its scan."""

    name: str = ""
    kind: str = ""
    diameter_mm: float | None = None
    z_mm: tuple[float, float] | None = None
    slices: tuple[float, float] | None = None
    mask: Path | None = None

    def place(self, scan: Scan) -> list[KnownLesion]:
        if self.mask:
            return list(self._from_mask(self.mask, scan))
        if self.z_mm and scan.positions_mm is None:
            raise ScanError("it has no positions. Give its lesions as first_slice and last_slice.")
        places = np.arange(len(scan)) if self.slices else np.asarray(scan.positions_mm)
        low, high = self.slices or self.z_mm or (0, 0)
        inside = np.flatnonzero(
            (places >= low - Z_TOLERANCE_MM) & (places <= high + Z_TOLERANCE_MM)
        )
        if not inside.size:
            raise ScanError(
                f"no slice lies in lesion {self.name} ({low:g} to {high:g}); the scan runs from "
                f"{places.min():g} to {places.max():g}. Check the lesion table."
            )
        return [
            KnownLesion(self.name, self.kind, self.diameter_mm, range(inside[0], inside[-1] + 1))
        ]

    def _from_mask(self, path: Path, scan: Scan) -> Iterator[KnownLesion]:
        from scipy import ndimage

        mask, (_, row_mm, column_mm) = _aligned_mask(path, scan), scan.spacing_mm or (0, 0, 0)
        count = 0
        for value, region in enumerate(ndimage.find_objects(mask), 1):
            if region is None:
                continue
            pieces, n_pieces = ndimage.label(mask[region] == value, np.ones((3, 3, 3)))
            for piece in range(1, n_pieces + 1):
                areas = (pieces == piece).sum(axis=(1, 2))
                held, widest = region[0].start + np.flatnonzero(areas), int(areas.argmax())
                outline = np.zeros(scan.shape[1:], bool)
                outline[region[1:]] = pieces[widest] == piece
                diameter_mm = 2 * float(np.sqrt(areas.max() * row_mm * column_mm / np.pi))
                count += 1
                yield KnownLesion(
                    f"{self.name}.{count}".lstrip("."),
                    self.kind,
                    self.diameter_mm or diameter_mm,
                    range(held[0], held[-1] + 1),
                    (region[0].start + widest, outline),
                )


def read_annotations(
    path: Path, items: Sequence[Item]
) -> tuple[dict[Item, list[Annotation]], list[Problem]]:
    """From a table, a mask or a folder of masks; and what matched no scan."""
    if path.is_dir() or ".nii" in path.name.lower():
        masks = sorted(path.rglob("[!.]*.nii*")) if path.is_dir() else [path]
        names = [MASK_SUFFIX.sub("", bare(mask.name.lower())) for mask in masks]
        if len(items) == 1 and not path.is_dir():
            names = [items[0].id]
        rows = [
            (n, str(m), Annotation(mask=m.absolute())) for n, m in zip(names, masks, strict=True)
        ]
    else:
        table = read_table(path, SCAN_COLUMN, OPTIONAL_COLUMNS)
        rows = [(row["scan"], row.where, _annotation(row, path.parent)) for row in table]
    match, unused = Matcher(items), []
    annotations: dict[Item, list[Annotation]] = defaultdict(list)
    for name, where, annotation in rows:
        if not (matches := match(name, where)):
            unused.append(Problem(path, f"{where}: {unmatched(name)}"))
        for item in matches:
            if annotation not in annotations[item]:
                annotations[item].append(annotation)
    return dict(annotations), unused


def _annotation(row: TableRow, folder: Path) -> Annotation:
    def ends(*columns: str) -> tuple[float, float] | None:
        values = [value for column in columns if (value := row.number(column)) is not None]
        return (min(values), max(values)) if len(values) == 2 else None

    mask = (folder / row["mask"]).absolute() if row["mask"] else None
    z_mm, slices = ends("z_min_mm", "z_max_mm"), ends("first_slice", "last_slice")
    if not (mask or z_mm or slices):
        raise UsageError(
            f"{row.where} needs z_min_mm and z_max_mm, first_slice and last_slice, or mask."
        )
    name = row.word("lesion") or row.where.rpartition(", ")[2]
    return Annotation(name, row["kind"].casefold(), row.number("diameter_mm"), z_mm, slices, mask)


def _aligned_mask(path: Path, scan: Scan) -> NDArray[np.int32]:
    """The mask's values on the scan's grid, (slices, rows, columns)."""
    import nibabel

    try:
        image = nibabel.funcs.squeeze_image(nibabel.Nifti1Image.from_filename(path))
        lps = LPS_TO_RAS @ image.affine
        orientation = Orientation.of(lps, image.shape)
        mask = np.rint(orientation.turned(np.asarray(image.dataobj))).astype(np.int32)
    except Exception as error:
        raise ScanError(
            f"its mask {path} cannot be read ({error}). Save it again as NIfTI."
        ) from error
    corner = orientation.affine(lps)[:3, 3]
    if (
        scan.affine is None
        or mask.shape != scan.shape
        or np.linalg.norm(corner - scan.affine[:3, 3]) > max(scan.spacing_mm or ()) / 2
    ):
        raise ScanError(f"its mask {path} lies on another grid. Resample the mask to the scan.")
    if not (mask > 0).any():
        raise ScanError(f"its mask {path} is empty. Leave out scans that have no lesion.")
    return mask
