"""The band of probabilities that goes to a radiologist."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ctsel.errors import UsageError
from ctsel.screening.card import Sample, StoredBand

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
        if probability < self.low:
            return "negative"
        return "positive" if probability > self.high else "review"

    def withheld(self, probability: float | None, caution: str | None) -> str | None:
        """The caution, where the probability alone would be negative."""
        return caution if self.decide(probability) == "negative" else None

    def verdict(
        self, probability: float | None, doubt: str | None, caution: str | None
    ) -> tuple[Decision, str | None]:
        """The decision, and the reason for it where that is not the probability."""
        reason = doubt or self.withheld(probability, caution)
        return self.decide(probability, reason), reason

    @classmethod
    def of(cls, stored: StoredBand) -> "Band":
        return cls(stored["low"], stored["high"])

    def stored(self) -> StoredBand:
        return {"low": self.low, "high": self.high}


def cases_needed(rate: float) -> int:
    """The fewest cases that bound an error rate when none of them is an error."""
    return math.ceil(math.log(RISK) / math.log1p(-rate))


def sample_of(
    scans: Sequence[Mapping[str, Any]], is_ill: Sequence[bool], keys: list[str]
) -> Sample:
    pairs = [(scan["probability"], ill) for scan, ill in zip(scans, is_ill, strict=True)]
    return Sample(ill=[p for p, i in pairs if i], well=[p for p, i in pairs if not i], keys=keys)


@dataclass(frozen=True)
class Rates:
    """The most of the ill that may be called negative, and of the healthy positive."""

    max_miss: float | None = None
    max_false_alarm: float | None = None

    def __post_init__(self) -> None:
        if not all(
            0 < rate < 1 for rate in (self.max_miss, self.max_false_alarm) if rate is not None
        ):
            raise UsageError(
                "--max-miss and --max-false-alarm are shares between 0 and 1, such as 0.05."
            )

    def __bool__(self) -> bool:
        return bool(self.max_miss or self.max_false_alarm)

    def sufficiency(self, sample: Sample) -> float:
        """1 if the sample is large enough, else the share of enough that it has."""
        return min(1, *(n / cases_needed(rate) for rate, n, _, _ in self._demands(sample)))

    def require(self, sample: Sample) -> None:
        for rate, n, option, who in self._demands(sample):
            if n < cases_needed(rate):
                raise UsageError(
                    f"{option} {rate:g} needs {cases_needed(rate)} {who} patients that the model "
                    f"never trained on, and there are {n}. Give more labelled scans with --model, "
                    "or allow a higher rate."
                )

    def band(self, sample: Sample, otherwise: Band) -> Band:
        """The narrowest band that bounds each stated rate. A side without a rate stays."""
        self.require(sample)
        low, high = otherwise.low, otherwise.high
        if self.max_miss:
            low = sorted(sample["ill"])[_errors_allowed(len(sample["ill"]), self.max_miss)]
        if self.max_false_alarm:
            high = sorted(sample["well"])[
                -1 - _errors_allowed(len(sample["well"]), self.max_false_alarm)
            ]
        if low > high:  # any one threshold between them keeps both promises
            middle = (low + high) / 2 if self.max_miss else low
            low = high = middle if self.max_false_alarm else high
        return Band(low, high)

    def _demands(self, sample: Sample) -> Iterator[tuple[float, int, str, str]]:
        if self.max_miss:
            yield self.max_miss, len(sample["ill"]), "--max-miss", "ill"
        if self.max_false_alarm:
            yield self.max_false_alarm, len(sample["well"]), "--max-false-alarm", "healthy"


def _errors_allowed(n: int, rate: float) -> int:
    """The most errors in n cases whose exact (Clopper-Pearson) upper bound is within `rate`."""
    from scipy.special import bdtr

    return max(int((bdtr(range(n), n, rate) <= RISK).sum()) - 1, 0)
