"""Recorded findings in words, the same on the worklist, the terminal and the page."""

from collections.abc import Sequence

from ctsel.store.rows import Finding

WORTH_NAMING = 0.1  # a finding's probability
OPACITY_WORTH_NAMING = 0.02


def strongest_first(findings: Sequence[Finding]) -> list[Finding]:
    """As they weigh in screening: a speck, however sure, comes after a likely mass."""
    from ctsel.extension.measures import LESION_FROM_MM, is_larger

    def strength(finding: Finding) -> float:
        size_mm = finding["diameter_mm"]
        return finding["probability"] * (0.2 + is_larger(size_mm, LESION_FROM_MM)) * size_mm**0.1

    return sorted(findings, key=strength, reverse=True)


def worth_showing(findings: Sequence[Finding]) -> list[Finding]:
    """The likely ones, the strongest first; without any, the strongest of the others."""
    return _likely(findings) or strongest_first(findings)[:1]


def measured(finding: Finding) -> str:
    about = "" if finding["position_mm"] else "about "  # a scan without geometry has no true scale
    return f"{finding['kind']}, {about}{finding['diameter_mm']:.0f} mm"


def described(finding: Finding) -> str:
    return f"{measured(finding)}, {finding['side']}, image {finding['image']}"


def likelihood(finding: Finding) -> str:
    return f"p = {finding['probability']:.2f}"


def is_diffuse(opacity: float | None) -> bool:
    return (opacity or 0) >= OPACITY_WORTH_NAMING


def opaque(opacity: float | None) -> str:
    return f"{opacity:.0%} of the lungs opaque"


def leading(findings: Sequence[Finding], opacity: float | None) -> str:
    """The strongest finding, if it is likely enough to name, and any wide opacity."""
    words = [described(finding) for finding in _likely(findings)[:1]]
    if is_diffuse(opacity):
        words.append(opaque(opacity))
    return "; ".join(words)


def _likely(findings: Sequence[Finding]) -> list[Finding]:
    return strongest_first([one for one in findings if one["probability"] >= WORTH_NAMING])
