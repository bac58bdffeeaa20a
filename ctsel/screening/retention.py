"""How much of a scan's lesions a compression keeps."""

from collections.abc import Sequence

import cv2
import numpy as np

from ctsel.annotations.lesions import KnownLesion
from ctsel.pipeline.compressed import Compressed
from ctsel.scans.scan import Pixels

RING_PIXELS = 4  # the surroundings that a lesion's contrast is taken against


def keeps(indices: Sequence[int], lesion: KnownLesion) -> bool:
    return any(index in lesion.slices for index in indices)


def keeps_centre(indices: Sequence[int], lesion: KnownLesion) -> bool:
    """Whether a kept slice lies in the middle half of the lesion's height."""
    centre, reach = (lesion.slices[0] + lesion.slices[-1]) / 2, max(len(lesion.slices) / 4, 0.5)
    return any(abs(index - centre) <= reach for index in indices)


def surviving_contrast(compressed: Compressed, lesion: KnownLesion) -> float | None:
    """The share of its contrast that the lesion has in the best new slice at or next to it."""
    if lesion.outline is None or compressed.resampled is None:
        return None
    index, inside = lesion.outline
    square = np.ones((2 * RING_PIXELS + 1,) * 2, np.uint8)
    ring = cv2.dilate(inside.view(np.uint8), square).astype(bool) & ~inside

    def contrast(slices: Pixels) -> Pixels:
        return slices[:, inside].mean(axis=1) - np.median(slices[:, ring], axis=1)

    original = contrast(compressed.scan.pixels([index]))[0]
    distance = np.abs(np.array(compressed.places) - index)
    near = distance <= max(distance.min(), len(lesion.slices) / 2)
    return (
        float((contrast(compressed.resampled[near]) / original).max().clip(0, 1))
        if original
        else None
    )
