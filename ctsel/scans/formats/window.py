"""Whether 8-bit grey levels are in a lung window, for which screening takes them."""

import numpy as np

from ctsel.scans.geometry import MIN_DIP, dip
from ctsel.scans.scan import Pixels

SIDE = 128
BLACK, NEARLY_BLACK = 2, 10  # JPEG rings into the second
MIN_BODY_GREY = 150  # fat is 155 in -1200 to 600 HU; muscle is 133 in -1000 to 1000
MIN_BODY_OVER_AIR = 100
MAX_BLACK_SHARE = 0.25  # of what is dark inside the body; a soft-tissue window shows no lung
MAX_HOLES_IF_MASKED = 0.45  # of what is shown
MIN_TOP_IF_MASKED = 95  # vessels and the lungs' edge


def in_a_lung_window(planes: Pixels) -> bool:
    """Whether the body is light and its lungs are grey, or all but two lungs is blacked out."""
    grey = planes[:, :: 1 + planes.shape[1] // SIDE, :: 1 + planes.shape[2] // SIDE]
    shown = grey > NEARLY_BLACK
    levels = np.sort(grey[shown], kind="stable").astype(float)
    if not len(levels):
        return False
    air, bright, top = (levels[int(share * len(levels))] for share in (0.05, 0.96, 0.99))
    outline = _spanned(shown, axis=1)
    holes = np.count_nonzero(outline & (grey <= BLACK))
    if dip(outline.sum(axis=(0, 1))) > MIN_DIP and holes < MAX_HOLES_IF_MASKED * len(levels):
        return bool(top >= MIN_TOP_IF_MASKED)

    body = np.median(levels[levels.searchsorted((air + bright) / 2) :])
    tissue = grey > body / 2
    dark = grey[_spanned(tissue, axis=1) & _spanned(tissue, axis=2) & ~tissue]
    black = np.count_nonzero(dark <= BLACK) > MAX_BLACK_SHARE * len(dark)
    return bool(body >= MIN_BODY_GREY and body - air > MIN_BODY_OVER_AIR and not black)


def _spanned(mask: Pixels, *, axis: int) -> Pixels:
    """All from the mask's first pixel to its last, along this axis."""
    reached = np.logical_or.accumulate
    return reached(mask, axis) & np.flip(reached(np.flip(mask, axis), axis), axis)
