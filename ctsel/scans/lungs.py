"""Where the lungs are, found without weights: large, connected, textured air inside the body."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ctsel.groups import connected
from ctsel.scans.coarse import Spacing, coarsen, grid, in_plane, read_detail
from ctsel.scans.imaging import BLACK_HU, resize
from ctsel.scans.scan import Indices, Pixels, Scan

Mask = NDArray[np.bool_]

SEARCH_MM = (2.5, 4.0, 4.0)
AERATED_HU = -350  # high enough to take in ground glass
SURELY_TISSUE_HU = -500  # in any lung window, undone as if it were the usual one
LOWEST_HU = -1024
BLANK_TOLERANCE_HU = 10
GAS_HU = -940
GAS_BELOW_LUNG_HU = 70
MIN_GAS_SHARE_OF_BOWEL = 0.2
MAX_BOWEL_AREA_MM2 = 5000
MIN_SHARE_ABOVE_GAS = 0.2  # vessels and septa lift this much of even an emphysematous lung
# Where the chest wall is out of view, much of a lung lies outside the outline of what is seen.
MIN_POCKET_SHARE_IN_BODY, MIN_LUNG_SHARE_IN_BODY = 0.12, 0.4
MAX_TISSUE_SHARE_IF_MASKED = 0.4
AIRWAY_AREA_MM2 = 700
AIRWAY_OFF_MIDLINE_MM = 22
MIN_LUNG_AREA_MM2 = 2000  # in its widest slice; sinuses and loops of bowel are smaller
MIN_CORE_SHARE = 0.15  # away from any edge; noise is all edge
MIN_SHARE_OF_LARGEST = 0.1
MIN_SHARE_TISSUED = 0.25
MIN_SHARE_OF_TRUNK = 0.08
WALL_MM, SHEET_MM = 24, 8  # under the skin; from the faces of a sheet of air
MIN_SHARE_DEEP, MIN_SHARE_THICK = 0.2, 0.3
BLOCK_VOXELS = 2**17
SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Lungs:
    """A coarse copy of a scan, with one plane for each of its slices, and the lungs in it."""

    volume: Pixels = field(repr=False)
    """int16 Hounsfield units over the whole field of view."""
    mask: Mask = field(repr=False)
    """The aerated lung: without the trachea, large vessels and solid lesions."""
    spacing_mm: Spacing
    found: bool
    masked: bool = False
    """Whether all but the lungs was blacked out already."""
    detail: Pixels | None = field(default=None, repr=False)
    """The same slices with pixels of 0.9 to 1.75 mm, or the scan's if coarser; in its own units."""

    def span(self, margin_mm: float = 10.0) -> range:
        """The slices that hold lung, and a margin; every slice if there is none."""
        holding = np.flatnonzero(self.mask.any(axis=(1, 2))).tolist()
        if not holding:
            return range(len(self.mask))
        margin = ceil(round(margin_mm / self.spacing_mm[0], 2))
        return range(max(0, holding[0] - margin), min(len(self.mask), holding[-1] + 1 + margin))

    def part(self, span: range) -> Lungs:
        """The lungs of `scan.part(span)`."""
        kept = slice(span.start, span.stop)
        detail = None if self.detail is None else self.detail[kept]
        return replace(self, volume=self.volume[kept], mask=self.mask[kept], detail=detail)


def find_lungs(scan: Scan) -> Lungs:
    """Read the scan once and find its lungs. Anything that is no chest has `found` False."""
    detail = read_detail(scan)
    volume, spacing = coarsen(detail, scan)
    stride = max(1, int(SEARCH_MM[0] / spacing[0] + 0.5))
    shape, (_, row_mm, column_mm) = grid(volume.shape, spacing, SEARCH_MM)
    small = resize(volume[::stride], *shape[1:])

    blank_hu = max(int(small.min()), BLACK_HU if scan.windowed else LOWEST_HU) + BLANK_TOLERANCE_HU
    blank = small <= blank_hu
    bright, tissue_hu = small > SURELY_TISSUE_HU, 0
    if masked := _is_lung_masked(bright, blank):
        small[blank] = 0  # a stand-in for the body
    elif scan.windowed and bright.any():  # the window's level is unknown, so the body sets it
        tissue_hu = int(np.quantile(small[bright], 0.75))  # muscle, not fat
        small -= tissue_hu
    pixel_mm2, body = row_mm * column_mm, _body(small)
    padding = np.array(blank.all(axis=0) & (not masked))
    pockets = _air_pockets(small, body, padding, pixel_mm2, column_mm)
    if not masked:
        _drop_bowel(pockets, small, body, pixel_mm2)
    lungs = _lungs_among(pockets, small, body, pixel_mm2, calibrated=not scan.windowed)

    near = _grown(lungs)
    near[:, 0] = lungs[:, 1 % len(lungs[0])]  # in the tall image, it lies below the slice before
    near = resize(near.view(np.uint8), *volume.shape[1:])
    mask = volume < tissue_hu + AERATED_HU
    for first in range(stride):
        planes = mask[first::stride]
        planes &= near.view(bool)[: len(planes)]
    if masked:
        mask &= volume > blank_hu
    found = bool(mask.any())
    return Lungs(volume, mask, spacing, found=found, masked=masked and found, detail=detail)


def _grown(mask: Mask) -> Mask:
    return in_plane(cv2.dilate, mask.view(np.uint8), SQUARE).view(bool)


def _is_lung_masked(bright: Mask, blank: Mask) -> bool:
    """Whether all but the lungs is blacked out: most is blank, and little of the rest is tissue."""
    shown = blank.size - np.count_nonzero(blank)
    tissue = np.count_nonzero(bright)
    return bool(shown < blank.size / 2 and tissue < MAX_TISSUE_SHARE_IF_MASKED * shown)


