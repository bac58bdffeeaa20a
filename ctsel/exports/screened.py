"""One screened scan, as every export tells of it."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctsel.detection import REVISION
from ctsel.detection.findings import Findings
from ctsel.digest import digest
from ctsel.scans.scan import Scan, Source, Wrapped
from ctsel.store.rows import Finding
from ctsel.store.wording import WORTH_NAMING, described, likelihood

RESEARCH = "Made by ctsel: research software, not a medical device."


class Verdict(NamedTuple):
    """What the run says of a scan."""

    decision: str
    reason: str | None
    probability: float
    model: str
    """Its weights' hash."""
    kept: list[int]
    used_detector: bool
    note: str | None = None


@dataclass(frozen=True)
class Screened:
    scan: Scan
    verdict: Verdict
    found: Findings
    recorded: list[Finding]
    """`found`, as rows."""

    @cached_property
    def findings(self) -> dict[int, Finding]:
        """Those that are exported, by their label."""
        return {n: f for n, f in enumerate(self.recorded, 1) if f["probability"] >= WORTH_NAMING}

    @cached_property
    def labels(self) -> NDArray[np.uint8]:
        labels = self.found.mask(WORTH_NAMING)
        for number, finding in self.findings.items():  # so that none is wholly under another
            labels[middle(finding)] = number
        return labels

    @property
    def probability(self) -> float:
        return round(self.verdict.probability, 4)

    @cached_property
    def id(self) -> str:
        """The same wherever and whenever its files would say the same.

        A DICOM scan's key is only its UIDs, which tools keep when they edit tags or pixels.
        """
        scan, verdict = self.scan, self.verdict._replace(probability=self.probability)
        which: list[object] = [scan.key]
        if scan.format == "dicom":
            from ctsel.exports.dicom.images import whose

            places = (scan.affine, scan.positions_mm)
            which += [whose(scan), *(mm.round(3).tolist() for mm in places if mm is not None)]
        said = [[described(f), likelihood(f), middle(f), stated(f)] for f in self.findings.values()]
        opacity = round(self.found.opacity, 3)
        return digest([which, verdict, said, opacity, version("ctsel"), REVISION], 32)


def middle(finding: Finding) -> tuple[int, int, int]:
    return finding["slice_index"], round(finding["row"]), round(finding["column"])


def stated(finding: Finding) -> tuple[float, float, int]:
    """Its diameter, volume and attenuation, to the digits that a report gives."""
    return (
        round(finding["diameter_mm"], 1),
        round(finding["volume_ml"], 3),
        round(finding["mean_hu"]),
    )


def reader_of(scan: Scan) -> Source:
    """Its format's own source, which may be wrapped to be timed or kept in memory."""
    source = scan.source
    while isinstance(source, Wrapped):
        source = source.source
    return source
