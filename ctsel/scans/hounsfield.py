"""Stored numbers to Hounsfield units, and telling those from other values."""

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.scan import Pixels

AIR_HU = -1024
LOWEST, HIGHEST = -(2**15), 2**15 - 1

AIR_RANGE_HU = (-1100, -600)
SOFT_TISSUE_RANGE_HU = (-200, 200)
UNSHIFTED_TISSUE_RANGE = (850, 1150)  # where a body lies that lacks its intercept
LOWEST_LUNG_HU, BELOW_AIR_HU = -1950, -1200  # for a lung that is shifted or stretched
LUNG_TOP_HU = -500
MIN_SHARE = 0.005  # of air or soft tissue, for it to count as present
MIN_BODY_SHARE = 0.1
MAX_BODY_SPREAD_HU = 180  # between its quartiles; diseased lung spreads wider
SAMPLES_A_SIDE = 48

FEW_LABELS = 4
MAX_LABELS = 128
MIN_FLAT_SHARE = 0.8
JPEG_RINGING = 32
MIN_MID_GREY_SHARE = 0.1  # of what is white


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
    """Whether air and the body lie where the scale puts them, neither shifted nor stretched."""
    sample = pixels[tuple(slice(None, None, 1 + n // SAMPLES_A_SIDE) for n in pixels.shape)]
    sample = np.sort(sample, axis=None, kind="stable")  # a radix sort, for 16 bits

    def within(low: int, high: int) -> Pixels:
        start, stop = sample.searchsorted(np.array([low, high], sample.dtype))
        return sample[start:stop]

    def share(low: int, high: int) -> float:
        return len(within(low, high)) / sample.size

    air, soft = share(*AIR_RANGE_HU), share(*SOFT_TISSUE_RANGE_HU)
    if air < MIN_SHARE or sample[-1] <= LUNG_TOP_HU:
        return False
    # Bone may outweigh soft tissue in a small crop, but not by far, and not in a narrow peak.
    dense = within(SOFT_TISSUE_RANGE_HU[1], HIGHEST)
    too_high = share(*UNSHIFTED_TISSUE_RANGE) > MIN_BODY_SHARE or (
        len(dense) > max(MIN_BODY_SHARE, soft) * sample.size
        and (len(dense) > 3 * soft * sample.size or _spread(dense) < MAX_BODY_SPREAD_HU)
    )
    # Scanners pad far below air, but with one value; lungs down there have many.
    below_air = within(LOWEST, BELOW_AIR_HU)
    too_low = len(below_air) > MIN_BODY_SHARE * sample.size and (
        soft < 2 * MIN_SHARE
        or (
            share(LOWEST_LUNG_HU, BELOW_AIR_HU) > air
            and _spread(within(LOWEST_LUNG_HU, BELOW_AIR_HU)) > 0
        )
    )
    # A lung-masked scan has little soft tissue too, but no narrow peak in its place.
    body = within(AIR_RANGE_HU[1], HIGHEST)
    sunken = (
        len(body) > max(MIN_BODY_SHARE, 3 * soft) * sample.size
        and _spread(body) < MAX_BODY_SPREAD_HU
    )
    return not (too_high or too_low or sunken)


def _spread(ascending: Pixels) -> float:
    """The range between the quartiles."""
    return float(ascending[3 * len(ascending) // 4]) - float(ascending[len(ascending) // 4])


def not_hounsfield(pixels: Pixels, remedy: str) -> ScanError:
    return ScanError(
        f"its values, {pixels.min()} to {pixels.max()}, are not Hounsfield units, in which air "
        f"is about -1000 and soft tissue about 0. {remedy}"
    )


def black_and_white(image: Pixels) -> bool:
    """A blurred mask has many grey levels, but hardly any in the middle."""
    white = np.count_nonzero(image > 255 - JPEG_RINGING)
    middle = np.count_nonzero(image > JPEG_RINGING) - white
    return image.dtype == np.uint8 and bool(
        middle < MIN_MID_GREY_SHARE * min(white, image.size - white)
    )


def looks_like_labels(pixels: Pixels) -> bool:
    """Whether these are a mask's values: a few whole numbers, in flat regions."""
    labels = np.unique(pixels[..., ::3, ::3])
    if len(labels) > MAX_LABELS or labels[0] < 0 or (labels % 1).any():
        return False
    left, right = pixels[..., :-1], pixels[..., 1:]
    return len(labels) <= FEW_LABELS or bool((left == right)[left > 0].mean() > MIN_FLAT_SHARE)
