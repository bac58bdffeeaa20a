"""One volume file to a `Scan`."""

import os
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.formats.folder import Folder
from ctsel.scans.formats.inflate import GZIP_MAGIC, inflating
from ctsel.scans.formats.planes import spread
from ctsel.scans.formats.unconfirmed import has_default_axes, unconfirmed
from ctsel.scans.formats.volumes.metaimage import read_metaimage
from ctsel.scans.formats.volumes.nifti import read_nifti
from ctsel.scans.formats.volumes.nrrd import read_nrrd
from ctsel.scans.formats.volumes.source import Array, VolumeSource
from ctsel.scans.formats.window import in_a_lung_window
from ctsel.scans.geometry import Orientation, even_positions
from ctsel.scans.hounsfield import (
    black_and_white,
    looks_hounsfield,
    looks_like_labels,
    not_hounsfield,
)
from ctsel.scans.limits import MAX_FILE_BYTES, MAX_HEADER_BYTES, check_shape
from ctsel.scans.options import ReadOptions
from ctsel.scans.problem import Derived, Entry, NotAScan, Unknown, reading
from ctsel.scans.scan import Scan

READERS = {"nifti": read_nifti, "nrrd": read_nrrd, "metaimage": read_metaimage}
MAX_DEFLATE_RATIO = 1032
MIN_WHITE = 200  # of 255, which any window gives to bone


def volume_entry(folder: Folder, name: str, format: str, options: ReadOptions) -> Entry:
    try:
        with reading(name):
            return Entry(
                folder.path / name, format, _scan(folder, name, format, options), one_file=True
            )
    except ScanError as error:
        return Entry(folder.path / name, format, type(error)(str(error)), one_file=True)


def _scan(folder: Folder, name: str, format: str, options: ReadOptions) -> Scan:
    with folder.open(name) as stream:
        array, affine = READERS[format](name, stream)
    array = _located(folder, _three_dimensional(array))
    windowed, offset = _units(folder, array, options)
    if affine is None:
        raise ScanError(
            "its header gives no orientation, so head and base, and left and right, are unknown. "
            "Convert it again from DICOM."
        )
    default_axes = has_default_axes(affine)
    stored = affine[:, [2, 1, 0, 3]]
    orientation = Orientation.of(stored, array.shape)
    affine = orientation.affine(stored)
    doubts = unconfirmed(affine, orientation.shape, axes=default_axes)
    stamp = folder.stamp(array.name)[:2]
    source = VolumeSource(
        orientation, folder, name, array, stamp, offset, unconfirmed=doubts, windowed=windowed
    )
    if windowed and not in_a_lung_window(source.unchecked(spread(orientation.shape[0]))):
        raise ScanError(
            "its values, 0 to 255, are not Hounsfield units, nor grey levels in a lung window, "
            "in which the body is light and the lungs are grey. "
            "Use the scan as the scanner wrote it."
        )
    return Scan(
        id="",
        path=folder.path / name,
        format=format,
        shape=orientation.shape,
        source=source,
        windowed=windowed,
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
    if not folder.has(array.name) and folder.has(f"{array.name}.gz"):  # packed afterwards
        array = replace(array, name=f"{array.name}.gz", compression="gzip")
    with reading(array.name):
        size = folder.stamp(array.name)[0] - array.start
        if array.compression == "zlib" or (array.compression and array.skip == -1):
            array = _as_packed(folder, array)
        elif array.skip == -1:  # The voxels end the file.
            array = replace(array, skip=size - array.nbytes)
        capacity = size * MAX_DEFLATE_RATIO if array.compression else size
        if array.skip < 0 or capacity < array.skip + array.nbytes:
            raise ValueError("it is truncated")
    if array.compression == "gzip" and not _trailer_fits(folder, array):
        list(array.planes(folder, []))  # It is truncated or has several members; unpacking tells.
    return array


def _as_packed(folder: Folder, array: Array) -> Array:
    """MetaImage says only that data is packed, and voxels that end it need its unpacked size."""
    with folder.open(array.name) as stream:
        stream.seek(array.start)
        if stream.read(len(GZIP_MAGIC)) == GZIP_MAGIC:
            array = replace(array, compression="gzip")
        if array.skip == -1:
            stream.seek(array.start)
            size = inflating(stream, array.compression).seek(array.nbytes + MAX_HEADER_BYTES)
            array = replace(array, skip=size - array.nbytes)
    return array


def _trailer_fits(folder: Folder, array: Array) -> bool:
    """A gzip file ends with its unpacked size, modulo 2³²."""
    with folder.open(array.name) as stream:
        stream.seek(-4, os.SEEK_END)
        return int.from_bytes(stream.read(), "little") == (array.skip + array.nbytes) % 2**32


def _units(folder: Folder, array: Array, options: ReadOptions) -> tuple[bool, int]:
    """Whether these are grey levels, and their offset to Hounsfield units. A mask is skipped."""

    def values(planes: list[int]) -> np.ndarray:
        stored = [plane for _, plane in zip(planes, array.planes(folder, planes), strict=False)]
        return np.stack(stored) * np.float32(array.slope) + array.intercept

    if options.stack_offset is None and (values([0]) < 0).any():
        return False, 0  # A CT shows negative values in its first plane, so is not unpacked here.
    sample = np.nan_to_num(values(spread(array.shape[0]).tolist()))
    if not np.ptp(sample) and not any(map(np.ptp, array.planes(folder, range(array.shape[0])))):
        raise Unknown("a blank volume")
    if looks_like_labels(sample):
        raise Derived("a mask, no CT")
    if sample.min() >= 0 and MIN_WHITE < sample.max() <= 255:
        if black_and_white(sample.astype(np.uint8)):
            raise Derived("a mask, no CT")
        return True, 0
    offset = 0 if looks_hounsfield(sample) else options.stack_offset or 0
    if sample.min() + offset >= 0:
        raise not_hounsfield(sample, VolumeSource.remedy)
    return False, offset
