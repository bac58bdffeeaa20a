"""One volume file to a `Scan`."""

import os
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.formats.folder import Folder
from ctsel.scans.formats.planes import spread
from ctsel.scans.formats.volumes.metaimage import read_metaimage
from ctsel.scans.formats.volumes.nifti import read_nifti
from ctsel.scans.formats.volumes.nrrd import read_nrrd
from ctsel.scans.formats.volumes.source import Array, VolumeSource
from ctsel.scans.geometry import Orientation, even_positions
from ctsel.scans.hounsfield import looks_like_labels, not_hounsfield
from ctsel.scans.limits import MAX_FILE_BYTES, check_shape
from ctsel.scans.problem import Derived, Entry, NotAScan, Unknown, reading
from ctsel.scans.scan import Scan

READERS = {"nifti": read_nifti, "nrrd": read_nrrd, "metaimage": read_metaimage}
MAX_DEFLATE_RATIO = 1032


def volume_entry(folder: Folder, name: str, format: str) -> Entry:
    try:
        with reading(name):
            return Entry(folder.path / name, format, _scan(folder, name, format), one_file=True)
    except ScanError as error:
        return Entry(folder.path / name, format, type(error)(str(error)), one_file=True)


def _scan(folder: Folder, name: str, format: str) -> Scan:
    with folder.open(name) as stream:
        array, affine = READERS[format](name, stream)
    array = _located(folder, _three_dimensional(array))
    _check_values(folder, array)
    if affine is None:
        raise ScanError(
            "its header gives no orientation, so head and base, and left and right, are unknown. "
            "Convert it again from DICOM."
        )
    stored = affine[:, [2, 1, 0, 3]]
    orientation = Orientation.of(stored, array.shape)
    affine = orientation.affine(stored)
    return Scan(
        id="",
        path=folder.path / name,
        format=format,
        shape=orientation.shape,
        source=VolumeSource(orientation, folder, name, array, folder.stamp(array.name)[:2]),
        positions_mm=even_positions(affine, orientation.shape[0]),
        affine=affine,
    )


def _three_dimensional(array: Array) -> Array:
    shape = array.shape
    while len(shape) > 3 and 1 in (shape[0], shape[-1]):
        shape = shape[1:] if shape[0] == 1 else shape[:-1]
    if array.dtype.kind not in "iuf":
        raise NotAScan("a colour or complex image")
    if len(shape) < 3:
        raise NotAScan("a 2-D image, no volume")
    if len(shape) > 3:
        size = " × ".join(map(str, shape[::-1]))
        raise ScanError(f"it is a {len(shape)}-D image ({size}). Save each 3-D volume apart.")
    check_shape(tuple(sorted(shape, reverse=True)))
    return replace(array, shape=shape)


def _located(folder: Folder, array: Array) -> Array:
    """The array with a definite start, in a file that is large enough to hold it."""
    data = PurePath(array.name)
    if data.is_absolute() or ".." in data.parts:
        raise ScanError("its header names a data file outside its folder. Put the two together.")
    if array.nbytes > MAX_FILE_BYTES:
        raise ScanError(f"it unpacks to more than the limit of {MAX_FILE_BYTES >> 30} GiB.")
    array = replace(array, name=data.as_posix())
    with reading(array.name):
        size = folder.stamp(array.name)[0] - array.start
        if array.skip == -1 and not array.compression:  # The voxels end the file.
            array = replace(array, skip=size - array.nbytes)
        capacity = size * MAX_DEFLATE_RATIO if array.compression else size
        if array.skip < 0 or capacity < array.skip + array.nbytes:
            raise ValueError("it is truncated")
    if array.compression == "gzip" and not _trailer_fits(folder, array):
        list(array.planes(folder, []))  # It is truncated or has several members; unpacking tells.
    return array


def _trailer_fits(folder: Folder, array: Array) -> bool:
    """A gzip file ends with its unpacked size, modulo 2³²."""
    with folder.open(array.name) as stream:
        stream.seek(-4, os.SEEK_END)
        return int.from_bytes(stream.read(), "little") == (array.skip + array.nbytes) % 2**32


def _check_values(folder: Folder, array: Array) -> None:
    """Skip a mask. A CT shows negative values in its first plane, so is not unpacked here."""

    def values(planes: list[int]) -> np.ndarray:
        stored = [plane for _, plane in zip(planes, array.planes(folder, planes), strict=False)]
        return np.nan_to_num(np.stack(stored) * np.float32(array.slope) + array.intercept)

    if values([0]).min() < 0:
        return
    sample = values(spread(array.shape[0]).tolist())
    if not np.ptp(sample) and not any(map(np.ptp, array.planes(folder, range(array.shape[0])))):
        raise Unknown("a blank volume")
    if looks_like_labels(sample):
        raise Derived("a mask, no CT")
    if sample.min() >= 0:
        raise not_hounsfield(sample, VolumeSource.remedy)
