"""The box about the lungs that the detector looks at, and how it is sampled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ctsel.scans.imaging import hounsfield, looked_up
from ctsel.scans.lungs import SURELY_TISSUE_HU, Lungs
from ctsel.scans.scan import Pixels, Scan

Floats = NDArray[Any]

MARGIN_MM = np.array([14.0, 14.0, 12.0])
# Lung without air in it is not in the mask, so a box that is too small for a chest is widened.
MIN_EXTENT_MM = np.array([240.0, 190.0, 240.0])
MAX_ADDED_MM = np.array([40.0, 80.0, 80.0])  # on each side
MAX_EXTENT_MM = np.array([480.0, 400.0, 480.0])
AIR_HU, MUSCLE_HU = -1000, 40
BLANK_GREY = 2
# The networks see two windows in one: all from air to bone, and soft tissue more steeply.
WINDOWS_HU = ((-1024, 400), (-150, 100))
SOFT_SHARE = 0.22


@dataclass(frozen=True, eq=False)
class Chest:
    """Hounsfield units in a box. Points are (z, y, x) in mm from the box's corner."""

    hu: Pixels
    spacing_mm: Floats
    corner_mm: Floats
    """From the scan's corner."""

    @classmethod
    def of(cls, scan: Scan, lungs: Lungs) -> Chest:
        detail = lungs.volume if lungs.detail is None else lungs.detail
        spacing = np.multiply(lungs.spacing_mm, lungs.mask.shape) / detail.shape
        low, high = np.rint(_bounds_mm(lungs) / spacing).astype(int)
        hu = detail[tuple(map(slice, low, high))]
        if hu.dtype == np.uint8:
            hu = looked_up(hu, _grey_to_hounsfield(lungs))
        elif lungs.masked:
            hu = np.where(hu <= lungs.volume.min(), np.int16(MUSCLE_HU), hu)
        return cls(hu, spacing, low * spacing)

    @property
    def extent_mm(self) -> Floats:
        return self.spacing_mm * self.hu.shape

    def patch(self, centre_mm: Floats, step_mm: Floats, shape: tuple[int, ...]) -> Floats:
        """A small grid about a point, without aliasing. The box's edges extend outwards."""
        weights, box = [], []
        for axis, count in enumerate(shape):
            size, spacing = self.hu.shape[axis], self.spacing_mm[axis]
            places = centre_mm[axis] + (np.arange(count) - (count - 1) / 2) * step_mm[axis]
            places = (places / spacing - 0.5).clip(0, size - 1)
            width = max(1, 0.8 * step_mm[axis] / spacing)
            low, high = max(0, int(places[0] - width + 1)), min(size, int(places[-1] + width + 1))
            tent = np.maximum(width - np.abs(places[:, None] - np.arange(low, high)), 0)
            weights.append((tent / tent.sum(axis=1, keepdims=True)).astype(np.float32))
            box.append(slice(low, high))
        along, down, across = weights
        # Plane by plane: for one large product BLAS would wake its threads, which then spin.
        planes = down @ self.hu[tuple(box)].astype(np.float32) @ across.T
        return (along @ planes.swapaxes(0, 1)).swapaxes(0, 1)


def shade(hu: Floats) -> NDArray[np.uint8]:
    """Hounsfield units as the networks see them."""
    rows = hu.reshape(-1, hu.shape[-1])
    wide, soft = (
        cv2.addWeighted(
            rows, 255 / (high - low), rows, 0, 255 * low / (low - high), dtype=cv2.CV_8U
        )
        for low, high in WINDOWS_HU
    )
    shades: Any = cv2.addWeighted(wide, 1 - SOFT_SHARE, soft, SOFT_SHARE, 0)
    return shades.reshape(hu.shape)


def _bounds_mm(lungs: Lungs) -> Floats:
    """The box's two corners. It is as wide on both sides of the body, since one may be airless."""
    spacing, span = np.array(lungs.spacing_mm), lungs.span(0)
    left, top, width, height = cv2.boundingRect(np.array(lungs.mask.any(axis=0), np.uint8))
    right = left + width
    body = (lungs.volume[span.start : span.stop : 8, ::4] > SURELY_TISSUE_HU).sum(axis=(0, 1))
    if body.any() and not lungs.masked:
        middle = np.average(np.arange(len(body)) + 0.5, weights=body)
        left, right = min(left, 2 * middle - right + 8), max(right, 2 * middle - left - 8)
    ends = np.array([[span.start, top, left], [span.stop, top + height, right]]) * spacing
    extent = ends[1] - ends[0]
    added = np.clip((MIN_EXTENT_MM - extent) / 2, MARGIN_MM, MAX_ADDED_MM)
    half = np.minimum(extent / 2 + added, MAX_EXTENT_MM / 2)
    return np.clip(ends.mean(axis=0) + np.array([-half, half]), 0, spacing * lungs.mask.shape)


def _grey_to_hounsfield(lungs: Lungs) -> Pixels:
    """A table that undoes an unknown window: air and muscle are set to what they should be."""
    table = hounsfield(np.arange(256, dtype=np.uint8))
    if lungs.masked:
        table[: BLANK_GREY + 1] = MUSCLE_HU
        return table
    columns = lungs.mask.shape[2]
    middle = np.s_[::3, ::2, columns // 3 : columns - columns // 3]  # has little padding in it
    hu, lung = lungs.volume[middle], np.median(lungs.volume[::3, ::2][lungs.mask[::3, ::2]])
    air, tissue = hu[(hu <= lung) & ~lungs.mask[middle]], hu[hu > SURELY_TISSUE_HU]
    if not (air.size and tissue.size):
        return table
    shown = air[air > table[BLANK_GREY]]
    black = np.quantile(shown, 0.3) if shown.size > air.size / 10 else table[0]
    slope = (MUSCLE_HU - AIR_HU) / max(np.quantile(tissue, 0.6) - black, 1)
    return np.rint((AIR_HU + (table - black) * slope).clip(-2000, 2000)).astype(np.int16)
