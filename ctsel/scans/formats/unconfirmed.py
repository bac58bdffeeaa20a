"""Which geometries look like a program's defaults, and so are held to the anatomy."""

from typing import NamedTuple

import numpy as np

from ctsel.scans.geometry import Matrix
from ctsel.scans.scan import Indices

SLICES = 16
MIN_SIDE = 96  # pixels; fewer show too little to overrule a header
SCANNER_SIDES = (256, 512, 768, 1024)
MAX_OBLONG = 1.1
FIELD_MM = (50, 1200)
SHORT_CHEST_MM = 200


class Unconfirmed(NamedTuple):
    """A geometry of which the axes or the spacing look like a program's defaults."""

    axes: bool
    spacing: bool
    spacing_mm: Matrix


def has_default_axes(stored: Matrix) -> bool:
    """Whether a file's affine is a mere spacing, as ITK (LPS) or nibabel (RAS) would write it."""
    return np.sign(stored[:3]).tolist() in (
        [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]],
        [[-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 1, 0]],
    )


def unconfirmed(affine: Matrix, shape: tuple[int, ...], *, axes: bool) -> Unconfirmed | None:
    """`affine` is the scan's; `axes` says whether its file had default ones."""
    shortest, middle, _ = sorted(shape)
    if shortest < SLICES or middle < MIN_SIDE:
        return None
    step, _, column = spacing_mm = np.linalg.norm(affine[:3, :3], axis=0)[::-1]
    axes = axes or is_square_elsewhere(shape) or bool((spacing_mm == 1).all())
    spacing = bool(
        column == 1
        or (step == 1 and shape[0] < SHORT_CHEST_MM)
        or not FIELD_MM[0] < column * shape[2] < FIELD_MM[1]
        or is_misordered(shape, spacing_mm)
    )
    return Unconfirmed(axes, spacing, spacing_mm) if axes or spacing else None


def is_square_elsewhere(shape: tuple[int, ...]) -> bool:
    """Whether the scanner's square matrix lies in another plane than the slices."""
    return shape[1] != shape[2] and shape[0] in shape[1:] and shape[0] in SCANNER_SIDES


def is_misordered(shape: tuple[int, ...], spacing_mm: Matrix) -> bool:
    """Whether a square matrix has oblong pixels, one side of which is the step between slices."""
    step, *sides = spacing_mm.tolist()
    oblong = max(sides) > MAX_OBLONG * min(sides)
    return shape[1] == shape[2] and oblong and bool(np.isclose(step, sides).any())


def sampled(n: int) -> Indices:
    return np.linspace(0, n - 1, SLICES).round().astype(np.intp)
