"""Which labelled scans may be one person's: whatever the table, the PatientID or the path joins."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ctsel.annotations.labels import Label
from ctsel.errors import UsageError
from ctsel.groups import Nodes, groups_of
from ctsel.scans.discovery.patients import Reading, below, place_of, readings
from ctsel.scans.scan import Scan
from ctsel.screening.folds import MIN_PATIENTS, patients_by_class

REMEDY = (
    "Say whose scans they are with --patient REGEX, which is searched for in each path, "
    "or with a patient column in --labels."
)

Trait = Sequence[Hashable]


class People:
    def __init__(
        self,
        labels: Mapping[Scan, Label],
        roots: Sequence[Path],
        classes: Sequence[str],
        pattern: str | None = None,
    ) -> None:
        self.labels, scans = labels, list(labels)
        paths = [place_of(scan.path, scan.format, scan.series) for scan in scans]
        matched = [_search(pattern, "/".join(n)) if pattern else "" for n in below(paths, roots)]
        given = [labels[scan].patient or name for scan, name in zip(scans, matched, strict=True)]
        tags = [scan.patient_id for scan in scans]
        tagged = {name for name, tag in zip(given, tags, strict=True) if tag}
        if len(set(tags) - {""}) == 1 and len(tagged) > 1:
            tags = [""] * len(tags)  # one id for the whole cohort is an anonymiser's
        self.declared = [name or tag for name, tag in zip(given, tags, strict=True)]
        names = (self.declared, matched, tags, [scan.study for scan in scans])
        traits: list[Trait] = [[name.casefold() or None for name in trait] for trait in names]
        self.sure = self.likely = self.widest = groups_of(*traits)
        if not pattern:
            self._join_paths(readings(paths, roots, classes))

    def joined(self, *, widely: bool) -> dict[Scan, Label]:
        """The labels, each with its person and, where any source declares one, a patient."""
        groups = (self.widest if widely else self.likely).tolist()
        named = list(zip(groups, self.declared, strict=True))
        names = {group: name for group, name in reversed(named) if name}
        return {
            scan: replace(label, patient=own or names.get(group, ""), person=group)
            for (scan, label), (group, own) in zip(self.labels.items(), named, strict=True)
        }

    def require_certainty(self) -> None:
        """Training stops where its folds would hang on a guess."""
        unnamed = [scan for scan, label in self.joined(widely=False).items() if not label.patient]
        if unnamed and any(label.patient for label in self.labels.values()):
            raise UsageError(
                f"The label table gives other scans a patient, but not {unnamed[0].id}, which may "
                "be any of theirs. Fill in the patient on every row."
            )
        too_few = self._is_enough(self.sure) and not self._is_enough(self.likely)
        narrow, wide = (self.sure, self.likely) if too_few else (self.likely, self.widest)
        first: dict[int, tuple[Scan, int]] = {}
        for scan, own, group in zip(self.labels, narrow.tolist(), wide.tolist(), strict=True):
            other, others = first.setdefault(group, (scan, own))
            if others != own:
                raise UsageError(
                    f"The layout can be read in two ways. If {other.id} and {scan.id} are one "
                    f"patient's, there are {wide.max() + 1} patients; if not, {narrow.max() + 1}. "
                    f"{REMEDY}"
                )

    def _join_paths(self, read: Sequence[Reading]) -> None:
        # A name with a letter in it is the same person's in every class; a number may not be.
        namesakes = [None if r.likely[-1].isdecimal() else r.likely[-1].casefold() for r in read]
        self.sure = self._with(self.sure, [reading.sure for reading in read])
        likely = self._with(self.sure, [reading.likely for reading in read])
        # Discovery parts a nameless study by folder, so that neither part goes unscreened.
        studies = [s.study.partition("/")[0] if s.format == "dicom" else None for s in self.labels]
        likely = self._with(likely, [study or None for study in studies])
        self.likely = groups_of(likely.tolist(), self._undeclared(namesakes))
        numbers = [
            (label.name, reading.number) if reading.number and not declared else None
            for label, reading, declared in zip(
                self.labels.values(), read, self.declared, strict=True
            )
        ]
        self.widest = groups_of(
            self.likely.tolist(), self._undeclared([r.widest for r in read]), numbers
        )

    def _with(self, groups: Nodes, trait: Trait) -> Nodes:
        """Declared patients are joined too, unless that leaves too few: then it names no person."""
        joined = groups_of(groups.tolist(), trait)
        return (
            joined
            if self._is_enough(joined)
            else groups_of(groups.tolist(), self._undeclared(trait))
        )

    def _undeclared(self, trait: Trait) -> Trait:
        """The trait, for those of its values that some scan without a declared patient has."""
        open_ = {value for value, name in zip(trait, self.declared, strict=True) if not name}
        return [value if value in open_ else None for value in trait]

    def _is_enough(self, groups: Nodes) -> bool:
        names = [label.name for label in self.labels.values()]
        return min(patients_by_class(names, groups).values()) >= MIN_PATIENTS


def _search(pattern: str, path: str) -> str:
    try:
        match = re.search(pattern, path)
    except re.error as error:
        raise UsageError(f"--patient {pattern!r} is no regular expression: {error}.") from error
    if not (name := match and ("/".join(filter(None, match.groups())) or match[0])):
        raise UsageError(
            f"--patient {pattern!r} finds no patient in {path!r}. Correct the pattern."
        )
    return name
