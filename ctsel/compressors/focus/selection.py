"""From findings to slices: keep as many lesions as can be expected, and spread with the rest."""

import cv2
import numpy as np

from ctsel.compressors import spacing
from ctsel.compressors.focus.cover import best_cover, served, worth_along, worth_near
from ctsel.compressors.focus.findings import Findings, find_focal
from ctsel.compressors.focus.haze import find_haze
from ctsel.compressors.focus.scales import Field, Floats, lung_box
from ctsel.errors import UsageError
from ctsel.extension.compressor import Context, Mark, Selection
from ctsel.scans.lungs import Lungs
from ctsel.scans.scan import Scan

DEPTH_PER_RADIUS = 0.8
DIFFUSE_FROM_ML = 15  # healthy lungs show less; each doubling counts as one more lesion
SURE = 0.5

Circle = tuple[Floats, float]  # centre and radius in mm


def focus(scan: Scan, m: int, context: Context, *, spread: float = 1.0) -> Selection:
    """Seek nodules, masses and ground glass, and spread the other slices over the lungs.

    `spread` is what an even cover of the lungs is worth, counted in lesions.
    """
    if not 0 <= spread < np.inf:
        raise UsageError(f"spread counts lesions, so it must be 0 or more, not {spread}.")
    lungs = context.lungs()
    if not lungs.mask.any():
        return Selection(
            spacing.even(scan, m, context).indices, ["no lungs found: even spacing"] * m, [None] * m
        )

    density, lung = lung_box(lungs, calibrated=not scan.windowed)
    haze, diffuse = find_haze(density, lung)
    found = find_focal(density, haze, lung)

    step_mm = lungs.spacing_mm[0]
    z_mm = np.arange(len(scan)) * step_mm
    depths_mm = np.hypot(DEPTH_PER_RADIUS * found.radius_mm, step_mm / 3)
    focal = found.chance[:, None] * worth_near(z_mm, found.centre_mm[:, 0], depths_mm)
    hazy_ml = _area_mm2(diffuse, z_mm) * step_mm / 1000
    as_lesions = np.log2(max(1, hazy_ml.sum() / DIFFUSE_FROM_ML))
    hazy = as_lesions * worth_along(hazy_ml, m) * np.sqrt(hazy_ml / (hazy_ml.max() + 1e-9))
    even = spread * worth_along(np.sqrt(_area_mm2(lung, z_mm)), m)
    indices = best_cover(np.vstack([focal, hazy, even]), m)

    # Each slice is named for what it does most: spread, show diffuse haze, or show a finding.
    extended = [served(worth[:, indices]).sum(axis=0) for worth in (even, hazy)]
    causes = np.vstack([*extended, served(focal[:, indices])]).argmax(axis=0) - len(extended)
    reasons, marks = [], []
    for index, cause in zip(indices, causes, strict=True):
        reason, circle = "spread", None
        if cause >= 0:
            reason, circle = _describe(found, cause)
        elif cause == -1:
            reason, circle = "diffuse ground glass", _largest_patch(diffuse, z_mm[index])
        reasons.append(reason)
        marks.append(_mark(circle, scan, lungs) if circle else None)
    return Selection(indices, reasons, marks)


def _area_mm2(mask: Field, z_mm: Floats) -> Floats:
    area = np.array([cv2.countNonZero(plane) for plane in mask.values]) * mask.spacing_mm[1:].prod()
    return np.interp(z_mm, mask.origin_mm[0] + np.arange(len(area)) * mask.spacing_mm[0], area)


def _describe(found: Findings, index: int) -> tuple[str, Circle | None]:
    doubt = "" if found.chance[index] >= SURE else "possibly "
    kind, radius = "solid" if found.solid[index] else "ground glass", found.radius_mm[index]
    return f"{doubt}{kind}, about {2 * radius:.0f} mm", (found.centre_mm[index], radius)


def _largest_patch(mask: Field, z_mm: float) -> Circle | None:
    plane = min(
        max(0, round((z_mm - mask.origin_mm[0]) / mask.spacing_mm[0])), len(mask.values) - 1
    )
    outlines, _ = cv2.findContours(mask.values[plane], cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return None
    (column, row), radius = cv2.minEnclosingCircle(max(outlines, key=cv2.contourArea))
    centre_mm = mask.origin_mm + mask.spacing_mm * (plane, row, column)
    return centre_mm, (radius + 1) * mask.spacing_mm[2]


def _mark(circle: Circle, scan: Scan, lungs: Lungs) -> Mark:
    """A circle in the scan's own pixels."""
    centre_mm, radius_mm = circle
    pixel_mm = np.multiply(lungs.spacing_mm, lungs.mask.shape) / scan.shape
    _, row, column = (centre_mm + np.divide(lungs.spacing_mm, 2)) / pixel_mm - 0.5
    return Mark(float(row), float(column), float(radius_mm / pixel_mm[2]))
