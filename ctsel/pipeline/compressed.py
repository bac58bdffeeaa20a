"""What is left of a scan after compression."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ctsel.detection.findings import Findings
from ctsel.extension.compressor import Mark
from ctsel.scans.scan import Pixels, Scan


@dataclass(frozen=True, eq=False)
class Compressed:
    scan: Scan
    places: list[float]
    """Where each slice lies, as an index into the scan; fractional for an interpolation."""
    span: range
    """The slices that the compressor was given."""
    lungs_found: bool | None = None
    """None if nobody looked."""
    encoder: str | None = None
    """None if the compressor used none."""
    seeded: bool = False
    """Whether another seed could give another result."""
    reasons: list[str] | None = None
    marks: list[Mark | None] | None = field(default=None, repr=False)
    findings: Findings | None = field(default=None, repr=False)
    """Of the whole scan, if the compressor asked for them."""
    resampled: Pixels | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def indices(self) -> list[int] | None:
        """The kept slices, from 0 at the head; None for an interpolation."""
        return None if self.resampled is not None else [int(place) for place in self.places]

    @property
    def positions_mm(self) -> list[float] | None:
        if self.scan.positions_mm is None:
            return None
        return np.interp(self.places, np.arange(len(self.scan)), self.scan.positions_mm).tolist()

    @property
    def affine(self) -> NDArray[np.float64] | None:
        """The scan's, true at the first and last slice and evenly spaced between them."""
        z_mm, affine = self.positions_mm, self.scan.affine
        if z_mm is None or affine is None:
            return None
        kept, step = affine.copy(), affine[:3, 2]
        kept[:3, 3] += step * (z_mm[0] - affine[2, 3]) / step[2]
        if z_mm[-1] != z_mm[0]:
            kept[:3, 2] *= (z_mm[-1] - z_mm[0]) / (len(self) - 1) / step[2]
        return kept

    def pixels(self) -> Pixels:
        return self.scan.pixels(self.indices) if self.resampled is None else self.resampled
