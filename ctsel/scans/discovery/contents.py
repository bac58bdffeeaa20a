"""What one folder holds, once all of its files have been surveyed."""

from collections.abc import Iterator
from pathlib import PurePath

from ctsel.errors import ScanError
from ctsel.scans.discovery.survey import Survey
from ctsel.scans.formats import extensions
from ctsel.scans.formats.dicom.survey import file_names
from ctsel.scans.formats.folder import DIGITS, Folder
from ctsel.scans.formats.stacks.stack import stack_entries
from ctsel.scans.formats.volumes.source import VolumeSource
from ctsel.scans.options import ReadOptions
from ctsel.scans.problem import Entry, NotAScan, count

SUFFIXES_SHOWN = 4


def folder_entries(folder: Folder, found: Survey, options: ReadOptions) -> Iterator[Entry]:
    """Everything but its DICOM series, which may go on in other folders; those get their damage."""
    yield from found.volumes
    for entry in found.volumes:
        if entry.scan and isinstance(source := entry.scan.source, VolumeSource):
            found.unknown.pop(source.array.name, None)

    _blame_unknown_files(found)
    for part in found.parts:
        part.damage += found.orphans  # Any series here may have lost a slice to them.
    if found.orphans and not found.parts:
        yield Entry(folder.path, "dicom", ScanError(found.orphans[0]))

    if found.images and (found.parts or found.orphans or any(e.scan for e in found.volumes)):
        found.skipped["previews beside a scan"] += len(found.images)
    elif found.images:
        yield from stack_entries(folder, found.images, options)

    if found.unknown:
        suffixes = sorted({PurePath(name).suffix.lower() for name in found.unknown} - {""})
        listed = f": {', '.join(suffixes[:SUFFIXES_SHOWN])}" if suffixes else ""
        found.skipped[f"no format that ctsel reads{listed}"] += len(found.unknown)
    for reason, n in found.skipped.items():
        yield Entry(folder.path, "", NotAScan(f"{reason} ({count(n, 'file')})"))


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
