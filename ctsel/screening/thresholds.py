"""The band of probabilities that goes to a radiologist."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ctsel.errors import UsageError

Decision = Literal["negative", "review", "positive"]

RISK = 0.05  # that a stated rate is exceeded after all: 95% confidence


@dataclass(frozen=True)
class Band:
    low: float = 0.4
    high: float = 0.6

    def __post_init__(self) -> None:
        if not (0 <= self.low <= 1 and 0 <= self.high <= 1):
            raise UsageError("--low and --high are probabilities, from 0 to 1.")
        if self.low > self.high:
            raise UsageError(
                f"--low ({self.low:g}) is above --high ({self.high:g}). Lower it or raise --high."
            )

    def decide(self, probability: float | None, doubt: str | None = None) -> Decision:
        """A scan with no probability, or with a reason to doubt it, is always reviewed."""
        if doubt or probability is None:
            return "review"
        return (
            "negative"
            if probability < self.low
            else "positive"
            if probability > self.high
            else "review"
        )


def cases_needed(rate: float) -> int:
    """The fewest cases that bound an error rate when none of them is an error."""
    return math.ceil(math.log(RISK) / math.log1p(-rate))


def band_for(
    ill: Sequence[float],
    well: Sequence[float],
    *,
    max_miss: float | None,
    max_false_alarm: float | None,
    otherwise: Band,
) -> Band:
    """The narrowest band that bounds each stated rate, from one probability for each patient."""
    low, high = otherwise.low, otherwise.high
    if max_miss is not None:
        low = sorted(ill)[_errors_allowed(len(ill), max_miss, "--max-miss", "ill")]
    if max_false_alarm is not None:
        allowed = _errors_allowed(len(well), max_false_alarm, "--max-false-alarm", "healthy")
        high = sorted(well, reverse=True)[allowed]
    if low > high:  # any one threshold between them keeps both promises
        low = high = (low + high) / 2
    return Band(low, high)


def _errors_allowed(n: int, rate: float, option: str, who: str) -> int:
    """The most errors in n cases whose exact (Clopper-Pearson) upper bound is within `rate`."""
    from scipy.special import bdtr

    if n < cases_needed(rate):
        raise UsageError(
            f"{option} {rate:g} needs {cases_needed(rate)} {who} patients that the model never "
            f"trained on, and there are {n}. Give more labelled scans with --model, or allow a higher rate."
        )
    return int((bdtr(range(n), n, rate) <= RISK).sum()) - 1
