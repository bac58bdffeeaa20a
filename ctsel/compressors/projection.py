"""Slab projection: our reading of the paper's PI, of which it gives no detail."""

from typing import Literal

import numpy as np

from ctsel.extension.compressor import Context, Resampled
from ctsel.scans.scan import Scan


def project(
    scan: Scan, m: int, context: Context, *, projection: Literal["max", "mean"] = "max"
) -> Resampled:
    """Projection interpolation: m contiguous slabs, each flattened to one slice."""
    slabs = np.array_split(np.arange(len(scan)), m)
    flatten = getattr(np, projection)
    pixels = np.stack([flatten(scan.pixels(slab), axis=0) for slab in slabs])
    return Resampled(pixels, [slab.mean() for slab in slabs])
