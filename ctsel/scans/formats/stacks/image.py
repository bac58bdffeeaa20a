"""One image file: its header and its pixels."""

import io
from typing import IO, NamedTuple

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.formats.folder import Folder
from ctsel.scans.limits import MAX_IMAGE_BYTES
from ctsel.scans.problem import NotAScan, reading
from ctsel.scans.scan import Pixels

MAGIC = {
    b"\x89PNG": "PNG",
    b"\xff\xd8\xff": "JPEG",
    b"BM": "BMP",
    b"II*\0": "TIFF",
    b"MM\0*": "TIFF",
}
ENDINGS = {"PNG": b"IEND", "JPEG": b"\xff\xd9"}
TAIL_BYTES = 1024
PNG_SIZE, PNG_DEPTH = slice(16, 24), 24


class Header(NamedTuple):
    rows: int
    columns: int
    bits: int


def image_format(head: bytes) -> str | None:
    if head[:2] == b"BM" and head[6:10] != bytes(4):  # text that happens to start so
        return None
    return MAGIC.get(head[:4]) or MAGIC.get(head[:3]) or MAGIC.get(head[:2])


def read_header(name: str, stream: IO[bytes], head: bytes, size: int) -> Header | str:
    """The header, or why the image cannot be read."""
    try:
        with reading(name):
            return _header(stream, head, size)
    except NotAScan:
        raise
    except ScanError as error:
        return str(error)


def _header(stream: IO[bytes], head: bytes, size: int) -> Header:
    if size > MAX_IMAGE_BYTES:
        raise ValueError(f"it is past the limit of {MAX_IMAGE_BYTES >> 20} MiB for an image")
    format = image_format(head) or ""
    if format == "PNG":  # Pillow would not tell 16-bit colour from 8-bit.
        columns, rows = np.frombuffer(head[PNG_SIZE], ">u4").tolist()
        header = Header(rows, columns, 16 if head[PNG_DEPTH] == 16 else 8)
    else:
        from PIL import Image

        stream.seek(0)
        image = Image.open(stream, formats=[format])
        if image.mode == "F" or getattr(image, "n_frames", 1) > 1:
            raise NotAScan("a floating-point or multi-page image")
        header = Header(image.height, image.width, 16 if image.mode.startswith("I") else 8)
    stream.seek(max(0, size - TAIL_BYTES))
    if ENDINGS.get(format, b"") not in stream.read() or (
        format == "BMP" and size < int.from_bytes(head[2:6], "little")
    ):
        raise ValueError("it is truncated")
    return header


def read_image(folder: Folder, name: str) -> Pixels:
    """(rows, columns), or (rows, columns, 3) if the file is stored in colour."""
    with reading(name), folder.open(name) as stream:
        data = stream.read()
        format = image_format(data)
        if format == "PNG" and data[PNG_DEPTH] >= 8:
            import imagecodecs

            pixels = imagecodecs.png_decode(data)
        else:
            from PIL import Image

            image = Image.open(io.BytesIO(data), formats=[format or "PNG"])
            plain = image.mode in ("L", "RGB") or image.mode.startswith("I")
            pixels = np.asarray(image if plain else image.convert("RGB"))
    if pixels.ndim == 3:  # without alpha
        return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    return pixels


def grey(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 2 else pixels[..., 1]
