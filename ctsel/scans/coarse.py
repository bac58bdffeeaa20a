"""Small copies of a scan, for work that needs the whole volume but not its detail."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsel.scans.imaging import halved, hounsfield, resize
from ctsel.scans.scan import Pixels, Scan

Spacing = tuple[float, float, float]  # mm between slices, rows and columns

PIXEL_MM = 1.75
COARSE_MM = (0, PIXEL_MM, PIXEL_MM)
BLOCK_SLICES = 16
# An image stack has no geometry, so it is taken for an ordinary chest.
GUESSED_WIDTH_MM = 360.0
GUESSED_LENGTH_MM = 300.0
GUESSED_STEP_MM = (0.6, 8.0)


def spacing_of(scan: Scan) -> Spacing:
    """The scan's spacing, guessed along each axis where it has none."""
    pixel = GUESSED_WIDTH_MM / max(scan.shape[1:])
    guessed = float(np.clip(GUESSED_LENGTH_MM / len(scan), *GUESSED_STEP_MM)), pixel, pixel
    step, row, column = (
        known if 0 < known < np.inf else guess
        for known, guess in zip(scan.spacing_mm or guessed, guessed, strict=True)
    )
    return step, row, column


def read_coarse(scan: Scan) -> tuple[Pixels, Spacing]:
    """Every slice in Hounsfield units at about `PIXEL_MM`."""
    return coarsen(read_detail(scan), scan)


def read_detail(scan: Scan) -> Pixels:
    """Every slice, halved while it stays finer than `PIXEL_MM`; read a few slices at a time."""
    scan = scan.opened()
    (_, rows, columns), _ = grid(scan.shape, spacing_of(scan), COARSE_MM)
    blank = halved(np.zeros(scan.shape[1:], np.uint8), rows, columns)
    if (held := scan.source.held()) is not None:
        if as_it_is := blank.shape == scan.shape[1:]:
            held.flags.writeable = False
        held = held[scan.first : scan.first + len(scan)]
        if as_it_is:
            return held
    detail = np.empty((len(scan), *blank.shape), np.uint8 if scan.windowed else np.int16)
    for start in range(0, len(scan), BLOCK_SLICES):
        block = slice(start, start + BLOCK_SLICES)
        images = scan.pixels(range(len(scan))[block]) if held is None else held[block]
        for image, target in zip(images, detail[block], strict=True):
            target[:] = halved(image, rows, columns)
    return detail


def coarsen(detail: Pixels, scan: Scan) -> tuple[Pixels, Spacing]:
    """What `read_coarse` gives, from what `read_detail` gave."""
    shape, spacing = grid(scan.shape, spacing_of(scan), COARSE_MM)
    return hounsfield(resize(detail, *shape[1:])), spacing


def grid(
    shape: tuple[int, ...], spacing_mm: Spacing, finest_mm: Spacing
) -> tuple[tuple[int, ...], Spacing]:
    """The shape and spacing of the same field of view, sampled no finer than `finest_mm`."""
    extent = np.multiply(shape, spacing_mm)
    counts = np.maximum(1, np.rint(extent / np.maximum(spacing_mm, finest_mm))).astype(int)
    step, row, column = (extent / counts).tolist()
    return tuple(counts.tolist()), (step, row, column)


def in_plane(operation: Callable[..., Any], volume: NDArray[Any], *arguments: Any) -> NDArray[Any]:
    """Apply an OpenCV filter to all slices at once, as one tall image: mind their edge rows."""
    return operation(volume.reshape(-1, volume.shape[-1]), *arguments).reshape(volume.shape)
