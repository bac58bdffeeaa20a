"""The contract of a compressor: `(scan, m, context, *, options) -> Selection | Resampled`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from ctsel.detection.findings import Findings
    from ctsel.scans.lungs import Lungs
    from ctsel.scans.scan import Pixels


class Mark(NamedTuple):
    """A circle on a slice, in its pixels."""

    row: float
    column: float
    radius: float


@dataclass(frozen=True)
class Selection:
    """Slices to keep, in any order. The contact sheet shows each one's reason and mark."""

    indices: Iterable[int]
    reasons: Sequence[str] | None = None
    marks: Sequence[Mark | None] | None = None


@dataclass(frozen=True)
class Resampled:
    """New slices, head first. Their `positions` are fractional slice indices of the input."""

    pixels: Pixels
    positions: ArrayLike


class Context(Protocol):
    """What the host offers a compressor. Each result covers just the slices that it was given."""

    rng: np.random.Generator

    @property
    def device(self) -> str:
        """The torch device to compute on."""

    def features(self) -> NDArray[np.float32]:
        """One embedding a slice, (n, d), from the run's encoder or the cache."""

    def lungs(self) -> Lungs:
        """The lung mask, with the coarse volume that it lies on."""

    def findings(self) -> Findings:
        """What `ctsel.detect` gives, computed once a scan."""


Compressor = Callable[..., Selection | Resampled]
