"""Whether a scan shows the whole chest. Only then can it be called negative."""

import cv2
import numpy as np

from ctsel.scans.coarse import spacing_of
from ctsel.scans.lungs import SURELY_TISSUE_HU, Lungs
from ctsel.scans.scan import Scan

# Of the widest slice's lung. The usual slight clipping of an apex or a base leaves less than this.
MAX_AREA_AT_AN_END = 1 / 3
SPECK_SHARE = 0.02
MAX_AREA_AT_A_SIDE = 0.5
MIN_WIDTH_PER_DEPTH = 0.9  # both lungs measure 1.1 to 1.7, and one about half of that
MAX_FLAT_TISSUE_SHARE = 0.05
MAX_STEP_MM, MAX_STEP_RATIO = 10, 2.5
RIM_PIXELS = 4  # lung finding keeps nearly this far from padding


def what_is_missing(scan: Scan, lungs: Lungs) -> str | None:
    """In words; None for a whole chest."""
    if not lungs.found:
        return "no lungs were found in it"
    area = np.array([cv2.countNonZero(plane) for plane in lungs.mask.view(np.uint8)])
    holding = np.flatnonzero(area > SPECK_SHARE * area.max())
    # A lung-masked scan is blank wherever there is no lung, so it ends where its lungs do.
    first, last = (holding[0], holding[-1]) if lungs.masked else (0, len(area) - 1)
    wide = np.flatnonzero(area > MAX_AREA_AT_AN_END * area.max())
    sample = lungs.volume[slice(wide[0], wide[-1] + 1) if lungs.masked else slice(None), ::3, ::3]
    if blank := np.count_nonzero(np.ptp(sample.reshape(len(sample), -1), axis=1) == 0):
        return f"part of it is blank ({blank} of {len(area)} slices)"
    # Air between raised arms or in the bowel may pass for lung, but lies beyond a narrowing.
    middle = int(np.searchsorted(area.cumsum(), area.sum() / 2))
    for half, name in (area[first : middle + 1], "top"), (area[middle : last + 1], "bottom"):
        if half.min() > MAX_AREA_AT_AN_END * area.max():
            return f"its lungs run off the {name} of the scan, so part of the chest is missing"
    return _gap(scan, holding[0], holding[-1]) or _missing_side(lungs, int(area.max()))


def _gap(scan: Scan, first: int, last: int) -> str | None:
    if first == last:
        return None
    if scan.positions_mm is None:  # a stack's numbers stand for its positions
        steps = np.abs(np.diff(scan.image_numbers()[first : last + 1]))
        steps = steps * spacing_of(scan)[0] / np.median(steps)
    else:
        steps = -np.diff(scan.positions_mm[first : last + 1])
    if steps.max() > max(MAX_STEP_MM, MAX_STEP_RATIO * np.median(steps)):
        return f"slices are missing from its lungs, over about {steps.max():.0f} mm"
    return None


def _missing_side(lungs: Lungs, widest: int) -> str | None:
    shadow = lungs.mask.sum(axis=0, dtype=np.uint16)
    _, _, width, depth = cv2.boundingRect((shadow > 0).view(np.uint8))
    step_mm, row_mm, column_mm = lungs.spacing_mm
    if width * column_mm < MIN_WIDTH_PER_DEPTH * depth * row_mm:
        return "only one lung was found in it"
    if lungs.masked:
        return None
    sample = lungs.volume[:: 1 + len(lungs.volume) // 32]
    flat = sample.max(axis=0) == sample.min(axis=0)
    if np.mean(flat & (sample[0] > SURELY_TISSUE_HU)) > MAX_FLAT_TISSUE_SHARE:
        return "part of each slice is blank"
    unseen = cv2.morphologyEx(flat.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    shown = np.pad(1 - unseen, 1)
    rim = np.abs(cv2.distanceTransform(shown, cv2.DIST_C, 3)[1:-1, 1:-1] - RIM_PIXELS) < 0.5
    if shadow[rim].sum() * step_mm > MAX_AREA_AT_A_SIDE * widest * row_mm:
        return "its lungs run off the side of the picture, so part of the chest is missing"
    return None
