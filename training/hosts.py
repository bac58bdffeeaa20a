"""The real scans that lesions are set into, with all that is known to be in them already."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

import ctsel
from ctsel.annotations.contours import enclosed
from ctsel.annotations.download import read_annotations
from ctsel.annotations.grid import Grid
from ctsel.annotations.lesions import aligned_mask
from ctsel.scans.imaging import resize
from ctsel.scans.implant import Floats
from ctsel.scans.lungs import Mask, find_lungs
from ctsel.scans.scan import Pixels, Scan
from ctsel.synthetic.transplant import Nodule, box_around, offsets_mm

# Each fold has scans that were read for every nodule, masses, and a scan at shallow breath.
FOLDS = (
    (
        "annotated/LIDC-IDRI-0001.nii.gz",
        "annotated/LIDC-IDRI-0007.nii.gz",
        "annotated/LIDC-IDRI-0009.nii.gz",
        "annotated/QIN-LSC-0064.nii.gz",
        "annotated/QIN-LSC-0088.nii.gz",
        "annotated/Lung_Dx-A0001.nii.gz",
        "findings/scans/ACRIN-FLT-Breast_001.nii.gz",
    ),
    (
        "annotated/LIDC-IDRI-0003.nii.gz",
        "annotated/LIDC-IDRI-0005.nii.gz",
        "covid/normal001.nii.gz",
        "annotated/QIN-LSC-0028.nii.gz",
        "annotated/QIN-LUNG-01-0013.nii.gz",
        "findings/scans/4D-Lung-113.zip",
        "findings/scans/QIN-LSC-0003.nii.gz",
    ),
)
FULLY_READ = ("LIDC", "normal")
DOUBTFUL = Path(__file__).with_name("doubtful.csv")
MARK_RADIUS_MM = 4.0
UNSURE_RIM = 0.25  # of a lesion's diameter: its halo and spikes are neither lesion nor healthy
HILUM_MM = 9.0  # narrower gaps in the aerated lung are vessels, and belong to it
MARGIN_MM = 26.0


@dataclass(frozen=True, eq=False)
class Host:
    name: str
    scan: Scan
    hu: Pixels = field(repr=False)
    lung: Mask = field(repr=False)
    """The place where lung should be: with its vessels and lesions."""
    lesions: NDArray[np.uint8] = field(repr=False)
    """The outlined ones, numbered from 1."""
    diameters_mm: dict[int, float]
    doubtful: Mask = field(repr=False)
    """Neither lesion nor healthy."""

    @property
    def spacing_mm(self) -> Floats:
        return np.array(self.scan.spacing_mm)

    @cached_property
    def box(self) -> tuple[slice, ...]:
        ends = np.array([(s.start, s.stop) for s in ndimage.find_objects(self.lung.view("u1"))[0]])
        reach = np.diff(ends)[:, 0] / 2 * self.spacing_mm + MARGIN_MM
        return box_around(
            ends.mean(axis=1) * self.spacing_mm, reach, self.spacing_mm, self.hu.shape
        )

    def donors(self) -> Iterator[Nodule]:
        """Its larger solid lesions, to be set into other hosts."""
        for number, diameter in self.diameters_mm.items():
            mask = self.lesions == number
            if diameter > 12 and mask.any() and np.median(self.hu[mask]) > -250:
                centre = (np.argwhere(mask).mean(axis=0) + 0.5) * self.spacing_mm
                box = box_around(centre, diameter, self.spacing_mm, mask.shape)
                hu = np.minimum(self.hu[box], 100)
                yield Nodule.cut(hu, mask[box], self.spacing_mm, self.name, "solid", diameter)


def rows_of(table: Path, name: str) -> list[dict[str, str]]:
    with table.open(newline="") as file:
        return [row for row in csv.DictReader(file) if row["scan"] == name]


def read_host(data: Path, file: str) -> Host:
    name, scan = Path(file).name.split(".")[0], ctsel.read(data / file)
    rows = rows_of(data / "annotated/lesions.csv", name)
    diameters = {int(row["lesion"]): float(row["diameter_mm"]) for row in rows}
    lesions = np.zeros(scan.shape, np.uint8)
    if (mask := data / "findings/masks" / f"{name}.nii.gz").exists():
        lesions[:] = aligned_mask(mask, scan)
    elif file.endswith(".zip"):
        lesions[:], diameters = _contoured_tumour(data / file, scan), {1: 84.0}
    marks = rows_of(data / "findings/other-marks.csv", name) + rows_of(DOUBTFUL, name)
    return _host(name, scan, lesions, diameters, marks)


def phantom_host(seed: int) -> Host:
    size = int(np.random.default_rng(seed).choice([64, 96, 128, 128, 160, 256]))
    scan = ctsel.phantom(seed, size=size).scan
    return _host("phantom", scan, np.zeros(scan.shape, np.uint8), {}, [])


def ball(scan: Scan, mark: dict[str, str]) -> Mask:
    """The voxels at a table's place."""
    spacing, inside = np.array(scan.spacing_mm), np.zeros(scan.shape, bool)
    place = np.linalg.solve(scan.affine, [*(float(mark[f"{axis}_mm"]) for axis in "xyz"), 1])
    centre, radius = (place[2::-1] + 0.5) * spacing, float(mark.get("radius_mm", MARK_RADIUS_MM))
    box = box_around(centre, radius, spacing, scan.shape)
    inside[box] = sum(mm**2 for mm in offsets_mm(box, centre, spacing)) <= radius**2
    return inside


def _host(
    name: str,
    scan: Scan,
    lesions: NDArray[np.uint8],
    diameters: dict[int, float],
    marks: list[dict[str, str]],
) -> Host:
    hu, spacing = scan.pixels(), np.array(scan.spacing_mm)
    doubtful = np.zeros(scan.shape, bool)
    for mark in marks:
        doubtful |= ball(scan, mark)
    for number in np.unique(lesions)[1:]:
        centre = (np.argwhere(lesions == number).mean(axis=0) + 0.5) * spacing
        box = box_around(centre, 1.2 * diameters[number], spacing, scan.shape)
        away = ndimage.distance_transform_edt(lesions[box] != number, spacing)
        doubtful[box] |= (away < UNSURE_RIM * diameters[number]) & (hu[box] < -200)
    aerated = resize(find_lungs(scan).mask.view("u1") * 255, *scan.shape[1:])
    lung = _closed((aerated > 60) & (hu < -300) | (lesions > 0), spacing[1])
    return Host(name, scan, hu, lung, lesions, diameters, doubtful & (lesions == 0))


def _closed(aerated: Mask, pixel_mm: float) -> Mask:
    """With its vessels. A larger hole is the dome of the diaphragm, and stays."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(HILUM_MM / pixel_mm) | 1,) * 2)
    return np.array([cv2.morphologyEx(p, cv2.MORPH_CLOSE, disc) for p in aerated.view("u1")]) > 0


def _contoured_tumour(path: Path, scan: Scan) -> NDArray[np.uint8]:
    """From the RTSTRUCT that lies beside the scan."""
    (outlined,) = read_annotations(path, [scan]).scans[scan]
    (tumour,) = (one for one in outlined.structures if one.role == "lesion")
    mask = np.zeros(scan.shape, np.uint8)
    mask[*enclosed(tumour.contours, Grid(scan)).T] = 1
    return mask
