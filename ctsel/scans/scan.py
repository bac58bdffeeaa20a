"""The one type that every format is read into."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsel.errors import UsageError

Pixels = NDArray[Any]  # (slices, rows, columns): int16 Hounsfield units, or uint8 if windowed
Indices = NDArray[np.intp]


class Source(ABC):
    """Where a scan's pixels come from. Small and picklable, since it travels to workers."""

    @abstractmethod
    def read(self, indices: Indices) -> Pixels:
        """Decode these slices, counted from the head, into an array that the caller owns."""

    @abstractmethod
    def key(self) -> str:
        """Identify the scan by its content or UIDs, wherever its files lie."""

    def fingerprint(self) -> str:
        """Differ whenever the pixels or geometry may differ; the cache relies on it."""
        return self.key()

    def opened(self) -> Source:
        """A source for several reads in a row, which may keep what is costly to decode."""
        return self

    def held(self) -> Pixels | None:
        """Every slice, if it keeps them decoded anyway. To keep them too, make them read-only."""
        return None

    def original_files(self, indices: Indices) -> list[bytes]:
        """The DICOM file that holds each of these slices; empty for other formats."""
        return []

    def image_numbers(self, indices: Indices) -> list[int]:
        """The number that a viewer shows for each of these slices."""
        return [index + 1 for index in indices.tolist()]

    def inferred(self) -> dict[str, str]:
        """What was inferred rather than read, for the record."""
        return {}


@dataclass(frozen=True, eq=False)
class Wrapped(Source):
    """Another source, which a subclass reads in its own way."""

    source: Source

    def key(self) -> str:
        return self.source.key()

    def fingerprint(self) -> str:
        return self.source.fingerprint()

    def original_files(self, indices: Indices) -> list[bytes]:
        return self.source.original_files(indices)

    def image_numbers(self, indices: Indices) -> list[int]:
        return self.source.image_numbers(indices)

    def inferred(self) -> dict[str, str]:
        return self.source.inferred()


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan:
    """An axial CT volume. Slice 0 is at the head; anterior is up, the patient's left is right."""

    id: str
    path: Path
    format: str
    shape: tuple[int, int, int]
    source: Source = field(repr=False)
    windowed: bool = False
    """True for an 8-bit stack: grey levels, not Hounsfield units."""
    positions_mm: NDArray[np.float64] | None = field(default=None, repr=False)
    """The patient's z of each slice, descending. An image stack has none."""
    affine: NDArray[np.float64] | None = field(default=None, repr=False)
    """(column, row, slice) to the patient's LPS mm, with the mean step between slices."""
    patient: str = ""
    patient_id: str = ""
    """DICOM's, unless that is a placeholder. `patient` is this, or else read from the path."""
    study: str = ""
    series: str = ""
    series_uid: str = ""
    description: str = ""
    scanner: str = ""
    first: int = field(default=0, repr=False)
    """Where slice 0 lies in the source; not 0 in a `part`."""

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def key(self) -> str:
        return self.source.key()

    @property
    def spacing_mm(self) -> tuple[float, float, float] | None:
        """The mean step between slices, between rows and between columns."""
        if self.affine is None:
            return None
        column, row, step = np.linalg.norm(self.affine[:3, :3], axis=0).tolist()
        return step, row, column

    def pixels(self, indices: Iterable[int] | None = None) -> Pixels:
        """Decode the slices asked for, or all, as (slices, rows, columns)."""
        every = np.arange(self.first, self.first + len(self))
        return self.source.read(every if indices is None else every[list(indices)])

    def image_numbers(self) -> list[int]:
        """For each slice, the number that a viewer of the original files shows."""
        return self.source.image_numbers(np.arange(self.first, self.first + len(self)))

    def opened(self) -> Scan:
        """The same scan for several reads in a row: a compressed volume is unpacked once."""
        return replace(self, source=self.source.opened())

    def part(self, span: range) -> Scan:
        """These consecutive slices as a scan of their own."""
        if not 0 <= span.start < span.stop <= len(self):
            raise UsageError(f"{span} is no part of a scan of {len(self)} slices.")
        positions, affine = self.positions_mm, self.affine
        if positions is not None and affine is not None:
            positions, affine = positions[span.start : span.stop], affine.copy()
            affine[:3, 3] += span.start * affine[:3, 2]
        return replace(
            self,
            shape=(len(span), *self.shape[1:]),
            first=self.first + span.start,
            positions_mm=positions,
            affine=affine,
        )
