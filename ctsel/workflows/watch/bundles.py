"""A bundle's scans, under names that stay the same whatever else arrives."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ctsel.digest import digest
from ctsel.errors import CtselError
from ctsel.running.cohort import Cohort
from ctsel.running.labelled import keep_every_study
from ctsel.running.session import Session
from ctsel.scans.discovery.naming import distinct
from ctsel.scans.discovery.search import Found, scans_of
from ctsel.scans.discovery.walk import Chosen
from ctsel.scans.formats.folder import common_folder
from ctsel.scans.problem import Problem
from ctsel.scans.scan import Scan
from ctsel.store.rows import ScanRow

Files = Mapping[Path, str]
"""Each with its series' UID, if it has one."""


def scans_in(session: Session, cohort: Cohort, files: Files) -> Found:
    if not files:
        return Found()
    (inbox,), names = cohort.roots, defaultdict(list)
    for path in files:
        names[path.parent].append(path.name)
    root = max(common_folder(names).parent, inbox, key=lambda folder: len(folder.parts))
    try:
        found = cohort.choose(scans_of(Chosen(root, names), cohort.read, session.workers.map))
    except Exception as error:  # it would meet these files at every start, and stop all others
        if type(error) is CtselError:
            raise
        reason = f"its files met an unexpected {type(error).__name__}. Copy them again."
        (found := Found()).failed.append(Problem(common_folder(names), reason, str(min(files))))
    keep_every_study(found)
    scans = [_named(scan, inbox) for scan in found]
    ids = distinct([[scan.id] for scan in scans])  # a series may hold volumes that face two ways
    found[:] = [replace(scan, id=id) for scan, id in zip(scans, ids, strict=True)]
    found.failed = [_named_problem(problem, inbox) for problem in found.failed]
    return found


def has_left(row: ScanRow, files: Files) -> bool:
    """Whether a scan was taken out of the inbox, which leaves its result standing."""
    path, uid = Path(row["path"]), row["series_uid"]
    inside = (series for file, series in files.items() if file.is_relative_to(path))
    is_there = any(series == uid or not uid for series in inside)
    return not (is_there or any(whole in files for whole in (path, *path.parents)))


def _named(scan: Scan, inbox: Path) -> Scan:
    if scan.format != "dicom":  # A few neighbours say too little about whose it is.
        name = "/".join(filter(None, [_below(scan.path, inbox), scan.series]))
        return replace(scan, id=name, patient=name)
    folder = scan.path.parent if scan.path.is_file() else scan.path  # it may start as one file
    patient = scan.patient_id or _below(folder, inbox)
    which = digest([folder, scan.series_uid or scan.description, scan.study, scan.patient_id], 8)
    return replace(scan, id=f"{patient}/{scan.series or 'series'}-{which}", patient=patient)


def _named_problem(problem: Problem, inbox: Path) -> Problem:
    which = digest([problem.id, problem.patient, problem.study], 8)
    return replace(problem, id=f"{_below(problem.path, inbox)}-{which}")


def _below(path: Path, inbox: Path) -> str:
    """As text, also where the name's bytes are none."""
    name = inbox.name if path == inbox else path.relative_to(inbox).as_posix()
    return name.encode(errors="backslashreplace").decode()
