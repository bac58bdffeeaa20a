"""From a scan to its findings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ctsel.detection.chest import Chest, Floats
from ctsel.detection.close_look import CloseLook
from ctsel.detection.confines import Confines
from ctsel.detection.findings import Findings
from ctsel.detection.measuring import Ruler
from ctsel.detection.proposals import Proposal, focal, focal_evidence, regions
from ctsel.detection.survey import Survey, sigmoid
from ctsel.detection.weights import Weights, load_weights
from ctsel.scans.lungs import Lungs, find_lungs
from ctsel.scans.scan import Scan

CANDIDATES, MAX_CANDIDATES, LOOKED_AT_TWICE = 84, 192, 16
BONE_HU = 200
MIN_PROBABILITY = 0.02
LIKELY = 0.5
HELD_FROM = 0.25  # an outline's chance at a centre that it takes in
NO_LUNG_LOG_ODDS = -12.0
OPAQUE_FROM, OPAQUE_SPAN = 0.15, 0.35  # chances of disease between which a cell comes to count


@dataclass(frozen=True, eq=False)
class Scored:
    proposal: Proposal
    probability: float


def detect(scan: Scan, lungs: Lungs | None = None, weights: Weights | None = None) -> Findings:
    """Find nodules, masses, consolidation and ground glass. Given `lungs`, no pixel is read."""
    lungs, weights = lungs or find_lungs(scan), weights or load_weights()
    if not lungs.mask.any():
        nothing = np.zeros(len(scan), np.float32)
        return Findings((), scan.shape, nothing, nothing)

    chest = Chest.of(scan, lungs)
    survey = Survey.of(chest, weights.survey, room_bytes=prod(scan.shape))
    confines = Confines.of(survey, lungs, chest.corner_mm)
    survey["lung"][confines.around] = NO_LUNG_LOG_ODDS
    # Not the scan's own: for a part of an image stack, that would be guessed anew.
    spacing = np.multiply(lungs.spacing_mm, lungs.mask.shape) / scan.shape
    ruler = Ruler(scan, spacing, chest.corner_mm, _midline_mm(survey))
    proposed = propose(chest, survey, weights)
    found = merged([one for one in proposed if confines.hold(one.proposal)])
    findings = tuple(ruler.finding(one.proposal, one.probability) for one in found)

    edges_mm = np.arange(len(scan) + 1) * chest.spacing_mm[0] - chest.corner_mm[0]
    opaque = np.clip((survey.opaque - OPAQUE_FROM) / OPAQUE_SPAN, 0, survey.lung)
    lung_ml, opaque_ml = (_ml_between(edges_mm, m, survey.cell_mm) for m in (survey.lung, opaque))
    return Findings(findings, scan.shape, lung_ml, opaque_ml)


def propose(chest: Chest, survey: Survey, weights: Weights) -> list[Scored]:
    """The regions and the candidates that are worth a mention."""
    scored = [
        Scored(region, float(sigmoid(region.evidence @ weights.regional)))
        for region in regions(survey)
    ]
    # Where nodules are many, the likely ones do not use up the places of the others.
    likely = np.count_nonzero(survey.candidates(MAX_CANDIDATES - CANDIDATES, floor=0).log_odds)
    candidates = survey.candidates(CANDIDATES + int(likely))
    if len(candidates.log_odds):
        look = CloseLook.at(candidates, chest, weights.close_look)
        ranks = np.argsort(-focal_evidence(candidates, look) @ weights.focal, kind="stable")
        look.look_again(ranks[:LOOKED_AT_TWICE], weights.close_look)
        evidence = focal_evidence(candidates, look)
        scored += [
            Scored(focal(i, evidence[i], candidates.centres_mm[i], look), probability)
            for i, probability in enumerate(sigmoid(evidence @ weights.focal).tolist())
            if probability >= MIN_PROBABILITY
        ]
    return [one for one in scored if one.probability >= MIN_PROBABILITY]


def merged(scored: Sequence[Scored]) -> list[Scored]:
    """Each lesion once, likeliest first. A likely region takes in what lies within it."""

    def precedence(one: Scored) -> tuple[bool, float]:
        return one.proposal.regional and one.probability >= LIKELY, one.probability

    kept: list[Scored] = []
    for one in sorted(scored, key=precedence, reverse=True):
        same = (i for i, other in enumerate(kept) if _same(one.proposal, other.proposal))
        if (index := next(same, None)) is None:
            kept.append(one)
        elif one.probability > kept[index].probability:
            kept[index] = replace(kept[index], probability=one.probability)
    return sorted(kept, key=lambda one: -one.probability)


def _same(one: Proposal, other: Proposal) -> bool:
    if one.regional and other.regional:
        return False
    return max(one.chance_at(other.centre_mm), other.chance_at(one.centre_mm)) >= HELD_FROM


def _midline_mm(survey: Survey) -> float:
    """The column with least lung in the middle third of the box; with one lung, the spine's."""
    lung = survey.lung.sum(axis=(0, 1))
    off_centre = np.abs(np.linspace(-3, 3, len(lung)))
    cost = np.where(off_centre <= 1, lung + 0.1 * lung.max() * off_centre, np.inf)
    column = cost.argmin()
    if lung[column] >= 0.6 * min(lung[:column].max(), lung[column:].max()):
        bone = (survey.hu[:, survey.hu.shape[1] // 2 :] > BONE_HU).sum(axis=(0, 1))
        column = np.convolve(bone, np.ones(5), "same").argmax() if bone.any() else column
    return float((column + 0.5) * survey.cell_mm[2])


def _ml_between(edges_mm: Floats, shares: Floats, cell_mm: Floats) -> Floats:
    """The volume of a map between each two heights."""
    above = np.append(0, shares.sum(axis=(1, 2), dtype=float).cumsum()) * cell_mm.prod() / 1000
    return np.diff(np.interp(edges_mm, np.arange(len(above)) * cell_mm[0], above)).astype("f4")
