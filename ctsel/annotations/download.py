"""What `--lesions` points at, whether a table, a file or a folder, to each scan's annotations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ctsel.annotations.assignment import by_scan
from ctsel.annotations.formats import luna
from ctsel.annotations.formats.files import read_files
from ctsel.annotations.formats.table import masks_in, read_lesion_table, read_masks
from ctsel.annotations.lesions import KnownLesion
from ctsel.annotations.references import Index
from ctsel.annotations.structures import Damaged, Structure
from ctsel.errors import ScanError, UsageError
from ctsel.scans.discovery.search import FILES_A_JOB, Map
from ctsel.scans.discovery.walk import Listing, Walk
from ctsel.scans.problem import Problem
from ctsel.scans.scan import Scan

NO_TABLES = (".dcm", ".xml", ".nii", ".nii.gz")
OWN_FINDINGS = "ctsel's own findings, beside others' annotations"
LOOKED_FOR = (
    "DICOM SEG and RTSTRUCT, LIDC-IDRI's XML, Lung-PET-CT-Dx's boxes, LUNA16's annotations.csv, "
    "and NIfTI masks that are named after their scans"
)


class Placeable(Protocol):
    def place(self, scan: Scan) -> list[KnownLesion]: ...


@dataclass
class Annotated:
    scans: dict[Scan, Sequence[Placeable]] = field(default_factory=dict)
    """A scan in which its readers found nothing is here too."""
    skipped: list[Problem] = field(default_factory=list)
    failed: list[Problem] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)
    """Those that hold structures."""

    def add(self, scans: Mapping[Scan, Sequence[Placeable]], skipped: list[Problem]) -> None:
        self.scans |= scans
        self.skipped += skipped


def read_annotations(
    path: Path,
    scans: Sequence[Scan],
    structures: Sequence[str] = (),
    *,
    others: Sequence[Scan] = (),
    map: Map = map,
) -> Annotated:
    """`others` were found too, but not chosen. `structures` are the names of --structure."""
    every = list(dict.fromkeys([*scans, *others]))
    index, found = Index(every, scans), Annotated()
    walk = Walk([path.absolute()], enters_output=True)
    listings = list(walk)
    outcomes = list(_read(listings, structures, map))
    outcomes += [Damaged(e.path, str(e.outcome)) for e in walk.entries if not e.skipped]
    if structures and not outcomes:
        raise UsageError(f"{path} holds no SEG or RTSTRUCT for --structure to choose from.")
    marked = [one for one in outcomes if isinstance(one, Structure)]
    found.files = {structure.file for structure in marked}

    files = [(folder, name) for folder, names in listings for name in names]
    is_one_file = [folder.path / name for folder, name in files] == [path.absolute()]
    is_table = is_one_file and not outcomes and not path.name.lower().endswith(NO_TABLES)
    published = None if structures else luna.tables_among(files, is_given=is_table)
    if is_table and not published:
        found.add(*read_lesion_table(path, scans))
        return found
    masks = [] if structures or published else masks_in(path, every, ctsels=False)
    if published or masks or not all(one.is_ctsels for one in marked):
        own = dict.fromkeys(one.file for one in marked if one.is_ctsels)
        found.skipped += [Problem(file, OWN_FINDINGS) for file in own]
        marked = [one for one in marked if not one.is_ctsels]

    damaged = [one for one in outcomes if isinstance(one, Damaged)]
    outlines, skipped, found.failed = by_scan(marked, damaged, index, structures)
    found.add({scan: [one] for scan, one in outlines.items()}, skipped)
    if published:
        found.add(*luna.read_luna(*published, index, scans))  # in place of LIDC's own outlines
        read = {scan.id for scan in found.scans}
        found.failed = [problem for problem in found.failed if problem.id not in read]
    elif not (structures or outlines or any(problem.id for problem in found.failed)):
        found.add(*read_masks(path, masks or masks_in(path, every, ctsels=True), scans))
    if not (outcomes or found.scans or found.skipped):
        raise UsageError(f"{path} holds no annotations. ctsel looks for {LOOKED_FOR}.")
    return found


def _read(
    listings: list[Listing], wanted: Sequence[str], map: Map
) -> Iterator[Structure | Damaged]:
    jobs = [
        (folder, names[start : start + FILES_A_JOB], wanted)
        for folder, names in listings
        for start in range(0, len(names), FILES_A_JOB)
    ]
    for (folder, *_), outcome in zip(jobs, map(read_files, jobs), strict=True):
        yield from (
            [Damaged(folder.path, str(outcome))] if isinstance(outcome, ScanError) else outcome
        )
