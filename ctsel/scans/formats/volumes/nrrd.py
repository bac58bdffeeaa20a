"""NRRD headers, attached or detached."""

import io
from typing import IO

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.formats.inflate import Compression
from ctsel.scans.formats.volumes.source import Array
from ctsel.scans.geometry import Matrix

MAX_HEADER_BYTES = 2**20
ENCODINGS: dict[str, Compression] = {
    "raw": "",
    "gzip": "gzip",
    "gz": "gzip",
    "bzip2": "bzip2",
    "bz2": "bzip2",
}
SIGNS_TO_LPS = {
    "left-posterior-superior": (1, 1, 1),
    "lps": (1, 1, 1),
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
}


def read_nrrd(name: str, stream: IO[bytes]) -> tuple[Array, Matrix | None]:
    import nrrd
    from nrrd.reader import _determine_datatype

    text = io.BytesIO(stream.read(MAX_HEADER_BYTES))
    header = {key.replace(" ", ""): value for key, value in nrrd.read_header(text).items()}
    if header["encoding"] not in ENCODINGS or header.get("lineskip"):
        raise ScanError(
            "this NRRD encoding is not read. Save it as raw or gzip, with no line skip."
        )
    array = Array(
        name=header.get("datafile", name),
        shape=tuple(header["sizes"][::-1].tolist()),
        dtype=_determine_datatype(header),
        start=0 if "datafile" in header else text.tell(),
        compression=ENCODINGS[header["encoding"]],
        skip=header.get("byteskip", 0),
    )
    signs = SIGNS_TO_LPS.get(header.get("space", "").lower())
    if signs is None or "spacedirections" not in header:
        return array, None
    directions = header["spacedirections"]
    affine = np.eye(4)
    affine[:3, :3] = directions[np.isfinite(directions).all(axis=1)].T
    affine[:3, 3] = header.get("spaceorigin", 0)
    return array, np.diag([*signs, 1]) @ affine
