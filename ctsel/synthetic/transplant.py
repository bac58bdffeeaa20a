"""Real nodules, cut out of their own scans and set into the lungs of another."""

from __future__ import annotations

import csv
import gzip
import io
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.imaging import longest
from ctsel.scans.implant import ATTEMPTS, Floats, Kind, Lesion, Sites
from ctsel.scans.lungs import Mask
from ctsel.scans.scan import Pixels

TISSUE_HU = 30
USUAL_LUNG_HU = -850
MAX_LUNG_HU = -500
FADE_MM = (1.0, 2.5)  # past the mask
SHARES = (-0.1, 2.0)  # noise goes below plain lung, and calcium beyond tissue
SHARE_AGAINST_WALL = 0.25
OFF_WALL = (0.4, 1.2)  # from the wall to its centre, in radii
MIN_SHARE_IN_AIR = 0.6
DEPTHS = (np.arange(4) - 1.5) / 4  # where a slice is sampled, in its thickness
PIXEL_BLUR = 0.29  # the standard deviation of a pixel's own width
KIND_OF_TEXTURE: dict[str, Kind] = {"1": "ground-glass", "2": "part-solid", "3": "part-solid"}

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Nodule:
    """A lesion as the share of the air that it replaces."""

    patient: str
    kind: Kind
    diameter_mm: float
    """As its source gives it. For LIDC-IDRI's crops that is near a sphere's of equal volume."""
    share: Floats = field(repr=False)
    mask: Mask = field(repr=False)
    spacing_mm: Floats
    centre_mm: Floats

    @classmethod
    def cut(
        cls, hu: Pixels, mask: Mask, spacing: Floats, patient: str, kind: Kind, diameter_mm: float
    ) -> Nodule:
        """From a crop of Hounsfield units with some lung around the mask."""
        from scipy.ndimage import distance_transform_edt

        lung = hu[~mask & (hu < MAX_LUNG_HU)]
        lung_hu = np.median(lung) if lung.size else USUAL_LUNG_HU
        fade = np.interp(distance_transform_edt(~mask, spacing), FADE_MM, (1, 0))
        share = np.clip((hu - lung_hu) / (TISSUE_HU - lung_hu), *SHARES) * fade
        share, mask = np.pad(share.astype(np.float32), 1), np.pad(mask, 1)
        centre = (np.argwhere(mask).mean(axis=0) + 0.5) * spacing
        return cls(patient, kind, diameter_mm, share, mask, spacing, centre)

    @property
    def longest_mm(self) -> float:
        """The longest axial diameter of its mask, as ctsel measures a lesion."""
        planes = (np.argwhere(plane) * self.spacing_mm[1:] for plane in self.mask if plane.any())
        return round(max(map(longest, planes)) + float(self.spacing_mm[1]), 1)

    def laid(
        self,
        centre_mm: Floats,
        spacing: Floats,
        shape: tuple[int, ...],
        scale: float,
        rng: np.random.Generator,
    ) -> tuple[Box, Floats, Floats]:
        """Turned and mirrored at random on a scan's grid: a box, the share and the mask in it."""
        reach = np.abs(
            np.argwhere(self.share) * self.spacing_mm + self.spacing_mm / 2 - self.centre_mm
        )
        along, across = reach[:, 0].max(), np.hypot(reach[:, 1], reach[:, 2]).max()
        reach = scale * (np.array([along, across, across]) + self.spacing_mm)
        box = box_around(centre_mm, reach, spacing, shape)
        z, y, x = offsets_mm(box, centre_mm, spacing)

        depths = rng.choice([-1, 1]) * (z.reshape(-1, 1) + DEPTHS * spacing[0]) / scale
        planes = (depths + self.centre_mm[0]) / self.spacing_mm[0] - 0.5
        # Its own slices have blurred it once, so they are interpolated only when it is enlarged.
        nearness = 0.5 - np.abs(planes[..., None] - np.arange(len(self.mask)))
        weights = np.clip(0.5 + nearness * max(1, 4 / scale**2), 0, 1)
        both = np.stack([self.share, self.mask], axis=-1)
        slices = np.tensordot(weights.mean(axis=1).astype(np.float32), both, 1)

        turned = (rng.choice([-1, 1]) * x + 1j * y)[0] * np.exp(2j * np.pi * rng.random()) / scale
        rows, columns = (
            ((mm + self.centre_mm[axis]) / self.spacing_mm[axis] - 0.5).astype(np.float32)
            for axis, mm in ((1, turned.imag), (2, turned.real))
        )
        pixel = spacing[1] / scale / self.spacing_mm[1]
        sigma = PIXEL_BLUR * np.sqrt(max(pixel**2 - 1, 0.01))
        blurred = (cv2.GaussianBlur(plane, (0, 0), sigma) for plane in slices)
        laid: Floats = np.stack(
            [cv2.remap(p, columns, rows, cv2.INTER_LINEAR) for p in blurred], dtype="f4"
        )
        return box, laid[..., 0], laid[..., 1]


