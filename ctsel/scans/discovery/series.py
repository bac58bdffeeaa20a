"""Choose among a patient's reconstructions."""

from collections import defaultdict
from collections.abc import Sequence

from ctsel.scans.formats.folder import natural
from ctsel.scans.problem import Problem
from ctsel.scans.scan import Scan

RULE = (
    "one series a study: axial before turned, then the longest stretch of the body (within 10%), "
    "then the most slices, then the lowest series number"
)
SIMILAR_LENGTH = 0.9


def choose(
    scans: Sequence[Scan], series: str | None, *, one_per_study: bool
) -> tuple[list[Scan], list[Problem]]:
    """The scans to use, in their order, and why each other one is left out.

    `series` is None, "all", or a series' number, UID or part of its description. It applies to
    DICOM only, since any other scan is a study of its own.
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
    for study in studies.values() if one_per_study else ():
        best = _best(study) if study[1:] else study[0]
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


def _best(study: list[Scan]) -> Scan:
    study = [scan for scan in study if "turned_from" not in scan.source.inferred()] or study
    longest = max(map(_length_mm, study))
    study = [scan for scan in study if _length_mm(scan) >= SIMILAR_LENGTH * longest]
    return min(study, key=lambda scan: (-len(scan), natural(scan.series), scan.series_uid))


def _length_mm(scan: Scan) -> float:
    return len(scan) * scan.spacing_mm[0] if scan.spacing_mm else 0


def _named(scan: Scan) -> str:
    return f"series {scan.series or scan.id}" + (
        f" ({scan.description})" if scan.description else ""
    )
