"""A host while it is varied and lesions are drawn into it."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ctsel.scans.coarse import in_plane
from ctsel.scans.implant import Floats, Kind, Sites, noise_hu
from ctsel.scans.lungs import Lungs, Mask
from ctsel.synthetic.transplant import Box


class Planted(NamedTuple):
    centre_mm: Floats
    diameter_mm: float
    kind: Kind


@dataclass(eq=False)
class Canvas:
    hu: Floats
    spacing: Floats
    lung: Mask
    doubtful: Mask
    focal: Floats
    """The share of each voxel that is nodule or mass."""
    diffuse: Mask
    rng: np.random.Generator
    lesions: list[Planted] = field(default_factory=list)

    @cached_property
    def sites(self) -> Sites:
        return Sites(Lungs(self.hu, self.lung, tuple(self.spacing), found=True))

    @cached_property
    def reach(self) -> Mask:
        """The lung and the rim that blurs into it, which disease must fill to leave no seam."""
        grown = in_plane(cv2.dilate, self.lung.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        reach = grown.copy()
        reach[1:] |= grown[:-1] & (self.hu[1:] < -130)
        reach[:-1] |= grown[1:] & (self.hu[:-1] < -130)
        return reach

    @cached_property
    def noise_hu(self) -> float:
        return noise_hu(self.hu[::8])

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        """Log-uniformly."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def grain(self, shape: tuple[int, ...]) -> Floats:
        """White noise of unit variance."""
        noise, size = _white_noise(), int(np.prod(shape))
        start = self.rng.integers(len(noise) - size)
        return noise[start : start + size].reshape(shape)

    def clouds(self, size_mm: float, shape: tuple[int, ...] | None = None) -> Floats:
        """A smooth random field of about unit variance, with features of this size."""
        count, rows, columns = shape = shape or self.hu.shape
        knots = np.minimum(self.spacing * shape / size_mm + 2, shape).astype(int)
        stack = self.grain((knots[0], knots[1] * knots[2]))
        stack = cv2.resize(stack, (stack.shape[1], count), interpolation=cv2.INTER_CUBIC)
        clouds = np.empty(shape, np.float32)
        for plane, target in zip(stack.reshape(count, *knots[1:]), clouds, strict=True):
            cv2.resize(plane, (columns, rows), target, interpolation=cv2.INTER_CUBIC)
        return clouds

    def fill(self, box: Box, share: Floats, tissue_hu: Floats | float, hiding: Mask | bool) -> None:
        """Replace a share of the air by tissue; where `hiding`, also what is denser than it."""
        hu = self.hu[box]
        gap = tissue_hu - hu
        changed = share * ((gap > 0) | hiding)
        # Filling damps the noise; fresh noise makes up the variance.
        fresh = self.noise_hu * np.sqrt(np.maximum(1 - (1 - changed) ** 2, 0))
        self.hu[box] = hu + changed * gap + fresh * self.grain(hu.shape)


@cache
def _white_noise() -> Floats:
    return np.random.default_rng(0).standard_normal(2**25, np.float32)
