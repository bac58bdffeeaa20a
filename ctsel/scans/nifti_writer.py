"""Slices to a NIfTI file."""

from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray

from ctsel.scans.scan import Pixels

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def write_nifti(
    path: Path, pixels: Pixels, affine_lps: NDArray[np.float64] | None, description: str = ""
) -> None:
    """Write (slices, rows, columns). Without an affine the header claims no geometry."""
    affine = None if affine_lps is None else LPS_TO_RAS @ affine_lps
    image = nibabel.Nifti1Image(pixels.T, affine)
    if affine is not None:
        image.set_sform(affine, "scanner")
        image.set_qform(affine, "scanner")
        image.header.set_xyzt_units("mm")
    image.header["descrip"] = description.encode()
    image.to_filename(path)
