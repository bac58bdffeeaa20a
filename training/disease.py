"""Nodules, masses and diffuse disease for the networks to learn from; and scars to pass over."""

from collections.abc import Sequence

import cv2
import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.coarse import in_plane
from ctsel.scans.implant import Floats, Kind, lobulated
from ctsel.synthetic.transplant import OFF_WALL, Box, Nodule, box_around, has_room, offsets_mm
from training.canvas import Canvas, Planted

# A place of the kind "solid" lies on a vessel in four cases of ten; one of "ground-glass" is free.
NODULE_SITES = {
    "ground-glass": 0.3,
    "solid": 0.33,
    "pleural": 0.22,
    "hilar": 0.08,
    "diaphragmatic": 0.07,
}
MASS_SITES = {"solid": 0.2, "pleural": 0.4, "hilar": 0.32, "diaphragmatic": 0.08}
MIN_VISIBLE_HU = 80


def free_place(canvas: Canvas, sites: dict[str, float], diameter: float) -> Floats | None:
    """A centre that keeps clear of the other lesions, if one turns up."""
    off_wall = OFF_WALL if diameter < 15 else (0.1, 1.0)
    for _ in range(4):
        kind = canvas.rng.choice(list(sites), p=list(sites.values()))
        try:
            centre = canvas.sites.draw(kind, min(diameter / 2, 32), canvas.rng, off_wall)
        except ScanError:
            return None
        voxel = tuple(
            np.minimum(centre / canvas.spacing, np.subtract(canvas.hu.shape, 1)).astype(int)
        )
        if not (canvas.doubtful[voxel] or canvas.diffuse[voxel]) and all(
            np.linalg.norm(centre - other.centre_mm) > 0.55 * (diameter + other.diameter_mm) + 5
            for other in canvas.lesions
        ):
            return centre
    return None


def add_transplant(canvas: Canvas, donors: Sequence[Nodule], diameter: float | None = None) -> None:
    """A real nodule, at about its own size or at the one given."""
    nodule = donors[canvas.rng.integers(len(donors))]
    scale = diameter / nodule.diameter_mm if diameter else canvas.between(0.8, 1.3)
    diameter = scale * nodule.diameter_mm
    centre = free_place(canvas, MASS_SITES if diameter > 30 else NODULE_SITES, diameter)
    if centre is None:
        return
    box, share, mask = nodule.laid(centre, canvas.spacing, canvas.hu.shape, scale, canvas.rng)
    kind = nodule.kind
    if kind == "solid" and scale > 1.4:  # enlarged, its edge would be too soft
        share = np.clip((share - 0.45) * min(scale / 1.2, 2.5) + 0.5, 0, 1)
    if kind == "solid" and diameter > 6 and canvas.chance(0.1):
        share, kind = np.minimum(share, 1) * canvas.rng.uniform(0.15, 0.45), "ground-glass"
    _plant(canvas, box, share * canvas.rng.uniform(0.92, 1.08), mask, diameter, kind)


