"""How much a blob looks like a lesion, judged by the density along rays from its centre."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ctsel.compressors.focus.blobs import MIN_CONTRAST, Blobs, sphere
from ctsel.compressors.focus.scales import Field, Floats

RAYS = sphere(56)
STEPS = np.array([0.5, 0.75, 1, 1.25, 1.55, 1.9, 2.4, 3.2], np.float32)  # in radii of the blob
STEP_WIDTHS = np.gradient(STEPS)
INNER, RIM, SKIRT, FAR = 1, 2, 3, slice(5, None)  # which of the steps
CORE = np.concatenate([0.35 * sphere(12), 0.65 * sphere(28)])
HALO = 1.6 * sphere(40)
EDGE = (0.3, 0.7)  # the densities between which a ray passes from outside to inside
REACH_PER_RADIUS = 0.85  # blur rounds a lesion off
MAX_RADIUS_PER_SCALE = 1.3  # rays into a wall never end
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
    bulk: Floats
    """Its radius in mm, as far as it is dense and stands free. No anatomy is thick and free."""
    thinness: Floats
    """1 over the shortest way out, in mm."""
    mottle: Floats
    """The unevenness of its core at full resolution. A bundle of vessels has air in it."""
    density: Floats
    """The log of its core's density above plain lung, not relative to its centre."""
    lift: Floats
    """The log of how much denser the airiest part of its core is than the air around it."""
    clutter: Floats
    """The unevenness of its surroundings."""
    surround: Floats
    """The median density of its surroundings."""
    share_in_lung: Floats


def measure(blobs: Blobs, sharp: Field, plain: float) -> tuple[Shape, Floats]:
    """The blobs' shapes and radii in mm. `sharp` is the unblurred density, `plain` its lung's."""
    offsets = (STEPS[:, None, None] * RAYS * blobs.semiaxes_mm).reshape(-1, 3)
    excess = blobs.field.around(blobs.centres_mm, offsets) - blobs.plain
    seen = np.clip(excess / blobs.contrast[:, None], 0, 1.1).reshape(-1, len(STEPS), len(RAYS))
    # What lies past a gap is not the blob's own.
    own = np.stack(list(accumulate(seen.swapaxes(0, 1), np.minimum)), axis=1)
    far, surroundings = own[:, FAR].mean(axis=1), seen[:, FAR].mean(axis=1)

    attachment = own[:, RIM:].mean(axis=1) @ RAYS
    cosine = attachment @ RAYS.T / (np.linalg.norm(attachment, axis=1, keepdims=True) + 1e-6)
    attached = cosine > ATTACHED_SIDE
    inside = np.clip((own - EDGE[0]) / (EDGE[1] - EDGE[0]), 0, 1)
    reach = blobs.radius_mm * (STEPS[0] - STEP_WIDTHS[0] / 2 + STEP_WIDTHS @ inside)
    radius = np.sort(reach)[:, len(RAYS) // 2] / REACH_PER_RADIUS
    core = np.sort(sharp.around(blobs.centres_mm, CORE * blobs.radius_mm)) - plain
    halo = np.sort(sharp.around(blobs.centres_mm, HALO * blobs.semiaxes_mm)) - plain

    shape = Shape(
        roughness=_unevenness(own[:, RIM]),
        leak=np.where(cosine < FREE_SIDE, far, 0).max(axis=1),
        skirt=np.minimum(*np.split(own[:, SKIRT], 2, axis=1)).mean(axis=1),
        root=(own[:, INNER] * attached).sum(axis=1) / np.maximum(attached.sum(axis=1), 1),
        bulk=radius * np.minimum(blobs.contrast, 1) * (1 - far.max(axis=1)),
        thinness=1 / reach.min(axis=1),
        mottle=np.minimum(core.std(axis=1) / np.maximum(core.mean(axis=1), MIN_CONTRAST), 2),
        density=_log(core.mean(axis=1)),
        lift=_log(core[:, len(CORE) // 6] - halo[:, len(HALO) // 4]),
        clutter=_unevenness(surroundings),
        surround=np.sort(surroundings)[:, len(RAYS) // 2],
        share_in_lung=blobs.share_in_lung,
    )
    return shape, np.minimum(radius, MAX_RADIUS_PER_SCALE * blobs.radius_mm)


def _unevenness(shell: Floats) -> Floats:
    """The log of what is left of values on a sphere, less their mean and their slope."""
    slope = 3 * shell @ RAYS / len(RAYS)
    return _log((shell - slope @ RAYS.T).std(axis=1))


def _log(density: Floats) -> Floats:
    """A logarithm that levels off where noise takes over."""
    return np.log(np.maximum(density, 0) + MIN_CONTRAST)
