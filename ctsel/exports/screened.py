"""One screened scan, as every export tells of it."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctsel.detection import REVISION
from ctsel.detection.findings import Findings
from ctsel.digest import digest
from ctsel.scans.scan import Scan, Source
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
        """The same for the same result, wherever and whenever it was made."""
        scan, verdict = self.scan, self.verdict._replace(probability=self.probability)
        whose = [scan.patient_id, scan.study.partition("/")[0]] if scan.format == "dicom" else []
        said = [[described(f), likelihood(f), middle(f)] for f in self.findings.values()]
        return digest([scan.key, whose, verdict, said, version("ctsel"), REVISION], 32)


def middle(finding: Finding) -> tuple[int, int, int]:
    return finding["slice_index"], round(finding["row"]), round(finding["column"])


def reader_of(scan: Scan) -> Source:
    """Its format's own source, which may be wrapped to be timed or kept in memory."""
    source: Any = scan.source
    while hasattr(source, "source"):
        source = source.source
    return source
