"""Whose scan it is, as far as the names in its path say. How many scans lie where plays no part."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ctsel.scans.discovery.naming import MACHINE_NAME, distinct
from ctsel.scans.formats.extensions import bare
from ctsel.scans.formats.folder import common_folder
from ctsel.scans.problem import Entry


def _any_case(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


PLACEHOLDER = _any_case(
    r"[\W_0x]*|anon(ym\w*)?|unknown|none|null|n/?a|removed|deidentified"
    r"|(no|patient|pat)[ _]?(id)?|id"
)
PATIENT = _any_case(r"(.*?[- ])??(sub-[a-z\d]+|(sub|subj|subject|patient|pat|pt|case|p)[- ]?\d+\b)")
CLASS = _any_case(
    r"(ab)?normal|healthy|controls?|ill|well|sick|pos(itive)?|neg(ative)?|n?cp|cap|pneumonia"
    r"|cancer|benign|malignant|.*covid[-_ ]?(19)?|(class|label|grade|stage)[-_ ]?\d+|ct-\d"
)
GROUP = _any_case(
    rf"{CLASS.pattern}|(train(ing)?|val(id(ation)?)?|test(ing)?)([-_ ][a-z]+)?"
    r"|dicoms?|nifti|images?(tr|ts)?|ct|data|scans|studies"
    r"|(group|subset|fold|batch|part|site|cent(er|re)|hospital|cohort|dataset|task)[-_ ]?\d*"
)
_WHEN = (
    r"(ses|session|visit|timepoint|tp)[-_ ]?\d+|ses-[a-z\d]+"
    r"|pre|post|baseline|follow[-_ ]?up[-_ ]?\d*"
)
WHEN = _any_case(_WHEN)
DATE = _any_case(r"(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|\d\d[-_.]\d\d[-_.](19|20)\d\d")
VISIT = _any_case(
    rf"{_WHEN}|{DATE.pattern}|{MACHINE_NAME.pattern}|(?!ct-\d)(dicoms?|dcm|ct|images?|imgs?"
    r"|slices|pngs?|nifti|anat|scan|volume|study|series|[stv])[-_ ]?\d?\d?|s[et]\d+"
)
"""A name that tells a patient's scans apart, and names nobody."""
VISIT_ENDING = _any_case(rf"([-_ ]+({_WHEN})|(?<=\d)[-_ ]?[tv]\d\d?)+$")
NUMBERED_HEAD = _any_case(r"\D*\d+(?=[-_ ].|[a-z]$)")
WORD_HEAD = _any_case(r"[^\W\d_]+(?=[-_. ].|\d\d?$)")
RANDOM_NAME = _any_case(rf"{MACHINE_NAME.pattern}|.*[\da-f]{{8}}-?[\da-f]{{4}}.*")
MIN_WORD_HEADS = 4  # fewer are classes or collections, since they could not fill the folds

Parts = tuple[str, ...]


class Reading(NamedTuple):
    """Three names for a scan's patient, each shared by at least the scans of the one before."""

    sure: Parts
    likely: Parts
    widest: Parts
    number: str | None
    """The number in the likely name. Scans of one class that share it may be one patient's."""


def is_placeholder(patient_id: str) -> bool:
    return bool(PLACEHOLDER.fullmatch(patient_id))


def patients(entries: Sequence[Entry], roots: Collection[Path]) -> list[str]:
    """The PatientID unless it is a placeholder; else the likely reading of the path."""
    studies = defaultdict(set)
    for entry in entries:
        studies[entry.study].add(entry.path)
    homes = {study: common_folder(paths) for study, paths in studies.items() if study}
    paths = [homes.get(e.study) or place_of(e.path, e.format, e.series) for e in entries]
    names = names_of([reading.likely for reading in readings(paths, roots)])
    return [
        n if is_placeholder(e.patient) else e.patient for e, n in zip(entries, names, strict=True)
    ]


def place_of(path: Path, format: str, series: str) -> Path:
    """Stacks that share a folder go by the names of their images."""
    return path / series if format == "stack" else path


def below(paths: Sequence[Path], roots: Collection[Path]) -> list[Parts]:
    """Each path's names from the folder that holds all roots, without extensions."""
    top = common_folder([*roots, *paths]).parts if paths else ()
    return [tuple(map(bare, path.parts[len(top) :] or path.parts[-1:])) for path in paths]


def readings(
    paths: Sequence[Path], roots: Collection[Path], classes: Collection[str] = ("0", "1")
) -> list[Reading]:
    folded, names = {name.casefold() for name in classes}, below([*paths, *roots], roots)
    scans, given = names[: len(paths)], names[len(paths) :]
    layout = _Layout(scans, folded, _above(given, folded) - {n[:-1] for n in {*scans} & {*given}})
    read = map(layout.read, scans)
    return [
        Reading(
            _across_visits(sure),
            _across_visits(likely),
            _across_visits(widest),
            layout.number(likely),
        )
        for sure, likely, widest in read
    ]


def names_of(owners: Sequence[Parts]) -> list[str]:
    """For each, its last name, and as many before it as tell it from the others."""
    unique = list(dict.fromkeys(owners))
    ways = [["/".join(owner[-n:]) for n in range(1, len(owner) + 1)] for owner in unique]
    names = dict(zip(unique, distinct(ways), strict=True))
    return [names[owner] for owner in owners]


