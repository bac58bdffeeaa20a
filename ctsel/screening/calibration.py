"""From logits to a probability of disease. Class 0 is the negative one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ctsel.screening.metrics import Flags, Vector

MIN_SLOPE = 0.01  # above 0, so that calibration never changes which of two scans ranks higher


@dataclass(frozen=True)
class Calibration:
    slope: float = 1.0
    offset: float = 0.0

    def probability(self, logits: ArrayLike) -> Vector:
        return np.exp(-np.logaddexp(0, -(self.slope * log_odds(logits) + self.offset)))


def log_odds(logits: ArrayLike) -> Vector:
    values = np.asarray(logits, np.float64)
    return np.logaddexp.reduce(values[..., 1:], axis=-1) - values[..., 0]


def calibrate(logits: ArrayLike, ill: Flags) -> Calibration:
    """Platt scaling, whose soft targets keep a handful of cases from claiming certainty."""
    from scipy.optimize import minimize

    odds, n_ill, n_well = log_odds(logits), ill.sum(), (~ill).sum()
    target = np.where(ill, (n_ill + 1) / (n_ill + 2), 1 / (n_well + 2))

    def loss(parameters: Vector) -> float:
        scaled = parameters[0] * odds + parameters[1]
        return float(np.mean(np.logaddexp(0, scaled) - target * scaled))

    return Calibration(*minimize(loss, [1, 0], bounds=[(MIN_SLOPE, None), (None, None)]).x.tolist())
