"""What the detector says of a scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ctsel.detection.outline import Outline, Point

Kind = Literal["solid", "part-solid", "ground-glass", "consolidation"]
Side = Literal["right", "left"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Finding:
    """Something that may be a lesion. Slices count from 0 at the head; pixels are the scan's."""

    probability: float
    kind: Kind
    slice_index: int
    """The slice that shows it best. `row` and `column` are its middle there."""
    row: float
    column: float
    position_mm: Point | None
    """DICOM patient (x, y, z); None where the scan has no geometry."""
    diameter_mm: float
    """The longest axial one."""
    volume_ml: float
    mean_hu: float
    side: Side
    """The patient's."""
    first_slice: int
    areas_mm2: tuple[float, ...] = field(repr=False)
    """Its area in each of its slices."""
    outline: Outline = field(repr=False)

    @property
    def last_slice(self) -> int:
        return self.first_slice + len(self.areas_mm2) - 1

    @property
    def slices(self) -> range:
        return range(self.first_slice, self.last_slice + 1)

    def area_mm2(self, index: int) -> float:
        """Its area in any slice of the scan."""
        return self.areas_mm2[index - self.first_slice] if index in self.slices else 0.0

    def contours(self, index: int) -> list[NDArray[np.float64]]:
        """Its closed borders in any slice of the scan, each as (row, column) points."""
        return self.outline.contours(index) if index in self.slices else []


@dataclass(frozen=True, eq=False)
class Findings:
    """The findings of one scan, and how much of its lungs is diseased."""

    findings: tuple[Finding, ...]
    """Likeliest first."""
    shape: tuple[int, int, int]
    lung_ml: NDArray[np.float32] = field(repr=False)
    """In each slice: the lung, aerated or not."""
    opaque_ml: NDArray[np.float32] = field(repr=False)
    """In each slice: the lung that is ground glass or denser."""

    @property
    def opacity(self) -> float:
        """The share of the lungs that is ground glass or consolidated, 0 to 1."""
        lung_ml = float(self.lung_ml.sum())
        return float(self.opaque_ml.sum()) / lung_ml if lung_ml else 0.0

    def mask(self, min_probability: float = 0.0) -> NDArray[np.uint8]:
        """A label map on the scan's grid: i + 1 in `findings[i]`, the likelier where two meet."""
        labels = np.zeros(self.shape, np.uint8)
        for number, finding in reversed(list(enumerate(self.findings, 1))):
            if finding.probability < min_probability:
                continue
            rows, columns = (_within(finding.outline.reach(i), self.shape[i]) for i in (1, 2))
            box = labels[:, rows.start : rows.stop, columns.start : columns.stop]
            for index in finding.slices:
                box[index][finding.outline.section(index, rows, columns)] = number
            labels[finding.slice_index, round(finding.row), round(finding.column)] = number
        return labels

    def part(self, span: range) -> Findings:
        """The findings of `scan.part(span)`: those that reach into it, measured as a whole."""
        kept = []
        for finding in self.findings:
            first = max(finding.first_slice, span.start)
            last = min(finding.last_slice, span.stop - 1)
            if first <= last:
                moved = replace(
                    finding,
                    slice_index=min(max(finding.slice_index, first), last) - span.start,
                    first_slice=first - span.start,
                    areas_mm2=tuple(map(finding.area_mm2, range(first, last + 1))),
                    outline=finding.outline.shifted(-span.start),
                )
                kept.append(moved)
        cut = slice(span.start, span.stop)
        shape = (len(span), *self.shape[1:])
        return Findings(tuple(kept), shape, self.lung_ml[cut], self.opaque_ml[cut])

    def packed(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """Facts that JSON can hold, and three arrays: what `unpacked` takes."""
        outlines = [finding.outline for finding in self.findings]
        rows = [
            {column.name: getattr(finding, column.name) for column in fields(Finding)}
            | {"outline": (outline.levels.shape, outline.origin, outline.step)}
            for finding, outline in zip(self.findings, outlines, strict=True)
        ]
        levels = np.concatenate([np.empty(0, np.uint8), *(o.levels.ravel() for o in outlines)])
        arrays = {"lung_ml": self.lung_ml, "opaque_ml": self.opaque_ml, "levels": levels}
        return {"shape": self.shape, "findings": rows}, arrays

    @classmethod
    def unpacked(cls, facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Findings:
        findings, rest = [], arrays["levels"]
        for row in facts["findings"]:
            values: dict[str, Any] = {
                name: tuple(value) if isinstance(value, list) else value
                for name, value in row.items()
            }
            shape, origin, step = row["outline"]
            levels, rest = np.split(rest, [np.prod(shape)])
            values["outline"] = Outline(levels.reshape(shape), tuple(origin), tuple(step))
            findings.append(Finding(**values))
        return cls(tuple(findings), tuple(facts["shape"]), arrays["lung_ml"], arrays["opaque_ml"])


def _within(indices: range, count: int) -> range:
    return range(max(indices.start, 0), min(indices.stop, count))