class _Layout:
    def __init__(self, paths: list[Parts], classes: set[str], groups: set[Parts]) -> None:
        self.classes = classes
        self.children: dict[Parts, set[str]] = defaultdict(set)
        for names in paths:
            for i, name in enumerate(names):
                self.children[names[:i]].add(name)
        self.groups: set[Parts] = {(), *groups}
        for parent in sorted(self.children, key=len):
            self.groups.update(self._groups_in(parent))
        self.shared = {parent: _shared(names) for parent, names in self.children.items()}
        self.heads = {p: _heads(names, self.shared[p]) for p, names in self.children.items()}
        self.of_ids = {folder for folder, names in self.children.items() if any(map(_is_id, names))}

    def read(self, names: Parts) -> tuple[Parts, Parts, Parts]:
        for i, name in enumerate(names):
            if match := PATIENT.match(name.replace("_", " ")):
                return ((*names[:i], name[: match.end()]),) * 3
        sure = self._without_visits(names)
        folders = [sure[:i] for i in range(1, len(sure)) if sure[:i] not in self.groups]
        # A folder without a number, over names that have one, may as well be a hospital's.
        likely = next((f for f in folders if _is_id(f[-1]) or f not in self.of_ids), sure)
        if folders and folders[0] != likely:
            return sure, likely, folders[0]
        return sure, likely, (*likely[:-1], self.heads[likely[:-1]].get(likely[-1], likely[-1]))

    def number(self, owner: Parts) -> str | None:
        match = re.compile(r"\d+").search(owner[-1], self.shared[owner[:-1]])
        is_taken = owner[-1] in self.heads[owner[:-1]] or RANDOM_NAME.fullmatch(owner[-1])
        return match[0] if match and not is_taken else None

    def _without_visits(self, names: Parts) -> Parts:
        while VISIT.fullmatch(names[-1]) and names[:-1] not in self.groups:
            names = names[:-1]
        stem = VISIT_ENDING.sub("", names[-1])
        return names if not stem or GROUP.fullmatch(stem) else (*names[:-1], stem)

    def _groups_in(self, parent: Parts) -> Iterator[Parts]:
        """The folders there that hold many patients: classes, splits, visits and mere wrappers."""
        names = self.children[parent]
        folders = {name.casefold() for name in names if (*parent, name) in self.children}
        has_classes = any(map(CLASS.fullmatch, folders))
        for name in names:
            inside = self.children.get((*parent, name), ())
            if parent not in self.groups and VISIT.fullmatch(name):
                continue  # `ann/ct/` is hers
            is_named = GROUP.fullmatch(name) or WHEN.fullmatch(name)
            is_wrapper = len(names) == 1 and not all(map(VISIT.fullmatch, inside))
            if parent and CLASS.fullmatch(parent[-1]):  # a class may have a single patient
                is_wrapper = is_wrapper and any(map(_is_id, inside))
            is_wrapper = is_wrapper and not name.isdecimal()
            are_classes = folders == self.classes or (has_classes and not _is_id(name))
            if are_classes or is_named or is_wrapper or _is_class(name, self.classes):
                yield (*parent, name)


def _above(roots: list[Parts], classes: set[str]) -> set[Parts]:
    """The folders that only lead to the given paths. `ann/a ann/b` and `ann/ct` do name Ann."""
    holding = Counter(root[:i] for root in roots for i in range(1, len(root)))
    return {
        root[:i]
        for root in roots
        for i in range(1, len(root))
        if not all(map(VISIT.fullmatch, root[i:]))
        and (holding[root[:i]] == 1 or _is_class(root[-1], classes))
    }


def _is_id(name: str) -> bool:
    return any(map(str.isdecimal, name)) and not (DATE.fullmatch(name) or WHEN.fullmatch(name))


def _is_class(name: str, classes: set[str]) -> bool:
    """A number is a class only where all the folders beside it are."""
    return bool(CLASS.fullmatch(name)) or (name.casefold() in classes and not name.isdecimal())


def _shared(names: Collection[str]) -> int:
    """The length of the words that all start with, which tell no patient from another."""
    start = os.path.commonprefix(list(names)) if len(names) > 1 else ""  # noqa: RUF071
    return len(re.sub(r"[^-_ ]*$", "", start))


def _heads(names: Collection[str], shared: int) -> dict[str, str]:
    """What may be the patient's part of a name such as `12_a`."""
    heads, words = {}, {}
    for name in names:
        if (match := NUMBERED_HEAD.match(name, shared)) and not RANDOM_NAME.fullmatch(name):
            heads[name] = name[: match.end()]
        elif match := WORD_HEAD.match(name, shared):
            words[name] = name[: match.end()]
    heads |= words if len(set(words.values())) >= MIN_WORD_HEADS else {}
    return {name: head for name, head in heads.items() if not GROUP.fullmatch(head)}


def _across_visits(owner: Parts) -> Parts:
    """`visit1/ann` and `visit2/ann` are one patient."""
    return (*(name for name in owner[:-1] if not WHEN.fullmatch(name)), owner[-1])
