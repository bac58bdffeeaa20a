"""Small scans with annotations in each format, written without ctsel's own code."""

from pathlib import Path

import highdicom
import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.sr.codedict import codes
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage, generate_uid

import ctsel
from ctsel.annotations.download import read_annotations
from tests.writers import chest, dicom_slices, save_dicom

SHAPE = (16, 41, 47)  # a frame of single bits ends inside a byte
BLOCK = np.s_[4:7, 10:18, 28:34]  # the lesion, as stored
DENSE_HU = 900
COS, SIN = 0.939693, 0.34202
POSES = {  # the orientation, and the step in z
    "supine": ([1, 0, 0, 0, 1, 0], -2.5),
    "feet first": ([-1, 0, 0, 0, 1, 0], 2.5),
    "prone": ([-1, 0, 0, 0, -1, 0], -2.5),
    "on the side": ([0, 1, 0, -1, 0, 0], -2.5),
    "tilted": ([1, 0, 0, 0, COS, -SIN], 2.5),
}
BLANKS = ("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime")
ABNORMAL = codes.SCT.MorphologicallyAbnormalStructure
NODULE, LUNG = (ABNORMAL, codes.SCT.Nodule), (codes.SCT.AnatomicalStructure, codes.SCT.Lung)
TISSUE = (codes.SCT.Tissue, codes.SCT.Tissue)  # 3D Slicer's default


def mask_of(*boxes):
    mask = np.zeros(SHAPE, np.uint8)
    for box in boxes:
        mask[box] = 1
    return mask


def ct(folder="ct", pose="supine", z=None, seed=0, **tags):
    orientation, step = POSES[pose]
    pixels = np.where(mask_of(BLOCK), DENSE_HU, chest(*SHAPE, seed=seed))
    z = step * np.arange(SHAPE[0]) if z is None else z
    tags = dict.fromkeys(BLANKS, "") | {"ImageOrientationPatient": orientation} | tags
    slices = dicom_slices(pixels, z=z, **tags)
    for image in slices:
        image.ImagePositionPatient[:2] = [-12, 30]
    save_dicom(folder, slices)
    return slices


def seg(path, slices, masks, labels=("Nodule",), coded=NODULE, kind="BINARY", **options):
    """`masks` has one array for each label."""
    made = highdicom.seg.Segmentation(
        slices,
        np.stack(masks, axis=-1),
        kind,
        [
            highdicom.seg.SegmentDescription(number, label, *coded, "MANUAL")
            for number, label in enumerate(labels, 1)
        ],
        *(generate_uid(), 9, generate_uid(), 1, options.pop("maker", "test"), "test", "1", "1"),
        **options,
    )
    Path(path).parent.mkdir(exist_ok=True)
    made.save_as(path)
    return made


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def in_patient(image, rows, columns):
    across, down = np.reshape(image.ImageOrientationPatient, (2, 3))
    steps = np.outer(rows, down * image.PixelSpacing[0])
    return image.ImagePositionPatient + steps + np.outer(columns, across * image.PixelSpacing[1])


def around(slices, box=BLOCK):
    """A rectangle along the border of these voxels, in each of their slices."""
    (top, bottom), (left, right) = ((side.start - 0.5, side.stop - 0.5) for side in box[1:])
    corners = [top, top, bottom, bottom], [left, right, right, left]
    return [(image, in_patient(image, *corners)) for image in slices[box[0]]]


def rtstruct(path, slices, rois, types=(), names=("series", "images"), **tags):
    """`rois` has each name's (image, points); `names` says what is referred to by UID."""

    def contour(image, points):
        source = [item(ReferencedSOPInstanceUID=image.SOPInstanceUID)]
        return item(
            ContourGeometricType={1: "POINT", 2: "OPEN_PLANAR"}.get(len(points), "CLOSED_PLANAR"),
            ContourData=np.round(points, 3).ravel().tolist(),
            **({"ContourImageSequence": source} if "images" in names else {}),
        )

    first, frame = slices[0], item(FrameOfReferenceUID=slices[0].FrameOfReferenceUID)
    if "series" in names:
        series = [item(SeriesInstanceUID=first.SeriesInstanceUID)]
        frame.RTReferencedStudySequence = [item(RTReferencedSeriesSequence=series)]
    dataset = item(
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(),
        Modality="RTSTRUCT",
        StudyInstanceUID=first.StudyInstanceUID,
        ReferencedFrameOfReferenceSequence=[frame],
        StructureSetROISequence=[
            item(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID=frame.FrameOfReferenceUID)
            for n, name in enumerate(rois)
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=[contour(*one) for one in drawn])
            for n, drawn in enumerate(rois.values())
        ][::-1],
        RTROIObservationsSequence=[
            item(ReferencedROINumber=n, RTROIInterpretedType=kind) for n, kind in enumerate(types)
        ],
        **tags,
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)


def _xy(tag, row, column):
    return f"<{tag}><xCoord>{column}</xCoord><yCoord>{row}</yCoord></{tag}>"


def _on(image):
    z = f"<imageZposition>{image.ImagePositionPatient[2]} </imageZposition>"
    return f"{z}<imageSOP_UID>{image.SOPInstanceUID}</imageSOP_UID>"


def lidc_nodule(slices, box=BLOCK, hole=None):
    """As LIDC's readers drew, over the pixels next to it. An empty box is a point."""

    def rois(box, inclusion):
        (top, bottom), (left, right) = ((side.start - 1, side.stop) for side in box[1:])
        corners = dict.fromkeys([(top, left), (top, right), (bottom, right), (bottom, left)])
        edge = f"<inclusion>{inclusion}</inclusion>" + "".join(_xy("edgeMap", *c) for c in corners)
        return "".join(f"<roi>{_on(image)}{edge}</roi>" for image in slices[box[0]])

    drawn = rois(box, "TRUE") + (rois(hole, "FALSE") if hole else "")
    return f"<unblindedReadNodule><noduleID>N</noduleID>{drawn}</unblindedReadNodule>"


def lidc_non_nodule(image, row, column):
    return f"<nonNodule>{_on(image)}{_xy('locus', row, column)}</nonNodule>"


def lidc(path, slices, readers):
    uid = f"<SeriesInstanceUid>{slices[0].SeriesInstanceUID}</SeriesInstanceUid>"
    sessions = "".join(f"<readingSession>{marks}</readingSession>" for marks in readers)
    Path(path).write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<LidcReadMessage xmlns="http://www.nih.gov">'
        f"<ResponseHeader>{uid}</ResponseHeader>{sessions}</LidcReadMessage>"
    )


def voc(image, *boxes, name="A", size=SHAPE[1:]):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x.start}</xmin><ymin>{y.start}</ymin>"
        f"<xmax>{x.stop - 1}</xmax><ymax>{y.stop - 1}</ymax></bndbox></object>"
        for y, x in boxes
    )
    sides = f"<size><width>{size[1]}</width><height>{size[0]}</height></size>"
    Path(f"{image.SOPInstanceUID}.xml").write_text(f"<annotation>{sides}{objects}</annotation>")


def read(path=".", *structures, scans="."):
    return read_annotations(Path(path), ctsel.find_scans(scans), structures)


def marks(*arguments, **options):
    """The one scan that is annotated, its lesions, and the marks that are left out."""
    found = read(*arguments, **options)
    assert not found.failed
    ((scan, annotations),) = found.scans.items()
    placed = [mark for annotation in annotations for mark in annotation.place(scan)]
    return scan, [m for m in placed if m.counts], [m for m in placed if not m.counts]


def lesions(*arguments, **options):
    return marks(*arguments, **options)[1]
