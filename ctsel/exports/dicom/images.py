"""A DICOM scan's stored planes, as the images and frames that other objects refer to."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from typing import IO, NamedTuple

import numpy as np
from pydicom import Dataset

from ctsel.errors import ScanError
from ctsel.exports.dicom.source_header import UIDS, reference_header, source_header
from ctsel.exports.screened import reader_of
from ctsel.scans.formats.dicom.source import DicomSource, open_file
from ctsel.scans.formats.dicom.tolerant import quietly
from ctsel.scans.scan import Scan

NO_UIDS = (
    "its UIDs are blank or repeated, so no DICOM object can refer to its images. "
    "Export the series with its UIDs, or choose another format."
)


def whose(scan: Scan) -> list[str]:
    """All that its objects inherit, which may be corrected or anonymised under the same UIDs."""
    with quietly(), suppress(ScanError):  # the DICOM export reports it, and costs no other
        return [str(element.value) for element in Images(scan).header(0).iterall()]
    return []


class Image(NamedTuple):
    header: Dataset
    """Only what a reference needs."""
    frame: int | None
    """From 1, in a file of several."""


class Images:
    """Each file's header is read once, and only if it is referred to."""

    def __init__(self, scan: Scan) -> None:
        source = reader_of(scan)
        assert isinstance(source, DicomSource)
        self.source, self.orientation = source, source.orientation
        self._headers: dict[tuple[int, bytes], Dataset] = {}
        if len(np.unique(source.frames["uid"])) < len(source.frames):
            raise ScanError(NO_UIDS)

    def __getitem__(self, plane: int) -> Image:
        frame = self.source.frames[plane]
        if (name := (int(frame["piece"]), frame["name"])) not in self._headers:
            with self._open(plane) as stream:
                self._headers[name] = reference_header(stream)
        if not all(map((header := self._headers[name]).get, UIDS)):
            raise ScanError(NO_UIDS)
        return Image(header, int(frame["instance"]) + 1 if header.NumberOfFrames > 1 else None)

    def header(self, plane: int) -> Dataset:
        """With its patient and its study."""
        with self._open(plane) as stream:
            header = source_header(stream)
        header.update(self[plane].header)
        return header

    def _open(self, plane: int) -> AbstractContextManager[IO[bytes]]:
        frame = self.source.frames[plane]
        return open_file(self.source.pieces[frame["piece"]], frame)

    def planes_at(self, voxels: Iterable[tuple[int, int, int]]) -> list[int]:
        """The planes that hold these (slice, row, column)."""
        to_plane = self.orientation.affine(np.eye(4))[0]
        return [int(to_plane @ (*voxel[::-1], 1)) for voxel in voxels]
