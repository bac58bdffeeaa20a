"""DICOM segmentations: binary, fractional and label maps (PS3.3, C.8.20)."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.pixels import pixel_array

from ctsel.annotations.formats.dicom import images, items, shown, words
from ctsel.annotations.frames import Frame
from ctsel.annotations.roles import Hint, Role, agreed, chosen, fitting, role_of
from ctsel.annotations.structures import Reference, Structure
from ctsel.scans.formats.dicom.acquisitions import SAME_PLACE_MM
from ctsel.scans.limits import check_shape

# Anatomical structure, physical object and spatial concept, in SNOMED CT and RT (PS3.16, CID 7150).
OTHER_CATEGORIES = {
    *("91723000", "123037004", "T-D000A", "T-D0005"),
    *("260787004", "A-00004", "309825002", "R-42018"),
}


def read_seg(dataset: Dataset, wanted: Sequence[str]) -> Iterator[Structure]:
    is_ctsels = dataset.get("Manufacturer") == "ctsel"
    segments = {int(segment.SegmentNumber): segment for segment in dataset.SegmentSequence}
    labels = {n: str(one.get("SegmentLabel") or "") for n, one in segments.items()}
    names = {n: shown(label, dataset) or f"segment {n}" for n, label in labels.items()}
    # Many segments share a type, so it is looked at only for what no label fits.
    rest = [one for one in wanted if not fitting([*labels.values(), *names.values()], [one])]
    picked_by = {
        n: fitting([labels[n], names[n]], wanted) + fitting([_description(one), _type(one)], rest)
        for n, one in segments.items()
    }
    roles = {
        n: chosen("lesion" if is_ctsels else _role(labels[n], one), picked_by[n], wanted)
        for n, one in segments.items()
    }
    frames = _frames(dataset, {number for number in roles if roles[number] != "other"})
    series = items(dataset, "ReferencedSeriesSequence")
    sources = ("PerFrameFunctionalGroupsSequence", "DerivationImageSequence", "SourceImageSequence")
    reference = Reference(
        images(items(dataset, *sources))
        or images(items(dataset, "ReferencedSeriesSequence", "ReferencedInstanceSequence")),
        frozenset(words(series, "SeriesInstanceUID")),
        dataset.get("FrameOfReferenceUID", ""),
        dataset.get("StudyInstanceUID", ""),
    )
    for number, segment in segments.items():
        yield Structure(
            name=names[number],
            role=roles[number],
            picked_by=picked_by[number],
            reference=reference,
            frames=frames[number],
            kind=shown(_type(segment), dataset).casefold() if _coded(segment) == "lesion" else "",
            is_one_lesion=is_ctsels,
            is_ctsels=is_ctsels,
        )


def _role(label: str, segment: Dataset) -> Role:
    # Converters label a segment by its type, and keep the ROI's name as its description.
    name = _description(segment)
    is_converted = label.casefold() in ("", _type(segment).casefold()) and len(name.split()) < 3
    return agreed((role_of(name) if is_converted else None) or role_of(label), _coded(segment))


def _description(segment: Dataset) -> str:
    return str(segment.get("SegmentDescription") or "")


def _type(segment: Dataset) -> str:
    return " ".join(words(items(segment, "SegmentedPropertyTypeCodeSequence"), "CodeMeaning"))


def _coded(segment: Dataset) -> Hint:
    role = role_of(_type(segment))
    if role == "lesion":  # but perhaps the liver's
        regions = words(items(segment, "AnatomicRegionSequence"), "CodeMeaning")
        return role_of(" ".join([_type(segment), *regions]))
    categories = words(items(segment, "SegmentedPropertyCategoryCodeSequence"), "CodeValue")
    return role or ("other" if OTHER_CATEGORIES.intersection(categories) else None)


def _frames(dataset: Dataset, numbers: Collection[int]) -> dict[int, list[Frame]]:
    """The frames of these segments, cut down to what they mark."""
    found: dict[int, list[Frame]] = defaultdict(list)
    groups = dataset.PerFrameFunctionalGroupsSequence
    if not (numbers and groups):
        return found
    check_shape((1, dataset.Rows, dataset.Columns))
    if len(groups) != int(dataset.get("NumberOfFrames") or 1):
        raise ValueError("it does not describe each of its frames")
    shared = items(dataset, "SharedFunctionalGroupsSequence")

    def stated(group: Dataset, macro: str) -> Dataset:
        if not (given := [item for one in (group, *shared) for item in items(one, macro)]):
            raise ValueError(f"its frames have no {macro}")
        return given[0]

    origins = np.array([stated(g, "PlanePositionSequence").ImagePositionPatient for g in groups])
    is_label_map = dataset.get("SegmentationType") == "LABELMAP"
    least = (dataset.get("MaximumFractionalValue") or 1) / 2
    for index, (group, origin) in enumerate(zip(groups, origins, strict=True)):
        if is_label_map:
            pixels = _pixels(dataset, index)
            masks = {n: pixels == n for n in numbers}
        else:
            number = stated(group, "SegmentIdentificationSequence").ReferencedSegmentNumber
            masks = {number: _pixels(dataset, index) >= least} if number in numbers else {}
        for number, mask in masks.items():
            if not (rows := np.flatnonzero(mask.any(axis=1))).size:
                continue
            columns = np.flatnonzero(mask.any(axis=0))
            measures = stated(group, "PixelMeasuresSequence")
            directions = stated(group, "PlaneOrientationSequence").ImageOrientationPatient
            units = np.reshape(directions, (2, 3))[::-1]
            steps = units * np.reshape(measures.PixelSpacing, (2, 1))
            cut = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
            thickness_mm = _thickness_mm(measures, origins @ np.cross(*units))
            found[number].append(
                Frame(cut, origin + [rows[0], columns[0]] @ steps, steps, thickness_mm)
            )
    return found


def _thickness_mm(measures: Dataset, depths_mm: NDArray[np.float64]) -> float:
    """The step between frames. Empty ones are left out, and slices may be thicker than the step."""
    steps = np.diff(np.sort(depths_mm))
    least = float(steps[steps > SAME_PLACE_MM].min(initial=np.inf))
    if spacing := abs(measures.get("SpacingBetweenSlices") or 0):
        return min(least, spacing)
    return least if least <= (measures.get("SliceThickness") or 0) + SAME_PLACE_MM else 0.0


def _pixels(dataset: Dataset, index: int) -> NDArray[np.uint8]:
    if dataset.BitsAllocated != 1 or dataset["PixelData"].is_undefined_length:
        return pixel_array(dataset, index=index, raw=True)
    # Frames of single bits follow each other inside a byte, but some writers pad each one.
    size, n = dataset.Rows * dataset.Columns, len(dataset.PerFrameFunctionalGroupsSequence)
    padded, bits = size + -size % 8, 8 * len(dataset.PixelData)
    start, skip = divmod(index * (padded if bits >= max(n * padded, n * size + 16) else size), 8)
    packed = np.frombuffer(dataset.PixelData, np.uint8, (skip + size + 7) // 8, start)
    return np.unpackbits(packed, bitorder="little")[skip : skip + size].reshape(dataset.Rows, -1)
