"""Whose scan it is. Folds are split by patient, so scans of one person must share a name."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from ctsel.scans.discovery.naming import depths, distinct
from ctsel.scans.formats.extensions import bare
from ctsel.scans.formats.folder import common_folder
from ctsel.scans.problem import Entry

PLACEHOLDER = re.compile(
    r"[\W_0x]*|anon(ym\w*)?|unknown|none|null|n/?a|removed|deidentified"
    r"|(no|patient|pat)[ _]?(id)?|id",
    re.I,
)
WRAPPER = re.compile(r"dicoms?|dcm|ct|images?|imgs?|slices|pngs?|nifti|scan|volume", re.I)
PATIENT_FOLDER = re.compile(r"(sub|subj|subject|patient|pat|case|p)[-_ ]?\d+", re.I)
GROUP_FOLDER = re.compile(
    r"(class|label|grade|stage|group|subset|fold|batch|part|site|cohort|data(set)?|scans|task|ct"
    r"|train(ing)?|val(id(ation)?)?|test|(ab)?normal|healthy|controls?|pos(itive)?|neg(ative)?"
    r"|n?cp|cap|pneumonia|cancer|benign|malignant)[-_ ]?\d*|.*covid[-_ ]?(19)?",
    re.I,
)
USUAL_SCANS_A_PATIENT = 4
MANY_FOLDERS = 8  # more than a cohort has classes

Parts = tuple[str, ...]


def patients(entries: Sequence[Entry], roots: Collection[Path]) -> list[str]:
    """The PatientID unless it is a placeholder; else the name of the patient's folder."""
    studies = defaultdict(set)
    for entry in entries:
        studies[entry.study].add(entry.path)
    homes = {study: common_folder(paths) for study, paths in studies.items() if study}
    paths = [
        entry.path / entry.series if entry.format == "stack" else homes.get(entry.study, entry.path)
        for entry in entries
    ]
    # The only root is the cohort; one of several may be a patient.
    levels = [depth + (len(roots) > 1) for depth in depths(paths, roots)]
    items = [_unwrapped(path.parts, depth) for path, depth in zip(paths, levels, strict=True)]
    tree = _Tree({parts for parts, _ in items})
    owners = [tree.patient_folder(parts, depth) for parts, depth in items]
    unique = list(dict.fromkeys(owners))
    names = dict(zip(unique, distinct([_suffixes(owner) for owner in unique]), strict=True))
    return [
        names[owner] if PLACEHOLDER.fullmatch(entry.patient) else entry.patient
        for entry, owner in zip(entries, owners, strict=True)
    ]


class _Tree:
    """Tells a patient's folder from a class's: there are many, with few scans in each."""

    def __init__(self, items: set[Parts]) -> None:
        self.scans = Counter(parts[:i] for parts in items for i in range(1, len(parts)))
        self.folders = Counter(folder[:-1] for folder in self.scans)
        self.nested: Counter[Parts] = Counter()
        for folder, n in self.scans.items():
            self.nested[folder[:-1]] += n

    def patient_folder(self, parts: Parts, depth: int) -> Parts:
        for i in range(len(parts) - depth, len(parts)):
            if PATIENT_FOLDER.fullmatch(parts[i]):
                return parts[: i + 1]
        own = len(parts)
        while depth > 1 and self._is_patient(parts[:-1], depth - 1, nearest=len(parts) == own):
            parts, depth = parts[:-1], depth - 1
        return parts

    def _is_patient(self, folder: Parts, depth: int, *, nearest: bool) -> bool:
        name, siblings = folder[-1], self.folders[folder[:-1]]
        scans_each = self.nested[folder[:-1]] / siblings
        if GROUP_FOLDER.fullmatch(name) or (siblings == 1 and not nearest):
            return False
        # Inside a class's folder, a number names a patient; a lone digit may be a label.
        if nearest and GROUP_FOLDER.fullmatch(folder[-2]) and name.isdigit() and len(name) > 1:
            return True
        if scans_each > max(USUAL_SCANS_A_PATIENT, siblings):
            return False
        return _has_digit(name) or siblings >= MANY_FOLDERS or (nearest and depth > 1)


def _has_digit(name: str) -> bool:
    return any(character.isdigit() for character in name)


def _unwrapped(parts: Parts, depth: int) -> tuple[Parts, int]:
    """The path without extensions, and without last names such as `images` or `ct.nii`."""
    while depth > 1 and WRAPPER.fullmatch(bare(parts[-1])):
        parts, depth = parts[:-1], depth - 1
    return (*parts[:-1], bare(parts[-1])), depth


def _suffixes(owner: Parts) -> list[str]:
    parts = [bare(part) for part in owner[1:] if part] or ["root"]
    return ["/".join(parts[-n:]) for n in range(1, len(parts) + 1)]
