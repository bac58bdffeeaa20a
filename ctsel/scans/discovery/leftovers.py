"""What gave no scan either goes with a scan that was found, or is a patient who lacks one."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ctsel.cores import cached_property
from ctsel.errors import ScanError
from ctsel.scans.discovery import words
from ctsel.scans.discovery.patients import is_placeholder
from ctsel.scans.formats.extensions import stem
from ctsel.scans.problem import Derived, Entry, OfAnExam, Paperwork, Settled, Unknown, Unopened

REASONS_SHOWN = 3
REMEDY = "Put the patient's CT there, or move it away if it is no patient's."

Name = tuple[str, ...]


def settle(entries: list[Entry], roots: Collection[Path], folders: Collection[Path]) -> list[Entry]:
    """The entries, with a refusal for each missing patient. `folders` hold DICOM slices."""
    certain = [entry for entry in entries if not (entry.skipped or entry.doubt)]
    places = Places(certain, roots, folders)
    kept, leftovers = list(certain), [entry for entry in entries if entry.skipped]
    for entry in entries:
        if entry.doubt and not entry.skipped:
            if places.goes_with_a_scan(entry):
                leftovers.append(replace(entry, outcome=Derived(entry.doubt)))
            else:
                kept.append(entry)

    if len(kept) > len(certain):
        places = Places(kept, roots, folders)
    missing: dict[tuple[Path, str], list[Entry]] = defaultdict(list)
    firsts: dict[Path, Path] = {}  # `p2.hdr` and `p2.img` are one patient
    for entry in leftovers:
        if place := places.missing_patient(entry):
            missing[
                firsts.setdefault(place.with_name(stem(place.name)), place), entry.patient
            ].append(entry)
        else:
            kept.append(entry)
    told = {place for place, patient in missing if patient}
    for (place, patient), group in missing.items():
        kept += [_refusal(place, group)] if patient or place not in told else group
    return kept


def _refusal(place: Path, group: list[Entry]) -> Entry:
    reasons = list(dict.fromkeys(str(entry.outcome) for entry in group))[:REASONS_SHOWN]
    error = ScanError(f"it gave no scan: {'; '.join(reasons)}. {REMEDY}")
    first = max(group, key=lambda entry: bool(entry.study))
    return Entry(place, "dicom" if first.study else "", error, first.patient, first.study)


class Neighbours(NamedTuple):
    """The names in one folder that lead to scans."""

    names: set[Name]
    patterns: set[str]
    numbered: bool
    """Whether all hold a number."""
    series: bool
    """Whether all name a series."""

    @classmethod
    def of(cls, names: list[str]) -> "Neighbours":
        return cls(
            set(map(words.tokens, names)),
            set(map(words.pattern, names)),
            bool(names) and all(map(words.is_numbered, names)),
            bool(names) and all(map(words.is_series, names)),
        )


class Places:
    """Where the scans lie, refused ones too, and whose they are."""

    def __init__(
        self, scans: list[Entry], roots: Collection[Path], folders: Collection[Path]
    ) -> None:
        self.roots = set(roots)
        self.top = self.roots if len(self.roots) == 1 else {root.parent for root in self.roots}
        self.studies = {
            (entry.patient, entry.study) for entry in scans if entry.study or entry.patient
        }
        self.patients = {e.patient for e in scans if not is_placeholder(e.patient)}
        self.holding = {entry.path for entry in scans}.union(folders)
        self.children: dict[Path, list[str]] = defaultdict(list)
        self.occupied: set[Path] = set()
        for path in self.holding:
            while path not in self.occupied and (name := path.name):
                self.occupied.add(path)
                self.children[path := path.parent].append(name)
        self.beside = cache(lambda folder: Neighbours.of(self.children.get(folder, [])))

    @cached_property
    def names(self) -> set[Name]:
        return {words.tokens(path.name) for path in self.occupied}

    @cached_property
    def ids(self) -> set[Name]:
        return set(map(words.tokens, self.patients))

    def missing_patient(self, entry: Entry) -> Path | None:
        """The file or folder that stands for a patient without a scan, if this is in one."""
        if isinstance(entry.outcome, Settled) or (entry.patient, entry.study) in self.studies:
            return None
        if entry.patient in self.patients and not self._is_another_exam(entry):
            return None
        apart = self._apart(entry.path)
        if apart and self._is_accessory(entry, apart):
            return None
        return self._patient_folder(entry, apart) if self._is_a_patient(entry, apart) else None

    def _is_a_patient(self, entry: Entry, apart: list[Path]) -> bool:
        if not is_placeholder(entry.patient) or self._is_another_exam(entry):
            return True
        if entry.study and not isinstance(entry.outcome, Derived):  # a PET or a scout, say
            return not self._is_named_for_a_patient(apart[0].parent if apart else entry.path)
        if not apart:
            return False
        unknown = isinstance(entry.outcome, Unknown)
        if isinstance(entry.outcome, Unopened) or (unknown and len(apart) > 1):
            return True
        if entry.one_file and len(apart) == 1 and not unknown:  # a mask among volumes, say
            return self._is_named_alike(entry.path)
        return self._stands_among_patients(entry, apart)

    def _is_another_exam(self, entry: Entry) -> bool:
        """Whether a CT was taken in a study that has no scan. An older scan is no stand-in."""
        uid = entry.study.partition("/")[0]
        screened = {(entry.patient, uid), (entry.patient, "")} & self.studies
        return isinstance(entry.outcome, OfAnExam) and bool(uid) and not screened

    def goes_with_a_scan(self, entry: Entry) -> bool:
        """Whether images of a CT, which are marked or named as previews are, repeat a scan."""
        apart = self._apart(entry.path)
        if not apart:
            return entry.path in self.holding or bool(self.children.get(entry.path))
        beside = apart[0].parent in self.occupied and not words.is_visit(apart[0].name)
        return beside and (self._is_accessory(entry, apart) or self._is_within_a_patient(apart[0]))

    def _apart(self, path: Path) -> list[Path]:
        """The folders that lead to this path and hold no scan, outermost first, and the path."""
        apart = []
        while path not in self.occupied and path not in self.top and path != path.parent:
            apart.append(path)
            path = path.parent
        inside = any(folder in self.roots for folder in (*apart, path, *path.parents))
        return apart[::-1] if inside else []

    def _is_accessory(self, entry: Entry, apart: list[Path]) -> bool:
        """Whether its name says so: `masks`, or `p1_seg` and `p1.tar` where there is a `p1`."""
        name, beside = words.tokens(apart[0].name), self.beside(apart[0].parent).names
        rest = tuple(token for token in name if not words.COMPANION.fullmatch(token))
        numbered = words.is_numbered(apart[0].name) and self._is_named_alike(apart[0])  # `SR017`
        # What shows a CT, may hold one or is empty needs more than `ann_seg` to be nobody's.
        strict = bool(entry.doubt) or not isinstance(entry.outcome, Derived | Paperwork)
        if (words.is_companion(apart[0].name, strict=strict) and not numbered) or name in beside:
            return True
        if rest != name and rest in self.names:
            return True
        if not (isinstance(entry.outcome, Derived) or entry.doubt):
            return False
        mirrored = any(
            words.tokens(path.name) in self.names and not words.is_series(path.name)
            for path in apart[1:]
        )
        lobes = any(name[:i] in beside and name[i].isalpha() for i in range(1, len(name)))
        return not entry.doubt and (mirrored or lobes)

    def _stands_among_patients(self, entry: Entry, apart: list[Path]) -> bool:
        if self._is_within_a_patient(apart[0]) or apart[0].name.startswith("."):
            return words.is_visit(apart[0].name) and not isinstance(
                entry.outcome, Derived | Paperwork
            )
        if not (isinstance(entry.outcome, Paperwork) or (entry.one_file and len(apart) == 1)):
            return True
        # Among `p1` and `p2`, a file or tables under a name without a number are something else.
        numbered = any(words.is_numbered(path.name) for path in apart)
        return numbered or not self.beside(apart[0].parent).numbered

    def _is_within_a_patient(self, path: Path) -> bool:
        folder = path.parent
        if words.is_patient(path.name):
            return False
        if self._is_named_for_a_patient(folder):
            return True
        own = folder in self.holding or self.beside(folder).series
        return own and not self._is_named_alike(path)

    def _is_named_for_a_patient(self, folder: Path) -> bool:
        """Whether it, or the nearest folder above that is not named for a series, is so named."""
        while words.is_series(folder.name) and folder not in self.top:
            folder = folder.parent
        named = words.is_patient(folder.name)
        return folder in self.occupied and bool(named or words.tokens(folder.name) in self.ids)

    def _is_named_alike(self, path: Path) -> bool:
        alike = words.pattern(path.name) in self.beside(path.parent).patterns
        return alike and not self._is_named_for_a_patient(path.parent)

    def _patient_folder(self, entry: Entry, apart: list[Path]) -> Path:
        """The deepest of these that may be named for a patient."""
        slice_like = isinstance(entry.outcome, Unknown) and stem(entry.path.name) == entry.path.name
        if apart[1:] and entry.one_file and (slice_like or isinstance(entry.outcome, Derived)):
            apart = apart[:-1]
        place = apart[0] if apart else entry.path
        for path in apart[1:]:
            if words.is_series(path.name) or words.is_companion(path.name):
                break
            if words.is_patient(place.name):
                break
            place = path
        return place
