"""Where a scan's known lesions are: from z ranges, slice ranges or NIfTI masks."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctsel.annotations.grid import Voxels, pieces, voxels_in
from ctsel.errors import ScanError
from ctsel.scans.formats.volumes.nifti import LPS_TO_RAS
from ctsel.scans.geometry import Orientation
from ctsel.scans.imaging import longest
from ctsel.scans.scan import Scan

Z_TOLERANCE_MM = 0.1
UNSIZED_MM = 10.0  # the diameter that LUNA16 gives to a mark without one


class Ball(NamedTuple):
    """Where LUNA16 takes a finding to be on a mark."""

    centre_mm: tuple[float, ...]
    radius_mm: float

    def left_out(self) -> "KnownLesion":
        return KnownLesion("", "", None, range(0), ball=self, counts=False)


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
    ball: Ball | None = None
    """If it has one, that alone decides which findings lie on it."""
    counts: bool = True
    """False for a mark on which a finding is neither true nor false."""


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

        mask = aligned_mask(path, scan)
        boxes = [(value, box) for value, box in enumerate(ndimage.find_objects(mask), 1) if box]
        regions = (one for n, box in boxes for one in pieces(voxels_in(mask[box] == n, box)))
        for count, voxels in enumerate(regions, 1):
            lesion = outlined(f"{self.name}.{count}".lstrip("."), self.kind, voxels, scan)
            yield replace(lesion, diameter_mm=self.diameter_mm or lesion.diameter_mm)


def outlined(name: str, kind: str, voxels: Voxels, scan: Scan) -> KnownLesion:
    """The lesion that fills these voxels, which ascend by slice."""
    _, row_mm, column_mm = scan.spacing_mm or (0, 0, 0)
    held, starts, areas = np.unique(voxels[:, 0], return_index=True, return_counts=True)
    sections = np.split(voxels[:, 1:], starts[1:])
    longest_mm = max(longest(section * (row_mm, column_mm)) for section in sections)
    widest, pixels = int(held[areas.argmax()]), sections[areas.argmax()]
    outline, diameter_mm = np.zeros(scan.shape[1:], bool), longest_mm + (row_mm + column_mm) / 2
    outline[tuple(pixels.T)] = True
    row, column = ((pixels.min(axis=0) + pixels.max(axis=0)) / 2).tolist()
    slices = range(held[0], held[-1] + 1)
    return KnownLesion(name, kind, diameter_mm, slices, (widest, outline), (row, column))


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
