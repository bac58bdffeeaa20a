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
from ctsel.scans.imaging import longest
from ctsel.scans.problem import Problem
from ctsel.scans.scan import Scan

Z_TOLERANCE_MM = 0.1
OPTIONAL_COLUMNS = {
    **dict.fromkeys(["lesion", "kind", "diameter_mm", "z_min_mm", "z_max_mm", "mask"], ()),
    **dict.fromkeys(["x_mm", "y_mm", "row", "column"], ()),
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
    centre: tuple[float, float] | None = None
    """Its row and column, if they are known."""


@dataclass(frozen=True)
class Annotation:
    """One row of a table, not yet placed in its scan."""

    name: str = ""
    kind: str = ""
    diameter_mm: float | None = None
    z_mm: tuple[float, float] | None = None
    slices: tuple[float, float] | None = None
    mask: Path | None = None
    xy_mm: tuple[float, float] | None = None
    pixel: tuple[float, float] | None = None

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
        slices = range(inside[0], inside[-1] + 1)
        centre = self._centre(scan, float(inside.mean()))
        return [KnownLesion(self.name, self.kind, self.diameter_mm, slices, centre=centre)]

    def _centre(self, scan: Scan, index: float) -> tuple[float, float] | None:
        if self.pixel:
            row, column = self.pixel
        elif not self.xy_mm:
            return None
        elif scan.affine is None:
            raise ScanError("it has no positions. Give its lesions as row and column.")
        else:
            in_plane = self.xy_mm - scan.affine[:2, 3] - index * scan.affine[:2, 2]
            column, row = np.linalg.solve(scan.affine[:2, :2], in_plane).tolist()
        if not (-0.5 <= row <= scan.shape[1] and -0.5 <= column <= scan.shape[2]):
            raise ScanError(
                f"lesion {self.name} lies outside its slices, at row {row:.0f} and column "
                f"{column:.0f}. x_mm and y_mm are DICOM's: towards the left and the back."
            )
        return row, column

    def _from_mask(self, path: Path, scan: Scan) -> Iterator[KnownLesion]:
        from scipy import ndimage

        mask, (_, row_mm, column_mm) = aligned_mask(path, scan), scan.spacing_mm or (0, 0, 0)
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
                pixels = np.argwhere(outline)
                diameter_mm = longest(pixels * (row_mm, column_mm)) + (row_mm + column_mm) / 2
                row, column = ((pixels.min(axis=0) + pixels.max(axis=0)) / 2).tolist()
                count += 1
                yield KnownLesion(
                    f"{self.name}.{count}".lstrip("."),
                    self.kind,
                    self.diameter_mm or diameter_mm,
                    range(held[0], held[-1] + 1),
                    (region[0].start + widest, outline),
                    (row, column),
                )


def read_annotations(
    path: Path, items: Sequence[Item]
) -> tuple[dict[Item, list[Annotation]], list[Problem]]:
    """From a table, a mask or a folder of masks; and what matched no scan."""
    match, unused = Matcher(items), []
    if path.is_dir() or ".nii" in path.name.lower():
        masks = sorted(path.rglob("[!.]*.nii*")) if path.is_dir() else [path]
        names = [MASK_SUFFIX.sub("", bare(mask.name.lower())) for mask in masks]
        if len(items) == 1 and not path.is_dir():
            names = [items[0].id]
        rows = [
            (name, str(mask), match(name, str(mask)), Annotation(mask=mask.absolute()))
            for name, mask in zip(names, masks, strict=True)
        ]
    else:
        table = read_table(path, SCAN_COLUMN, OPTIONAL_COLUMNS)
        matched = zip(table, match.rows(table), strict=True)
        rows = [(r["scan"], r.where, found, _annotation(r, path.parent)) for r, found in matched]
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


def aligned_mask(path: Path, scan: Scan) -> NDArray[np.int32]:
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
