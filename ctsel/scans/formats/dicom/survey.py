"""The DICOM files of one folder, as a few arrays for each series."""

import os
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

from ctsel.errors import ScanError
from ctsel.scans.formats.dicom import header
from ctsel.scans.formats.dicom.file import HEAD_BYTES, DicomFile, has_magic, starts_with_element
from ctsel.scans.formats.dicom.header import Frames, Layout, Series
from ctsel.scans.formats.dicom.kinds import check_kind
from ctsel.scans.formats.folder import Folder
from ctsel.scans.problem import NotAScan, reading

Other = tuple[Series, type[NotAScan], str]
"""Whose files are no CT slices, and why."""


@dataclass
class Part:
    """Some files of one series, from one folder."""

    series: Series
    folder: Folder
    frames: dict[Layout, Frames] = field(default_factory=dict)
    damage: list[str] = field(default_factory=list)


@dataclass
class DicomSurvey:
    folder: Folder
    others: Counter[Other] = field(default_factory=Counter)
    orphans: list[str] = field(default_factory=list)
    """Why each file cannot be read whose series is unknown."""
    _rows: dict[Series, dict[Layout, list[Any]]] = field(default_factory=dict)
    _damage: dict[Series, list[str]] = field(default_factory=dict)

    def add(self, name: str, stream: IO[bytes], head: bytes) -> None:
        stamp = self.folder.stamp(name)
        file = DicomFile(stream, head, stamp[0])
        try:
            with reading(name):
                frames = self._frames(file, name, stamp)
        except NotAScan as error:
            self.others[header.series_of(file.found)._replace(uid=""), type(error), str(error)] += 1
        except ScanError as error:
            with_name = str(error) if name in str(error) else f"in {name}, {error}"
            if "SeriesNumber" in file.found or file.pixels_at:
                self._damage.setdefault(header.series_of(file.found), []).append(with_name)
            else:
                self.orphans.append(with_name)
        else:
            rows = self._rows.setdefault(header.series_of(file.found), defaultdict(list))
            for layout, row in frames:
                rows[layout].append(row)

    def _frames(self, file: DicomFile, name: str, stamp: tuple[int, ...]) -> list[Any]:
        try:
            file.read_header()
        except Exception:  # A report has no pixels to reach, and damage to it harms no scan.
            check_kind(file.found, whole=False)
            if not file.read_header_tolerantly():
                raise
        check_kind(file.found, whole=True)
        return list(header.frames_of(file, name, stamp))

    def parts(self) -> list[Part]:
        return [
            Part(
                series,
                self.folder,
                {k: header.as_frames(rows) for k, rows in self._rows.get(series, {}).items()},
                self._damage.get(series, []),
            )
            for series in self._rows | self._damage
        ]


def series_in(stream: IO[bytes], size: int) -> Series | None:
    """Whose object of any kind this is. None if it is no DICOM, or cut off before it says."""
    head = stream.read(HEAD_BYTES)
    if not (has_magic(head) or starts_with_element(head)):
        return None
    file = DicomFile(stream, head, size)
    try:
        file.read_header()
    except Exception:  # as for everything without pixels
        if "SeriesNumber" not in file.found:
            file.read_header_tolerantly()
    with suppress(Exception):  # an unknown character set
        if (series := header.series_of(file.found)).uid or series.study or file.pixels_at:
            return series
    return None


def file_names(part: Part) -> list[str]:
    return [os.fsdecode(name) for frames in part.frames.values() for name in frames["name"]]
