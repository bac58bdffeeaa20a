"""What lies outside the chest. The networks saw too few arms, necks and bowels to be sure."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ctsel.detection.chest import Floats
from ctsel.detection.proposals import Proposal
from ctsel.detection.survey import Survey
from ctsel.scans.coarse import in_plane
from ctsel.scans.lungs import AERATED_HU, SQUARE, Lungs, Mask

GAS_HU = -800
LOWER_THIRD = 2 / 3
MIN_SHARE_AT_LUNG = 0.02
LUNG_PER_BOWEL = 3


@dataclass(frozen=True, eq=False)
class Confines:
    """Cells of the survey, each mask with the cells beside it."""

    aerated: Mask
    around: Mask
    """The air around the patient."""
    bowel: Mask
    """Gas at the height of the lungs' bases or below."""
    cell_mm: Floats

    @classmethod
    def of(cls, survey: Survey, lungs: Lungs, corner_mm: Floats) -> Confines:
        axes = zip(corner_mm, survey.hu.shape, survey.cell_mm, lungs.spacing_mm, strict=True)
        z, y, x = (
            ((corner + (np.arange(count) + 0.5) * cell) / spacing).astype(int)
            for corner, count, cell, spacing in axes
        )
        aerated = _widened(lungs.mask[z][:, y][:, :, x])
        air = (survey.hu < AERATED_HU) & ~aerated
        framed = np.pad(air, ((0, 0), (1, 1), (1, 1)), constant_values=True).view(np.uint8)
        cv2.floodFill(framed.reshape(-1, framed.shape[2]), None, (0, 0), (2,))
        around = _widened(framed == 2)[:, 1:-1, 1:-1] & ~aerated

        span = lungs.span(0)
        low = z > span.start + LOWER_THIRD * len(span)
        gas = (survey.hu < GAS_HU) & ~aerated & ~around & low[:, None, None]
        return cls(aerated, around, _widened(gas), survey.cell_mm)

    def hold(self, proposal: Proposal) -> bool:
        """Whether it borders on aerated lung, and far more than on the gas of the bowel."""
        points = proposal.origin_mm + np.argwhere(proposal.chances > 0.25) * proposal.step_mm
        cells = (points / self.cell_mm).astype(int).clip(0, np.subtract(self.aerated.shape, 1))
        at_lung, at_bowel = (mask[*cells.T].mean() for mask in (self.aerated, self.bowel))
        return bool(at_lung > max(LUNG_PER_BOWEL * at_bowel, MIN_SHARE_AT_LUNG))


def _widened(mask: Mask) -> Mask:
    return in_plane(cv2.dilate, mask.astype(np.uint8), SQUARE) > 0
