"""A scan's structures to its lesions: several outlines of one lesion count once."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

import numpy as np

from ctsel.annotations.contours import enclosed
from ctsel.annotations.frames import covered
from ctsel.annotations.grid import Grid, Voxels, pieces
from ctsel.annotations.lesions import UNSIZED_MM, Ball, KnownLesion, outlined
from ctsel.annotations.structures import Structure
from ctsel.errors import ScanError
from ctsel.scans.scan import Scan

LEAST_MM = 3.0  # a smaller crumb of a structure is no lesion, and nearer marks are of one
SHARED = 0.25  # of the smaller outline: two that share more are of one lesion


class Region:
    """One connected outline, on the scan's grid."""

    def __init__(self, structure: Structure, voxels: Voxels, scan: Scan, grid: Grid) -> None:
        self.structure, self.reader = structure, (structure.file, structure.reader)
        self.lesion = outlined(structure.name, structure.kind, voxels, scan)
        self.is_point = _is_points(structure)
        self.numbers = grid.numbers(voxels)
        self.middle_mm = grid.points_mm(voxels).mean(axis=0)
        self.radius_mm = float(np.cbrt(len(voxels) * grid.spacing_mm.prod() * 3 / (4 * np.pi)))
        self.diameter_mm = self.lesion.diameter_mm or 0.0


@dataclass(frozen=True)
class Outlines:
    """All that was marked in one scan, not yet placed in it."""

    structures: Sequence[Structure]

    def place(self, scan: Scan) -> list[KnownLesion]:
        grid, regions, others = Grid(scan), [], []
        for structure in self.structures:
            if structure.role == "neither" and _is_points(structure):
                points = [contour.points[0].tolist() for contour in structure.contours]
                others += [Ball(tuple(point), UNSIZED_MM / 2).left_out() for point in points]
                continue
            own = list(_regions(structure, scan, grid))
            largest = max(own, key=lambda region: len(region.numbers), default=None)
            for region in own:
                is_crumb = region.diameter_mm < LEAST_MM and not (
                    region is largest or region.is_point
                )
                if structure.role == "lesion" and not is_crumb:
                    regions.append(region)
                else:
                    others.append(replace(region.lesion, counts=False))
        groups = _groups(regions)
        lesions = [
            replace(_agreed(group), counts=False) if _is_spill(group, groups) else _agreed(group)
            for group in groups
        ]
        lesions.sort(key=lambda lesion: lesion.slices.start)
        return [*_numbered(lesions), *others]


def _is_points(structure: Structure) -> bool:
    return not structure.frames and all(len(one.points) == 1 for one in structure.contours)


def _regions(structure: Structure, scan: Scan, grid: Grid) -> Iterator[Region]:
    frames, contours = structure.frames, structure.contours
    voxels = covered(frames, grid) if frames else enclosed(contours, grid)
    if len(voxels):
        for part in [voxels] if structure.is_one_lesion else pieces(voxels):
            yield Region(structure, part, scan, grid)
    elif structure.role == "lesion":
        raise ScanError(
            f"{structure.name!r} of {structure.file} lies outside it. Give the whole scan, or "
            "choose other structures with --structure."
        )


def _groups(regions: list[Region]) -> list[list[Region]]:
    """The nearest join first. What one reader kept apart stays apart, unless it overlaps."""
    group_of = {region: [region] for region in regions}
    for a, b in sorted(combinations(regions, 2), key=lambda pair: _apart_mm(*pair)):
        apart_mm = _apart_mm(a, b)
        one, other = group_of[a], group_of[b]
        if one is other or apart_mm > a.diameter_mm + b.diameter_mm + LEAST_MM:
            continue
        radii = a.radius_mm, b.radius_mm
        is_panel = a.structure.quorum and b.structure.quorum
        is_near = apart_mm < (sum(radii) if is_panel else max(*radii, LEAST_MM))  # sum: LUNA16's
        if (is_near and not _told_apart(one, other)) or (not is_panel and _overlap(a, b)):
            one += other
            group_of.update(dict.fromkeys(other, one))
    return list({id(group): group for group in group_of.values()}.values())


def _told_apart(one: list[Region], other: list[Region]) -> bool:
    return any(a.reader == b.reader and a.structure is not b.structure for a in one for b in other)


def _overlap(a: Region, b: Region) -> bool:
    shared = np.intersect1d(a.numbers, b.numbers, assume_unique=True)
    return len(shared) > SHARED * min(len(a.numbers), len(b.numbers))


def _is_spill(group: list[Region], groups: list[list[Region]]) -> bool:
    """Whether these are only islands beside a larger lesion, which most of its outlines lack."""
    own = {region.structure for region in group}

    def is_island(region: Region) -> bool:
        return any(
            len(main.numbers) > len(region.numbers)
            and _apart_mm(main, region) < main.diameter_mm + region.diameter_mm
            and len({one.structure for one in other}) >= 2 * len(own)
            for other in groups
            for main in other
            if main.structure is region.structure
        )

    return all(map(is_island, group))


def _apart_mm(a: Region, b: Region) -> float:
    return math.dist(a.middle_mm, b.middle_mm)


def _agreed(group: list[Region]) -> KnownLesion:
    """Every slice that anyone marked, with the mean of their centres and of their diameters."""
    # LIDC's SEGs repeat its XML, which alone says who read the scan.
    group = [region for region in group if region.structure.quorum] or group
    group = [region for region in group if not region.is_point] or group
    first, middle_mm = group[0], tuple(np.mean([one.middle_mm for one in group], axis=0).tolist())
    if first.is_point:
        return replace(
            first.lesion, diameter_mm=None, outline=None, ball=Ball(middle_mm, UNSIZED_MM / 2)
        )
    largest = {
        one.structure: one for one in sorted(group, key=lambda one: one.diameter_mm)
    }.values()
    diameter_mm = fmean(one.diameter_mm for one in largest)
    votes = Counter(file for file, _ in {region.reader for region in group})
    if max(votes.values()) < first.structure.quorum:
        return Ball(middle_mm, diameter_mm / 2).left_out()
    typical = min(largest, key=lambda one: abs(one.diameter_mm - diameter_mm))
    row, column = np.mean([one.lesion.centre or () for one in largest], axis=0).tolist()
    spans = [region.lesion.slices for region in group]
    slices = range(min(span.start for span in spans), max(span.stop for span in spans))
    return replace(typical.lesion, diameter_mm=diameter_mm, slices=slices, centre=(row, column))


def _numbered(lesions: list[KnownLesion]) -> Iterator[KnownLesion]:
    names = Counter(lesion.name for lesion in lesions if lesion.counts)
    seen: dict[str, int] = defaultdict(int)
    for lesion in lesions:
        seen[lesion.name] += 1
        is_shared = lesion.counts and names[lesion.name] > 1
        yield replace(lesion, name=f"{lesion.name}.{seen[lesion.name]}") if is_shared else lesion
