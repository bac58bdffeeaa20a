"""Which end of a stack is the head, from the shape of the lungs."""

import numpy as np

from ctsel.scans.scan import Pixels

DIRECTION_SLICES = 10
SIDE = 96
MIN_LUNG_SHARE = 0.003  # of a slice
MIN_LUNG_SLICES = 3
MIN_EVIDENCE = 0.02
NEARLY_BLACK = 5


def starts_at_head(pixels: Pixels) -> bool | None:
    """Toward the base the lungs lie further apart and further back. None if they do not tell."""
    from ctsel.scans.imaging import lung_window, resize

    lungs = _lungs(lung_window(resize(pixels, SIDE, SIDE)))
    present = np.flatnonzero(lungs.mean(axis=(1, 2)) > MIN_LUNG_SHARE)
    if len(present) < MIN_LUNG_SLICES:
        return None
    places = [np.nonzero(lungs[i]) for i in present]
    width = np.array([columns.std() for _, columns in places])
    back = np.array([rows.mean() for rows, _ in places])
    along = (present - present.mean()) / np.ptp(present)
    evidence = along @ (width + back / 4) / (along @ along) / width.mean()
    return None if abs(evidence) < MIN_EVIDENCE else bool(evidence > 0)


def _lungs(grey: Pixels) -> Pixels:
    import cv2

    # The window is unknown, so Otsu's threshold parts air from tissue.
    threshold, _ = cv2.threshold(grey.reshape(-1, SIDE), 0, 1, cv2.THRESH_OTSU)
    lungs = np.zeros(grey.shape, bool)
    for image, lung in zip(grey, lungs, strict=True):
        air = np.pad(image <= threshold, 1, constant_values=True).astype(np.uint8)
        cv2.floodFill(air, None, (0, 0), (0,))
        lung[:] = cv2.morphologyEx(air, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))[1:-1, 1:-1]
    return lungs
