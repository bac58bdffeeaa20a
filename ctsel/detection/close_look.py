"""The second network looks closely at each candidate: is it a lesion, and what is its outline?"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctsel.cores import in_threads
from ctsel.detection.chest import Chest, Floats, shade
from ctsel.detection.findings import Kind
from ctsel.detection.survey import Candidates
from ctsel.detection.weights import Network

PATCH = (16, 24, 24)
STEP_MM = np.array([1.5, 1.1, 1.1])
ZOOMED_FROM_MM = 11.0  # a larger lesion is shrunk to this size
BATCH = 8
KINDS: tuple[Kind, ...] = ("solid", "part-solid", "ground-glass")


@dataclass(frozen=True, eq=False)
class CloseLook:
    """One entry for each candidate in every field."""

    log_odds: Floats
    kinds: list[Kind]
    inside: Floats
    """The log-odds that each voxel of the patch is in a lesion."""
    hu: Floats
    steps_mm: Floats

    def look_again(self, chosen: NDArray[np.intp], network: Network) -> None:
        """Average these with their mirror images, which steadies both score and outline."""
        zooms = (self.steps_mm[chosen, 0] / STEP_MM[0]).astype(np.float32)
        mirrored = shade(self.hu[chosen, ::-1, ::-1, ::-1].copy())
        scores, inside = _in_batches(lambda part: network(mirrored[part], zooms[part]), len(zooms))
        self.log_odds[chosen] = (self.log_odds[chosen] + scores[:, 0]) / 2
        self.inside[chosen] = (self.inside[chosen] + inside[:, ::-1, ::-1, ::-1]) / 2

    @classmethod
    def at(cls, candidates: Candidates, chest: Chest, network: Network) -> CloseLook:
        zooms = zoom_for(candidates.diameters_mm)
        steps = zooms[:, None] * STEP_MM

        def look(batch: slice) -> list[Floats]:
            places = zip(candidates.centres_mm[batch], steps[batch], strict=True)
            hu = np.array([chest.patch(centre, step, PATCH) for centre, step in places])
            return [hu, *network(shade(hu), zooms[batch])]

        hu, scores, inside = _in_batches(look, len(zooms))
        return cls(
            scores[:, 0], [KINDS[i] for i in scores[:, 1:].argmax(axis=1)], inside, hu, steps
        )


def zoom_for(diameters_mm: Floats) -> Floats:
    return np.maximum(diameters_mm / ZOOMED_FROM_MM, 1).astype(np.float32)


def _in_batches(look: Callable[[slice], list[Floats]], count: int) -> list[Floats]:
    batches = [slice(start, start + BATCH) for start in range(0, count, BATCH)]
    return [np.concatenate(parts) for parts in zip(*in_threads(look, batches), strict=True)]