def add_drawn(canvas: Canvas, diameter: float) -> None:
    """A lobulated nodule or mass, perhaps with spikes, a cavity or a halo."""
    rng, radius = canvas.rng, diameter / 2
    centre = free_place(canvas, MASS_SITES if diameter > 30 else NODULE_SITES, diameter)
    if centre is None:
        return
    box = box_around(centre, 1.45 * radius + 3, canvas.spacing, canvas.hu.shape)
    offsets = np.stack(np.broadcast_arrays(*offsets_mm(box, centre, canvas.spacing)), axis=-1)
    kind: Kind = "ground-glass" if 6 < diameter < 35 and canvas.chance(0.25) else "solid"
    if diameter < 25:
        mask = share = lobulated(offsets, radius, canvas.spacing[0], kind != "solid", rng)
    else:
        shape = offsets.shape[:3]
        axes = np.linalg.qr(rng.standard_normal((3, 3))).Q / rng.uniform(0.65, 1.1, 3)
        depth = radius - np.linalg.norm(offsets @ axes.astype(np.float32), axis=-1)
        depth += radius * rng.uniform(0.03, 0.2) * canvas.clouds(0.7 * radius, shape)
        fine = canvas.clouds(canvas.between(3, 8), shape)
        mask = share = np.clip(0.5 + (depth + canvas.between(0.3, 3.5) * fine) / 2.5, 0, 1)
        if canvas.chance(0.4):
            halo = np.clip(1 + (depth + 2 * fine) / (rng.uniform(0.15, 0.4) * radius), 0, 1)
            share = np.maximum(share, halo * rng.uniform(0.15, 0.5))
            canvas.doubtful[box] |= (halo > 0.3) & (mask < 0.5) & canvas.lung[box]
        if canvas.chance(0.15):
            hollow = depth + 3 * canvas.clouds(12, shape) - rng.uniform(0.35, 0.8) * radius
            share = share * np.clip(0.5 - hollow / 2.5, 0, 1)
    if kind == "ground-glass":
        share = share * rng.uniform(0.12, 0.5) * (1 + 0.25 * canvas.clouds(5, share.shape))
        if canvas.chance(0.4):
            share, kind = (
                np.maximum(share, lobulated(offsets, radius / 2.2, 2, False, rng)),
                "part-solid",
            )
    _plant(canvas, box, share, mask, None, kind)


def _plant(
    canvas: Canvas, box: Box, share: Floats, mask: Floats, diameter: float | None, kind: Kind
) -> None:
    rng, allowed = canvas.rng, canvas.reach[box]
    large = mask.sum() * canvas.spacing.prod() > 4000
    if large and canvas.chance(0.5):  # it grows into the fat beside the lung
        grown = in_plane(cv2.dilate, allowed.view(np.uint8), np.ones((rng.integers(3, 12),) * 2))
        allowed = allowed | (grown > 0) & (canvas.hu[box] > -200) & (canvas.hu[box] < 90)
    mask, before = mask * allowed, canvas.hu[box].copy()
    if mask.max() < 0.15 or not (large or has_room(before - 120, mask)):
        return
    mask = np.minimum(mask / min(1, 1.25 * mask.max()), 1)
    if large:
        tissue = rng.uniform(10, 70) + rng.uniform(0, 14) * canvas.clouds(15, share.shape)
        canvas.fill(box, np.clip(share, 0, 1) * allowed, tissue, canvas.lung[box])
    else:
        canvas.hu[box] += share * allowed * np.maximum(rng.uniform(0, 60) - before, 0)
    if (canvas.hu[box] - before).max() < MIN_VISIBLE_HU:
        canvas.hu[box] = before
        return
    np.maximum(canvas.focal[box], mask, out=canvas.focal[box])
    inside = mask >= 0.5
    if diameter is None or large:
        widest = inside[inside.sum(axis=(1, 2)).argmax()]
        _, radius = cv2.minEnclosingCircle(np.argwhere(widest).astype(np.float32))
        diameter = (2 * radius + 1) * canvas.spacing[1:].mean()
    middle = np.average(np.argwhere(inside), axis=0, weights=mask[inside])
    centre = (middle + [s.start for s in box] + 0.5) * canvas.spacing
    canvas.lesions.append(Planted(centre, diameter, kind))


def add_scar(canvas: Canvas) -> None:
    """A thin band or strand, as most older lungs have."""
    rng, length = canvas.rng, canvas.between(10, 28)
    centre = free_place(canvas, NODULE_SITES, length)
    if centre is None:
        return
    box = box_around(centre, length + 2, canvas.spacing, canvas.hu.shape)
    offsets = np.stack(np.broadcast_arrays(*offsets_mm(box, centre, canvas.spacing)), axis=-1)
    axes = np.linalg.qr(rng.standard_normal((3, 3))).Q.astype(np.float32)
    along, wide, thin = np.moveaxis(offsets @ axes, -1, 0)
    thin = thin + along**2 / length * rng.uniform(0, 0.4)
    blur = np.abs(axes.T) @ canvas.spacing * 0.45  # a voxel's width along each of its axes
    width = max(blur[1], canvas.between(1, 9))
    share = np.exp(-((along / length * 1.3) ** 4) - (wide / width) ** 2 - (thin / blur[2]) ** 2)
    share *= min(1, rng.uniform(0.3, 1.1) / blur[2]) * canvas.reach[box]
    canvas.hu[box] += share * np.maximum(-canvas.hu[box], 0)


