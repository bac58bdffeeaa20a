"""A proposal's place, size and density, in the terms of its scan."""

from dataclasses import dataclass

import cv2
import numpy as np

from ctsel.detection.chest import Floats
from ctsel.detection.findings import Finding
from ctsel.detection.outline import INSIDE, Outline
from ctsel.detection.proposals import Proposal
from ctsel.scans.coarse import spacing_of
from ctsel.scans.imaging import longest
from ctsel.scans.scan import Scan

WIDEST_SLICES = 3  # the longest diameter is sought in these
PEAK_LEVEL = 170
# Radiologists draw around a nodule's blurred rim and spikes, which the outline cuts through.
# From the outline's diameter to what is added, in mm; fitted on held-out transplants.
RIM_MM = ((0, 20), (0.9, 4.0))


@dataclass(frozen=True, eq=False)
class Ruler:
    """Measures in a scan what was proposed in the box about its lungs."""

    scan: Scan
    spacing_mm: Floats
    corner_mm: Floats
    midline_mm: float

    def finding(self, proposal: Proposal, probability: float) -> Finding:
        spacing = self.spacing_mm
        outline, slices = self._outline(proposal, spacing)
        planes = np.array([outline.plane(index) for index in slices])
        counts = (planes >= INSIDE).sum(axis=(1, 2))
        held = np.flatnonzero(counts)
        areas = counts[held[0] : held[-1] + 1] * proposal.step_mm[1:].prod()

        # Of the slices that are nearly the widest, the middle one.
        wide = np.flatnonzero(counts >= 0.85 * counts.max())
        middle = np.average(np.arange(len(counts)), weights=counts)
        best = wide[np.abs(wide - middle).argmin()]
        place = _middle(planes[best]) * outline.step[1:] + outline.origin[1:]
        row, column = place.clip(0, np.subtract(self.scan.shape[1:], 1)).tolist()
        widest = np.argsort(-counts, kind="stable")[:WIDEST_SLICES]
        borders = [border for i in widest for border in outline.contours(slices[i])]
        diameter = max(longest(border * spacing[1:]) for border in borders)
        inside = proposal.chances >= 0.8 * proposal.chances.max()
        return Finding(
            probability=probability,
            kind=proposal.kind,
            slice_index=slices[best],
            row=row,
            column=column,
            position_mm=self._position(slices[best], row, column),
            diameter_mm=diameter
            + (0 if proposal.regional else float(np.interp(diameter, *RIM_MM))),
            volume_ml=float(
                areas @ self._depths_mm()[slices[held[0]] : slices[held[-1]] + 1] / 1000
            ),
            mean_hu=float(proposal.hu[inside].mean()),
            side="right" if proposal.centre_mm[2] < self.midline_mm else "left",
            first_slice=slices[held[0]],
            areas_mm2=tuple(areas.tolist()),
            outline=outline,
        )

    def _outline(self, proposal: Proposal, spacing: Floats) -> tuple[Outline, range]:
        """Cut to what it holds, and lifted if thick slices would pass it by; and its slices."""
        held = np.argwhere(proposal.chances > 0.02)
        low = held.min(axis=0)
        chances = proposal.chances[*map(slice, low, held.max(axis=0) + 1)]
        origin = (self.corner_mm + proposal.origin_mm + low * proposal.step_mm) / spacing - 0.5
        step = proposal.step_mm / spacing
        ends = origin[0] + step[0] * np.array([-1, len(chances)])
        first, last = np.clip(np.rint(ends), 0, len(self.scan) - 1).astype(int).tolist()
        slices = range(first, last + 1)
        if step[0] < 1:  # onto the slices themselves, each the mean of its thickness
            at = np.rint(origin[0] + step[0] * np.arange(len(chances))).clip(first, last)
            within = at == np.array(slices)[:, None]
            chances = np.tensordot(within / np.maximum(within.sum(1, keepdims=True), 1), chances, 1)
            origin[0], step[0] = first, 1
        else:
            origin[0] = origin[0].clip(-step[0] * (len(chances) - 1), len(self.scan) - 1)
        levels = chances * max(255, PEAK_LEVEL / chances.max())
        outline = Outline(levels.astype(np.uint8), tuple(origin.tolist()), tuple(step.tolist()))
        return outline, slices

    @property
    def _placed(self) -> bool:
        """An array may be given a spacing of 0 or NaN, for one that is unknown."""
        return spacing_of(self.scan) == self.scan.spacing_mm

    def _depths_mm(self) -> Floats:
        """How much of the chest each slice stands for, at right angles to it."""
        affine, positions = self.scan.affine, self.scan.positions_mm
        if affine is None or positions is None or len(positions) < 2 or not self._placed:
            return np.full(len(self.scan), self.spacing_mm[0])
        mean_depth = abs(np.linalg.det(affine[:3, :3])) / self.spacing_mm[1:].prod()
        return mean_depth * np.gradient(positions) / affine[2, 2]

    def _position(self, index: int, row: float, column: float) -> tuple[float, float, float] | None:
        affine, positions = self.scan.affine, self.scan.positions_mm
        if affine is None or positions is None or not self._placed:
            return None
        # The affine has the mean step between slices; this one lies where the scan says.
        along = (positions[index] - affine[2, 3]) / affine[2, 2] if len(positions) > 1 else 0
        x, y, z, _ = (affine @ (column, row, along, 1)).tolist()
        return x, y, z


def _middle(plane: Floats) -> Floats:
    """The centre of a shape; or its deepest point, if the centre is not in it."""
    inside = plane >= INSIDE
    centre = np.average(np.argwhere(inside), axis=0, weights=plane[inside])
    if inside[*np.rint(centre).astype(int)]:
        return centre
    depth = cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L2, 3)
    return np.subtract(np.unravel_index(depth.argmax(), depth.shape), 1.0)
