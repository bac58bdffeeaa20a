"""Rejoin a series whose writer or anonymiser gave its slices UIDs of their own."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

import numpy as np

from ctsel.scans.formats.dicom.acquisitions import (
    MIN_PASS_SLICES,
    is_a_volume,
)
from ctsel.scans.formats.dicom.header import Series
from ctsel.scans.formats.dicom.survey import Part
from ctsel.scans.formats.dicom.volume import normal_of

ALIKE: tuple[Callable[[Part], Hashable], ...] = (
    lambda part: part.series._replace(study="") if part.series.uid else id(part),
    lambda part: (part.folder, part.series._replace(uid="", study="")),
    lambda part: (part.folder, part.series._replace(uid="", study="", number="")),
)


def rejoined(parts: list[Part]) -> list[Part]:
    """The parts, with what varies within one row of slices blanked."""
    for key in ALIKE:
        groups = defaultdict(list)
        for part in parts:
            groups[key(part)].append(part)
        parts = [part for group in groups.values() for part in _as_one(group)]
    return parts


def _as_one(group: list[Part]) -> Iterator[Part]:
    names = {part.series for part in group}
    if len(names) == 1 or not _one_row(group):
        yield from group
        return
    series = Series(*(v[0] if len(set(v)) == 1 else "" for v in zip(*names, strict=True)))
    yield from (replace(part, series=series) for part in group)


def _one_row(group: list[Part]) -> bool:
    """Whether each slice stands alone, or all of one series UID lie evenly in one folder."""
    pieces = [(layout, frames) for part in group for layout, frames in part.frames.items()]
    if sum(len(frames) for _, frames in pieces) < MIN_PASS_SLICES:
        return False
    positions = np.concatenate([frames["position"] for _, frames in pieces])
    if len(positions) == len(pieces):
        return len(np.unique(positions, axis=0)) == len(positions)
    steps = np.diff(np.sort(positions @ normal_of(pieces[0][0])))
    together = len({(part.folder, part.series.uid) for part in group}) == 1
    return together and is_a_volume(steps)
