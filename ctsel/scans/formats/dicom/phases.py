"""Labels for phases and repeats, from whichever standard tag tells them apart."""

from collections.abc import Iterator

import numpy as np

from ctsel.scans.formats.dicom.acquisitions import (
    SAME_PLACE_MM,
    Labels,
    is_a_volume,
    passes,
)
from ctsel.scans.geometry import Matrix

TIMES = (
    *("TriggerTime", "NominalCardiacTriggerDelayTime", "FrameAcquisitionDateTime"),
    *("AcquisitionDateTime", "AcquisitionTime", "FrameReferenceDateTime", "ContentTime"),
)


def phase_labels(depth: Matrix, tags: list[dict[str, str]]) -> Iterator[Labels]:
    """Each labelling that parts the frames into evenly spaced volumes. `depth` ascends."""
    place = np.concatenate([[0], np.cumsum(np.diff(depth) >= SAME_PLACE_MM)])
    phases = np.bincount(place).max()
    for labels in _labellings(depth, place, tags):
        steps = [np.diff(depth[labels == label]) for label in np.unique(labels)]
        if phases in (1, len(steps)) and all(map(is_a_volume, steps)):
            yield labels


def _labellings(depth: Matrix, place: Labels, tags: list[dict[str, str]]) -> Iterator[Labels]:
    # Two slices at one place often differ in their instance number by chance alone.
    keywords = sorted({keyword for frame in tags for keyword in frame} - {"InstanceNumber"})
    ranks = {keyword: _ranks([frame.get(keyword, "") for frame in tags]) for keyword in keywords}
    yield from ranks.values()
    for times in (ranks[keyword] for keyword in TIMES if keyword in ranks):
        yield passes(depth, times)
        if len(set(zip(place, times, strict=True))) == len(depth):  # first, second... at each place
            turn = np.empty(len(depth), int)
            turn[np.lexsort((times, place))] = np.arange(len(depth)) - np.searchsorted(place, place)
            if not np.ptp(np.bincount(turn)):
                yield turn


def _ranks(values: list[str]) -> Labels:
    try:
        return np.unique([float(value) for value in values], return_inverse=True)[1]
    except ValueError:
        return np.unique(values, return_inverse=True)[1]