def _body(small: Pixels) -> Mask:
    """Each slice's convex hull of tissue, without the thin or small parts of table and blanket."""
    tissue = (small >= AERATED_HU).view(np.uint8)
    body = in_plane(cv2.morphologyEx, tissue, cv2.MORPH_OPEN, SQUARE)
    for plane in body:
        outlines, _ = cv2.findContours(plane, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        if outlines:
            areas = list(map(cv2.contourArea, outlines))
            least = MIN_SHARE_OF_TRUNK * max(areas)
            large = [line for line, area in zip(outlines, areas, strict=True) if area >= least]
            plane[:] = 0
            cv2.fillConvexPoly(plane, cv2.convexHull(np.concatenate(large)), 1)
    return body.view(bool)


def _air_pockets(
    small: Pixels, body: Mask, padding: Mask, pixel_mm2: float, column_mm: float
) -> Indices:
    """Number each slice's regions of air in the body, the trachea aside; 0 is the rest."""
    # Padding walls off a lung that the field of view cuts, as the chest wall would.
    air = ((small < AERATED_HU) & ~_grown(padding)).view(np.uint8)
    air[:, 0] = 0  # parts the slices of the tall image
    columns = np.arange(air.shape[-1])
    count, tall = cv2.connectedComponents(air.reshape(-1, len(columns)), connectivity=4)
    labels: NDArray[Any] = tall.ravel()

    inside = np.flatnonzero(air.view(bool) & body)
    label = labels.take(inside)
    area = np.bincount(label, minlength=count)
    # A block at a time, since NumPy copies the labels to wider integers.
    blocks = np.array_split(labels, ceil(labels.size / BLOCK_VOXELS))
    whole = sum(np.bincount(block, minlength=count) for block in blocks)
    enclosed = area >= MIN_POCKET_SHARE_IN_BODY * whole
    centre = np.bincount(label, inside % len(columns), count) / np.maximum(area, 1)
    midline = np.average(columns, weights=body.sum(axis=(0, 1), dtype=np.int32) + 1e-9)
    central = np.abs(centre - midline) * column_mm < AIRWAY_OFF_MIDLINE_MM
    airway = central & (area * pixel_mm2 < AIRWAY_AREA_MM2)
    numbers = np.where(enclosed & ~airway, np.arange(count), 0)
    for block in blocks:
        block[:] = numbers.take(block)
    return labels.reshape(small.shape)


def _drop_bowel(pockets: Indices, small: Pixels, body: Mask, pixel_mm2: float) -> None:
    """Clear small pockets of plain gas below the lungs' widest slice; the diaphragm is no seal."""
    air = (pockets > 0) & body
    widest = int(air.sum(axis=(1, 2), dtype=np.int32).argmax())
    air = air[widest:]
    if air.any():
        gas_hu = min(GAS_HU, np.median(small[widest][air[0]]) - GAS_BELOW_LUNG_HU)
        label = pockets[widest:][air]
        area, gas = np.bincount(label), np.bincount(label, small[widest:][air] < gas_hu)
        bowel = (gas > MIN_GAS_SHARE_OF_BOWEL * area) & (area * pixel_mm2 < MAX_BOWEL_AREA_MM2)
        pockets[widest:][air] = np.where(bowel[label], 0, label)


def _lungs_among(
    pockets: Indices, small: Pixels, body: Mask, pixel_mm2: float, *, calibrated: bool
) -> Mask:
    """Join pockets across slices, and keep the bodies of air that are large and not plain gas."""
    air = pockets > 0
    count = int(pockets.max()) + 1
    touching = air[:-1] & air[1:]
    group = connected(pockets[:-1][touching], pockets[1:][touching], count)

    area = np.bincount(pockets[air], minlength=count)
    size, widest = np.bincount(group, area, count), np.zeros(count, np.intp)
    np.maximum.at(widest, group, area)
    kept = widest * pixel_mm2 >= MIN_LUNG_AREA_MM2
    kept &= np.bincount(group[pockets[air & body]], minlength=count) > MIN_LUNG_SHARE_IN_BODY * size
    core = in_plane(cv2.erode, air.view(np.uint8), SQUARE).view(bool)
    owner = group[pockets[core]]
    cores, above_gas = (np.bincount(owner, ones, count) for ones in (None, small[core] > GAS_HU))
    kept &= cores > MIN_CORE_SHARE * size
    if np.count_nonzero(kept) > 1:
        kept &= ~_in_chest_wall(
            group.take(pockets[::4]), air[::4], body[::4], count, pixel_mm2**0.5
        )
    tissued = kept & (above_gas > MIN_SHARE_ABOVE_GAS * cores)
    # A window may show even lung as black.
    if calibrated or size[tissued].sum() > MIN_SHARE_TISSUED * size[kept].sum():
        kept = tissued
    kept &= size >= MIN_SHARE_OF_LARGEST * size[kept].max(initial=0)
    air[air] = kept[group][pockets[air]]
    return air


def _in_chest_wall(owners: Indices, air: Mask, body: Mask, count: int, pixel_mm: float) -> Mask:
    """Which bodies of air are thin sheets just under the skin: subcutaneous emphysema."""
    deep, thick = (
        in_plane(cv2.erode, mask.astype(np.uint8), np.ones((2 * n + 1,) * 2, np.uint8)) > 0
        for mask, n in (
            (body, int(WALL_MM / pixel_mm + 0.3)),
            (air, int(SHEET_MM / pixel_mm + 0.3)),
        )
    )
    whole, in_deep, in_thick = (
        np.bincount(owners[where], minlength=count) for where in (air, deep & air, thick)
    )
    return (in_deep < MIN_SHARE_DEEP * whole) & (in_thick < MIN_SHARE_THICK * whole)
