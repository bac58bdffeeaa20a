"""The voxels that a segmentation's frames cover, on whatever grid those lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ctsel.annotations.grid import Grid, Voxels
from ctsel.scans.geometry import Matrix

TIE = 0.01  # a voxel halfway between two pixels or frames goes to the same one everywhere


@dataclass(frozen=True, eq=False)
class Frame:
    mask: NDArray[np.bool_]
    origin_mm: Matrix
    steps_mm: Matrix
    """Two lines: to the next row, and to the next column."""
    thickness_mm: float


def covered(frames: Sequence[Frame], grid: Grid) -> Voxels:
    return grid.filled(grid.numbers(np.concatenate([_covered(frame, grid) for frame in frames])))


def _covered(frame: Frame, grid: Grid) -> Voxels:
    normal = np.cross(*frame.steps_mm)
    normal /= np.linalg.norm(normal)
    least_step = np.diff(grid.depths).min(initial=1)
    voxel_mm = np.abs(normal @ grid.axes * (least_step, 1, 1)).max()
    # A frame that is thinner than the slices must not slip between two.
    axes = np.array([normal * max(frame.thickness_mm, voxel_mm), *frame.steps_mm])
    shape = np.array([1, *frame.mask.shape])
    corners = np.array(list(product(*((-0.5 - TIE, n - 0.5 + TIE) for n in shape))))
    places = grid.places(corners @ axes + frame.origin_mm)
    centres = (grid.depths, np.arange(grid.shape[1]), np.arange(grid.shape[2]))
    near = [
        np.arange(*np.searchsorted(along, (ends.min(), ends.max())))
        for along, ends in zip(centres, places.T, strict=True)
    ]
    voxels = np.stack(np.meshgrid(*near, indexing="ij"), axis=-1).reshape(-1, 3)
    own = np.rint((grid.points_mm(voxels) - frame.origin_mm) @ np.linalg.inv(axes) + TIE)
    within = ((own >= 0) & (own < shape)).all(axis=1)
    voxels = voxels[within][frame.mask[tuple(own[within, 1:].astype(int).T)]]
    if len(voxels):
        return voxels
    return grid.nearest(np.argwhere(frame.mask) @ frame.steps_mm + frame.origin_mm)
