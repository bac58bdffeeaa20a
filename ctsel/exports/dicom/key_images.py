"""The selected DICOM files, and a Key Object Selection document that names them to a PACS."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import highdicom
import numpy as np
from pydicom.sr.codedict import codes

from ctsel.errors import ScanError
from ctsel.exports.dicom.images import Images, whose
from ctsel.exports.dicom.source_header import made_by_ctsel, save
from ctsel.exports.output import KEY_IMAGES
from ctsel.files import unused
from ctsel.pipeline.compressed import Compressed
from ctsel.scans.formats.dicom.tolerant import quietly

SERIES_NUMBER = 9901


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
    for content, index in dict(reversed(list(zip(files, indices, strict=True)))).items():
        (folder / f"{index:04}.dcm").write_bytes(content)
    with quietly():
        images = Images(scan)
        planes = images.planes_at((index, 0, 0) for index in indices)
        write_selection(images, planes, f"{scan.key} {whose(scan)} {indices}", folder)


def write_selection(images: Images, planes: Sequence[int], identity: str, folder: Path) -> None:
    """A document belongs to one study, and some writers give each slice a study of its own."""
    studies = defaultdict(list)
    for plane in planes:
        studies[images[plane].header.StudyInstanceUID].append(plane)
    for study, held in studies.items():
        files = defaultdict(list)
        for plane in held:
            files[images[plane].header.SOPInstanceUID].append(images[plane])
        headers = [images.header(held[0]), *(frames[0].header for frames in [*files.values()][1:])]
        content = highdicom.ko.KeyObjectSelection(
            document_title=codes.DCM.OfInterest,
            referenced_objects=headers,
            description=(
                f"{len(planes)} slices selected by ctsel. Research software; not a diagnosis."
            ),
        )
        items = [item for item in content[0].ContentSequence if "ReferencedSOPSequence" in item]
        for item, frames in zip(items, files.values(), strict=True):
            if frames[0].frame:  # without frame numbers, all frames are meant
                item.ReferencedSOPSequence[0].ReferencedFrameNumber = [f.frame for f in frames]
        own = f"{identity} {study}" if len(studies) > 1 else identity
        document = highdicom.ko.KeyObjectSelectionDocument(
            headers, content, **made_by_ctsel("key images", SERIES_NUMBER, own)
        )
        save(document, headers[0], unused(folder / f"{KEY_IMAGES}.dcm"))
