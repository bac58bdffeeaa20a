"""Which end of a stack is the head, from the shape of the lungs."""

import cv2
import numpy as np

from ctsel.scans.imaging import lung_window, resize
from ctsel.scans.scan import Pixels

SIDE = 96
MIN_LUNG_SHARE = 0.005  # of a slice
MIN_OF_LARGEST = 0.15  # of the largest lung area; less may be the trachea or bowel gas
MIN_LUNG_SLICES = 3
MIN_EVIDENCE = 0.03
BACKGROUND_GREY = 6  # how far JPEG noise moves a masked background
MIN_SECOND_LUNG = 0.3  # of the first
SPECK = np.ones((3, 3), np.uint8)


def starts_at_head(pixels: Pixels) -> bool | None:
    """Toward the base the lungs lie further apart and further back. None if they do not tell."""
    lungs = _lungs(lung_window(resize(pixels, SIDE, SIDE)))
    area = lungs.mean(axis=(1, 2))
    present = np.flatnonzero(area > max(MIN_LUNG_SHARE, MIN_OF_LARGEST * area.max()))
    if len(present) < MIN_LUNG_SLICES:
        return None
    places = [np.nonzero(lungs[i]) for i in present]
    width = np.array([columns.std() for _, columns in places])
    back = np.array([rows.mean() for rows, _ in places])
    shape = (width + back / 2) / width.mean()
    # The median slope between pairs of slices, which one odd slice cannot tip.
    first, second = np.triu_indices(len(present), 1)
    slopes = (shape[second] - shape[first]) / (present[second] - present[first])
    evidence = np.median(slopes) * np.ptp(present)
    return None if abs(evidence) < MIN_EVIDENCE else bool(evidence > 0)


def _lungs(grey: Pixels) -> Pixels:
    # In a lung-masked stack, the lungs are all there is: two regions on a flat background.
    regions = [
        _regions(image) for image in np.abs(grey - grey[:, :1, :1].astype(int)) > BACKGROUND_GREY
    ]
    pairs = [areas[1] > MIN_SECOND_LUNG * areas[0] for _, areas in regions if len(areas) > 1]
    if sum(pairs) >= max(MIN_LUNG_SLICES, len(grey) / 4):
        return np.array([labels > 0 for labels, _ in regions])

    # The window is unknown, so Otsu's threshold parts air from tissue.
    threshold, _ = cv2.threshold(grey.reshape(-1, SIDE), 0, 1, cv2.THRESH_OTSU)
    return np.array([_air_in_body(image > threshold) for image in grey])


def _regions(mask: Pixels) -> tuple[Pixels, Pixels]:
    """The labelled regions without specks and thin lines, and their areas, largest first."""
    opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, SPECK)
    labels = cv2.connectedComponents(opened)[1]
    return labels, np.sort(np.bincount(labels.ravel())[1:])[::-1]


def _air_in_body(tissue: Pixels) -> Pixels:
    """Air that tissue encloses, less the slivers in and above the couch."""
    air = np.pad(~tissue, 1, constant_values=True).astype(np.uint8)
    cv2.floodFill(air, None, (0, 0), (0,))
    return _regions(air[1:-1, 1:-1])[0] > 0