def add_diffuse(canvas: Canvas) -> None:
    """Pneumonia: patches or lobes of ground glass and consolidation, often at the pleura."""
    rng, shape = canvas.rng, canvas.hu.shape
    voxels = np.flatnonzero(canvas.reach)
    z, y, x = (
        ((index - index.mean()) * step).astype(np.float32)
        for index, step in zip(np.unravel_index(voxels, shape), canvas.spacing, strict=True)
    )

    def clouds(low_mm: float, high_mm: float) -> Floats:
        return canvas.clouds(canvas.between(low_mm, high_mm)).take(voxels)

    depth = in_plane(cv2.distanceTransform, canvas.lung.view(np.uint8), cv2.DIST_L2, 3)
    depth = depth.take(voxels) * np.float32(canvas.spacing[1])
    fine, middling = clouds(2.5, 5), clouds(7, 16)
    proneness = clouds(22, 70) + rng.uniform(0.1, 0.5) * middling + rng.uniform(0, 0.25) * fine
    proneness += rng.uniform(0, 2) * np.exp(-depth / rng.uniform(8, 25)) * (np.abs(x) + y > 30)
    proneness += (rng.uniform(-0.3, 1) * y + rng.normal(0.2, 0.4) * z + rng.normal(0, 0.4) * x) / 70
    extent = canvas.between(0.004, 0.25) if canvas.chance(0.5) else rng.uniform(0.1, 0.75)
    lobar = canvas.chance(0.25)
    if lobar:  # it ends at a fissure
        normal = rng.normal((1, 0.7, 0), 0.5) * rng.choice([-1, 1])
        beyond = (normal[0] * z + normal[1] * y + normal[2] * x) / np.linalg.norm(normal)
        lobe = np.clip((beyond - rng.uniform(0, 50)) / 3, 0, 1) * (x * rng.choice([-1, 1]) > 0)
        proneness += 4 * lobe.astype(np.float32)
        extent = min(extent, 0.25)
    excess = proneness - np.quantile(proneness[::50], 1 - extent)
    inside = np.clip(0.5 + excess / canvas.between(0.1, 0.9), 0, 1)

    level = (
        rng.uniform(0.7, 1.5) if canvas.chance(0.6 if lobar else 0.2) else canvas.between(0.17, 0.6)
    )
    share = level * np.exp(rng.uniform(0.1, 0.45) * clouds(15, 50) + rng.uniform(0, 0.3) * middling)
    share *= 1 + rng.uniform(0, 0.5) * np.clip(excess, 0, 1.5)
    share = np.clip(share, 0.11, 1.3)
    share += rng.uniform(0.02, 0.16) * fine * np.minimum(share / 0.35, 1)
    if canvas.chance(0.3):  # thickened septa
        share += rng.uniform(0.1, 0.3) * np.exp(-((middling / 0.2) ** 2))
    share = np.clip(share, 0, 1) * inside
    if canvas.chance(0.7):  # air bronchograms, where the zeros of two fields cross
        tubes = np.exp(-(clouds(14, 24) ** 2 + clouds(14, 24) ** 2) / canvas.between(0.006, 0.04))
        share *= 1 - 0.85 * tubes * (depth > 5)

    touched = share > 0
    at = np.unravel_index(voxels[touched], shape)
    canvas.fill(at, share[touched].astype(np.float32), rng.uniform(0, 50), False)
    canvas.diffuse.put(voxels[inside >= 0.5], True)
