"""NIfTI-1 and NIfTI-2: what a header means, and writing a file."""

from pathlib import Path
from typing import IO, Any

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.formats.volumes.nifti_header import (
    handedness,
    nifti_header,
    qform,
    sform,
    voxel_type,
)
from ctsel.scans.formats.volumes.source import Array
from ctsel.scans.geometry import Matrix
from ctsel.scans.problem import OWN_OUTPUT, Settled
from ctsel.scans.scan import Pixels

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
MIN_OFFSET = 352
MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns; otherwise mm


def read_nifti(name: str, stream: IO[bytes]) -> tuple[Array, Matrix | None]:
    header, compression = nifti_header(stream)
    if header["descrip"].startswith(b"ctsel"):
        raise Settled(OWN_OUTPUT)

    skip = int(header["vox_offset"])
    if header["magic"].startswith(b"ni"):  # a .hdr beside its .img
        name = name.replace(".hdr", ".img").replace(".HDR", ".IMG")
    else:
        skip = max(skip, MIN_OFFSET)
    slope, intercept = np.nan_to_num(
        [header["scl_slope"], header["scl_inter"]], posinf=0, neginf=0
    ).tolist()
    array = Array(
        name=name,
        shape=tuple(header["dim"][header["dim"][0] : 0 : -1].tolist()),
        dtype=voxel_type(header),
        compression=compression,
        skip=skip,
        slope=slope or 1.0,
        intercept=intercept if slope else 0.0,
    )
    return array, _affine(header)


def _affine(header: Any) -> Matrix | None:
    if header["sform_code"] > 0:
        ras = sform(header)
        if header["qform_code"] > 0 and np.linalg.det(ras) * handedness(header) < 0:
            raise ScanError(
                "its sform and qform are mirror images, so its orientation is unknown. "
                "Convert it again from DICOM."
            )
    elif header["qform_code"] > 0:
        ras = qform(header)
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
