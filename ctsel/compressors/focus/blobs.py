"""Bright blobs of every size: the peaks of differences of Gaussians."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from ctsel.compressors.focus.scales import Field, Floats
from ctsel.scans.coarse import in_plane

SIGMAS_MM = 1.6 ** np.arange(8)  # the first is the blur that the coarse volume already has
RADIUS_PER_SIGMA = 2.2  # of the ball that a scale answers most: 4 to 74 mm across
MIN_SIGMA_PIXELS = 0.5  # at a finer scale every speck is a ball
MAX_SPACING_PER_SIGMA = 1.6
MAX_PEAKS = 2000  # at each scale
MAX_BLOBS = 120
MIN_SHARE_IN_LUNG = 0.15
MIN_CONTRAST = 0.03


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
        centres, response = _peaks(field.holding(field.values - blurred.values), min_response)

        # Any line through a lesion leaves it on one side at least; one along a vessel does not.
        shell = field.around(centres, np.vstack([1.25 * semiaxes * DIRECTIONS, np.zeros(3)]))
        drop = shell[:, -1] - np.minimum(*np.split(shell[:, :-1], 2, axis=1)).max(axis=1)
        best = np.argsort(-drop / np.sqrt(response), kind="stable")[: 2 * MAX_BLOBS]
        share = lung.around(centres[best], 1.5 * semiaxes * DIRECTIONS).mean(axis=1)
        contrast = finer.at(centres[best]) - plain
        kept = np.flatnonzero((share > MIN_SHARE_IN_LUNG) & (contrast > MIN_CONTRAST))[:MAX_BLOBS]
        if kept.size:
            centres = centres[best[kept]]
            yield Blobs(finer, plain, radius, semiaxes, centres, contrast[kept], share[kept])
        finer, field = field, blurred.thinned(MAX_SPACING_PER_SIGMA * next_sigma)


def _peaks(field: Field, min_height: float) -> tuple[Floats, Floats]:
    """The highest local maxima, placed between voxels by a parabola, and their heights."""
    values, highest = field.values.ravel(), in_plane(cv2.dilate, field.values, None).ravel()
    peaks = np.flatnonzero((values >= highest) & (values > min_height))
    for plane in (-field.values[0].size, field.values[0].size):
        peaks = peaks[values[peaks] >= highest.take(peaks + plane, mode="clip")]
    peaks = peaks[np.argsort(-values[peaks], kind="stable")[:MAX_PEAKS]]

    centres, heights, steps = field.points(peaks), values[peaks], np.diag(field.spacing_mm)
    after, before = field.around(centres, steps), field.around(centres, -steps)
    shift = (after - before) / (2 * (2 * heights[:, None] - after - before) + 1e-6)
    return centres + np.clip(shift, -0.5, 0.5) * field.spacing_mm, heights
