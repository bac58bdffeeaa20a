"""Cohorts to time: copies of DICOM series with new UIDs, other slice counts and other encodings."""

import copy
import io
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from PIL import Image
from pydicom.encaps import encapsulate
from pydicom.uid import (
    CTImageStorage,
    ExplicitVRLittleEndian,
    JPEG2000Lossless,
    JPEGLosslessSV1,
    generate_uid,
)

import ctsel
from ctsel.cores import cores
from ctsel.scans.formats.volumes.nifti import write_nifti
from ctsel.scans.imaging import lung_window

OFFSET_HU = 1024
CODECS = {
    "jpeg": (
        JPEGLosslessSV1,
        partial(imagecodecs.jpeg8_encode, lossless=True, predictor=1, bitspersample=16),
    ),
    "jpeg2000": (
        JPEG2000Lossless,
        partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True, numthreads=cores()),
    ),
}


def write_cohort(
    folder: Path, sources: list[ctsel.Scan], count: int, n_slices: int, encoding: str
) -> None:
    """`encoding` is dicom, jpeg, jpeg2000, nifti or png."""
    folder.mkdir(parents=True)
    resampled = [_resampled(source, n_slices) for source in sources[:count]]
    for number, (source, scan) in zip(range(count), cycle(zip(sources, resampled, strict=False))):
        pixels, path = (
            np.roll(scan.pixels(), number, axis=2),
            folder / f"scan{number}",
        )  # no two alike
        if encoding == "nifti":
            write_nifti(path.with_suffix(".nii.gz"), pixels, scan.affine)
            continue
        path.mkdir()
        if encoding == "png":
            for index, image in enumerate(lung_window(pixels)):
                Image.fromarray(image).save(path / f"{index:04}.png")
        else:
            _write_dicom(path, _header(source), pixels, scan.spacing_mm, encoding)


def _resampled(source: ctsel.Scan, n_slices: int) -> ctsel.Scan:
    pixels, (step, row, column) = source.pixels(), source.spacing_mm or (1, 1, 1)
    result = np.empty((n_slices, *source.shape[1:]), np.int16)
    for index, place in enumerate(np.linspace(0, len(source) - 1, n_slices)):
        low = min(int(place), len(source) - 2)
        result[index] = pixels[low] * (low + 1 - place) + pixels[low + 1] * (place - low)
    return ctsel.from_array(
        result, (round(step * (len(source) - 1) / (n_slices - 1), 2), row, column)
    )


def _header(source: ctsel.Scan) -> pydicom.Dataset:
    """The scanner's own header where there is one, since its size is part of the cost."""
    if files := source.source.original_files(np.array([0])):
        return pydicom.dcmread(io.BytesIO(files[0]))
    header = pydicom.Dataset()
    header.update({"SOPClassUID": CTImageStorage, "Modality": "CT", "SamplesPerPixel": 1})
    header.update({"Rows": source.shape[1], "Columns": source.shape[2], "BitsAllocated": 16})
    header.PhotometricInterpretation, header.file_meta = "MONOCHROME2", pydicom.FileMetaDataset()
    header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return header


def _write_dicom(
    folder: Path, header: pydicom.Dataset, pixels: Any, spacing_mm: Any, encoding: str
) -> None:
    header = copy.deepcopy(header)
    header.pop("PixelPaddingValue", None)
    header.update({"StudyInstanceUID": generate_uid(), "SeriesInstanceUID": generate_uid()})
    header.update({"PatientID": folder.name, "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]})
    header.update({"BitsStored": 16, "HighBit": 15, "PixelRepresentation": 0})
    header.update({"RescaleSlope": 1, "RescaleIntercept": -OFFSET_HU})
    header.PixelSpacing = [round(mm, 4) for mm in spacing_mm[1:]]
    if encoding in CODECS:
        header.file_meta.TransferSyntaxUID, encode = CODECS[encoding]
    for index, image in enumerate(pixels):
        stored = (np.maximum(image, -OFFSET_HU) + OFFSET_HU).astype("<u2")
        header.SOPInstanceUID = header.file_meta.MediaStorageSOPInstanceUID = generate_uid()
        header.InstanceNumber = index + 1
        header.ImagePositionPatient = [0, 0, round(-index * spacing_mm[0], 3)]
        if encoding in CODECS:
            header.add_new("PixelData", "OB", encapsulate([bytes(encode(stored))]))
        else:
            header.add_new("PixelData", "OW", stored.tobytes())
        header.save_as(folder / f"{index:04}.dcm", enforce_file_format=True)
