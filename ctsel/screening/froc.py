"""Findings scored against lesions, as LUNA16 does: how many are found, at how many false ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ctsel.annotations.lesions import KnownLesion
from ctsel.detection.findings import Finding
from ctsel.scans.coarse import Spacing

FALSE_RATES = (0.25, 0.5, 1, 2, 4)  # false findings a scan
LUNA16_RATES = (0.125, *FALSE_RATES, 8)  # its score is the mean share found at these
LUNA16_MAX_FINDINGS = 100  # of a scan, the likeliest
MIN_RADIUS_MM = 3.0
SIZE_TOLERANCE = 0.3


@dataclass(frozen=True)
class Matching:
    hits: list[Finding | None]
    """For each lesion, the likeliest finding on it."""
    false: list[Finding]
    """Those on no mark. A second finding on a lesion is neither true nor false."""


def lies_on(finding: Finding, lesion: KnownLesion, spacing_mm: Spacing) -> bool:
    """Whether its middle is within the lesion's radius, and within its slices or next to them."""
    if ball := lesion.ball:
        return math.dist(finding.position_mm or (), ball.centre_mm) < ball.radius_mm
    if not lesion.slices.start - 1 <= finding.slice_index <= lesion.slices.stop:
        return False
    if lesion.centre is None:
        return True
    apart = np.subtract((finding.row, finding.column), lesion.centre) * spacing_mm[1:]
    diameter_mm = lesion.diameter_mm or (len(lesion.slices) + 1) * spacing_mm[0]
    return bool(np.hypot(*apart) <= max(diameter_mm / 2, MIN_RADIUS_MM))


def match(
    findings: Sequence[Finding], lesions: Sequence[KnownLesion], spacing_mm: Spacing
) -> Matching:
    """A lesion with no place in the plane cannot be hit, and no finding in its slices is false."""
    if all(lesion.ball for lesion in lesions):
        findings = sorted(findings, key=lambda f: -f.probability)[:LUNA16_MAX_FINDINGS]
    on = [[f for f in findings if lies_on(f, lesion, spacing_mm)] for lesion in lesions]
    hits = [
        max(found, key=lambda f: f.probability) if found and lesion.centre else None
        for lesion, found in zip(lesions, on, strict=True)
    ]
    return Matching(hits, [f for f in findings if not any(f in found for found in on)])


def threshold(false: ArrayLike, n_scans: int, rate: float) -> float:
    """The probability that a finding must exceed, so that at most `rate` a scan are false."""
    ranked, allowed = np.sort(false)[::-1], int(rate * n_scans)
    return float(ranked[allowed]) if allowed < len(ranked) else 0.0


def share_found(hits: ArrayLike, false: ArrayLike, n_scans: int, rate: float) -> float:
    """`hits` has each lesion's probability, 0 if it was missed; `false` those of false findings."""
    return float(np.mean(np.greater(hits, threshold(false, n_scans, rate))))
