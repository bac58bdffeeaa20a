"""The findings as a DICOM Segmentation: one segment each, on the scan's own images."""

from collections import defaultdict
from collections.abc import Iterable
from importlib.metadata import version

import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import CTImageStorage
from pydicom.valuerep import format_number_as_ds

from ctsel.exports.dicom.images import Image, Images
from ctsel.exports.dicom.source_header import made_by_ctsel, uid_of
from ctsel.exports.screened import RESEARCH, Screened
from ctsel.extension.measures import MASS_FROM_MM
from ctsel.scans.formats.dicom.volume import normal_of
from ctsel.store.rows import Finding
from ctsel.store.wording import described, likelihood, measured

SERIES_NUMBER = 9902
AMBER = (77.0, 19.0, 81.0)  # CIELab, as in the report


def type_of(finding: Finding) -> Code:
    if finding["kind"] != "consolidation" and finding["diameter_mm"] < MASS_FROM_MM:
        return codes.SCT.Nodule
    return codes.SCT.Mass if finding["kind"] == "solid" else codes.SCT.Lesion


def segmentation(screened: Screened, images: Images, header: Dataset) -> Dataset:
    labels = images.orientation.unturned(screened.labels)
    planes = np.flatnonzero(labels.any(axis=(1, 2))).tolist()
    made = highdicom.seg.Segmentation(
        _stand_ins(images, planes, header),
        labels[planes],
        "BINARY",
        [_segment(number, finding, screened.id) for number, finding in screened.findings.items()],
        content_label="CTSEL_RESEARCH",
        content_description=RESEARCH,
        **made_by_ctsel("findings", SERIES_NUMBER, screened.id),
    )
    groups = made.PerFrameFunctionalGroupsSequence
    sources = [group.DerivationImageSequence[0].SourceImageSequence[0] for group in groups]
    meant = [images[int(source.ReferencedSOPInstanceUID.split(".")[-1])] for source in sources]
    for source, image in zip(sources, meant, strict=True):
        source.update(_reference(image))
        if image.frame:
            source.ReferencedFrameNumber = image.frame
    _list_sources(made, [images[plane] for plane in planes])
    return made


def _segment(number: int, finding: Finding, identity: str) -> highdicom.seg.SegmentDescription:
    segment = highdicom.seg.SegmentDescription(
        number,
        f"Finding {number}: {measured(finding)}, {likelihood(finding)}",
        codes.SCT.MorphologicallyAbnormalStructure,
        type_of(finding),
        "AUTOMATIC",
        highdicom.AlgorithmIdentificationSequence(
            "ctsel", codes.DCM.ArtificialIntelligence, version("ctsel")
        ),
        tracking_uid=uid_of(f"finding {number} {identity}"),
        tracking_id=f"Finding {number}",
        anatomic_regions=[codes.SCT.Lung],
    )
    segment.SegmentDescription = f"{described(finding)}. {RESEARCH}"
    segment.RecommendedDisplayCIELabValue = list(highdicom.color.CIELabColor(*AMBER).value)
    return segment


def _stand_ins(images: Images, planes: list[int], header: Dataset) -> list[Dataset]:
    """Each plane as one plain CT image, whose UID ends in its number.

    highdicom refuses what ctsel reads well: slices whose orientations differ in the last digit,
    a missing thickness or frame of reference, and any part or several of multi-frame files.
    """
    frames = images.source.frames
    layout = images.source.pieces[frames[0]["piece"]].layout
    steps = np.diff(frames["position"] @ normal_of(layout))
    step = np.median(steps) if len(steps) else layout.thickness_mm or 1
    shared = Dataset()
    shared.SOPClassUID, shared.Modality = CTImageStorage, "CT"
    shared.StudyInstanceUID = header.StudyInstanceUID
    shared.SeriesInstanceUID = header.SeriesInstanceUID
    shared.FrameOfReferenceUID = header.get("FrameOfReferenceUID") or uid_of(images.source.key())
    shared.LossyImageCompression = "01" if header.get("LossyImageCompression") == "01" else "00"
    shared.Rows, shared.Columns = layout.encoding.rows, layout.encoding.columns
    shared.ImageOrientationPatient = _decimals(layout.orientation)
    shared.PixelSpacing = _decimals(layout.spacing_mm)
    thickness = layout.thickness_mm or step
    shared.SliceThickness, shared.SpacingBetweenSlices = _decimals([thickness, step])
    stand_ins: list[Dataset] = []
    for plane in planes:
        own = Dataset()
        own.SOPInstanceUID = f"2.25.{plane}"
        own.ImagePositionPatient = _decimals(frames[plane]["position"])
        stand_ins.append(Dataset({**({} if stand_ins else header), **shared, **own}))
    return stand_ins


def _decimals(numbers: Iterable[float]) -> list[str]:
    return [format_number_as_ds(round(float(number), 10)) for number in numbers]


def _reference(image: Image) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = image.header.SOPClassUID
    reference.ReferencedSOPInstanceUID = image.header.SOPInstanceUID
    return reference


def _list_sources(made: Dataset, sources: list[Image]) -> None:
    """The true images in place of their stand-ins, by study and series."""
    studies: dict[str, dict[str, list[Dataset]]] = defaultdict(lambda: defaultdict(list))
    for image in {image.header.SOPInstanceUID: image for image in sources}.values():
        header = image.header
        studies[header.StudyInstanceUID][header.SeriesInstanceUID].append(_reference(image))
    del made.SourceImageSequence, made.ReferencedSeriesSequence
    for study, series in studies.items():
        holder = made
        if study != made.StudyInstanceUID:
            holder = Dataset()
            holder.StudyInstanceUID = study
            others = made.setdefault("StudiesContainingOtherReferencedInstancesSequence", [])
            others.value.append(holder)
        holder.ReferencedSeriesSequence = [Dataset() for _ in series]
        for item, uid in zip(holder.ReferencedSeriesSequence, series, strict=True):
            item.SeriesInstanceUID, item.ReferencedInstanceSequence = uid, series[uid]
