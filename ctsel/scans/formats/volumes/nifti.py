"""NIfTI-1 and NIfTI-2: reading a header, and writing a file."""

from pathlib import Path
from typing import IO, Any

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.formats.inflate import GZIP_MAGIC, Compression, inflating
from ctsel.scans.formats.volumes.source import Array
from ctsel.scans.geometry import Matrix
from ctsel.scans.problem import OWN_OUTPUT, Settled
from ctsel.scans.scan import Pixels

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
HEADER_BYTES = 540  # NIfTI-2's; NIfTI-1's is shorter
MIN_OFFSET = 352
MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns; otherwise mm


def is_nifti(head: bytes) -> bool:
    return head[344:348] in (b"n+1\0", b"ni1\0") or head[4:8] in (b"n+2\0", b"ni2\0")


def nifti_header(stream: IO[bytes]) -> tuple[Any, Compression]:
    import nibabel

    compression: Compression = "gzip" if stream.read(2) == GZIP_MAGIC else ""
    stream.seek(0)
    head = inflating(stream, compression).read(HEADER_BYTES)
    if not is_nifti(head):
        raise ValueError("it does not start with a NIfTI header")
    kind = nibabel.Nifti2Header if head[4:5] == b"n" else nibabel.Nifti1Header
    return kind(head[: kind.sizeof_hdr], check=False), compression


def read_nifti(name: str, stream: IO[bytes]) -> tuple[Array, Matrix | None]:
    header, compression = nifti_header(stream)
    if header["descrip"].item().startswith(b"ctsel"):
        raise Settled(OWN_OUTPUT)

    skip = header.get_data_offset()
    if header["magic"].item().startswith(b"ni"):  # a .hdr beside its .img
        name = name.replace(".hdr", ".img").replace(".HDR", ".IMG")
    else:
        skip = max(skip, MIN_OFFSET)
    slope, intercept = np.nan_to_num(
        [header["scl_slope"], header["scl_inter"]], posinf=0, neginf=0
    ).tolist()
    array = Array(
        name=name,
        shape=header.get_data_shape()[::-1],
        dtype=header.get_data_dtype(),
        compression=compression,
        skip=skip,
        slope=slope or 1.0,
        intercept=intercept if slope else 0.0,
    )
    return array, _affine(header)


def _affine(header: Any) -> Matrix | None:
    handedness = header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # 0 counts as 1
    if header["sform_code"] > 0:
        ras = header.get_sform()
        if header["qform_code"] > 0 and np.linalg.det(ras) * handedness < 0:
            raise ScanError(
                "its sform and qform are mirror images, so its orientation is unknown. "
                "Convert it again from DICOM."
            )
    elif header["qform_code"] > 0:
        ras = header.get_qform()
    else:
        return None
    mm = MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    return np.diag([-mm, -mm, mm, 1.0]) @ ras


def write_nifti(
    path: Path,
    pixels: Pixels,
    affine_lps: Matrix | None,
    description: str = "",
    *,
    placed: bool = True,
) -> None:
    """Write (slices, rows, columns). Without an affine the header claims no geometry.

    Unless `placed`, it keeps the directions and sizes, but claims no place in the scanner.
    """
    import nibabel

    affine = None if affine_lps is None else LPS_TO_RAS @ affine_lps
    image = nibabel.Nifti1Image(pixels.T, affine)
    if affine is not None:
        image.set_qform(affine)
        upright = image.get_qform()  # A qform cannot hold the shear of a tilted gantry.
        if placed:
            image.set_sform(affine, "scanner")
            image.set_qform(
                affine, "scanner" if np.allclose(upright, affine, atol=1e-3) else "unknown"
            )
        else:
            upright[:3, 3] = 0
            image.set_sform(upright, "aligned")
            image.set_qform(upright, "aligned")
        image.header.set_xyzt_units("mm")
    image.header["descrip"] = description.encode()
    image.to_filename(path)
