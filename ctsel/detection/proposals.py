"""From the networks' answers to outlined places that may be lesions, before any is merged."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ctsel.detection.chest import Floats
from ctsel.detection.close_look import CloseLook
from ctsel.detection.findings import Kind
from ctsel.detection.survey import Candidates, Survey, sigmoid
from ctsel.groups import connected

MIN_PATCH_ML, MIN_MASS_ML = 1.0, 8.0  # smaller masses are left to the close look
MAX_REGIONS = 40
DENSE_HU = -300
MIN_DENSE_SHARE: dict[Kind, float] = {"solid": 0.55, "part-solid": 0.15, "consolidation": 0.4}
PEAK_LOG_ODDS = 1.0  # an outline that is unsure all over is lifted to this at its surest


@dataclass(frozen=True, eq=False)
class Proposal:
    evidence: Floats
    """What the calibration weighs."""
    regional: bool
    """Whether it is a region of the survey, and not a candidate."""
    kind: Kind
    chances: Floats
    """Of each voxel of a small grid being in it."""
    hu: Floats
    origin_mm: Floats
    """The centre of that grid's first voxel."""
    step_mm: Floats
    centre_mm: Floats

    def chance_at(self, point_mm: Floats) -> float:
        index = np.rint((point_mm - self.origin_mm) / self.step_mm).astype(int)
        within = ((index >= 0) & (index < self.chances.shape)).all()
        return float(self.chances[*index]) if within else 0.0


def focal_evidence(candidates: Candidates, look: CloseLook) -> Floats:
    """A row for each candidate."""
    size = np.log(candidates.diameters_mm / 10)
    return np.column_stack([look.log_odds, candidates.log_odds, size, np.ones(len(size))])


def focal(index: int, evidence: Floats, centre_mm: Floats, look: CloseLook) -> Proposal:
    """A candidate, with the piece of the outline that is at the middle of its patch."""
    inside, step = look.inside[index], look.steps_mm[index]
    middle = (np.array(inside.shape) - 1) / 2
    z, y, x = (
        axis - at for axis, at in zip(np.ogrid[*map(slice, inside.shape)], middle, strict=True)
    )
    seed = (np.minimum(inside, 3) - (2 * z**2 + y**2 + x**2) / 6).argmax()
    inside = inside + max(0, PEAK_LOG_ODDS - inside.take(seed))
    labels = pieces(inside > 0)
    own = labels == labels.take(seed)
    origin = centre_mm - middle * step
    chances = sigmoid(inside) * (own | (labels == 0) & _beside(own))
    centre = origin + np.argwhere(own).mean(axis=0) * step
    return Proposal(
        evidence, False, look.kinds[index], chances, look.hu[index], origin, step, centre
    )


def regions(survey: Survey) -> Iterator[Proposal]:
    """The connected regions of disease: masses, consolidation and patches of ground glass."""
    labels, cell_ml = pieces(survey.opaque > 0.5), survey.cell_mm.prod() / 1000
    cells = np.flatnonzero(labels)
    owners = labels.take(cells)
    volumes = np.bincount(owners) * cell_ml
    for label in np.argsort(-volumes, kind="stable")[:MAX_REGIONS]:
        if volumes[label] < MIN_PATCH_ML:
            return
        own = cells[owners == label]
        mass = sigmoid(survey["focal"].take(own)).mean() > 0.5
        if mass and volumes[label] < MIN_MASS_ML:
            continue
        indices = np.transpose(np.unravel_index(own, labels.shape))
        low = np.maximum(indices.min(axis=0) - 1, 0)
        box = tuple(map(slice, low, indices.max(axis=0) + 2))
        inside, hu = labels[box] == label, survey.hu[box]
        sureness = np.quantile(survey["opaque"].take(own), 0.75)
        yield Proposal(
            evidence=np.array([min(sureness, 6), np.log(volumes[label]), 1]),
            regional=True,
            kind=_kind(mass, (hu[inside] > DENSE_HU).mean()),
            chances=survey.opaque[box] * (inside | (labels[box] == 0) & _beside(inside)),
            hu=hu,
            origin_mm=(low + 0.5) * survey.cell_mm,
            step_mm=survey.cell_mm,
            centre_mm=(indices.mean(axis=0) + 0.5) * survey.cell_mm,
        )


def _kind(mass: bool, dense_share: float) -> Kind:
    kinds: tuple[Kind, ...] = ("solid", "part-solid") if mass else ("consolidation",)
    return next((kind for kind in kinds if dense_share >= MIN_DENSE_SHARE[kind]), "ground-glass")


def pieces(mask: NDArray[np.bool_]) -> NDArray[Any]:
    """A number for each connected piece of a volume; 0 outside."""
    count, rows, columns = mask.shape
    parted = np.zeros((count, rows + 1, columns), np.uint8)
    parted[:, :rows] = mask
    total, flat = cv2.connectedComponents(parted.reshape(-1, columns), connectivity=4)
    labels: NDArray[Any] = flat.reshape(parted.shape)[:, :rows]
    touching = mask[:-1] & mask[1:]
    return connected(labels[:-1][touching], labels[1:][touching], total).take(labels)


def _beside(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The mask and the voxels next to it."""
    grown = mask.copy()
    for axis in range(3):
        view = grown.swapaxes(0, axis)
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return grown
