"""The findings as a NIfTI label map, voxel for voxel as the scan is stored."""

from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from ctsel.exports.screened import Screened, reader_of
from ctsel.scans.formats.planes import PlaneSource
from ctsel.scans.formats.volumes.nifti import LPS_TO_RAS, nifti_header
from ctsel.scans.formats.volumes.source import VolumeSource
from ctsel.scans.geometry import Matrix
from ctsel.scans.scan import Scan

FILE = "findings.nii.gz"
DESCRIPTION = b"ctsel findings. Research software, not a medical device."
PLACEMENT = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def write(screened: Screened, folder: Path) -> None:
    scan, source = screened.scan, reader_of(screened.scan)
    if isinstance(source, PlaneSource):
        image = nibabel.Nifti1Image(source.orientation.unturned(screened.labels).T, None)
        _place(image.header, scan, source)
    else:  # a stack of images, in the order of their numbers
        image = nibabel.Nifti1Image(screened.labels[np.argsort(scan.image_numbers())].T, None)
    image.header.set_intent("label")
    image.header["descrip"] = DESCRIPTION
    with igzip.IGzipFile(folder / FILE, "wb", compresslevel=1, mtime=0) as file:
        image.to_stream(file)


def _place(header: nibabel.Nifti1Header, scan: Scan, source: PlaneSource) -> None:
    if scan.format == "nifti" and isinstance(source, VolumeSource):
        # Programs differ in which of a file's two affines they trust, so both are the scan's own.
        with source.folder.open(source.name) as stream:
            own, _ = nifti_header(stream)
        for name in PLACEMENT:
            header[name] = own[name]
        return
    assert scan.affine is not None
    to_stored = source.orientation.affine(np.eye(4))
    affine = LPS_TO_RAS @ (scan.affine @ np.linalg.inv(to_stored))[:, [2, 1, 0, 3]]
    header.set_sform(affine, "scanner")
    header.set_qform(_unsheared(affine), "scanner")
    header.set_xyzt_units("mm")


def _unsheared(affine: Matrix) -> Matrix:
    """As ITK stacks a tilted gantry's slices. It takes the qform where the sform is sheared."""
    upright, step = affine.copy(), affine[:3, 2]
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    upright[:3, 2] = normal * np.sign(normal @ step) * np.linalg.norm(step) / np.linalg.norm(normal)
    return upright
