"""Choose among a patient's reconstructions."""

import math
from collections import defaultdict
from collections.abc import Sequence

from ctsel.errors import ScanError
from ctsel.scans.discovery.search import Map
from ctsel.scans.formats.array import from_array
from ctsel.scans.formats.folder import natural
from ctsel.scans.problem import Problem
from ctsel.scans.scan import Scan

RULE = (
    "one series a study: of those that show the most lung (within 10%), axial before turned, "
    "then the longest stretch of the body (within 10%), the most slices, the lowest series number"
)
SIMILAR = 0.9
GLANCE_STEP_MM = 10


def choose(
    scans: Sequence[Scan], series: str | None, map: Map | None = None
) -> tuple[list[Scan], list[Problem]]:
    """The scans to use, in their order, and why each other one is left out.

    `series` is None, "all", or a series' number, UID or part of its description. It applies to
    DICOM only, since any other scan is a study of its own. Given a `map` to look at their lungs
    with, one series stands for each study.
    """
    if series == "all":
        return list(scans), []
    reasons: dict[Scan, str] = {}
    studies = defaultdict(list)
    for scan in scans:
        if series and scan.format == "dicom" and not _matches(scan, series):
            reasons[scan] = f"{_named(scan)} does not match --series {series}"
        else:
            studies[scan.patient, scan.study or scan.id].append(scan)
    rivals = [study for study in studies.values() if study[1:] and map]
    every = [scan for study in rivals for scan in study]
    lung_ml = dict(zip(every, map(glance_at_lungs, every), strict=True)) if map and every else {}
    for study in rivals:
        # A series that cannot be read may be the chest, so it is chosen, and fails by name.
        best = _best({s: ml if isinstance(ml := lung_ml[s], float) else math.inf for s in study})
        for scan in study:
            if scan is not best:
                reasons[scan] = (
                    f"{_named(best)} stands for this study, not {_named(scan)}; "
                    "--series chooses another, or all"
                )
    return [scan for scan in scans if scan not in reasons], [
        Problem(scan.path, reasons[scan], scan.id, scan.patient, scan.study)
        for scan in scans
        if scan in reasons
    ]


def _matches(scan: Scan, wanted: str) -> bool:
    if wanted in (scan.series, scan.series.partition(".")[0], scan.series_uid):
        return True
    # A number means a series number: 2 must not match "1.25 mm".
    return not wanted.isdigit() and wanted.casefold() in scan.description.casefold()


def glance_at_lungs(scan: Scan) -> float:
    """The ml of lung that a slice every centimetre shows."""
    from ctsel.scans.lungs import find_lungs

    step, row, column = scan.spacing_mm or (GLANCE_STEP_MM, 1, 1)
    stride = max(1, int(GLANCE_STEP_MM / step))
    try:
        pixels = scan.pixels(range(stride // 2, len(scan), stride) or [0])
    except ScanError:
        return math.inf
    lungs = find_lungs(from_array(pixels, (stride * step, row, column)))
    return float(lungs.mask.sum() * math.prod(lungs.spacing_mm) / 1000)


def _best(lung_ml: dict[Scan, float]) -> Scan:
    study = [scan for scan, ml in lung_ml.items() if ml >= SIMILAR * max(lung_ml.values())]
    study = [scan for scan in study if "turned_from" not in scan.source.inferred()] or study
    longest = max(map(_length_mm, study))
    study = [scan for scan in study if _length_mm(scan) >= SIMILAR * longest]
    return min(study, key=lambda scan: (-len(scan), natural(scan.series), scan.series_uid))


def _length_mm(scan: Scan) -> float:
    return len(scan) * scan.spacing_mm[0] if scan.spacing_mm else 0


def _named(scan: Scan) -> str:
    return f"series {scan.series or scan.id}" + (
        f" ({scan.description})" if scan.description else ""
    )
