"""Bright blobs of every size: the peaks of differences of Gaussians."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from ctsel.compressors.focus.scales import Field, Floats

# A coarser scale would add only the heart: a larger mass shows at these too.
SIGMAS_MM = 1.6 ** np.arange(7)  # the first is the blur that the coarse volume already has
RADIUS_PER_SIGMA = 2.2  # of the ball that a scale answers most: 4 to 46 mm across
MIN_SIGMA_PIXELS = 0.42  # at a finer scale every speck is a ball
MAX_SPACING_PER_SIGMA = 1.6
MAX_PEAKS = 1500  # at each scale
MAX_BLOBS = 130  # at the finest scale; coarser ones have less room
MIN_SHARE_IN_LUNG = 0.15
MIN_CONTRAST = 0.03
LEVELS = 30_000  # peaks are sought in 16-bit integers, which is twice as fast


def sphere(count: int) -> Floats:
    """Evenly spread unit vectors, the second half opposite to the first."""
    half = np.arange(count // 2) + 0.5
    z, turn = half / len(half), half * np.pi * (3 - np.sqrt(5))
    upper = np.column_stack([z, np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn)])
    return np.concatenate([upper, -upper]).astype(np.float32)


DIRECTIONS = sphere(26)


@dataclass(frozen=True, eq=False)
class Blobs:
    """The blobs of one scale."""

    field: Field
    """The picture to measure them in: one scale finer than they were found at."""
    plain: float
    """The value of plain lung in that picture."""
    radius_mm: float
    semiaxes_mm: Floats
    """How large a ball of that radius looks, blurred by the voxels."""
    centres_mm: Floats
    contrast: Floats
    share_in_lung: Floats


def find_blobs(
    field: Field, plain: float, lung: Field, sigmas_mm: Floats, min_response: float
) -> Iterator[Blobs]:
    """At each scale, the peaks in or beside the lung that least resemble a vessel or a wall."""
    finer, pixel_mm = field, field.spacing_mm[1:].min()
    for sigma, next_sigma in pairwise(sigmas_mm[sigmas_mm >= MIN_SIGMA_PIXELS * pixel_mm]):
        radius = RADIUS_PER_SIGMA * sigma
        semiaxes = np.hypot(radius, 0.4 * lung.spacing_mm)
        blurred = field.blurred(np.sqrt(next_sigma**2 - sigma**2))
        centres, response = _peaks(field, blurred, min_response)

        # Any line through a lesion leaves it on one side at least; one along a vessel does not.
        shell = field.around(centres, np.vstack([1.25 * semiaxes * DIRECTIONS, np.zeros(3)]))
        drop = shell[:, -1] - np.minimum(*np.split(shell[:, :-1], 2, axis=1)).max(axis=1)
        count = int(MAX_BLOBS / np.sqrt(sigma))
        best = np.argsort(-drop / np.sqrt(response), kind="stable")[: 2 * count]
        share = lung.around(centres[best], 1.5 * semiaxes * DIRECTIONS).mean(axis=1)
        contrast = finer.at(centres[best]) - plain
        kept = np.flatnonzero((share > MIN_SHARE_IN_LUNG) & (contrast > MIN_CONTRAST))[:count]
        if kept.size:
            centres = centres[best[kept]]
            yield Blobs(finer, plain, radius, semiaxes, centres, contrast[kept], share[kept])
        finer, field = field, blurred.thinned(MAX_SPACING_PER_SIGMA * next_sigma)


def _peaks(field: Field, blurred: Field, min_height: float) -> tuple[Floats, Floats]:
    """The highest local maxima of their difference, placed by a parabola, and their heights."""
    _, rows, columns = field.values.shape
    sharp, smooth = field.values.reshape(-1, columns), blurred.values.reshape(-1, columns)
    values = cv2.addWeighted(sharp, LEVELS, smooth, -LEVELS, 0, dtype=cv2.CV_16S)
    highest = cv2.dilate(values, np.ones((3, 3), np.uint8))
    peaks = np.flatnonzero((values == highest) & (values > round(min_height * LEVELS)))
    for plane in (-rows * columns, rows * columns):
        peaks = peaks[values.take(peaks) >= highest.take(peaks + plane, mode="clip")]
    peaks = peaks[np.argsort(-values.take(peaks), kind="stable")[:MAX_PEAKS]]

    steps = np.outer((-1, 0, 1), (rows * columns, columns, 1))[:, None]
    before, height, after = values.take(peaks[:, None] + steps, mode="clip") / LEVELS
    shift = (after - before) / (2 * (2 * height - after - before) + 1e-6)
    return field.points(peaks) + np.clip(shift, -0.5, 0.5) * field.spacing_mm, height[:, 0]
