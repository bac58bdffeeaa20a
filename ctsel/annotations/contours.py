"""The voxels inside contours."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctsel.annotations.grid import Grid, Voxels
from ctsel.errors import ScanError
from ctsel.scans.geometry import Matrix

LINE_STEPS = 1024  # along each side of an open contour

Pixels = NDArray[np.intp]  # row * columns + column, ascending


@dataclass(frozen=True, eq=False)
class Contour:
    points: Matrix
    """Patient (x, y, z), or (column, row, z) if it has an `image`."""
    is_closed: bool = True
    is_hole: bool | None = None
    """None if that follows from its lying inside another."""
    image: str | None = None
    """The SOP Instance UID of the image that it was drawn on."""


def enclosed(contours: Sequence[Contour], grid: Grid) -> Voxels:
    drawn = defaultdict(list)
    for contour in contours:
        places = grid.places(contour.points)
        if np.ptp(places[:, 0]) > 1:
            raise ScanError("its contours cross its axial slices. Export them as a DICOM SEG.")
        depth = float(places[:, 0].mean())
        if 0 <= grid.slice_at(depth) < grid.shape[0]:
            pixels = _pixels(places[:, 1:], contour.is_closed, grid.shape[1:])
            drawn[round(depth, 1)].append((pixels, contour.is_hole))
    found = [np.empty(0, np.intp)]
    for depth, parts in drawn.items():  # several planes may fall on one slice
        index = int(grid.slice_at(depth).clip(0, grid.shape[0] - 1))
        found.append(index * grid.shape[1] * grid.shape[2] + _combined(parts))
    return grid.filled(np.concatenate(found))


def _pixels(corners: Matrix, is_closed: bool, shape: tuple[int, ...]) -> Pixels:
    """Those with their middles inside; if there are none, those that the line runs over."""
    found = _inside(corners, shape) if is_closed else corners[:0].astype(int)
    if not len(found):
        line = np.linspace(corners, np.concatenate([corners[1:], corners[-1:]]), LINE_STEPS)
        found = np.rint(line.reshape(-1, 2)).astype(int)
        found = found[((found >= 0) & (found < shape)).all(axis=1)]
    return np.unique(found @ [shape[1], 1])


def _inside(corners: Matrix, shape: tuple[int, ...]) -> NDArray[np.intp]:
    """By the even-odd rule. OpenCV would add the border, which is a pixel too wide."""
    corners = corners.round(3)
    low, high = (
        np.ceil(end).clip(0, shape).astype(int) for end in (corners.min(0), corners.max(0))
    )
    start, stop, rows = corners, np.roll(corners, -1, axis=0), np.arange(low[0], high[0])
    row, side = np.nonzero((start[:, 0] <= rows[:, None]) != (stop[:, 0] <= rows[:, None]))
    (y, x), (down, across) = start[side].T, (stop - start)[side].T
    column = np.ceil(x + (rows[row] - y) * across / down).clip(low[1], high[1]).astype(int)
    crossings = np.zeros(high - low + 1, int)
    np.add.at(crossings, (row, column - low[1]), 1)
    return np.argwhere(crossings.cumsum(axis=1) % 2) + low


def _combined(parts: list[tuple[Pixels, bool | None]]) -> Pixels:
    plane = parts[0][0][:0]
    distinct = {pixels.tobytes(): (pixels, is_hole) for pixels, is_hole in parts}.values()
    for pixels, is_hole in sorted(distinct, key=lambda part: -len(part[0])):
        if is_hole is None:
            is_hole = bool(np.isin(pixels, plane).all())
        plane = np.setdiff1d(plane, pixels) if is_hole else np.union1d(plane, pixels)
    return plane
