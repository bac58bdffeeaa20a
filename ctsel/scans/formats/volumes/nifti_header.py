"""The fields of a NIfTI-1 or NIfTI-2 header (nifti1.h, nifti2.h).

Importing nibabel takes as long as finding a scan's lesions, so it only writes.
"""

from typing import IO, Any

import numpy as np

from ctsel.scans.formats.inflate import GZIP_MAGIC, Compression, inflating
from ctsel.scans.geometry import Matrix

HEADER_BYTES = 540  # NIfTI-2's; NIfTI-1's is shorter
# Each field's offset and type in NIfTI-1, then in NIfTI-2.
FIELDS = {
    "magic": ((344, "S4"), (4, "S4")),
    "dim": ((40, "8i2"), (16, "8i8")),
    "datatype": ((70, "i2"), (12, "i2")),
    "pixdim": ((76, "8f4"), (104, "8f8")),
    "vox_offset": ((108, "f4"), (168, "i8")),
    "scl_slope": ((112, "f4"), (176, "f8")),
    "scl_inter": ((116, "f4"), (184, "f8")),
    "xyzt_units": ((123, "u1"), (500, "i4")),
    "descrip": ((148, "S80"), (240, "S80")),
    "qform_code": ((252, "i2"), (344, "i4")),
    "sform_code": ((254, "i2"), (348, "i4")),
    **{f"quatern_{n}": ((256 + 4 * i, "f4"), (352 + 8 * i, "f8")) for i, n in enumerate("bcd")},
    **{f"qoffset_{n}": ((268 + 4 * i, "f4"), (376 + 8 * i, "f8")) for i, n in enumerate("xyz")},
    **{f"srow_{n}": ((280 + 16 * i, "4f4"), (400 + 32 * i, "4f8")) for i, n in enumerate("xyz")},
}
VOXEL_TYPES = {
    **{2: "u1", 512: "u2", 768: "u4", 1280: "u8", 256: "i1", 4: "i2", 8: "i4", 1024: "i8"},
    **{16: "f4", 64: "f8", 32: "c8", 1792: "c16", 2048: "V32", 128: "V3", 2304: "V4"},
}
ROUNDING = 3 * float(np.finfo(np.float32).eps)  # of a quaternion's squared length


def is_nifti(head: bytes) -> bool:
    return head[344:348] in (b"n+1\0", b"ni1\0") or head[4:8] in (b"n+2\0", b"ni2\0")


def nifti_header(stream: IO[bytes]) -> tuple[Any, Compression]:
    compression: Compression = "gzip" if stream.read(2) == GZIP_MAGIC else ""
    stream.seek(0)
    head = inflating(stream, compression).read(HEADER_BYTES)
    if not is_nifti(head):
        raise ValueError("it does not start with a NIfTI header")
    second = head[4:8] in (b"n+2\0", b"ni2\0")
    if second and len(head) < HEADER_BYTES:
        raise EOFError("it is truncated")
    offsets, formats = zip(*(places[second] for places in FIELDS.values()), strict=True)
    layout = np.dtype({"names": list(FIELDS), "offsets": offsets, "formats": formats})
    for order in ("<", ">"):  # The number of dimensions tells the byte order.
        header = np.frombuffer(head, layout.newbyteorder(order), 1)[0]
        if 1 <= header["dim"][0] <= 7:
            return header, compression
    raise ValueError("its header gives no valid number of dimensions")


def voxel_type(header: Any) -> np.dtype:
    if (code := int(header["datatype"])) not in VOXEL_TYPES:
        raise ValueError(f"its voxels have the unsupported data type {code}")
    return np.dtype(VOXEL_TYPES[code]).newbyteorder(header.dtype["datatype"].byteorder)


def handedness(header: Any) -> int:
    return -1 if header["pixdim"][0] < 0 else 1  # 0 counts as 1


def sform(header: Any) -> Matrix:
    return np.array([*(header[f"srow_{axis}"] for axis in "xyz"), (0, 0, 0, 1)], float)


def qform(header: Any) -> Matrix:
    axis = np.array([header[f"quatern_{part}"] for part in "bcd"], float)
    rest, sizes = 1 - axis @ axis, header["pixdim"][1:4].astype(float)
    if rest < -ROUNDING or (sizes < 0).any():
        raise ValueError("its qform is no rotation, or has a negative voxel size")
    a = np.sqrt(rest) if rest > 3 * np.finfo(header["quatern_b"].dtype).eps else 0
    cross = np.cross(np.eye(3), axis)
    rotation = np.eye(3) + 2 * (a * cross + cross @ cross) / (a * a + axis @ axis)
    matrix = np.eye(4)
    matrix[:3, :3] = rotation * sizes * (1, 1, handedness(header))
    matrix[:3, 3] = [header[f"qoffset_{name}"] for name in "xyz"]
    return matrix