def box_around(
    centre_mm: Floats, reach_mm: Floats | float, spacing: Floats, shape: tuple[int, ...]
) -> Box:
    low = np.clip((centre_mm - reach_mm) / spacing, 0, np.subtract(shape, 1)).astype(int)
    high = np.clip((centre_mm + reach_mm) / spacing + 1, low + 1, shape).astype(int)
    return tuple(map(slice, low, high))


def offsets_mm(box: Box, centre_mm: Floats, spacing: Floats) -> list[Floats]:
    """The z, y and x of a box's voxels from a centre, shaped to broadcast."""
    return [
        ((indices + 0.5) * step - centre).astype(np.float32)
        for indices, step, centre in zip(np.ogrid[box], spacing, centre_mm, strict=True)
    ]


def read_nodules(path: Path) -> list[Nodule]:
    """From a ZIP of `nodules.csv`, and `images/` and `masks/` with a NIfTI for each nodule."""
    from nibabel import Nifti1Image

    nodules = []
    with ZipFile(path) as archive:
        for row in csv.DictReader(io.StringIO(archive.read("nodules.csv").decode())):
            files = (archive.read(f"{part}/{row['nodule']}.nii.gz") for part in ("images", "masks"))
            image, mask = (Nifti1Image.from_bytes(gzip.decompress(file)) for file in files)
            hu, inside = image.get_fdata().T, mask.get_fdata().T > 0
            spacing = np.array(image.header.get_zooms()[::-1], float)
            kind, diameter = KIND_OF_TEXTURE.get(row["texture"], "solid"), float(row["diameter_mm"])
            nodules.append(Nodule.cut(hu, inside, spacing, row["patient"], kind, diameter))
    return nodules


def has_room(hu: Pixels, mask: Floats) -> bool:
    """Whether a nodule here would take the place of air, and not be buried in a wall."""
    return bool(mask[hu < MAX_LUNG_HU].sum() > MIN_SHARE_IN_AIR * mask.sum())


def transplant(pixels: Pixels, sites: Sites, nodule: Nodule, rng: np.random.Generator) -> Lesion:
    """Set a nodule, at its own size, into `pixels`: the Hounsfield units that `sites` are of."""
    spacing = sites.spacing * sites.filled.shape / pixels.shape
    site: Kind = "pleural" if rng.random() < SHARE_AGAINST_WALL else "ground-glass"
    for _ in range(ATTEMPTS):
        centre = sites.draw(site, nodule.diameter_mm / 2, rng, OFF_WALL)
        box, share, mask = nodule.laid(centre, spacing, pixels.shape, 1.0, rng)
        if has_room(pixels[box], mask):
            break
    else:
        raise ScanError(f"The lungs have no room for a nodule of {nodule.diameter_mm:.0f} mm.")
    pixels[box] += np.rint(share * np.maximum(TISSUE_HU - pixels[box], 0)).astype(np.int16)
    voxels = np.argwhere(mask >= min(0.5, 0.8 * mask.max())) + np.array([s.start for s in box])
    return Lesion(nodule.kind, nodule.longest_mm, tuple(voxels.T), pixels.shape)
