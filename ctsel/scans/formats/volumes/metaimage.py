"""MetaImage headers (.mha, .mhd): lines of `key = value`, in LPS."""

import io
import os
from typing import IO

import numpy as np

from ctsel.scans.formats.volumes.source import Array
from ctsel.scans.geometry import Matrix, millimetres

MAX_HEADER_BYTES = 2**20
TYPES = {
    **{"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8"},
    **{"UCHAR": "u1", "USHORT": "u2", "UINT": "u4", "ULONG": "u4", "ULONG_LONG": "u8"},
    **{"FLOAT": "f4", "DOUBLE": "f8"},
}
SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Orientation": "TransformMatrix",
    "Rotation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def read_metaimage(name: str, stream: IO[bytes]) -> tuple[Array, Matrix | None]:
    text, header = io.BytesIO(stream.read(MAX_HEADER_BYTES)), {}
    for line in text:
        key, _, value = (part.strip() for part in os.fsdecode(line).partition("="))
        header[SYNONYMS.get(key, key)] = value
        if key == "ElementDataFile":
            break
    if missing := {"DimSize", "ElementType", "ElementDataFile"} - set(header):
        raise ValueError(f"its header lacks {', '.join(sorted(missing))}")

    def numbers(key: str, default: str = "") -> Matrix:
        return np.array(header.get(key, default).split(), float)

    def is_set(key: str) -> bool:
        return header.get(key, "").lower().startswith(("t", "1"))

    local = header["ElementDataFile"].upper() == "LOCAL"
    channels = int(header.get("ElementNumberOfChannels", 1))
    order = ">" if is_set("BinaryDataByteOrderMSB") else "<"
    array = Array(
        name=name if local else header["ElementDataFile"],
        shape=(*map(int, numbers("DimSize")[::-1]), *[channels] * (channels > 1)),
        dtype=np.dtype(order + TYPES[header["ElementType"].removeprefix("MET_")]),
        start=text.tell() if local else 0,
        compression="zlib" if is_set("CompressedData") else "",
        skip=int(header.get("HeaderSize", 0)),
    )
    n = len(numbers("DimSize"))
    spacing = numbers("ElementSpacing", header.get("ElementSize", ""))
    if n < 3 or "TransformMatrix" not in header or len(spacing) != n:
        return array, None
    affine = np.eye(4)
    affine[:3, :3] = (numbers("TransformMatrix").reshape(n, n).T * spacing)[:3, :3]
    affine[:3, 3] = numbers("Offset", "0 0 0")[:3]
    affine[:3] *= millimetres(header.get("DistanceUnits", ""))
    return array, affine
