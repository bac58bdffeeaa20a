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


def described(finding: Finding) -> str:
    return "{kind}, {diameter_mm:.0f} mm, {side}, image {image}".format_map(finding)


def leading(findings: Sequence[Finding], opacity: float | None) -> str:
    """The strongest finding, if it is likely enough to name, and any wide opacity."""
    likely = [finding for finding in findings if finding["probability"] >= WORTH_NAMING]
    words = [described(finding) for finding in strongest_first(likely)[:1]]
    if opacity and opacity >= OPACITY_WORTH_NAMING:
        words.append(f"{opacity:.0%} of the lungs opaque")
    return "; ".join(words)
