"""Which end of a run of slices is the head, from the shape of the lungs."""

import cv2
import numpy as np

from ctsel.scans.formats.array import from_array
from ctsel.scans.geometry import MIN_DIP, dip
from ctsel.scans.imaging import lung_window, resize
from ctsel.scans.lungs import find_lungs
from ctsel.scans.scan import Pixels

SIDE = 96
MIN_OF_LARGEST = 0.15  # of the largest lung area; less may be the trachea or bowel gas
MIN_LUNG_SLICES = 3
MIN_EVIDENCE = 0.03
MIDDLE = slice(SIDE // 3, -SIDE // 3)
BLACK_GREY = 16
FRAME = ((0, 0), (1, 1), (1, 1))
LUNG_GREY, TISSUE_GREY = np.uint8(90), np.uint8(235)  # in the lung window


def starts_at_head(pixels: Pixels) -> bool | None:
    """None if the lungs do not tell."""
    evidence = head_evidence(lungs_in(resize(pixels, SIDE, SIDE)))
    return None if abs(evidence) < MIN_EVIDENCE else evidence > 0


def lungs_in(small: Pixels) -> Pixels:
    """The lungs in a few slices of `SIDE` pixels, whatever their spacing and window."""
    return find_lungs(from_array(_as_lung_window(lung_window(small)))).mask[:, 1:-1, 1:-1]


def head_evidence(lungs: Pixels) -> float:
    """Positive if the head comes first: toward the base, lungs lie further apart and back."""
    area = np.count_nonzero(lungs, axis=(1, 2))
    present = np.flatnonzero(area > MIN_OF_LARGEST * area.max())
    if len(present) < MIN_LUNG_SLICES:
        return 0.0
    places = [np.nonzero(lungs[i]) for i in present]
    width = np.array([columns.std() for _, columns in places])
    back = np.array([rows.mean() for rows, _ in places])
    shape = (width + back / 2) / width.mean()
    # The median slope between pairs of slices, which one odd slice cannot tip.
    first, second = np.triu_indices(len(present), 1)
    slopes = (shape[second] - shape[first]) / (present[second] - present[first])
    return float(np.median(slopes) * np.ptp(present))


def _as_lung_window(grey: Pixels) -> Pixels:
    """Grey levels of any window as black, lung and tissue, where the lung finder expects them."""
    threshold, _ = cv2.threshold(grey.reshape(-1, SIDE), 0, 1, cv2.THRESH_OTSU)
    if np.quantile(grey[:, MIDDLE, MIDDLE], 0.1) == 0:  # With black lungs, it takes fat for air.
        threshold = BLACK_GREY
    levels = np.where(np.pad(grey, FRAME) > threshold, TISSUE_GREY, LUNG_GREY)
    for image in levels:
        cv2.floodFill(image, None, (0, 0), (0,))
    masked = dip(np.count_nonzero(levels, axis=(0, 1))) > MIN_DIP  # two lungs, and no body
    return np.minimum(levels, LUNG_GREY) if masked else levels
