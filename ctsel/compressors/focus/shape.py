"""How much a blob looks like a lesion, judged by the density along rays from its centre."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ctsel.compressors.focus.blobs import Blobs, sphere
from ctsel.compressors.focus.scales import Field, Floats

RAYS = sphere(56)
STEPS = np.array([0.5, 0.75, 1, 1.25, 1.55, 1.9, 2.4, 3.2], np.float32)  # in radii of the blob
STEP_WIDTHS = np.gradient(STEPS)
INNER, RIM, SKIRT, FAR = 1, 2, 3, slice(5, None)  # which of the steps
CORE = np.concatenate([0.35 * sphere(12), 0.65 * sphere(28)])
MIN_CONTRAST = 0.03
EDGE = (0.3, 0.7)  # the densities between which a ray passes from outside to inside
REACH_PER_RADIUS = 0.85  # blur rounds a lesion off
# Cosines of a ray's angle to the side on which the blob is attached.
FREE_SIDE, ATTACHED_SIDE = 0.3, 0.5


class Shape(NamedTuple):
    """What tells a lesion from anatomy. Densities run from 0 in the lung to 1 at the centre."""

    roughness: Floats
    """The unevenness of its rim. A fork of vessels has spokes; a wall is just one dense side."""
    leak: Floats
    """The density that the best ray keeps far out on the free side, as one in a vessel does."""
    skirt: Floats
    """The density just past the rim, at the clearer end of each line through it."""
    root: Floats
    """The density within the rim on the attached side: whether it is solid down to its base."""
    thinness: Floats
    """1 over the shortest way out, in mm."""
    mottle: Floats
    """The unevenness of its core at full resolution. A bundle of vessels has air in it."""
    clutter: Floats
    """The unevenness of its surroundings."""
    surround: Floats
    """The median density of its surroundings."""
    share_in_lung: Floats


def measure(blobs: Blobs, usual: float, sharp: Field, sharp_usual: float) -> tuple[Shape, Floats]:
    """The blobs' shapes and radii in mm. `usual` is plain lung in their field, and in `sharp`."""
    offsets = (STEPS[:, None, None] * RAYS * blobs.semiaxes_mm).reshape(-1, 3)
    samples = blobs.field.around(blobs.centres_mm, np.vstack([offsets, np.zeros(3)])) - usual
    contrast = np.maximum(samples[:, -1:], MIN_CONTRAST)
    seen = np.clip(samples[:, :-1] / contrast, 0, 1.1).reshape(-1, len(STEPS), len(RAYS))
    # What lies past a gap is not the blob's own.
    own = np.stack(list(accumulate(seen.swapaxes(0, 1), np.minimum)), axis=1)
    surroundings = seen[:, FAR].mean(axis=1)

    attachment = own[:, RIM:].mean(axis=1) @ RAYS
    cosine = attachment @ RAYS.T / (np.linalg.norm(attachment, axis=1, keepdims=True) + 1e-6)
    attached = cosine > ATTACHED_SIDE
    inside = np.clip((own - EDGE[0]) / (EDGE[1] - EDGE[0]), 0, 1)
    reach = blobs.radius_mm * (STEPS[0] - STEP_WIDTHS[0] / 2 + STEP_WIDTHS @ inside)
    core = sharp.around(blobs.centres_mm, CORE * blobs.radius_mm) - sharp_usual

    shape = Shape(
        roughness=_unevenness(own[:, RIM]),
        leak=np.where(cosine < FREE_SIDE, own[:, FAR].mean(axis=1), 0).max(axis=1),
        skirt=np.minimum(*np.split(own[:, SKIRT], 2, axis=1)).mean(axis=1),
        root=(own[:, INNER] * attached).sum(axis=1) / np.maximum(attached.sum(axis=1), 1),
        thinness=1 / reach.min(axis=1),
        mottle=np.minimum(core.std(axis=1) / np.maximum(core.mean(axis=1), MIN_CONTRAST), 2),
        clutter=_unevenness(surroundings),
        surround=np.sort(surroundings)[:, len(RAYS) // 2],
        share_in_lung=blobs.share_in_lung,
    )
    return shape, np.sort(reach)[:, len(RAYS) // 2] / REACH_PER_RADIUS


def _unevenness(shell: Floats) -> Floats:
    """The log of what is left of values on a sphere, less their mean and their slope."""
    slope = 3 * shell @ RAYS / len(RAYS)
    return np.log((shell - slope @ RAYS.T).std(axis=1) + MIN_CONTRAST)
