"""Lesions of known size, density and place, drawn into a scan to measure what a method keeps."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from ctsel.errors import ScanError
from ctsel.scans.coarse import in_plane
from ctsel.scans.lungs import AERATED_HU, Lungs, Mask
from ctsel.scans.scan import Pixels

Kind = Literal["solid", "part-solid", "ground-glass", "pleural", "hilar", "diaphragmatic"]
Floats = NDArray[np.floating]

TISSUE_HU = (-20, 60)
# The share of air that a hazy lesion replaces: for ground glass, about −680 to −420 HU.
OPACITY = {"ground-glass": (0.2, 0.5), "part-solid": (0.5, 0.9)}
SHORT_AXES = (0.6, 1.0)  # as shares of the long one
LOBULATION = (0.04, 0.34)  # the outline's standard deviation, as a share of the radius
SPICULATION = (0.0, 0.24)  # likewise, for finer spikes
RAGGED_FROM_RADIUS_MM = 10  # smaller lesions are smoother in proportion
CAVITY_FROM_MM, SHARE_WITH_CAVITY = 20, 0.2
CAVITY = (0.2, 0.5)  # its size, as a share of the lesion's
EDGE_MM = (0.5, 1.1)  # the scanner's blur
HAZY_EDGE = 0.15  # a hazy lesion fades over this much more of its radius
MOTTLE = 0.25  # and varies by this share of its opacity
MIN_SHARE_IN_LUNG = {"free": 0.75, "attached": 0.4}
OFF_WALL = (0.1, 0.8)  # from the wall to an attached lesion's centre, in radii
VESSEL_MM = 6  # anything thinner is no wall to attach a lesion to
SHARE_ON_VESSELS = 0.4  # of solid lesions: these grow from the densest of 20 random points
ATTEMPTS = 500


@dataclass(frozen=True, eq=False)
class Lesion:
    """An implant. It covers the voxels of lung that it fills by half, or else fills most."""

    kind: Kind
    diameter_mm: float
    voxels: tuple[NDArray[np.intp], ...] = field(repr=False)
    scan_shape: tuple[int, ...] = field(repr=False)

    @property
    def slices(self) -> range:
        return range(self.voxels[0].min(), self.voxels[0].max() + 1)

    def mask(self) -> Mask:
        mask = np.zeros(self.scan_shape, bool)
        mask[self.voxels] = True
        return mask


def implant(
    pixels: Pixels, lungs: Lungs, kind: Kind, diameter_mm: float, rng: np.random.Generator
) -> Lesion:
    """Draw a lesion into `pixels`, the Hounsfield units that `lungs` were found in."""
    spacing = np.multiply(lungs.spacing_mm, lungs.mask.shape) / pixels.shape
    radius = diameter_mm / 2
    centre = Sites(lungs).draw(kind, radius, rng)

    reach = 2 * radius + 2 * spacing
    low = np.maximum((centre - reach) / spacing, 0).astype(int)
    high = np.minimum((centre + reach) / spacing + 1, pixels.shape).astype(int)
    box = pixels[tuple(map(slice, low, high))]
    offsets = (np.moveaxis(np.indices(box.shape), 0, -1) + low + 0.5) * spacing - centre
    hazy = kind in OPACITY
    filled = lobulated(offsets, radius, spacing[0], hazy, rng)

    opacity = filled
    if hazy:
        mottle = 1 + MOTTLE * _waves(offsets / radius, 4, rng)
        opacity = np.clip(filled * rng.uniform(*OPACITY[kind]) * mottle, 0, 1)
    elif diameter_mm >= CAVITY_FROM_MM and rng.random() < SHARE_WITH_CAVITY:
        aside, size = rng.uniform(-0.25, 0.25, 3) * radius, rng.uniform(*CAVITY) * radius
        opacity = filled * (1 - lobulated(offsets - aside, size, spacing[0], hazy, rng))
    air = np.clip(rng.uniform(*TISSUE_HU) - box, 0, None)
    in_lung = box < AERATED_HU
    # Filling the air damps its noise by 1 − opacity; fresh noise makes up the variance.
    noise = noise_hu(pixels[low[0] : high[0]]) * np.sqrt(1 - (1 - opacity * in_lung) ** 2)
    box += np.rint(opacity * air + noise * rng.standard_normal(box.shape)).astype(np.int16)

    seen = filled * in_lung
    voxels = np.argwhere(seen >= min(0.5, 0.8 * seen.max())) + low
    return Lesion(kind, diameter_mm, tuple(voxels.T), pixels.shape)


def noise_hu(pixels: Pixels) -> float:
    """The noise's standard deviation, from soft tissue two pixels apart."""
    left, right = pixels[:, ::4, :-2], pixels[:, ::4, 2:]
    soft = (np.abs(left) < 200) & (np.abs(right) < 200)
    return float(np.median(np.abs(left - right)[soft])) / 0.954 if soft.any() else 0.0


