"""The pixels of a DICOM volume."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import IO, NamedTuple

import numpy as np
import xxhash

from ctsel.cores import cached_property, in_threads
from ctsel.errors import ScanError
from ctsel.scans.formats.dicom.file import DEFLATED_UID, DicomFile
from ctsel.scans.formats.dicom.header import Frames, Layout
from ctsel.scans.formats.folder import Folder, content_hash
from ctsel.scans.formats.inflate import READ_BYTES, read_exactly
from ctsel.scans.formats.planes import Kept, PlaneSource, Put
from ctsel.scans.problem import reading
from ctsel.scans.scan import Indices, Source


class Piece(NamedTuple):
    """What a frame's `piece` field points to."""

    folder: Folder
    layout: Layout


@contextmanager
def open_file(piece: Piece, frame: np.void) -> Iterator[IO[bytes]]:
    name = os.fsdecode(frame["name"])
    with reading(name), piece.folder.open(name) as stream:
        if list(piece.folder.stamp(name)[:2]) != frame["stamp"][:2].tolist():
            raise ScanError(f"{name} has changed since its header was read. Run this again.")
        yield stream


@contextmanager
def open_frame(piece: Piece, frame: np.void) -> Iterator[IO[bytes]]:
    """The stream in which this frame's span counts."""
    with open_file(piece, frame) as stream:
        if piece.layout.encoding.syntax == DEFLATED_UID:
            file = DicomFile(stream, stream.read(READ_BYTES), 0)
            file.read_meta(ahead=0)
            stream = file.stream
        yield stream


def frame_bytes(stream: IO[bytes], frame: np.void) -> bytes:
    start, stop = frame["span"].tolist()
    stream.seek(start)
    return read_exactly(stream, stop - start)


@dataclass(frozen=True, eq=False)
class DicomSource(PlaneSource):
    pieces: tuple[Piece, ...]
    frames: Frames
    """In the order of the stored planes."""
    uid: str
    """The series' UID; empty if UIDs do not identify these frames."""

    @cached_property
    def multiframe(self) -> bool:
        """Whether it has several frames, all in one file."""
        files = self.frames[["piece", "name"]]
        return len(files) > 1 and bool((files == files[0]).all())

    def decode(self, planes: list[int], put: Put) -> None:
        # One pass over each file, front to back, since a deflated one cannot seek.
        frames = self.frames[planes]
        places = zip(frames["piece"].tolist(), frames["name"].tolist(), strict=True)
        ordered = sorted(zip(places, frames["span"].tolist(), planes, strict=True))
        files = [[row[2] for row in rows] for _, rows in groupby(ordered, lambda row: row[0])]

        def decode_file(held: list[int]) -> None:
            first = self.frames[held[0]]
            piece = self.pieces[first["piece"]]
            with open_frame(piece, first) as stream:
                for plane in held:
                    frame = self.frames[plane]
                    scale = float(frame["slope"]), float(frame["intercept"])
                    data = frame_bytes(stream, frame)
                    put(plane, partial(piece.layout.encoding.to_hounsfield, data, *scale))

        in_threads(decode_file, files)

    def key(self) -> str:
        return self._key

    @cached_property
    def _key(self) -> str:
        if self.uid:
            return xxhash.xxh3_128_hexdigest(self.uid.encode() + self.frames["uid"].tobytes())
        with reading("a slice's file"):
            content = content_hash(dict.fromkeys(map(self._file, self.frames)))
        return xxhash.xxh3_128_hexdigest(content.encode() + self.frames["span"].tobytes())

    def fingerprint(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.key().encode() + self.frames["stamp"].tobytes())

    def opened(self) -> Source:
        folder, layout = self.pieces[0]
        packed = folder.archive or layout.encoding.syntax == DEFLATED_UID
        return Kept(self) if (packed and self.multiframe) or not self.orientation.axial else self

    def original_files(self, indices: Indices) -> list[bytes]:
        if not self.orientation.axial:
            return []
        files = [self._file(frame) for frame in self.frames[:: self.orientation.steps[0]][indices]]
        contents = {}
        for folder, name in set(files):
            with reading(name), folder.open(name) as stream:
                contents[folder, name] = stream.read()
        return [contents[file] for file in files]

    def image_numbers(self, indices: Indices) -> list[int]:
        numbers = self.frames["instance"][:: self.orientation.steps[0]].astype(int)
        if self.multiframe:
            numbers += 1  # frames, which are counted from 0
        if not (self.orientation.axial and numbers.any() and len(set(numbers)) == len(numbers)):
            return Source.image_numbers(self, indices)
        return numbers[indices].tolist()

    def inferred(self) -> dict[str, str]:
        plane = (None, "coronal", "sagittal")[self.orientation.axes.index(0)]
        return {"turned_from": plane} if plane else {}

    def _file(self, frame: np.void) -> tuple[Folder, str]:
        return self.pieces[frame["piece"]].folder, os.fsdecode(frame["name"])
