"""DICOM RT structure sets (PS3.3, C.8.8.5, 6 and 8)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from pydicom.dataset import Dataset

from ctsel.annotations.contours import Contour
from ctsel.annotations.formats.dicom import images, items, shown, words
from ctsel.annotations.roles import Role, agreed, chosen, fitting, role_of
from ctsel.annotations.structures import Reference, Structure

TARGETS = {"GTV", "CTV", "PTV"}
OTHER_TYPES = {
    *("CTV", "PTV", "EXTERNAL", "TREATED_VOLUME", "IRRAD_VOLUME", "BOLUS", "AVOIDANCE", "OAR"),
    *("MARKER", "REGISTRATION", "ISOCENTER", "CONTRAST_AGENT", "CAVITY", "SUPPORT", "FIXATION"),
    *("DOSE_REGION", "CONTROL", "DOSE_MEASUREMENT", "DEVICE", "BRACHY_CHANNEL"),
    *("BRACHY_ACCESSORY", "BRACHY_SRC_APP", "BRACHY_CHNL_SHLD"),
}


def read_rtstruct(dataset: Dataset, wanted: Sequence[str]) -> Iterator[Structure]:
    drawn: dict[int, list[Dataset]] = defaultdict(list)
    for roi in dataset.ROIContourSequence:
        drawn[roi.ReferencedROINumber] += items(roi, "ContourSequence")
    observations = items(dataset, "RTROIObservationsSequence")
    observed = {one.ReferencedROINumber: one for one in observations}
    tells_targets = bool(TARGETS.intersection(words(observations, "RTROIInterpretedType")))
    for roi in dataset.StructureSetROISequence:
        name, number = str(roi.get("ROIName") or ""), roi.ROINumber
        role = _role(name, observed.get(number, Dataset()), tells_targets=tells_targets)
        label = shown(name, dataset) or f"ROI {number}"
        picked_by = fitting([name, label], wanted)
        role = chosen(role, picked_by, wanted)
        parts = [] if role == "other" else [one for one in drawn[number] if "ContourData" in one]
        yield Structure(
            name=label,
            role=role,
            picked_by=picked_by,
            reference=_reference(dataset, roi.get("ReferencedFrameOfReferenceUID", ""), parts),
            contours=[contour for contour in map(_contour, parts) if len(contour.points)],
        )


def _role(name: str, observation: Dataset, *, tells_targets: bool) -> Role:
    kind = str(observation.get("RTROIInterpretedType") or "").upper()
    codes = words(items(observation, "RTROIIdentificationCodeSequence"), "CodeMeaning")
    typed: Role | None = "lesion" if kind == "GTV" else "other" if kind in OTHER_TYPES else None
    named, coded = role_of(name), typed or role_of(" ".join(codes))
    # Some planning systems call everything an organ, the tumour too.
    if kind == "ORGAN" and tells_targets and not (named or coded):
        return "other"
    return agreed(named, coded)


def _contour(item: Dataset) -> Contour:
    raw = (item.get_item("ContourData").value or b"").strip(b"\0 ")  # pydicom's numbers are slow
    points = np.array(raw.split(b"\\") if raw else [], float).reshape(-1, 3)
    if not np.isfinite(points).all():
        raise ValueError("a contour holds a number that is not finite")
    return Contour(points, not item.get("ContourGeometricType", "").startswith(("OPEN", "POINT")))


def _reference(dataset: Dataset, frame_of_reference: str, parts: list[Dataset]) -> Reference:
    frames = items(dataset, "ReferencedFrameOfReferenceSequence")
    frames = [
        one for one in frames if one.get("FrameOfReferenceUID") == frame_of_reference
    ] or frames
    path = ("RTReferencedStudySequence", "RTReferencedSeriesSequence")
    series = [one for frame in frames for one in items(frame, *path)]
    own, every = (
        (image for one in level for image in items(one, "ContourImageSequence"))
        for level in (parts, series)
    )
    return Reference(
        images(own) or images(every if parts else ()),
        frozenset(words(series, "SeriesInstanceUID")),
        frame_of_reference,
        dataset.get("StudyInstanceUID", ""),
    )
