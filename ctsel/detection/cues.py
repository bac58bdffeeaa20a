"""What a small network would be slow to learn: that a nodule, unlike a vessel, ends all round."""

import cv2
import numpy as np
from numpy.typing import NDArray

Shades = NDArray[np.uint8]

CUES = 4
SHELL = (3.4, 5.2)  # from a voxel's centre, in the units of VOXEL
VOXEL = np.array([2.5, 1.75, 1.75])
CHUNK = 2**17  # voxels that stay in the processor's cache


def _half_shell() -> NDArray[np.intp]:
    """One of each two opposite steps to the voxels of the shell."""
    steps = np.argwhere(np.ones((5, 7, 7))) - (2, 3, 3)
    steps = steps[len(steps) // 2 :]
    lengths = np.linalg.norm(steps * VOXEL, axis=1)
    return steps[(lengths > SHELL[0]) & (lengths < SHELL[1])]


STEPS = _half_shell()


def cues(shades: Shades) -> Shades:
    """For each cell of 2×2×2 voxels: how far it stands out, as a small, a larger and a hazy
    blob; and its darkest voxel, which shows the lung between the vessels."""
    floor = _pooled(shades, np.minimum)
    small = _pooled(standing_out(shades), np.maximum)
    return np.array([small, standing_out(cell_means(shades)), standing_out(floor), floor])


def standing_out(shades: Shades) -> Shades:
    """By how much each voxel is brighter than the darker end of the brightest line through it."""
    _, rows, columns = shades.shape
    steps = np.abs(STEPS @ (rows * columns, columns, 1)).tolist()
    reach = max(steps)
    padded, ridge = np.pad(shades.ravel(), reach), np.zeros(shades.size, np.uint8)
    for start in range(0, shades.size, CHUNK):
        part = ridge[start : start + CHUNK]
        low, high, ends = reach + start, reach + start + len(part), np.empty_like(part)
        for step in steps:
            np.minimum(padded[low - step : high - step], padded[low + step : high + step], out=ends)
            np.maximum(part, ends, out=part)
    return shades - np.minimum(ridge.reshape(shades.shape), shades)


def cell_means(voxels: Shades) -> Shades:
    count, rows, columns = voxels.shape
    upper, lower = (voxels[first::2].reshape(-1, columns) for first in (0, 1))
    pairs = cv2.addWeighted(upper, 0.5, lower, 0.5, 0)
    cells = cv2.resize(pairs, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(cells, np.uint8).reshape(count // 2, rows // 2, columns // 2)


def _pooled(voxels: Shades, choose: np.ufunc) -> Shades:
    voxels = choose(voxels[0::2], voxels[1::2])
    voxels = choose(voxels[:, 0::2], voxels[:, 1::2])
    return choose(voxels[..., 0::2], voxels[..., 1::2])
