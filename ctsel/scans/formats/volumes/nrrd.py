"""NRRD headers, attached or detached. As in Teem, only the data file's name has a case."""

import io
import os
import re
from typing import IO

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.formats.inflate import Compression
from ctsel.scans.formats.volumes.source import Array
from ctsel.scans.geometry import Matrix, millimetres

MAX_HEADER_BYTES = 2**20
ENCODINGS: dict[str, Compression] = {
    "raw": "",
    "gzip": "gzip",
    "gz": "gzip",
    "bzip2": "bzip2",
    "bz2": "bzip2",
}
TYPES = {"char": "int8", "short": "int16", "int": "int32", "longlong": "int64"}
FLOATS = {"float": "float32", "double": "float64"}
SIGNS_TO_LPS = {"lps": (1, 1, 1), "ras": (-1, -1, 1), "las": (1, -1, 1)}
VECTOR = re.compile(r"\(([^)]*)\)")


def read_nrrd(name: str, stream: IO[bytes]) -> tuple[Array, Matrix | None]:
    text, header = io.BytesIO(stream.read(MAX_HEADER_BYTES)), {}
    if not text.readline().startswith(b"NRRD"):
        raise ValueError("it does not start with a NRRD header")
    while line := os.fsdecode(text.readline()).strip():
        key, _, value = line.partition(":")
        if not value.startswith("="):  # `key:=value` is a user's own pair
            key = key.lower().replace(" ", "")
            header[key] = value.strip() if key == "datafile" else value.strip().lower()
    if missing := {"sizes", "type", "encoding"} - set(header):
        raise ValueError(f"its header lacks {', '.join(sorted(missing))}")
    if header["encoding"] not in ENCODINGS or int(header.get("lineskip", 0)):
        raise ScanError(
            "this NRRD encoding is not read. Save it as raw or gzip, with no line skip."
        )
    dtype = _dtype(header["type"])
    if dtype.itemsize > 1 and header.get("endian") not in ("little", "big"):
        raise ValueError("its header gives no byte order")
    array = Array(
        name=header.get("datafile", name),
        shape=tuple(map(int, header["sizes"].split()[::-1])),
        dtype=dtype.newbyteorder(">" if header.get("endian") == "big" else "<"),
        start=0 if "datafile" in header else text.tell(),
        compression=ENCODINGS[header["encoding"]],
        skip=int(header.get("byteskip", 0)),
    )
    return array, _affine(header)


def _dtype(name: str) -> np.dtype:
    """From any of the C names: `unsigned short int`, `ushort`, `uint16_t`."""
    base = re.sub(r"^(unsigned |signed |u)|(?<=[tg]) int$|_t$| ", "", name)
    return np.dtype(FLOATS.get(name) or ("u" if name[0] == "u" else "") + TYPES.get(base, base))


def _affine(header: dict[str, str]) -> Matrix | None:
    def vectors(key: str) -> Matrix:
        return np.array([found.split(",") for found in VECTOR.findall(header.get(key, ""))], float)

    sides = re.findall("[a-z]+", header.get("space", ""))
    signs = SIGNS_TO_LPS.get("".join(side[0] for side in sides) if sides[1:] else "".join(sides))
    if signs is None or "spacedirections" not in header:
        return None
    directions, affine = vectors("spacedirections"), np.eye(4)
    affine[:3, :3] = directions[np.isfinite(directions).all(axis=1)].T
    affine[:3, 3] = vectors("spaceorigin")[0] if "spaceorigin" in header else 0
    units = re.findall(r"\w+", header.get("spaceunits", "")) or [""]
    return np.diag([*np.multiply(signs, [millimetres(unit) for unit in units]), 1]) @ affine
