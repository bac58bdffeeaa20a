"""What one folder holds, once all of its files have been surveyed."""

from collections.abc import Iterator
from pathlib import PurePath

from ctsel.errors import ScanError
from ctsel.plural import count
from ctsel.scans.discovery import words
from ctsel.scans.discovery.survey import Survey
from ctsel.scans.formats import extensions
from ctsel.scans.formats.dicom.survey import file_names
from ctsel.scans.formats.folder import DIGITS, Folder
from ctsel.scans.formats.stacks.stack import stack_entries
from ctsel.scans.formats.volumes.source import VolumeSource
from ctsel.scans.options import ReadOptions
from ctsel.scans.problem import OWN_OUTPUT, Entry, NotAScan, Paperwork, Settled, Unknown, Unopened

SUFFIXES_SHOWN = 4
LETTERS = {".pdf", ".doc", ".docx", ".odt", ".rtf"}  # as may be written about a patient


def folder_entries(folder: Folder, found: Survey, options: ReadOptions) -> Iterator[Entry]:
    """Everything but its DICOM series, which may go on in other folders; those get their damage."""
    yield from found.files
    volumes = [entry for entry in found.files if entry.format]
    for entry in volumes:
        if entry.scan and isinstance(source := entry.scan.source, VolumeSource):
            found.unknown.pop(source.array.name, None)

    _blame_unknown_files(found)
    for part in found.parts:
        part.damage += found.orphans  # Any series here may have lost a slice to them.
    if found.orphans and not found.parts:
        yield Entry(folder.path, "dicom", ScanError(found.orphans[0]))

    slices = bool(found.parts or found.orphans)
    yield from _images(folder, found, options, slices, [e.path.name for e in volumes if e.scan])
    yield from _unknown_files(folder, found, slices)
    for reason, n in found.skipped.items():
        yield Entry(folder.path, "", NotAScan(f"{reason} ({count(n, 'file')})"))
    for (series, kind, reason), n in found.others.items():
        outcome = kind(f"{reason} ({count(n, 'file')})")
        whose = series.patient, series.study, series.number, series.person
        yield Entry(folder.path, "dicom", outcome, *whose)


def _images(
    folder: Folder, found: Survey, options: ReadOptions, slices: bool, volumes: list[str]
) -> Iterator[Entry]:
    """Images beside a scan are its previews, unless they are named for another patient."""
    own = found.images
    if slices or volumes:
        scans = {words.tokens(name) for name in volumes}
        own = {n: h for n, h in own.items() if not slices and _names_another_patient(n, scans)}
    if previews := len(found.images) - len(own):
        found.skipped["previews beside a scan"] += previews
    if own:
        yield from stack_entries(folder, own, options, words.ends_as_companion, named=bool(volumes))


def _names_another_patient(image: str, scans: set[tuple[str, ...]]) -> bool:
    name = words.tokens(extensions.bare(image, extensions.IMAGES))
    if any(name[: len(scan)] == scan for scan in scans):
        return False
    label = "_".join(name[:-1])
    return bool(label) and not (words.is_series(label) or words.is_companion(label))


def _unknown_files(folder: Folder, found: Survey, slices: bool) -> Iterator[Entry]:
    suffixes = []
    for name, reason in found.unknown.items():
        loops = found.dead_links.get(name)
        if loops is not None and not (extensions.is_document(name) or (loops and slices)):
            yield Entry(
                folder.path / name, "", Unopened("a link that leads nowhere"), one_file=True
            )
        elif (
            reason and not slices and extensions.may_be_a_scan(name) and not _is_output(name, found)
        ):
            error = Unknown("a file that is empty, damaged or of no format that ctsel reads")
            yield Entry(folder.path / name, "", error, one_file=True)
        else:
            suffixes.append(PurePath(name).suffix.lower())
    if found.own_output:
        yield Entry(folder.path, "", Settled(f"{OWN_OUTPUT}, and other files beside it"))
    elif suffixes:
        listed = ", ".join(sorted(set(suffixes) - {""})[:SUFFIXES_SHOWN])
        reason = f"no format that ctsel reads: {listed}".rstrip(": ")
        kind = Paperwork if LETTERS.isdisjoint(suffixes) else NotAScan
        yield Entry(folder.path, "", kind(f"{reason} ({count(len(suffixes), 'file')})"))


def _is_output(name: str, found: Survey) -> bool:
    return found.own_output and f"{extensions.stem(name)}.json" in found.unknown


def _blame_unknown_files(found: Survey) -> None:
    """A file of no known format is a damaged slice if it is named like one."""
    if not found.unknown:
        return
    patterns = {_pattern(name) for part in found.parts for name in file_names(part)}
    image_patterns = set(map(_pattern, found.images))
    for name, reason in list(found.unknown.items()):
        if reason and (_pattern(name) in patterns or name.lower().endswith(extensions.DICOM)):
            found.orphans.append(found.unknown.pop(name))
        elif reason and _pattern(name) in image_patterns:
            found.images[name] = found.unknown.pop(name)


def _pattern(name: str) -> str:
    return DIGITS.sub("#", name.lower())
