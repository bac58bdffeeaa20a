"""Structures to their scans, with a question wherever their names leave doubt."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from ctsel.annotations.consensus import Outlines
from ctsel.annotations.references import Index, in_millimetres
from ctsel.annotations.structures import Damaged, Reference, Structure
from ctsel.errors import ScanError, UsageError
from ctsel.scans.problem import Problem
from ctsel.scans.scan import Scan

NAMES_SHOWN = 40


def by_scan(
    structures: Sequence[Structure], damaged: Sequence[Damaged], index: Index, wanted: Sequence[str]
) -> tuple[dict[Scan, Outlines], list[Problem], list[Problem]]:
    """With the files that were skipped, and the files and scans that failed."""
    if structures and (
        absent := [n for n in wanted if all(n not in s.picked_by for s in structures)]
    ):
        raise UsageError(f"No structure is named {absent[0]!r}. There are {_names(structures)}.")
    matched, skipped = _matched(structures, index)
    every = [one for own in matched.values() for one in own]
    if unclear := [one for one in every if one.role == "unclear" and one.is_drawn]:
        files = {one.file for one in every}
        rest = _names(one for one in structures if one.file in files and one.role != "unclear")
        raise UsageError(
            f"It is not plain whether these are lesions: {_names(unclear)} (first in "
            f"{unclear[0].file}). {f'The others are {rest}. ' if rest else ''}"
            "Name each structure that is one with --structure."
        )
    outlines, failed = {}, []
    for one in damaged:  # the rest would give part of a tumour, or one reader's for the panel's
        spoilt = index.spoilt_by(one)
        failed += [_refusal(scan, f"in {one.file.parent}, {one.reason}") for scan in spoilt]
        failed += [] if spoilt else [Problem(one.file, one.reason)]
        for scan in spoilt:
            matched.pop(scan, None)
    for scan, own in matched.items():
        try:
            drawn = [
                replace(one, contours=in_millimetres(one, scan), reference=Reference())
                for one in own
                if one.is_drawn and one.role != "other"
            ]
            outlines[scan] = Outlines(_stacked(drawn))
        except ScanError as error:
            failed.append(_refusal(scan, str(error)))
    return outlines, skipped, list({one.id or one.path: one for one in failed}.values())


def _refusal(scan: Scan, reason: str) -> Problem:
    return Problem(scan.path, reason, scan.id, scan.patient, scan.study)


def _matched(
    structures: Sequence[Structure], index: Index
) -> tuple[dict[Scan, list[Structure]], list[Problem]]:
    @cache
    def scan_of(reference: Reference) -> Scan | str:
        try:
            return index.scan(reference)
        except ScanError as error:
            return str(error)

    files, matched, skipped = defaultdict(list), defaultdict(list), []
    for structure in structures:
        files[structure.file].append(structure)
    for file, own in files.items():
        used = [one for one in own if one.quorum or (one.is_drawn and one.role != "other")]
        for structure in used:
            if isinstance(scan := scan_of(structure.reference), str):
                skipped.append(Problem(file, scan))
            else:
                matched[scan].append(structure)
        if not any(map(_makes_it_count, used)) and not own[0].is_one_slice:
            reason = f"it outlines no lesion, only {_names(own)}; --structure chooses by name"
            skipped.append(Problem(file, reason))
    counted = {scan: own for scan, own in matched.items() if any(map(_makes_it_count, own))}
    return counted, list(dict.fromkeys(skipped))


def _makes_it_count(structure: Structure) -> bool:
    return bool(structure.quorum) or structure.role in ("lesion", "unclear")


def _stacked(structures: list[Structure]) -> list[Structure]:
    """With the boxes of single slices as one structure, which then falls into its lesions."""
    stacks = defaultdict(list)
    for structure in structures:
        stacks[structure.role if structure.is_one_slice else structure].append(structure)
    return [
        replace(
            stack[0],
            contours=[contour for one in stack for contour in one.contours],
            stamp=tuple(number for one in stack for number in one.stamp),
        )
        for stack in stacks.values()
    ]


def _names(structures: Iterable[Structure]) -> str:
    names = dict.fromkeys(
        repr(one.name) + ("" if one.is_drawn or one.role == "other" else " (empty)")
        for one in structures
        if one.name
    )
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(list(names)[:NAMES_SHOWN]) + more
