"""From findings to slices: keep as many lesions as can be expected, and spread with the rest."""

import cv2
import numpy as np

from ctsel.compressors.focus.findings import Findings, find_focal
from ctsel.compressors.focus.haze import find_haze
from ctsel.compressors.focus.scales import Field, Floats, lung_box
from ctsel.errors import UsageError
from ctsel.extension.compressor import Context, Mark, Selection
from ctsel.scans.scan import Scan

DEPTH_PER_RADIUS = 0.8
DIFFUSE_FROM_ML, DIFFUSE_ML_PER_LESION, MAX_DIFFUSE_LESIONS = 5, 10, 8
SURE = 0.5
LEVELS = 64  # how many points stand for something that extends along z
Note = tuple[str, Mark | None]


def focus(scan: Scan, m: int, context: Context, *, spread: float = 0.5) -> Selection:
    """Seek nodules, masses and ground glass; spread the other slices over the lungs.

    `spread` is what covering the lungs evenly is worth, counted in lesions.
    """
    if not 0 <= spread < np.inf:
        raise UsageError(f"spread is a number of lesions, 0 or more, not {spread}.")
    lungs = context.lungs()
    if not lungs.mask.any():
        centres = (2 * np.arange(m) + 1) * len(scan) // (2 * m)
        return Selection(centres.tolist(), ["no lungs found: even spacing"] * m, [None] * m)

    density, lung = lung_box(lungs)
    haze, diffuse = find_haze(density, lung)
    found = find_focal(density, haze, lung)

    z_mm = np.arange(len(scan)) * lungs.spacing_mm[0]
    depth = np.hypot(DEPTH_PER_RADIUS * found.radius_mm, lungs.spacing_mm[0] / 3)
    offset = (z_mm - found.centre_mm[:, :1]) / depth[:, None]
    focal = found.chance[:, None] / (1 + offset**2 / 2 + offset**4)
    diffuse_ml = _profile(diffuse, z_mm) * lungs.spacing_mm[0] / 1000
    lesions = np.clip(
        (diffuse_ml.sum() - DIFFUSE_FROM_ML) / DIFFUSE_ML_PER_LESION, 0, MAX_DIFFUSE_LESIONS
    )
    hazy = lesions * _along(diffuse_ml, m) * np.sqrt(diffuse_ml / (diffuse_ml.max() + 1e-9))
    even = spread * _along(np.sqrt(_profile(lung, z_mm)), m)
    indices, gains = best_cover(np.vstack([focal, hazy, even]), m)

    scale = np.multiply(lungs.spacing_mm, lungs.mask.shape) / scan.shape

    def mark(centre_mm: Floats, radius_mm: float) -> Mark:
        _, row, column = (centre_mm + np.divide(lungs.spacing_mm, 2)) / scale - 0.5
        return Mark(float(row), float(column), float(radius_mm / scale[2]))

    notes: list[Note] = []
    for index, gain in zip(indices, gains, strict=True):
        *_, hazy_gain, even_gain = by_cause = np.add.reduceat(
            gain, [*range(len(focal) + 1), -LEVELS % len(gain)]
        )
        cause = int(np.argmax(by_cause))
        if cause < len(focal):
            notes.append(
                (_describe(found, cause), mark(found.centre_mm[cause], found.radius_mm[cause]))
            )
        elif hazy_gain > even_gain:
            notes.append(("diffuse ground glass", mark(*_largest_patch(diffuse, z_mm[index]))))
        else:
            notes.append(("spread", None))
    return Selection(indices, [reason for reason, _ in notes], [circle for _, circle in notes])


def best_cover(worth: Floats, m: int) -> tuple[list[int], Floats]:
    """Choose m columns so that the rows' maxima sum highest; and what each adds to each row."""
    chosen: list[int] = []

    def add_best() -> None:
        covered = worth[:, chosen].max(axis=1, initial=0)
        total = np.maximum(worth, covered[:, None]).sum(axis=0)
        total[chosen] = -1
        chosen.append(int(total.argmax()))

    for _ in range(m):
        add_best()
    for _ in range(2 * m):  # early choices were made blind to later ones, so make each again
        chosen.pop(0)
        add_best()
    chosen.sort()
    held = worth[:, chosen]
    second = np.sort(np.pad(held, ((0, 0), (1, 0))), axis=1)[:, -2:-1]
    return chosen, np.maximum(held - second, 0).T


def _profile(mask: Field, z_mm: Floats) -> Floats:
    """A mask's area in mm² at each z."""
    area = mask.values.sum(axis=(1, 2), dtype=np.float32) * mask.spacing_mm[1:].prod()
    return np.interp(z_mm, mask.origin_mm[0] + np.arange(len(area)) * mask.spacing_mm[0], area)


def _along(amount: Floats, m: int) -> Floats:
    """What each slice is worth to `LEVELS` equal shares of `amount`: less the further off."""
    shares = (np.arange(LEVELS) + 0.5) / LEVELS
    position = (np.cumsum(amount) - amount / 2) / (amount.sum() + 1e-9)
    return 1 / (1 + (2 * m * (position - shares[:, None])) ** 2) / LEVELS


def _describe(found: Findings, index: int) -> str:
    kind = "solid" if found.solid[index] else "ground glass"
    doubt = "" if found.chance[index] >= SURE else "possibly "
    return f"{doubt}{kind}, about {2 * found.radius_mm[index]:.0f} mm"


def _largest_patch(mask: Field, z_mm: float) -> tuple[Floats, float]:
    plane = int(
        np.clip(round((z_mm - mask.origin_mm[0]) / mask.spacing_mm[0]), 0, len(mask.values) - 1)
    )
    outlines, _ = cv2.findContours(mask.values[plane], cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return mask.origin_mm, 0.0
    (column, row), radius = cv2.minEnclosingCircle(max(outlines, key=cv2.contourArea))
    return mask.origin_mm + mask.spacing_mm * (plane, row, column), (radius + 1) * mask.spacing_mm[
        2
    ]
