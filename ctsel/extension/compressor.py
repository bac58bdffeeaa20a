"""The contract of a compressor: `(scan, m, context, *, options) -> Selection | Resampled`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from ctsel.scans.lungs import Lungs
    from ctsel.scans.scan import Pixels


@dataclass(frozen=True)
class Selection:
    """Slices to keep, in any order, and optionally a few words on why for each."""

    indices: Iterable[int]
    reasons: Sequence[str] | None = None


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


Compressor = Callable[..., Selection | Resampled]
