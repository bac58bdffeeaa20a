"""Stored numbers to Hounsfield units, and telling those from other values."""

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.scan import Pixels

AIR_HU = -1024
LOWEST, HIGHEST = -(2**15), 2**15 - 1

AIR_RANGE_HU = (-1100, -500)
SOFT_TISSUE_RANGE_HU = (-200, 200)
PLAUSIBLE_RANGE_HU = (-1500, 3100)
MIN_SHARE = 0.005  # of air or soft tissue, for it to count as present
MAX_IMPLAUSIBLE_SHARE = 0.1
SAMPLES_A_SIDE = 48

FEW_LABELS = 4
MAX_LABELS = 128
MIN_FLAT_SHARE = 0.8


def rescale(stored: Pixels, slope: float, intercept: float, out: Pixels) -> None:
    """Write slope × stored + intercept as int16: rounded, saturated, and air for NaN."""
    if slope == 1 and stored.dtype.kind in "iu" and _adds_exactly(stored, intercept):
        stored = stored.view(np.int16) if stored.dtype == np.uint16 else stored
        np.add(stored, np.int16(intercept), out=out, casting="unsafe")
        return
    values = stored * np.float64(slope)
    values += intercept
    values[np.isnan(values)] = AIR_HU
    out[...] = np.rint(values.clip(LOWEST, HIGHEST, out=values), out=values)


def _adds_exactly(stored: Pixels, intercept: float) -> bool:
    """Whether every sum is a whole number that fits int16. The type alone may settle an end."""
    ends = np.iinfo(stored.dtype)
    return (
        intercept == round(intercept)
        and LOWEST <= intercept <= HIGHEST
        and (ends.min + intercept >= LOWEST or int(stored.min()) + intercept >= LOWEST)
        and (ends.max + intercept <= HIGHEST or int(stored.max()) + intercept <= HIGHEST)
    )


def looks_hounsfield(pixels: Pixels) -> bool:
    """Whether air lies where the scale puts it, and the rest is not shifted or stretched."""
    sample = pixels[tuple(slice(None, None, 1 + n // SAMPLES_A_SIDE) for n in pixels.shape)].copy()

    def share(low: int, high: int) -> float:
        return np.count_nonzero((sample >= low) & (sample <= high)) / sample.size

    low, high = PLAUSIBLE_RANGE_HU
    # Scanners pad far below air, so low values count against a scan only if tissue is absent.
    shifted = share(LOWEST, low) > MAX_IMPLAUSIBLE_SHARE and (
        share(*SOFT_TISSUE_RANGE_HU) < 2 * MIN_SHARE
    )
    return (
        share(*AIR_RANGE_HU) >= MIN_SHARE
        and sample.max() > AIR_RANGE_HU[1]
        and share(high, HIGHEST) < MAX_IMPLAUSIBLE_SHARE
        and not shifted
    )


def not_hounsfield(pixels: Pixels, remedy: str) -> ScanError:
    return ScanError(
        f"its values, {pixels.min()} to {pixels.max()}, are not Hounsfield units, in which air "
        f"is about -1000 and soft tissue about 0. {remedy}"
    )


def looks_like_labels(pixels: Pixels) -> bool:
    """Whether these are a mask's values: a few whole numbers, in flat regions."""
    labels = np.unique(pixels[..., ::3, ::3])
    if len(labels) > MAX_LABELS or labels[0] < 0 or (labels % 1).any():
        return False
    left, right = pixels[..., :-1], pixels[..., 1:]
    return len(labels) <= FEW_LABELS or bool((left == right)[left > 0].mean() > MIN_FLAT_SHARE)
