"""From findings to slices: keep as many lesions as can be expected, and spread with the rest."""

import numpy as np

from ctsel.compressors import spacing
from ctsel.compressors.focus.cover import best_cover, served, worth_along
from ctsel.detection.chest import Floats
from ctsel.detection.findings import Finding, Findings
from ctsel.errors import UsageError
from ctsel.extension.compressor import Context, Mark, Selection
from ctsel.scans.coarse import spacing_of
from ctsel.scans.scan import Scan

SPREAD = 0.25
DIFFUSE_FROM_ML = 25  # each doubling counts as one more lesion
USUAL_DIAMETER_MM, SIZE_WEIGHTS = 10, (0.5, 1.5)  # so that specks do not push out a larger lesion
AT_EDGE = 0.55  # what a slice through a finding's edge is worth, against its widest one


def focus(scan: Scan, m: int, context: Context, *, spread: float = SPREAD) -> Selection:
    """Seek nodules, masses and ground glass, and spread the other slices over the lungs.

    `spread` is what an even cover of the lungs is worth, counted in lesions.
    """
    if not 0 <= spread < np.inf:
        raise UsageError(f"spread counts lesions, so it must be 0 or more, not {spread}.")
    found = context.findings()
    if not found.lung_ml.any():
        return Selection(
            spacing.even(scan, m, context).indices, ["no lungs found: even spacing"] * m, [None] * m
        )

    indices, causes = choose(found, m, spread)
    reasons, marks = [], list[Mark | None]()
    for index, cause in zip(indices, causes, strict=True):
        if isinstance(cause, Finding):
            reasons.append(f"{cause.kind}, {cause.diameter_mm:.0f} mm, p = {cause.probability:.2f}")
            marks.append(_mark(cause, index, scan))
        else:
            reasons.append(cause)
            marks.append(None)
    return Selection(indices, reasons, marks)


def choose(found: Findings, m: int, spread: float) -> tuple[list[int], list[Finding | str]]:
    """The slices, and what each does most: show a finding, show diffuse disease, or spread."""
    count = len(found.lung_ml)
    focal = np.reshape([_worth(finding, count) for finding in found.findings], (-1, count))
    diffuse_ml = found.opaque_ml.sum() - sum(
        finding.volume_ml for finding in found.findings if finding.kind in ("solid", "part-solid")
    )
    diffuse = worth_along(found.opaque_ml, m) * np.log2(max(1, diffuse_ml / DIFFUSE_FROM_ML))
    diffuse *= np.sqrt(found.opaque_ml / (found.opaque_ml.max() + 1e-9))
    even = spread * worth_along(np.sqrt(found.lung_ml), m)
    indices = best_cover(np.vstack([focal, diffuse, even]), m)

    extended = [served(worth[:, indices]).sum(axis=0) for worth in (even, diffuse)]
    causes: list[Finding | str] = ["spread", "diffuse disease", *found.findings]
    return indices, [
        causes[row] for row in np.vstack([*extended, served(focal[:, indices])]).argmax(axis=0)
    ]


def _worth(finding: Finding, count: int) -> Floats:
    """For each slice, the chance that the finding is a lesion, times how well it shows there."""
    areas, worth = np.array(finding.areas_mm2), np.zeros(count)
    shown = AT_EDGE + (1 - AT_EDGE) * np.sqrt(areas / areas.max())
    worth[finding.first_slice : finding.last_slice + 1] = 0.98 * shown * (areas > 0)
    worth[finding.slice_index] = 1
    weight = np.clip(np.sqrt(finding.diameter_mm / USUAL_DIAMETER_MM), *SIZE_WEIGHTS)
    return weight * finding.probability * worth


def _mark(finding: Finding, index: int, scan: Scan) -> Mark:
    """A circle about the finding as this slice shows it."""
    if not (borders := finding.contours(index)):
        return Mark(finding.row, finding.column, finding.diameter_mm / 2 / spacing_of(scan)[2])
    border = max(borders, key=len)
    centre = (border.min(axis=0) + border.max(axis=0)) / 2
    row, column = centre.tolist()
    return Mark(row, column, float(np.linalg.norm(border - centre, axis=1).max()))
