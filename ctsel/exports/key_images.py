"""The selected DICOM files, and a Key Object Selection document that names them to a PACS."""

import io
import uuid
import warnings
from importlib.metadata import version
from pathlib import Path

import highdicom
import numpy as np
import pydicom
from pydicom.sr.codedict import codes

from ctsel.errors import ScanError
from ctsel.exports.output import KEY_IMAGES
from ctsel.pipeline.compressed import Compressed

SERIES_NUMBER = 9901
# Type 2 in the Patient and General Study modules: they may be empty, and anonymisers drop them.
MAY_BE_EMPTY = [
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
]


def write_key_images(compressed: Compressed, folder: Path) -> None:
    indices, scan = compressed.indices, compressed.scan
    if indices is None:
        raise ScanError("an interpolation has no original files to copy. Choose another --format.")
    files = scan.source.original_files(np.array(indices))
    if not files:
        raise ScanError(
            "it is not DICOM, or was turned axial, so it has no files to copy. "
            "Choose another --format."
        )
    first_slice = dict(
        zip(reversed(files), reversed(indices), strict=True)
    )  # a multi-frame file once
    for content, index in first_slice.items():
        (folder / f"{index:04}.dcm").write_bytes(content)
    with warnings.catch_warnings(action="ignore"):  # some quote the patient's name
        images = [
            pydicom.dcmread(io.BytesIO(c), stop_before_pixels=True, force=True)
            for c in reversed(first_slice)
        ]
        _document(images, compressed).save_as(folder / KEY_IMAGES)


def _document(images: list[pydicom.FileDataset], compressed: Compressed) -> pydicom.Dataset:
    for image in images:
        if not all(image.get(f"{kind}InstanceUID") for kind in ("Study", "Series", "SOP")):
            raise ScanError(
                "its UIDs are blank, so no document can refer to it. Choose another --format."
            )
        for keyword in MAY_BE_EMPTY:
            image.setdefault(keyword, None)
    # The same selection gets the same UIDs, so that a PACS that is sent it twice keeps one.
    selection = f"{compressed.scan.key} {compressed.indices}"
    series_uid, instance_uid = (
        f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, f'ctsel {part} {selection}').int}"
        for part in ("series", "instance")
    )
    content = highdicom.ko.KeyObjectSelection(
        document_title=codes.DCM.OfInterest,
        referenced_objects=images,
        description=(
            f"{len(compressed)} slices selected by ctsel. Research software; not a diagnosis."
        ),
    )
    return highdicom.ko.KeyObjectSelectionDocument(
        evidence=images,
        content=content,
        series_instance_uid=series_uid,
        series_number=SERIES_NUMBER,
        sop_instance_uid=instance_uid,
        instance_number=1,
        manufacturer="ctsel",
        software_versions=version("ctsel"),
        series_description="ctsel key images",
    )
