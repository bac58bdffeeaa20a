"""One DICOM file's elements, and where its frames lie."""

from itertools import pairwise
from typing import IO

import numpy as np

from ctsel.scans.formats.dicom import elements, tolerant
from ctsel.scans.formats.dicom.codecs import Encoding
from ctsel.scans.formats.dicom.elements import Elements, Incomplete, Parser
from ctsel.scans.formats.inflate import inflating, read_exactly
from ctsel.scans.limits import MAX_HEADER_BYTES

HEAD_BYTES = 8192  # holds the whole header of most slices
PREAMBLE = 128
MAGIC = b"DICM"
BIG_ENDIAN_UID = "1.2.840.10008.1.2.2"
DEFLATED_UID = "1.2.840.10008.1.2.1.99"
FRAME_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff")  # JPEG and JPEG-LS; JPEG 2000
MAX_FIRST_LENGTH = 256
MAX_CODEC_OVERHEAD = 2**20
MAX_SPARE_SHARE = 1 / 16  # of a frame; more that is no mere filling suggests a wrong size


def has_magic(head: bytes) -> bool:
    return MAGIC in (head[PREAMBLE : PREAMBLE + 4], head[:4])


def starts_with_element(head: bytes) -> bool:
    """Without a preamble, a file starts with an element of group 2 or 8."""
    return head[:2] in (b"\x02\0", b"\x08\0") and (
        head[4:6] in elements.VRS or 0 < int.from_bytes(head[4:8], "little") < MAX_FIRST_LENGTH
    )


def text(raw: bytes | None) -> str:
    return (raw or b"").decode("latin-1").strip("\0 ")


