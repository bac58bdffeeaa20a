"""Compressed data as a stream, so that memory does not depend on what it unpacks to."""

import bz2
import io
from typing import IO, Any, Literal, cast

from isal import igzip, isal_zlib

from ctsel.scans.formats.folder import CHUNK_BYTES

Compression = Literal["", "gzip", "zlib", "deflate", "bzip2"]
GZIP_MAGIC = b"\x1f\x8b"
READ_BYTES = 2**16


def inflating(stream: IO[bytes], compression: Compression) -> IO[bytes]:
    """What the rest of `stream` unpacks to. Seek forward only."""
    if compression == "gzip":
        return cast(IO[bytes], igzip.GzipFile(fileobj=stream, mode="rb"))
    if compression == "bzip2":
        return bz2.BZ2File(stream)
    if compression:
        window = isal_zlib.MAX_WBITS if compression == "zlib" else -isal_zlib.MAX_WBITS
        return cast(IO[bytes], _Inflating(stream, window))
    return stream


class _Inflating(io.BufferedIOBase):
    """The standard library has such a reader for gzip only."""

    def __init__(self, stream: IO[bytes], window: int) -> None:
        self.stream, self.codec, self.at = stream, isal_zlib.decompressobj(window), 0

    def read(self, size: Any = -1) -> bytes:
        parts = []
        while size > 0 and not self.codec.eof:
            packed = self.codec.unconsumed_tail or self.stream.read(READ_BYTES)
            parts.append(self.codec.decompress(packed, size))
            if not (packed or parts[-1] or self.codec.eof):
                raise EOFError("it is truncated")
            size -= len(parts[-1])
            self.at += len(parts[-1])
        return b"".join(parts)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while self.at < offset and self.read(min(offset - self.at, CHUNK_BYTES)):
            pass
        return self.at


def read_exactly(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError("it is truncated")
    return data
