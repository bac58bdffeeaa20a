"""The findings as a NIfTI label map, voxel for voxel as the scan is stored."""

from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from ctsel.exports.formats import SAME_PLACE_MM
from ctsel.exports.screened import Screened, reader_of
from ctsel.scans.formats.dicom.source import DicomSource
from ctsel.scans.formats.planes import PlaneSource
from ctsel.scans.formats.volumes.nifti import LPS_TO_RAS
from ctsel.scans.formats.volumes.nifti_header import nifti_header
from ctsel.scans.formats.volumes.source import VolumeSource
from ctsel.scans.geometry import Matrix, Orientation, even_positions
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
        orientation = _as_in_its_file(source)
        image = nibabel.Nifti1Image(orientation.unturned(screened.labels).T, None)
        if scan.format == "nifti" and isinstance(source, VolumeSource):
            _copy_placement(image.header, source)
        else:
            _place(image.header, scan, orientation)
    else:  # a stack of images, in the order of their numbers
        image = nibabel.Nifti1Image(screened.labels[np.argsort(scan.image_numbers())].T, None)
    image.header.set_intent("label")
    image.header["descrip"] = DESCRIPTION
    with igzip.IGzipFile(folder / FILE, "wb", compresslevel=1, mtime=0) as file:
        image.to_stream(file)


def _as_in_its_file(source: PlaneSource) -> Orientation:
    """DICOM frames are held along their normal, but one file may list them against it."""
    orientation = source.orientation
    if not isinstance(source, DicomSource):
        return orientation
    numbers = source.frames["instance"]
    if not source.multiframe or numbers[0] <= numbers[-1]:
        return orientation
    pairs = zip(orientation.axes, orientation.steps, strict=True)
    return replace(orientation, steps=tuple(step if axis else -step for axis, step in pairs))


def _copy_placement(header: nibabel.Nifti1Header, source: VolumeSource) -> None:
    """Programs differ in which of a file's two affines they trust, so both are the scan's own."""
    with source.folder.open(source.name) as stream:
        own, _ = nifti_header(stream)
    for name in PLACEMENT:
        header[name] = own[name]


def _place(header: nibabel.Nifti1Header, scan: Scan, orientation: Orientation) -> None:
    """An affine that only matches the voxels does not claim the scanner's coordinates."""
    assert scan.affine is not None and scan.positions_mm is not None
    to_stored = orientation.affine(np.eye(4))
    affine = LPS_TO_RAS @ (scan.affine @ np.linalg.inv(to_stored))[:, [2, 1, 0, 3]]
    upright = _unsheared(affine)
    even = np.abs(scan.positions_mm - even_positions(scan.affine, len(scan))).max() < SAME_PLACE_MM
    untilted = np.abs(upright - affine).max() * len(scan) < SAME_PLACE_MM
    header.set_sform(affine, "scanner" if even else "aligned")
    header.set_qform(upright, "scanner" if even and untilted else "aligned")
    header.set_xyzt_units("mm")


def _unsheared(affine: Matrix) -> Matrix:
    """As ITK stacks a tilted gantry's slices. It takes the qform where the sform is sheared."""
    upright, step = affine.copy(), affine[:3, 2]
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    upright[:3, 2] = normal * np.sign(normal @ step) * np.linalg.norm(step) / np.linalg.norm(normal)
    return upright