class DicomFile:
    """Offsets count in `stream`, which for a deflated file is the inflated data set."""

    def __init__(self, stream: IO[bytes], head: bytes, size: int) -> None:
        self.stream, self.head, self.size = stream, head, size
        self.found: Elements = {}
        self.parser = elements.EXPLICIT
        self.pixels_at = 0

    def read_meta(self, *, ahead: int) -> int:
        """Return where the data set starts, with `ahead` bytes of a deflated one in `head`."""
        head = self.head
        at = PREAMBLE + 4 if head[PREAMBLE : PREAMBLE + 4] == MAGIC else 4 * (head[:4] == MAGIC)
        at = self._walk(at, elements.AFTER_FILE_META) if head[at : at + 2] == b"\x02\0" else at
        if text(self.found.get("TransferSyntaxUID")) == DEFLATED_UID:
            self.stream.seek(at)
            self.stream = inflating(self.stream, "deflate")
            self.head, self.size = self.stream.read(ahead), 0
            return 0
        return at

    def read_header(self) -> None:
        """Fill `found`, which keeps what came before any damage."""
        at = self._walk(self.read_meta(ahead=len(self.head)), elements.PIXEL_DATA)
        self._arrive(at)

    def read_header_tolerantly(self) -> bool:
        """Let pydicom try a little-endian header that `read_header` could not follow."""
        if text(self.found.get("TransferSyntaxUID")) in (DEFLATED_UID, BIG_ENDIAN_UID):
            return False
        self.head += self.stream.read(max(0, min(self.size, MAX_HEADER_BYTES) - len(self.head)))
        try:
            plain, at = tolerant.rewritten(self.head)
            self.parser = self._parser(at)
            self._arrive(at)
        except Exception:  # It raises every kind on bad bytes; the first error says more.
            return False
        self.found = {name: raw for name, raw in self.found.items() if name == "TransferSyntaxUID"}
        elements.IMPLICIT.dataset(plain, self.found, 0, len(plain))
        return True

    def _arrive(self, at: int) -> None:
        group, element, _ = self.parser.without_vr(self.head, at)
        if group << 16 | element != elements.PIXEL_DATA:
            raise ValueError("its header is corrupt or leads to no pixels")
        self.pixels_at = at

    def _walk(self, at: int, stop: int) -> int:
        self.parser = self._parser(at)
        while True:
            try:
                end = self.parser.dataset(self.head, self.found, at, MAX_HEADER_BYTES, stop)
                if end + 12 <= len(self.head):
                    return end
                raise Incomplete("it is truncated inside its header")
            except Incomplete:
                if len(self.head) >= MAX_HEADER_BYTES:
                    raise ValueError("its header is corrupt, or past the size limit") from None
                more = self.stream.read(3 * len(self.head))
                if not more:
                    raise
                self.head += more

    def _parser(self, at: int) -> Parser:
        # Files misstate whether they are explicit often enough that the bytes decide.
        if self.head[at + 4 : at + 6] not in elements.VRS:
            return elements.IMPLICIT
        big = text(self.found.get("TransferSyntaxUID")) == BIG_ENDIAN_UID
        return elements.BIG_ENDIAN if big else elements.EXPLICIT

    def frame_spans(self, frames: int, encoding: Encoding) -> tuple[list[tuple[int, int]], bool]:
        """Each frame's first and last byte, and whether they are encapsulated."""
        frame_bytes = encoding.frame_bytes
        start = self.pixels_at + (12 if self.parser.explicit else 8)
        (length,) = self.parser.long_length(self.head, start - 4)
        if length == elements.UNDEFINED:
            spans = self._fragment_spans(start, frames)
            if max(end - begin for begin, end in spans) > 2 * frame_bytes + MAX_CODEC_OVERHEAD:
                raise ValueError("its compressed pixels are larger than its size allows")
            return spans, True
        needed = frames * frame_bytes
        if length < needed or (
            length > needed + 1 and not self._is_spare(start, needed, length, encoding)
        ):
            raise ValueError(f"it holds {length:,} bytes of pixels, but its size needs {needed:,}")
        if (self.size or self.stream.seek(start + length)) < start + length:
            raise ValueError("it is truncated inside its pixels")
        return list(pairwise(range(start, start + needed + 1, frame_bytes))), False

    def _is_spare(self, start: int, needed: int, length: int, encoding: Encoding) -> bool:
        """Whether the bytes after the pixels are filling, and no sign of wider or more rows."""
        if length >= needed + encoding.frame_bytes:
            return False
        data = self.head[start : start + length]
        if len(data) < length:
            self.stream.seek(start + len(data))
            data += read_exactly(self.stream, length - len(data))
        if any(data[needed:]) and length - needed > MAX_SPARE_SHARE * encoding.frame_bytes:
            return False
        values = np.frombuffer(data, encoding.dtype, length // int(encoding.dtype[2:])).astype("f4")
        wider, rest = divmod(len(values), needed // encoding.frame_bytes * encoding.rows)
        stated, other = (np.abs(values[n:] - values[:-n]).mean() for n in (encoding.columns, wider))
        return bool(rest or stated <= other)  # Each row resembles the one above it.

    def _fragment_spans(self, at: int, frames: int) -> list[tuple[int, int]]:
        items = []
        while True:
            item = self.head[at : at + 11]
            if len(item) < 11:
                self.stream.seek(at)
                item = self.stream.read(11)
            if len(item) < 8:
                raise ValueError("it is truncated inside its pixels")
            group, element, length = elements.IMPLICIT.without_vr(item)
            if group << 16 | element == elements.SEQUENCE_END:
                break
            if group << 16 | element != elements.ITEM:
                raise ValueError("its compressed pixels are corrupt")
            items.append((at, item[8:] in FRAME_STARTS))
            at += 8 + length
        fragments = items[1:]  # the first item is the offset table
        starts = [start for start, opens in fragments if opens or len(fragments) == frames]
        if frames == 1:
            starts = [start for start, _ in fragments[:1]]
        if len(starts) != frames:
            raise ValueError(f"it holds {len(starts)} frames, not {frames}")
        return list(pairwise([*starts, at]))
