"""A screened scan's DICOM exports: a segmentation, a measurement report and key images."""

from pathlib import Path

from ctsel.exports.dicom.images import Images
from ctsel.exports.dicom.key_images import write_selection
from ctsel.exports.dicom.measurements import measurement_report
from ctsel.exports.dicom.segmentation import segmentation
from ctsel.exports.dicom.source_header import save
from ctsel.exports.folder import REPORT, SEGMENTATION
from ctsel.exports.screened import Screened, middle
from ctsel.scans.formats.dicom.tolerant import quietly


def write(screened: Screened, folder: Path) -> None:
    with quietly():
        images = Images(screened.scan)
        header, outlines = images.header(0), None
        if screened.findings:
            outlines = segmentation(screened, images, header)
            save(outlines, header, folder / SEGMENTATION)
        save(measurement_report(screened, images, header, outlines), header, folder / REPORT)
        voxels = [(index, 0, 0) for index in screened.verdict.kept]
        if not images.orientation.axial:  # no image is a kept slice
            voxels = list(map(middle, screened.findings.values()))
        write_selection(images, list(dict.fromkeys(images.planes_at(voxels))), screened.id, folder)
