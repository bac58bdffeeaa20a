"""The selected DICOM files, and a Key Object Selection document that names them to a PACS."""

import uuid
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

from ctsel.errors import ScanError
from ctsel.exports.output import KEY_IMAGES
from ctsel.exports.source_header import complete, discreetly, source_headers
from ctsel.files import unused
from ctsel.pipeline.compressed import Compressed
from ctsel.scans.formats.dicom.source import DicomSource
from ctsel.scans.scan import Scan

SERIES_NUMBER = 9901

Reference = tuple[Dataset, list[int]]
"""An image's header, and the kept slices that it holds."""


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
    slices_in = defaultdict(list)
    for content, index in zip(files, indices, strict=True):
        slices_in[content].append(index)
    for content, held in slices_in.items():
        (folder / f"{held[0]:04}.dcm").write_bytes(content)
    with discreetly():
        # A document belongs to one study, and some writers give each slice a study of its own.
        studies = defaultdict(list)
        for reference in zip(source_headers(list(slices_in)), slices_in.values(), strict=True):
            studies[reference[0].StudyInstanceUID].append(reference)
        for references in studies.values():
            _document(references, compressed).save_as(unused(folder / f"{KEY_IMAGES}.dcm"))


def frame_numbers(scan: Scan, indices: list[int]) -> list[int]:
    """Where these slices lie in their multi-frame files, counted from 1."""
    source: Any = scan.source
    while not isinstance(source, DicomSource):  # wrapped, to be timed or kept in memory
        source = source.source
    return [int(i) + 1 for i in source.frames[:: source.orientation.steps[0]][indices]["instance"]]


def _document(references: list[Reference], compressed: Compressed) -> Dataset:
    images = [image for image, _ in references]
    # The same selection gets the same UIDs, so that a PACS that is sent it twice keeps one.
    selection = f"{compressed.scan.key} {[index for _, held in references for index in held]}"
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
    items = [item for item in content[0].ContentSequence if "ReferencedSOPSequence" in item]
    for item, (image, held) in zip(items, references, strict=True):
        if (image.get("NumberOfFrames") or 1) > 1:  # without frame numbers, all frames are meant
            frames = frame_numbers(compressed.scan, held)
            item.ReferencedSOPSequence[0].ReferencedFrameNumber = frames
    document = highdicom.ko.KeyObjectSelectionDocument(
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
    return complete(document, images[0])
