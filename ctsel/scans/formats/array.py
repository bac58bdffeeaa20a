"""A scan whose pixels are already in memory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from ctsel.errors import UsageError
from ctsel.scans.scan import Indices, Pixels, Scan, Source


@dataclass(frozen=True, eq=False)
class ArraySource(Source):
    pixels: Pixels
    spacing_mm: tuple[float, float, float] | None = None

    def read(self, indices: Indices) -> Pixels:
        return self.pixels[indices]

    def key(self) -> str:
        digest = xxhash.xxh3_128(repr((self.pixels.shape, self.spacing_mm)).encode())
        digest.update(np.ascontiguousarray(self.pixels).data)
        return digest.hexdigest()


def from_array(
    pixels: Pixels, spacing_mm: tuple[float, float, float] | None = None, *, id: str = "array"
) -> Scan:
    """Wrap (slices, rows, columns) of int16 Hounsfield units or uint8 grey levels, head first."""
    if pixels.ndim != 3 or pixels.dtype not in (np.int16, np.uint8):
        raise UsageError(
            f"pixels must be a 3-D array of int16 Hounsfield units or uint8 grey levels, "
            f"not {pixels.ndim}-D {pixels.dtype}."
        )
    if not pixels.size:
        raise UsageError(f"pixels of shape {pixels.shape} hold no image.")
    positions = affine = None
    if spacing_mm is not None:
        step, row, column = spacing_mm
        positions = 0.0 - step * np.arange(len(pixels), dtype=np.float64)
        affine = np.diag([column, row, -step, 1.0])
    return Scan(
        id=id,
        path=Path(id),
        format="array",
        shape=pixels.shape,
        source=ArraySource(pixels, spacing_mm),
        windowed=pixels.dtype == np.uint8,
        positions_mm=positions,
        affine=affine,
        patient=id,
        study=id,
    )