class Sites:
    """Random places for lesions in a pair of lungs."""

    def __init__(self, lungs: Lungs) -> None:
        self.lungs, self.spacing = lungs, np.array(lungs.spacing_mm)
        closing = np.ones((2 * round(VESSEL_MM / self.spacing[1] / 2) + 1,) * 2, np.uint8)
        self.filled = in_plane(
            cv2.morphologyEx, lungs.mask.view(np.uint8), cv2.MORPH_CLOSE, closing
        )
        self.voxels = np.flatnonzero(lungs.mask)

    def draw(
        self,
        kind: Kind,
        radius: float,
        rng: np.random.Generator,
        off_wall: tuple[float, float] = OFF_WALL,
    ) -> Floats:
        """A centre in mm from the scan's corner: anywhere in the lungs, or against a wall."""
        for _ in range(ATTEMPTS if self.voxels.size else 0):
            centre, middle = self._anywhere(1, rng)[0], self._anywhere(200, rng).mean(axis=0)
            towards = {
                "pleural": (centre - middle) * (0, 1, 1),
                "hilar": (middle - centre) * (0, 1, 1),
                "diaphragmatic": np.array([1.0, 0, 0]),
            }.get(kind)
            if kind == "solid" and rng.random() < SHARE_ON_VESSELS:
                points = self._anywhere(20, rng)
                centre = points[self.lungs.volume[*(points / self.spacing).astype(int).T].argmax()]
            if kind == "hilar":
                centre[0] = middle[0] + rng.uniform(-30, 20)
            if towards is not None:
                towards = towards / np.linalg.norm(towards)
                to_wall = np.argmin(self._in_lung(centre + np.arange(400)[:, None] * towards))
                centre = centre + (to_wall - rng.uniform(*off_wall) * radius) * towards
            ball = rng.uniform(-1, 1, (400, 3))
            share = self._in_lung(centre + radius * ball[np.linalg.norm(ball, axis=1) < 1]).mean()
            if share >= MIN_SHARE_IN_LUNG["free" if towards is None else "attached"]:
                return centre
        raise ScanError(f"The lungs have no room for a {kind} lesion of {2 * radius:.0f} mm.")

    def _anywhere(self, count: int, rng: np.random.Generator) -> Floats:
        indices = np.transpose(np.unravel_index(rng.choice(self.voxels, count), self.filled.shape))
        return (indices + rng.random((count, 3))) * self.spacing

    def _in_lung(self, points: Floats) -> Mask:
        indices, shape = np.floor(points / self.spacing).astype(int), np.array(self.filled.shape)
        within = ((indices >= 0) & (indices < shape)).all(axis=1)
        return within & (self.filled[*np.clip(indices, 0, shape - 1).T] > 0)


def lobulated(
    offsets: Floats, radius: float, step_mm: float, hazy: bool, rng: np.random.Generator
) -> Floats:
    """The share of each voxel within a lobulated ellipsoid, averaged over the slice's thickness."""
    rotation = np.linalg.qr(rng.standard_normal((3, 3))).Q
    to_ball = (rotation / (radius * np.array([1, *rng.uniform(*SHORT_AXES, 2)]))).astype(np.float32)
    layers = min(4, int(np.ceil(4 * step_mm / radius)))
    depths = np.outer((np.arange(layers) + 0.5) / layers - 0.5, (step_mm, 0, 0)).astype(np.float32)
    points = (offsets.astype(np.float32) + depths[:, None, None, None]) @ to_ball
    distance = np.sqrt(np.einsum("...i,...i", points, points)) + 1e-6
    lobes = rng.uniform(*LOBULATION) * _waves(points, 2, rng)
    spikes = rng.uniform(*SPICULATION) * _waves(points / distance[..., None], 6, rng)
    surface = 1 + (lobes + spikes) * min(1, np.sqrt(radius / RAGGED_FROM_RADIUS_MM))
    edge = rng.uniform(*EDGE_MM) / radius + hazy * HAZY_EDGE
    return (0.5 + 0.5 * np.tanh(0.85 * (surface - distance) / edge)).mean(axis=0)


def _waves(points: Floats, frequency: float, rng: np.random.Generator) -> Floats:
    """A smooth random field of unit variance: the sum of eight plane waves."""
    directions = frequency * rng.standard_normal((3, 8), np.float32)
    phases = 2 * np.pi * rng.random(8, np.float32)
    return np.cos(points.astype(np.float32) @ directions + phases) @ np.full(8, 0.5, np.float32)
