"""Nodules and masses that a scan may hold, each with the chance that it is one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ctsel.compressors.focus.blobs import SIGMAS_MM, Blobs, find_blobs
from ctsel.compressors.focus.scales import Field, Floats, usual_value
from ctsel.compressors.focus.shape import Shape, measure

SMALL, LARGE, HAZY = range(3)
SMALL_BELOW_RADIUS_MM = 4
MIN_SOLID_RESPONSE, MIN_HAZY_RESPONSE = 0.02, 0.008
MAX_FINDINGS = 100
GROUND_GLASS_BELOW = 0.6  # the density at a finding's centre: −400 HU

# A blob's log-odds are its prior plus the evidence of each measure of its shape.
# The columns are small, large and hazy blobs; docs/focus.md says how they were set.
PRIOR = np.array([-19.6, -22.0, -9.4])
EVIDENCE = Shape(
    roughness=np.array([-7.7, -8.8, -2.7]),
    leak=np.array([-8.5, -5.6, -8.3]),
    skirt=np.array([-22.7, -25.5, -5.1]),
    root=np.array([11.5, 12.6, 3.9]),
    bulk=np.array([0.5, 0.9, 2.1]),
    thinness=np.array([-8.2, 0.5, -18.3]),
    mottle=np.array([1.3, -6.0, -9.4]),
    density=np.array([1.7, -2.0, -4.7]),
    lift=np.array([0.3, 0.6, 1.8]),
    clutter=np.array([0.4, 3.4, -2.3]),
    surround=np.array([5.8, 3.7, 5.1]),
    share_in_lung=np.array([6.6, 6.5, 2.1]),
)


class Findings(NamedTuple):
    """One entry a finding, in each field."""

    chance: Floats
    centre_mm: Floats
    radius_mm: Floats
    solid: Floats


def find_focal(density: Field, haze: Field, lung: Field) -> Findings:
    """The likeliest blobs, each counted once however many scales have seen it."""
    rows = [np.empty((0, 5))]
    for sort, blobs, shape, radius in candidates(density, haze, lung):
        odds = PRIOR[sort] + np.array(EVIDENCE)[:, sort] @ shape
        rows.append(np.column_stack([1 / (1 + np.exp(-odds)), radius, blobs.centres_mm]))
    table = np.concatenate(rows)
    # Size breaks near-ties, so that a mass takes in its own lobes.
    table = table[np.argsort(-table[:, 0] * table[:, 1] ** 0.25, kind="stable")[:MAX_FINDINGS]]

    chance, radius, centre = table[:, 0], table[:, 1], table[:, 2:]
    overlap = np.linalg.norm(centre[:, None] - centre, axis=2) < np.maximum.outer(radius, radius)
    first = ~np.tril(overlap, -1).any(axis=1)
    solid = density.at(centre[first]) > GROUND_GLASS_BELOW
    return Findings(chance[first], centre[first], radius[first], solid)


def candidates(
    density: Field, haze: Field, lung: Field
) -> Iterator[tuple[int, Blobs, Shape, Floats]]:
    """Blobs of the density, then of the haze: their sort, shapes and radii, a scale at a time."""
    usual = usual_value(density.values, lung.values)
    for blobs in find_blobs(density, usual, lung, SIGMAS_MM, MIN_SOLID_RESPONSE):
        sort = SMALL if blobs.radius_mm < SMALL_BELOW_RADIUS_MM else LARGE
        yield sort, blobs, *measure(blobs, density, usual)
    # The erosion that makes the haze leaves nothing at the finest scale.
    for blobs in find_blobs(haze, 0, lung, SIGMAS_MM[1:], MIN_HAZY_RESPONSE):
        yield HAZY, blobs, *measure(blobs, density, usual)
