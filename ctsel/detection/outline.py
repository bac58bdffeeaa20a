"""A finding's shape, kept as a small picture that can be drawn on any slice of its scan."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import ceil, floor
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Point = tuple[float, float, float]

INSIDE = 128


@dataclass(frozen=True, eq=False)
class Outline:
    """Levels on a grid of their own. The shape is where, interpolated, they reach `INSIDE`."""

    levels: NDArray[np.uint8] = field(repr=False)
    origin: Point
    """The scan's (slice, row, column) at `levels[0, 0, 0]`."""
    step: Point
    """The scan's slices, rows and columns from one level to the next."""

    def reach(self, axis: int) -> range:
        """The scan's indices along an axis that the shape may cover; some may lie off the scan."""
        start, step = self.origin[axis], self.step[axis]
        return range(floor(start - step / 2), ceil(start + step * (self.levels.shape[axis] - 0.5)))

    def plane(self, index: float) -> NDArray[np.float32]:
        """The levels at a slice, still on their own rows and columns."""
        z = (index - self.origin[0]) / self.step[0]
        plane = np.zeros(self.levels.shape[1:], np.float32)
        for near in (floor(z), floor(z) + 1):
            if 0 <= near < len(self.levels):
                plane += np.float32(1 - abs(z - near)) * self.levels[near]
        return plane

    def section(self, index: int, rows: range, columns: range) -> NDArray[np.bool_]:
        """Which of these pixels of a slice lie inside."""
        (_, top, left), (_, down, across) = self.origin, self.step
        to_scan = np.array([[across, 0, left - columns.start], [0, down, top - rows.start]])
        return cv2.warpAffine(self.plane(index), to_scan, (len(columns), len(rows))) >= INSIDE

    def contours(self, index: int) -> list[NDArray[np.float64]]:
        """The closed borders on a slice, each as (row, column) points in the scan's pixels."""
        zoom = ceil(4 * max(self.step[1:]) ** 0.5)  # smooth, also in an enlarged picture
        fine: Any = cv2.resize(np.pad(self.plane(index), 1), None, fx=zoom, fy=zoom) >= INSIDE
        borders, _ = cv2.findContours(fine.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        return [
            ((border[:, 0, ::-1] + 0.5) / zoom - 1.5) * self.step[1:] + self.origin[1:]
            for border in borders
        ]

    def shifted(self, slices: int) -> Outline:
        return replace(self, origin=(self.origin[0] + slices, *self.origin[1:]))
