"""Between the patient's millimetres and a scan's voxels."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsel.errors import ScanError
from ctsel.scans.geometry import Matrix
from ctsel.scans.scan import Indices, Scan

MAX_OUTLINE_STEP_MM = 10  # between the planes of one who draws on every n-th slice

Voxels = NDArray[np.intp]  # one (slice, row, column) a line


class Grid:
    """A place is (depth, row, column). Among evenly spaced slices, depth is their index."""

    def __init__(self, scan: Scan) -> None:
        if scan.affine is None or scan.positions_mm is None or scan.spacing_mm is None:
            raise ScanError("it has no positions. Give its lesions as first_slice and last_slice.")
        self.shape, self.spacing_mm = scan.shape, np.array(scan.spacing_mm)
        self.axes, self.origin_mm = scan.affine[:3, 2::-1], scan.affine[:3, 3]
        self.depths = (scan.positions_mm - scan.positions_mm[0]) / scan.affine[2, 2]
        padded = np.concatenate([[-1], self.depths, self.depths[-1:] + 1])
        self._borders = (padded[1:] + padded[:-1]) / 2

    def places(self, points_mm: ArrayLike) -> Matrix:
        return np.subtract(points_mm, self.origin_mm) @ np.linalg.inv(self.axes).T

    def slice_at(self, depth: ArrayLike) -> Indices:
        """The nearest slice; -1 above the scan, and the number of slices below it."""
        return np.asarray(np.searchsorted(self._borders, depth) - 1)

    def nearest(self, points_mm: ArrayLike) -> Voxels:
        """The voxels at those of the points that lie in the scan."""
        places = np.atleast_2d(self.places(points_mm))
        voxels = np.column_stack([self.slice_at(places[:, 0]), np.rint(places[:, 1:]).astype(int)])
        return voxels[((voxels >= 0) & (voxels < self.shape)).all(axis=1)]

    def points_mm(self, voxels: Voxels) -> Matrix:
        places = np.column_stack([self.depths[voxels[:, 0]], voxels[:, 1:]])
        return places @ self.axes.T + self.origin_mm

    def numbers(self, voxels: Voxels) -> Indices:
        return np.asarray(np.ravel_multi_index(tuple(voxels.T), self.shape))

    def filled(self, numbers: Indices) -> Voxels:
        """Once each, with slices that were passed over: regularly, or between two wide faces."""
        area, (step_mm, row_mm, column_mm) = self.shape[1] * self.shape[2], self.spacing_mm
        numbers = np.unique(numbers)
        held, starts = np.unique(numbers // area, return_index=True)
        planes = zip(held, np.split(numbers % area, starts[1:]), strict=False)
        usual_mm, found = (np.diff(held) * step_mm).min(initial=MAX_OUTLINE_STEP_MM), [numbers]
        for (top, above), (bottom, below) in pairwise(planes):
            shared = np.intersect1d(above, below, assume_unique=True)
            radius_mm = np.sqrt(len(shared) * row_mm * column_mm / np.pi)
            if (bottom - top) * step_mm <= max(usual_mm, radius_mm):
                found += [index * area + shared for index in range(top + 1, bottom)]
        return np.column_stack(np.unravel_index(np.sort(np.concatenate(found)), self.shape))


def pieces(voxels: Voxels) -> Iterator[Voxels]:
    """The connected regions, in the order of their first voxels."""
    from scipy import ndimage

    corner = voxels.min(axis=0)
    mask = np.zeros(voxels.max(axis=0) - corner + 1, bool)
    mask[tuple((voxels - corner).T)] = True
    labels = ndimage.label(mask, np.ones((3, 3, 3)))[0]
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        yield voxels_in(labels[box] == number, box) + corner


def voxels_in(mask: NDArray[Any], box: tuple[slice, ...]) -> Voxels:
    """Of a mask that covers this box of a larger array."""
    return np.argwhere(mask) + np.array([side.start for side in box])
