"""Nodules and masses that a scan may hold, each with the chance that it is one."""

from typing import NamedTuple

import numpy as np

from ctsel.compressors.focus.blobs import find_blobs
from ctsel.compressors.focus.scales import Field, Floats, usual_value
from ctsel.compressors.focus.shape import measure

MAX_FINDINGS = 100
GROUND_GLASS_BELOW = 0.6  # the density at a finding's centre: −400 HU


class Search(NamedTuple):
    """How one picture of the lungs is searched. Log-odds are `prior` + Σ `evidence` · shape."""

    min_response: float
    prior: float
    evidence: dict[str, float]


SOLID = Search(
    min_response=0.02,
    prior=-14.3,
    evidence={
        "roughness": -8.9,
        "leak": -7.5,
        "skirt": -22.6,
        "root": 10.3,
        "thinness": -4.8,
        "mottle": -4.3,
        "clutter": 2.6,
        "share_in_lung": 2.6,
    },
)
HAZY = Search(
    min_response=0.008,
    prior=-12.9,
    evidence={
        "roughness": -1.1,
        "leak": -8.9,
        "skirt": 5.5,
        "root": 6.2,
        "thinness": -8.5,
        "mottle": -5.2,
        "clutter": -3.5,
        "share_in_lung": 5.2,
    },
)


class Findings(NamedTuple):
    """One row a finding, the likeliest first."""

    chance: Floats
    centre_mm: Floats
    radius_mm: Floats
    solid: Floats


def find_focal(density: Field, haze: Field, lung: Field) -> Findings:
    """Search the density for solid lesions and the haze for faint ones, and count each once."""
    usual = usual_value(density.values, lung.values)
    rows = [np.empty((0, 5))]
    for search, field, plain in (SOLID, density, usual), (HAZY, haze, 0.0):
        for blobs in find_blobs(field, lung, search.min_response):
            shape, radius = measure(blobs, plain, density, usual)
            odds = search.prior + sum(w * getattr(shape, k) for k, w in search.evidence.items())
            rows.append(np.column_stack([odds, radius, blobs.centres_mm]))
    table = np.concatenate(rows)
    table = table[np.argsort(-table[:, 0], kind="stable")[:MAX_FINDINGS]]

    radius, centre = table[:, 1], table[:, 2:]
    overlap = np.linalg.norm(centre[:, None] - centre, axis=2) < np.maximum.outer(radius, radius)
    table = table[~np.tril(overlap, -1).any(axis=1)]
    odds, radius, centre = table[:, 0], table[:, 1], table[:, 2:]
    solid = density.around(centre, np.zeros((1, 3)))[:, 0] > GROUND_GLASS_BELOW
    return Findings(1 / (1 + np.exp(-odds)), centre, radius, solid)
