"""Resampling along z. The splines are one m×n matrix, equal to SciPy's `zoom(mode="mirror")`."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ctsel.extension.compressor import Context, Resampled
from ctsel.scans.scan import Scan

Array = NDArray[np.float64]

SPLINE_POLE = np.sqrt(3) - 2
SPLINE_REACH = 10  # slices; further weights are below 2e-6, so 0.01 HU
BLOCK_SLICES = 8


def linear(scan: Scan, m: int, context: Context) -> Resampled:
    """Linear interpolation along z."""
    return _resample(scan, m, lambda offset: np.maximum(1 - np.abs(offset), 0), reach=1)


def spline(scan: Scan, m: int, context: Context) -> Resampled:
    """Cubic-spline interpolation along z."""
    return _resample(scan, m, _cardinal_spline, reach=SPLINE_REACH)


def _cardinal_spline(offset: Array) -> Array:
    """The cubic B-spline convolved with its inverse filter, √3 · pole^|k|."""
    k = np.arange(-SPLINE_REACH - 2, SPLINE_REACH + 3)
    x = np.abs(offset[..., None] - k)
    b_spline = (np.maximum(2 - x, 0) ** 3 - 4 * np.maximum(1 - x, 0) ** 3) / 6
    return b_spline @ (np.sqrt(3) * SPLINE_POLE ** np.abs(k))


def _resample(scan: Scan, m: int, kernel: Callable[[Array], Array], *, reach: int) -> Resampled:
    n = len(scan)
    positions = np.linspace(0, n - 1, m)
    taps = np.floor(positions).astype(int)[:, None] + np.arange(1 - reach, reach + 1)
    mirrored = n - 1 - np.abs(taps % (2 * (n - 1)) - (n - 1))
    matrix = np.zeros((m, n), np.float32)
    np.add.at(matrix, (np.arange(m)[:, None], mirrored), kernel(positions[:, None] - taps))

    total = np.zeros((m, scan.shape[1] * scan.shape[2]), np.float32)
    needed = np.flatnonzero(matrix.any(axis=0))
    for start in range(0, len(needed), BLOCK_SLICES):
        block = needed[start : start + BLOCK_SLICES]
        pixels = scan.pixels(block)
        fed = np.flatnonzero(matrix[:, block].any(axis=1))
        rows = slice(fed[0], fed[-1] + 1)
        total[rows] += matrix[rows, block] @ pixels.reshape(len(block), -1).astype(np.float32)
    return Resampled(total.reshape(m, *scan.shape[1:]), positions)


def project(
    scan: Scan, m: int, context: Context, *, projection: Literal["max", "mean"] = "max"
) -> Resampled:
    """Projection interpolation: m contiguous slabs, each flattened to one slice."""
    slabs = np.array_split(np.arange(len(scan)), m)
    flatten: Any = np.max if projection == "max" else np.mean
    pixels = np.stack([flatten(scan.pixels(slab), axis=0) for slab in slabs])
    return Resampled(pixels, [slab.mean() for slab in slabs])
