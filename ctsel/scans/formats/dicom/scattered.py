"""Rejoin a series whose writer or anonymiser changed its UIDs or names from slice to slice."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from ctsel.scans.formats.dicom.acquisitions import MIN_PASS_SLICES, is_a_volume
from ctsel.scans.formats.dicom.header import Series
from ctsel.scans.formats.dicom.survey import Part
from ctsel.scans.formats.dicom.volume import normal_of
from ctsel.scans.geometry import Matrix

ALIKE: tuple[Callable[[Part], Hashable], ...] = (
    lambda part: (part.series.uid or id(part), part.series.patient, part.folder),
    lambda part: (part.series.uid or id(part), part.series.patient),
    lambda part: (part.series.uid or id(part), part.folder),
    lambda part: (part.folder, part.series._replace(uid="", study="", person="")),
    lambda part: (part.folder, part.series._replace(uid="", study="", person="", number="")),
)


def rejoined(parts: list[Part]) -> list[Part]:
    """The parts, with what varies within one series blanked."""
    for key in ALIKE:
        groups = defaultdict(list)
        for part in parts:
            groups[key(part)].append(part)
        parts = [part for group in groups.values() for part in _as_one(group)]
    return parts


def _as_one(group: list[Part]) -> list[Part]:
    pieces = defaultdict(list)
    for part in group:
        pieces[part.series._replace(number="", description="", scanner="")].append(part)
    if len(pieces) == 1:
        return group
    names = zip(*(part.series for part in group), strict=True)
    shared = Series(*(values[0] if len(set(values)) == 1 else "" for values in names))
    if not _belong_together(list(pieces.values()), shared):
        return group
    return [replace(part, series=shared) for part in group]


def _belong_together(pieces: list[list[Part]], shared: Series) -> bool:
    depths = list(map(_depths, pieces))
    every = np.sort(np.concatenate(depths))
    places = np.unique(every)
    sizes = list(map(len, depths))
    if sizes.count(1) > len(sizes) / 2 and max(sizes) < MIN_PASS_SLICES:
        # With no UID in common, only their even spacing says that single slices are one scan.
        anchored = (shared.uid or shared.study) and len(places) >= MIN_PASS_SLICES
        return bool(anchored or is_a_volume(np.diff(places)))
    if not (shared.uid and is_a_volume(np.diff(every))):
        return False
    # A name may be corrected half-way, but studies that each are a volume are two exams.
    whole = all(is_a_volume(np.diff(depth)) for depth in depths)
    one_patient = len({parts[0].series.patient for parts in pieces}) == 1
    one_folder = len({part.folder for parts in pieces for part in parts}) == 1
    return one_patient and one_folder and bool(shared.study or not whole)


def _depths(parts: list[Part]) -> Matrix:
    """The distinct places of these slices along their normal, ascending."""
    along = (f["position"] @ normal_of(layout) for p in parts for layout, f in p.frames.items())
    return np.unique(np.concatenate([[], *along]).round(2))
