"""Is A better than B? The difference on the same patients, with its 95% interval."""

from collections.abc import Hashable, Sequence

import numpy as np

from ctsel.groups import groups_of
from ctsel.screening.metrics import (
    Flags,
    Metrics,
    Vector,
    exact_interval,
    intervals,
    measure,
    percentiles,
    resamples,
)

COMPARED = ("auc", "accuracy", "recall")


def score_gains(ill: Flags, own: Vector, other: Vector, patients: Sequence[Hashable]) -> Metrics:
    """`name_gain`, with `_low` and `_high`, of two models' probabilities for the same scans."""
    patient = groups_of(patients)
    weights = [counts[patient] for counts in resamples(patient.max() + 1)]
    sides = [measure(ill, p) | intervals(ill, p, patients) for p in (own, other)]
    draws = [[measure(ill, p, weight) for weight in weights] for p in (own, other)]
    gains: Metrics = {}
    for name in (name for name in COMPARED if sides[0][name] is not None):
        figures = [[side[name + end] for end in ("", "_low", "_high")] for side in sides]
        gains |= _gain(name, figures, [[draw[name] for draw in side] for side in draws])
    return gains


def share_gain(name: str, own: Vector, other: Vector, patients: Sequence[Hashable]) -> Metrics:
    """The same for the means of shares, such as of each lesion that was kept."""
    patient = groups_of(patients)
    weights = np.array(resamples(patient.max() + 1), float)
    draws = [
        weights @ np.bincount(patient, v) / (weights @ np.bincount(patient)) for v in (own, other)
    ]
    figures = []
    for values, drawn in zip((own, other), draws, strict=True):
        ends = percentiles(drawn) + exact_interval(float(values.mean()), patient.max() + 1)
        figures.append([values.mean(), min(ends), max(ends)])
    return _gain(name, figures, draws)


def _gain(name: str, figures: Sequence[object], draws: Sequence[object]) -> Metrics:
    """Newcombe's way: from each side's own interval, and how the two move together.

    Resampling the difference would claim certainty wherever both sides are perfect.
    """
    (own, own_low, own_high), (other, other_low, other_high) = np.array(figures, float).tolist()
    both = np.array(draws, float)
    both = both[:, np.isfinite(both).all(axis=0)]
    together = float(np.corrcoef(both)[0, 1]) if np.ptp(both, 1).all() else 0

    def reach(a: float, b: float) -> float:
        return max(a * a + b * b - 2 * together * a * b, 0) ** 0.5

    gain = own - other
    return {
        f"{name}_gain": gain,
        f"{name}_gain_low": gain - reach(own - own_low, other_high - other),
        f"{name}_gain_high": gain + reach(own_high - own, other - other_low),
    }
