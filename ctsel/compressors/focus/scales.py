"""The lungs' surroundings as a scale space: the same box, ever more blurred and coarser."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ctsel.scans.coarse import grid, in_plane
from ctsel.scans.imaging import resize
from ctsel.scans.lungs import Lungs

Floats = NDArray[Any]

AIR_HU, TISSUE_HU = -1000, 0  # density runs from 0 to 1 between them
USUAL_LUNG_HU = -850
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

    def at(self, points: Floats) -> Floats:
        return self.around(points, np.zeros((1, 3)))[:, 0]

    def around(self, centres: Floats, offsets: Floats) -> Floats:
        """The value at each offset from each centre, interpolated; the edges extend outwards."""
        count, rows, columns = self.values.shape
        if not len(centres):
            return np.empty((0, len(offsets)), np.float32)
        centres = ((centres - self.origin_mm) / self.spacing_mm).astype(np.float32)
        offsets = (offsets / self.spacing_mm).astype(np.float32)
        z, y, x = (centres[:, axis, None] + offsets[:, axis] for axis in range(3))
        z, y = z.clip(0, count - 1, out=z), y.clip(0, rows - 1, out=y)
        tall, plane = self.values.reshape(-1, columns), np.floor(z)
        y += plane * rows
        upper = cv2.remap(tall, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        lower = cv2.remap(tall, x, y + rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return upper + (z - plane) * np.subtract(lower, upper, dtype=np.float32)

    def blurred(self, sigma_mm: float) -> Field:
        along, down, across = sigma_mm / self.spacing_mm
        stack = self.values.reshape(len(self.values), -1)  # a slice a row
        stack = cv2.GaussianBlur(stack, (1, _width(along)), 0, None, along, cv2.BORDER_REPLICATE)
        size, values = (_width(across), _width(down)), stack.reshape(self.values.shape)
        return self.holding(in_plane(cv2.GaussianBlur, values, size, across, None, down))

    def shrunk(self, pixel_mm: float) -> Field:
        """The same box with pixels no finer than `pixel_mm`, each the mean of those it covers."""
        shape, spacing = grid(self.values.shape, tuple(self.spacing_mm), (0, pixel_mm, pixel_mm))
        origin = self.origin_mm + (spacing - self.spacing_mm) / 2
        return Field(resize(self.values, *shape[1:]), origin, np.array(spacing))

    def thinned(self, max_spacing_mm: float) -> Field:
        """Every second value, along each axis that stays as fine as `max_spacing_mm`."""
        z, y, x = strides = np.where(2 * self.spacing_mm <= max_spacing_mm, 2, 1)
        values = np.ascontiguousarray(self.values[::z, ::y, ::x])
        return Field(values, self.origin_mm, self.spacing_mm * strides)


def _width(sigma: float) -> int:
    return 2 * round(2.5 * sigma) + 1


def lung_box(lungs: Lungs, *, calibrated: bool = True) -> tuple[Field, Field]:
    """The density and the lung mask in a box about the lungs. Thin slices merge."""
    spacing = np.array(lungs.spacing_mm)
    left, top, width, height = cv2.boundingRect(np.array(lungs.mask.any(axis=0), np.uint8))
    span, margin = lungs.span(MARGIN_MM), np.ceil(MARGIN_MM / spacing[1:]).astype(int)
    corner = np.array([span.start, *np.maximum((top, left) - margin, 0)])
    box = tuple(map(slice, corner, (span.stop, *np.add((top + height, left + width), margin))))
    hu, mask = lungs.volume[box], lungs.mask[box]
    if not calibrated:  # the window's level is unknown, so the lung itself sets it
        hu = hu + round(USUAL_LUNG_HU - usual_value(hu, mask))
    hu = np.clip(hu, AIR_HU, TISSUE_HU)

    count = min(round(len(hu) * spacing[0] / FINEST_STEP_MM), MAX_TALL_ROWS // hu.shape[1])
    count = int(np.clip(count, 1, len(hu)))
    merged = len(hu) / count
    stack = cv2.resize(hu.reshape(len(hu), -1), (hu[0].size, count), interpolation=cv2.INTER_AREA)
    density = np.multiply(stack - AIR_HU, 1 / (TISSUE_HU - AIR_HU), dtype=np.float32)
    mask = mask[((np.arange(count) + 0.5) * merged).astype(int)]

    origin = (corner + np.array([(merged - 1) / 2, 0, 0])) * spacing
    field = Field(density.reshape(mask.shape), origin, spacing * (merged, 1, 1))
    return field, field.holding(mask.view(np.uint8))


def usual_value(values: Floats, where: NDArray[Any]) -> float:
    """The median within a mask, from every third voxel each way."""
    sample = values[::3, ::3, ::3][where[::3, ::3, ::3] > 0]
    return float(np.median(sample)) if sample.size else 0.0
