"""Find the scans under some paths, from their headers."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from ctsel.errors import ScanError
from ctsel.scans.discovery.contents import folder_entries
from ctsel.scans.discovery.leftovers import settle
from ctsel.scans.discovery.naming import scan_ids
from ctsel.scans.discovery.patients import is_placeholder, patients
from ctsel.scans.discovery.studies import one_person_a_study
from ctsel.scans.discovery.survey import Survey, survey
from ctsel.scans.discovery.walk import Listing, Walk
from ctsel.scans.formats.dicom.lone import settle_lone_images
from ctsel.scans.formats.dicom.series import dicom_entries
from ctsel.scans.formats.dicom.survey import Part
from ctsel.scans.formats.folder import natural
from ctsel.scans.formats.stacks.stack import check_content, is_preview
from ctsel.scans.options import DEFAULTS, ReadOptions
from ctsel.scans.problem import Entry, Problem, Settled
from ctsel.scans.scan import Scan

LOOKED_FOR = (
    "DICOM CT series, NIfTI, NRRD and MetaImage files, and folders of numbered PNG, JPEG, BMP "
    "or TIFF images, at any depth and inside ZIP archives"
)
FILES_A_JOB = 1024  # fewer would start a second worker for one scan, which takes longer
NAMED_IN_ERRORS = 5

Map = Callable[[Any, list[Any]], Iterable[Any]]
"""Like `map`, but may yield a `ScanError` for a job that killed its worker."""


class Found(list[Scan]):
    """The scans, with what is no CT volume (`skipped`) and what was refused (`failed`)."""

    def __init__(self, scans: Iterable[Scan] = ()) -> None:
        super().__init__(scans)
        self.skipped: list[Problem] = []
        self.failed: list[Problem] = []


def find_scans(
    *paths: str | os.PathLike[str], options: ReadOptions = DEFAULTS, map: Map = map
) -> Found:
    """Every scan in these files, folders and ZIP archives, in natural order."""
    return scans_of(Walk(sorted({_root(path) for path in paths})), options, map)


def scans_of(walk: Walk, options: ReadOptions, map: Map) -> Found:
    found, roots = Found(), list(walk.roots)
    entries = _entries(walk, options, map)
    entries.sort(key=lambda entry: (natural(str(entry.path)), natural(entry.series)))

    found.skipped += [Problem(e.path, str(e.outcome)) for e in entries if e.skipped]
    entries = [entry for entry in entries if not entry.skipped]
    roots = _as_seen(roots, entries)
    names = zip(scan_ids(entries, roots), patients(entries, roots), strict=True)
    for entry, (id, patient) in zip(entries, names, strict=True):
        study = entry.study or (str(entry.path) if entry.format == "dicom" else id)
        if entry.scan is None:
            found.failed.append(Problem(entry.path, str(entry.outcome), id, patient, study))
        else:
            tag = "" if is_placeholder(entry.patient) else entry.patient
            found.append(replace(entry.scan, id=id, patient=patient, patient_id=tag, study=study))
    for problems in (found.skipped, found.failed):
        problems.sort(key=lambda problem: natural(str(problem.path)))
    return found


def read(path: str | os.PathLike[str], options: ReadOptions = DEFAULTS) -> Scan:
    """The one scan at this path. Only its headers are read."""
    found = find_scans(path, options=options)
    if len(found) + len(found.failed) > 1:
        ids = [scan.id for scan in found] + [f"{p.id or p.path} (refused)" for p in found.failed]
        raise ScanError(
            f"{path} holds {len(ids)} scans: {_some(ids, ', ')}. "
            "Give the path of one, or use find_scans."
        )
    if found.failed:
        raise ScanError(f"{found.failed[0].path}: {found.failed[0].reason}")
    if not found:
        reasons = list(dict.fromkeys(problem.reason for problem in found.skipped))
        skipped = f" Skipped: {_some(reasons, '; ')}." if reasons else ""
        raise ScanError(f"{path} holds no scan. Looked for {LOOKED_FOR}.{skipped}")
    return found[0]


def _root(path: str | os.PathLike[str]) -> Path:
    root = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its name)
    return root.parent if root.name.upper() == "DICOMDIR" and root.is_file() else root


def _entries(walk: Walk, options: ReadOptions, map: Map) -> list[Entry]:
    entries, parts = _survey_all(walk, options, map)
    entries = _check_stacks(_without_links(entries), parts, map) + walk.entries
    entries = list(one_person_a_study(entries + dicom_entries(parts, options)))
    series = [entry for entry in entries if entry.format == "dicom"]
    entries = [entry for entry in entries if entry.format != "dicom"]
    entries += settle_lone_images(series)
    roots = _as_seen(list(walk.roots), [entry for entry in entries if not entry.skipped])
    return settle(entries, roots, {part.folder.path for part in parts})


def _survey_all(
    listings: Iterable[Listing], options: ReadOptions, map: Map
) -> tuple[list[Entry], list[Part]]:
    jobs = [
        (folder, names[start : start + FILES_A_JOB])
        for folder, names in listings
        for start in range(0, len(names), FILES_A_JOB)
    ]
    entries: list[Entry] = []
    parts: list[Part] = []
    results = zip(jobs, map(survey, [(job, options) for job in jobs]), strict=True)
    for folder, chunks in groupby(results, lambda pair: pair[0][0]):
        whole = Survey()
        for (_, names), result in chunks:
            if isinstance(result, ScanError):
                reason = f"one of the files from {names[0]} to {names[-1]} failed: {result}"
                result = Survey(orphans=[reason])
            whole.absorb(result)
        entries += folder_entries(folder, whole, options)
        parts += whole.parts
    return entries, parts


def _without_links(entries: list[Entry]) -> list[Entry]:
    """Drop links to a volume file that was found under another name."""
    seen, kept = set(), []
    for entry in sorted(entries, key=lambda entry: entry.path.is_symlink()):
        if entry.format in ("", "stack", "dicom"):
            kept.append(entry)
        elif (real := os.path.realpath(entry.path)) not in seen:
            seen.add(real)
            kept.append(entry)
    return kept


def _check_stacks(entries: list[Entry], parts: list[Part], map: Map) -> list[Entry]:
    slices: dict[Path, list[Any]] = defaultdict(list)
    for part in parts:
        for folder in (part.folder.path, part.folder.path.parent):
            slices[folder] += [frames["name"] for frames in part.frames.values()]
    stacks = {i: e.scan for i, e in enumerate(entries) if e.scan and e.format == "stack"}
    sources = [scan.source for scan in stacks.values()]
    verdicts: Iterable[Any] = map(check_content, sources) if sources else []
    for (i, scan), verdict in zip(stacks.items(), verdicts, strict=True):
        error = verdict if isinstance(verdict, ScanError) else verdict[0]
        if is_preview(scan, slices):
            error = Settled(f"{len(scan)} previews of the DICOM slices beside them")
        if isinstance(error, ScanError):
            entries[i] = replace(entries[i], outcome=error)
        elif error:
            entries[i] = replace(entries[i], doubt=error)
    return entries


def _as_seen(roots: list[Path], entries: list[Entry]) -> list[Path]:
    """The outermost roots. Slices given one by one, as by `*.dcm`, stand for their folder."""
    scans = {entry.path for entry in entries}
    seen = {root.parent if root.parent in scans and root.is_file() else root for root in roots}
    return [root for root in seen if seen.isdisjoint(root.parents)]


def _some(words: list[str], separator: str) -> str:
    more = f" and {len(words) - NAMED_IN_ERRORS} more" if words[NAMED_IN_ERRORS:] else ""
    return separator.join(words[:NAMED_IN_ERRORS]) + more
