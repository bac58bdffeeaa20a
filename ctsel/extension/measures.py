"""The third kind of classifier input: what each kept slice shows of the scan's findings."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctsel.detection.findings import Findings

MEASURES = ("lesion", "opacity", "small", "mass", "ground glass", "consolidation")
LESION_FROM_MM, MASS_FROM_MM = 6, 30
SIZE_DOUBT = 0.1  # a diameter is measured to about this share
SHOWN_FROM_SHARE = 0.25  # of a finding's widest section; a slice that grazes it shows less
SMALL_SLICE_SHARE = 0.5  # of the widest slice's lung, so that a hazy sliver is no hazy slice


def measures(found: Findings, indices: Sequence[int]) -> NDArray[np.float32]:
    """(slices, `MEASURES`), from 0 to 1. All but `opacity` are their likeliest finding's chance."""
    signs = np.zeros((len(indices), len(MEASURES)), np.float32)
    for finding in found.findings:
        areas = np.array([finding.area_mm2(index) for index in indices])
        shown = np.minimum(areas / max(SHOWN_FROM_SHARE * max(finding.areas_mm2), 1e-6), 1)
        large = is_larger(finding.diameter_mm, LESION_FROM_MM)
        hazy, dense = (
            finding.kind in ("ground-glass", "part-solid"),
            finding.kind == "consolidation",
        )
        mass = is_larger(finding.diameter_mm, MASS_FROM_MM) * (finding.kind == "solid")
        weights = [large, 0, 1 - large, mass, large * hazy, large * dense]
        signs = np.maximum(signs, finding.probability * np.outer(shown, weights), dtype=np.float32)
    lung_ml = np.maximum(found.lung_ml, SMALL_SLICE_SHARE * found.lung_ml.max() + 1e-6)
    signs[:, MEASURES.index("opacity")] = (found.opaque_ml / lung_ml)[list(indices)]
    return signs


def is_larger(diameter_mm: float, limit_mm: float) -> float:
    """The chance that what measures this much truly reaches the limit."""
    return 1 / (1 + (limit_mm / max(diameter_mm, 0.1)) ** (1.7 / SIZE_DOUBT))
