"""Where diffuse disease is worst."""

import numpy as np

from ctsel.detection.findings import Findings

WORST_SLICES = 3
APART_SHARE = 0.12  # of the lungs' length; neighbours would show the same patch
MIN_SHARE_OF_WORST = 0.25


def worst_slices(found: Findings) -> list[tuple[int, float]]:
    """A few slices with much opaque lung, the most first, and the share of theirs that is."""
    left = found.opaque_ml.copy()
    apart = int(APART_SHARE * np.count_nonzero(found.lung_ml))
    worst: list[tuple[int, float]] = []
    while len(worst) < WORST_SLICES and left.max() > MIN_SHARE_OF_WORST * found.opaque_ml.max():
        index = int(left.argmax())
        worst.append((index, float(left[index] / found.lung_ml[index])))
        left[max(index - apart, 0) : index + apart + 1] = 0
    return worst
