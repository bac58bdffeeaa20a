"""The first network looks over the whole chest: where is lung, disease, a lesion's centre?"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ctsel.cores import cached_property
from ctsel.detection.chest import Chest, Floats, shade
from ctsel.detection.unet import MAPS, MULTIPLES, maps_of
from ctsel.detection.weights import Steps
from ctsel.scans.coarse import in_plane
from ctsel.scans.imaging import resize
from ctsel.scans.scan import Pixels

VOXEL_MM = np.array([2.5, 1.75, 1.75])
USUAL_DIAMETER_MM = 10.0
DIAMETERS_MM = (3.0, 120.0)
MIN_CENTRE_LOG_ODDS = -6.0
MIN_LUNG_LOG_ODDS = -3.0


@dataclass(frozen=True, eq=False)
class Candidates:
    """Places that may be a lesion's centre; one entry each in every field, likeliest first."""

    log_odds: Floats
    centres_mm: Floats
    diameters_mm: Floats


@dataclass(frozen=True, eq=False)
class Survey:
    """The network's answers for cells of 2×2×2 voxels, which fill the chest's box."""

    maps: Floats
    """Those of `MAPS`. The first four are log-odds: of the place where lung should be, of
    disease in it, of that being a nodule or mass, and of a lesion's centre."""
    hu: Pixels
    cell_mm: Floats

    @classmethod
    def of(cls, chest: Chest, steps: Steps, room_bytes: int = 0) -> Survey:
        hu, voxel_mm = on_voxels(chest.hu, chest.extent_mm)
        shades, hu = shade(hu), hu[::2, ::2, ::2].copy()
        return cls(maps_of(steps, shades, room_bytes)[:, : len(hu)], hu, 2 * voxel_mm)

    def __getitem__(self, name: str) -> Floats:
        return self.maps[MAPS.index(name)]

    @cached_property
    def lung(self) -> Floats:
        """The chance that each cell is lung."""
        return sigmoid(self["lung"])

    @cached_property
    def opaque(self) -> Floats:
        """The chance that each cell is diseased lung."""
        return np.minimum(sigmoid(self["opaque"]), self.lung)

    def candidates(self, count: int, floor: float = MIN_CENTRE_LOG_ODDS) -> Candidates:
        """The highest peaks of the centre map in the lungs, each moved to where it points."""
        heat = self["centre"]
        highest = in_plane(cv2.dilate, heat, np.ones((3, 3), np.uint8))
        peaks = np.flatnonzero((heat == highest) & (heat > floor))
        for plane in (-heat[0].size, heat[0].size):
            beside = peaks + plane
            higher = highest.take(beside, mode="clip") > heat.take(peaks)
            peaks = peaks[~higher | (beside < 0) | (beside >= heat.size)]
        peaks = peaks[self["lung"].take(peaks) > MIN_LUNG_LOG_ODDS]
        peaks = peaks[np.argsort(-heat.take(peaks), kind="stable")[:count]]

        diameters = np.clip(USUAL_DIAMETER_MM * np.exp(self["size"].take(peaks)), *DIAMETERS_MM)
        shifts = np.transpose([self[axis].take(peaks) for axis in "zyx"])
        cells = np.transpose(np.unravel_index(peaks, heat.shape)) + 0.5
        centres = cells * self.cell_mm + shifts * shift_unit_mm(diameters)[:, None]
        return Candidates(heat.take(peaks), centres, diameters)


def sigmoid(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def shift_unit_mm(diameters_mm: Floats) -> Floats:
    return 3 + diameters_mm / 5


def on_voxels(volume: Pixels, extent_mm: Floats) -> tuple[Pixels, Floats]:
    """The same box with voxels of about `VOXEL_MM`, and their true size."""
    units = np.array([2, *MULTIPLES[1:]])
    count, rows, columns = units * np.maximum(np.rint(extent_mm / VOXEL_MM / units), 1).astype(int)
    stack = resize(volume, rows, columns).reshape(len(volume), -1)
    how = cv2.INTER_AREA if count < len(volume) else cv2.INTER_LINEAR
    stack = cv2.resize(stack, (rows * columns, count), interpolation=how)
    return stack.reshape(count, rows, columns), extent_mm / (count, rows, columns)
