"""One frame's bytes to Hounsfield units."""

from typing import NamedTuple

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.hounsfield import AIR_HU, rescale
from ctsel.scans.scan import Pixels

SYNTAX = "1.2.840.10008.1.2."
CODECS = {
    **{f"{SYNTAX}4.{n}": "jpeg8" for n in (50, 51, 53, 55, 57, 70)},
    **{f"{SYNTAX}4.{n}": "jpegls" for n in (80, 81)},
    **{f"{SYNTAX}4.{n}": "jpeg2k" for n in (90, 91, 201, 202, 203)},
    f"{SYNTAX}5": "dicomrle",
}
END_OF_IMAGE = b"\xff\xd9"
# The marker that leads to the precision, how far behind it that lies, and what it lacks.
PRECISION_AT = {"jpegls": (b"\xff\xf7", 4, 0), "jpeg2k": (b"\xff\x4f\xff\x51", 42, 1)}
RLE_HEADER_BYTES = 64


class Encoding(NamedTuple):
    syntax: str
    rows: int
    columns: int
    dtype: str
    bits_stored: int
    top_bit: int
    """HighBit + 1."""
    padding: tuple[int, int] | None

    @property
    def frame_bytes(self) -> int:
        return self.rows * self.columns * int(self.dtype[2:])

    @property
    def compressed(self) -> bool:
        return self.syntax in CODECS

    def check(self, *, encapsulated: bool) -> None:
        if encapsulated != self.compressed:
            raise ScanError(
                f"its pixels cannot be decoded as transfer syntax {self.syntax!r}. "
                "Export the series uncompressed."
            )

    def to_hounsfield(self, data: bytes, slope: float, intercept: float, out: Pixels) -> None:
        raw = self._decompress(data) if self.compressed else np.frombuffer(data, self.dtype)
        raw = raw.reshape(self.rows, self.columns).astype(self.dtype[1:], copy=False)
        stored = self._stored_bits(raw)
        rescale(stored, slope, intercept, out)
        if self.padding:
            low, high = self.padding
            # Some scanners pad with a value that lies outside the stored bits.
            for values in (raw,) if stored is raw else (raw, stored):
                padded = values == low if low == high else (values >= low) & (values <= high)
                if padded.any():
                    out[padded] = AIR_HU

    def _stored_bits(self, raw: Pixels) -> Pixels:
        """Clear the unused bits, which may hold an overlay, and extend the sign."""
        allocated, signed = 8 * raw.itemsize, raw.dtype.kind == "i"
        if self.bits_stored == allocated or (
            not signed and self.top_bit == self.bits_stored and not raw.max() >> self.top_bit
        ):
            return raw
        stored = raw << (allocated - self.top_bit)
        stored >>= allocated - self.bits_stored
        return stored

    def _decompress(self, items: bytes) -> Pixels:
        import imagecodecs

        codec, data = CODECS[self.syntax], _join_fragments(items)
        if codec == "dicomrle":
            _check_segments(data, np.dtype(self.dtype).itemsize)
            return np.frombuffer(imagecodecs.dicomrle_decode(data, self.dtype), self.dtype)
        # These decoders fill in what is missing without complaint.
        if (end := data.rfind(END_OF_IMAGE)) < 0:
            raise ValueError("its compressed pixels are truncated")
        image: Pixels = getattr(imagecodecs, f"{codec}_decode")(data[: end + len(END_OF_IMAGE)])
        if image.shape != (self.rows, self.columns):
            raise ValueError("its compressed pixels have another size than its header gives")
        if codec == "jpeg8" and self._ran_out(image):
            raise ValueError("its compressed pixels are corrupt")
        if codec in PRECISION_AT:  # The sign lies in the stream's top bit, whatever BitsStored is.
            marker, behind, lacking = PRECISION_AT[codec]
            bits = (data[data.index(marker) + behind] & 0x7F) + lacking
            if bits < self.bits_stored:
                narrow = self._replace(bits_stored=bits, top_bit=bits)
                return narrow._stored_bits(image.astype(self.dtype[1:]))
        return image

    def _ran_out(self, image: Pixels) -> bool:
        """libjpeg paints the rows for which it has no data mid-grey."""
        middles = {2 ** (self.bits_stored - 1), 2 ** (8 * image.itemsize - 1)}
        last = image[-1, -1]
        return int(last) in middles and bool((image[-1] == last).all()) and image[0, 0] != last


def _check_segments(data: bytes, expected: int) -> None:
    """The RLE decoder trusts the offsets in its header (PS3.5, G.5), and crashes on bad ones."""
    segments, *offsets = np.frombuffer(data, "<u4", RLE_HEADER_BYTES // 4).tolist()
    bounds = [RLE_HEADER_BYTES - 1, *offsets[:expected], len(data)]
    if segments != expected or bounds != sorted(set(bounds)):
        raise ValueError("its compressed pixels are corrupt")


def _join_fragments(items: bytes) -> bytes:
    fragments, at = [], 0
    while at < len(items):
        end = at + 8 + int.from_bytes(items[at + 4 : at + 8], "little")
        fragments.append(items[at + 8 : end])
        at = end
    return b"".join(fragments)
