"""The lungs' surroundings as a scale space: the same box, ever more blurred and coarser."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ctsel.scans.coarse import in_plane
from ctsel.scans.lungs import Lungs

Floats = NDArray[Any]

AIR_HU, TISSUE_HU = -1000, 0  # density runs from 0 to 1 between them
MARGIN_MM = 12
FINEST_STEP_MM = 2.0
MAX_TALL_ROWS = 32_000  # OpenCV interpolates in no taller image


@dataclass(frozen=True, eq=False)
class Field:
    """Values on a regular grid. Points are (z, y, x) in mm from the scan's first voxel."""

    values: Floats
    origin_mm: Floats
    spacing_mm: Floats

    def holding(self, values: Floats) -> Field:
        return Field(values, self.origin_mm, self.spacing_mm)

    def points(self, flat_indices: NDArray[np.intp]) -> Floats:
        indices = np.transpose(np.unravel_index(flat_indices, self.values.shape))
        return self.origin_mm + indices * self.spacing_mm

    def around(self, centres: Floats, offsets: Floats) -> Floats:
        """The value at each offset from each centre, interpolated; the edges extend outwards."""
        count, rows, columns = self.values.shape
        if not len(centres):
            return np.empty((0, len(offsets)), np.float32)
        centres = ((centres - self.origin_mm) / self.spacing_mm).astype(np.float32)
        offsets = (offsets / self.spacing_mm).astype(np.float32)
        z, y, x = (
            np.clip(centres[:, axis, None] + offsets[:, axis], 0, size - 1)
            for axis, size in enumerate((count, rows, columns))
        )
        tall, plane = self.values.reshape(-1, columns), np.floor(z)
        y += plane * rows
        upper = cv2.remap(tall, x, y, cv2.INTER_LINEAR)
        lower = cv2.remap(tall, x, y + rows, cv2.INTER_LINEAR)
        return upper + (z - plane) * (lower - upper)

    def blurred(self, sigma_mm: float) -> Field:
        along, down, across = sigma_mm / self.spacing_mm
        positions = np.arange(len(self.values))
        weights = np.exp(-0.5 * ((positions[:, None] - positions) / along) ** 2)
        values = mix_slices(np.where(weights > 1e-3, weights, 0), self.values)
        size = 2 * round(2.5 * across) + 1, 2 * round(2.5 * down) + 1
        return self.holding(in_plane(cv2.GaussianBlur, values, size, across, None, down))

    def thinned(self, max_spacing_mm: float) -> Field:
        """Every second value, along each axis that stays as fine as `max_spacing_mm`."""
        z, y, x = strides = np.where(2 * self.spacing_mm <= max_spacing_mm, 2, 1)
        values = np.ascontiguousarray(self.values[::z, ::y, ::x])
        return Field(values, self.origin_mm, self.spacing_mm * strides)


def mix_slices(weights: Floats, values: NDArray[np.generic]) -> Floats:
    """New slices, each the weighted mean of the old ones: one matrix product."""
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    flat = values.astype(np.float32, copy=False).reshape(len(values), -1)
    return (weights @ flat).reshape(len(weights), *values.shape[1:])


def lung_box(lungs: Lungs) -> tuple[Field, Field]:
    """Density and the lung mask in a box about the lungs, with thin slices merged."""
    spacing = np.array(lungs.spacing_mm)
    left, top, width, height = cv2.boundingRect(lungs.mask.any(axis=0).view(np.uint8))
    span, margin = lungs.span(MARGIN_MM), np.ceil(MARGIN_MM / spacing[1:]).astype(int)
    corner = np.array([span.start, *np.maximum((top, left) - margin, 0)])
    box = tuple(map(slice, corner, (span.stop, *((top + height, left + width) + margin))))
    volume, mask = lungs.volume[box], lungs.mask[box]

    count = min(round(len(span) * spacing[0] / FINEST_STEP_MM), MAX_TALL_ROWS // mask.shape[1])
    merged = len(span) / np.clip(count, 1, len(span))
    centres = np.arange(merged / 2, len(span), merged) - 0.5
    if merged > 1:
        overlap = (merged + 1) / 2 - np.abs(centres[:, None] - np.arange(len(span)))
        volume = mix_slices(np.clip(overlap, 0, 1), volume)
        mask = mask[np.rint(centres).astype(int)]
    density = np.clip(volume, AIR_HU, TISSUE_HU).astype(np.float32, copy=False)
    density -= AIR_HU
    density /= TISSUE_HU - AIR_HU
    field = Field(
        density, (corner + np.array([centres[0], 0, 0])) * spacing, spacing * (merged, 1, 1)
    )
    return field, field.holding(mask.astype(np.float32))


def usual_value(values: Floats, where: NDArray[Any]) -> float:
    """The median within a mask, from every third voxel each way."""
    sample = values[::3, ::3, ::3][where[::3, ::3, ::3] > 0]
    return float(np.median(sample)) if sample.size else 0.0
