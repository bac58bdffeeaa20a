"""The pixels of a volume that is stored as one array, plain or compressed."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import xxhash

from ctsel.cores import cached_property
from ctsel.errors import ScanError
from ctsel.scans.formats.folder import CHUNK_BYTES, Folder, content_hash
from ctsel.scans.formats.inflate import Compression, inflating, read_exactly
from ctsel.scans.formats.planes import Kept, PlaneSource, Put
from ctsel.scans.hounsfield import rescale
from ctsel.scans.problem import reading
from ctsel.scans.scan import Pixels, Source


@dataclass(frozen=True, slots=True, kw_only=True)
class Array:
    """Where the voxels lie. `shape` has the slowest axis first."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    start: int = 0
    """Bytes of the file before the data, compressed or not."""
    compression: Compression = ""
    skip: int = 0
    """Unpacked bytes before the voxels."""
    slope: float = 1.0
    intercept: float = 0.0

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def planes(self, folder: Folder, wanted: Iterable[int]) -> Iterator[Pixels]:
        """The stored values of these ascending planes."""
        size = self.nbytes // self.shape[0]
        first = self.skip if self.compression else self.start + self.skip
        with reading(self.name), folder.open(self.name) as file:
            file.seek(self.start)
            stream = inflating(file, self.compression)
            for plane in wanted:
                stream.seek(first + plane * size)
                yield np.frombuffer(read_exactly(stream, size), self.dtype).reshape(self.shape[1:])
            if self.compression or folder.archive:  # Only the end holds the checksum.
                if stream.seek(first + self.nbytes) < first + self.nbytes:
                    raise EOFError("it is truncated")
                stream.read(CHUNK_BYTES)


@dataclass(frozen=True, eq=False)
class VolumeSource(PlaneSource):
    folder: Folder
    name: str
    array: Array
    stamp: tuple[int, ...]
    offset: int = 0
    """The user's, for a file that lacks its intercept."""
    remedy: ClassVar[str] = (
        "If it lacks its intercept, give --stack-offset, often -1024. "
        "Otherwise use the scan as the scanner wrote it, not normalised."
    )

    def decode(self, planes: list[int], put: Put) -> None:
        array = self.array
        with reading(array.name):
            if self.folder.stamp(array.name)[:2] != self.stamp:
                raise ScanError("it has changed since its header was read. Run this again.")
        for plane, stored in zip(planes, array.planes(self.folder, planes), strict=True):
            put(plane, partial(rescale, stored, array.slope, array.intercept + self.offset))

    def key(self) -> str:
        return self._key

    def fingerprint(self) -> str:
        if not self.offset:
            return self.key()
        return xxhash.xxh3_128_hexdigest(f"{self.key()} {self.offset}".encode())

    @cached_property
    def _key(self) -> str:
        with reading(self.name):
            names = dict.fromkeys([self.name, self.array.name])
            return content_hash((self.folder, name) for name in names)

    def opened(self) -> Source:
        packed = self.array.compression or self.folder.archive
        return Kept(self) if packed or not self.orientation.axial else self
