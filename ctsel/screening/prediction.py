"""What a model says of one scan, and when not to believe it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctsel.screening.calibration import Calibration
from ctsel.screening.metrics import THRESHOLD
from ctsel.screening.thresholds import Band, Decision

KEY_SLICES = 3
MIN_SHARE_OF_FEWEST_SLICES = 0.5


class Score(NamedTuple):
    logits: NDArray[np.float32]
    weights: NDArray[np.float32] | None


@dataclass(frozen=True)
class Prediction:
    probability: float
    """1 − P(the negative class), calibrated."""
    predicted: str
    """The negative class below 0.5, else the likeliest of the others."""
    decision: Decision
    doubt: str | None
    """Why the scan needs review whatever its probability."""
    key_slices: list[int] | None
    """The slices that weighed most, the heaviest first."""

    def __float__(self) -> float:
        return self.probability


@dataclass(frozen=True)
class Facts:
    """What a prediction takes from the scan, beside its pixels."""

    n_slices: int
    kind: str
    missing: str | None
    places: Sequence[float]
    step_mm: float


@dataclass(frozen=True)
class Judge:
    """All that turns a network's output into a prediction."""

    classes: Sequence[str]
    """The negative one first."""
    calibration: Calibration
    band: Band
    kinds: Sequence[str]
    """Of the scans that it trained on."""
    fewest_slices: int
    max_step_mm: float = math.inf
    caution: str | None = None
    """Why it calls nothing negative."""

    def __call__(self, facts: Facts, score: Score) -> Prediction:
        logits, weights = score
        probability = float(self.calibration.probability(logits))
        doubt = self._doubt(facts) or self.band.withheld(probability, self.caution)
        likeliest = 1 + int(np.argmax(logits[1:])) if probability >= THRESHOLD else 0
        key_slices = None
        if weights is not None:
            key_slices = [round(facts.places[i]) for i in np.argsort(-weights)[:KEY_SLICES]]
        decision = self.band.decide(probability, doubt)
        return Prediction(probability, self.classes[likeliest], decision, doubt, key_slices)

    def _doubt(self, facts: Facts) -> str | None:
        if facts.missing:
            return facts.missing
        if facts.kind not in self.kinds:
            return f"it is {facts.kind}, and the model saw only {' and '.join(self.kinds)} scans"
        if facts.step_mm > self.max_step_mm:
            return f"its slices lie about {facts.step_mm:.0f} mm apart, so a nodule may lie between"
        if facts.n_slices < MIN_SHARE_OF_FEWEST_SLICES * self.fewest_slices:
            return (
                f"it has {facts.n_slices} slices, "
                f"and the model saw none with under {self.fewest_slices}"
            )
        return None
