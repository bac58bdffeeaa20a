"""Synthetic chests, with or without lesions of known place, for the demo and for tests."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from ctsel.scans.formats.array import from_array
from ctsel.scans.imaging import resize
from ctsel.scans.implant import Kind, Lesion, implant
from ctsel.scans.lungs import find_lungs
from ctsel.scans.scan import Pixels, Scan

FIELD_MM = 360.0
LENGTH_MM = 300.0
CANVAS = 160  # the anatomy is drawn at this size whatever the scan's, so that it is the same
CANVAS_MM = FIELD_MM / CANVAS
AIR_HU, FAT_HU, MUSCLE_HU, BLOOD_HU, BONE_HU = -1000, -90, 45, 55, 550
APEX, DOME, BASE = 0.08, 0.72, 0.92  # as shares of the scan's length
MIN_DOME = 0.1  # a smaller cap is too thin to show in a slice; drawn solid, it is a nodule
CARINA = 0.36
GENERATIONS = 7  # of the vessel trees


@dataclass(frozen=True)
class Phantom:
    scan: Scan
    lesions: tuple[Lesion, ...]


def phantom(
    seed: int,
    *,
    lesions: Literal["none", "nodule", "diffuse"] = "none",
    n_slices: int | None = None,
    size: int = 128,
) -> Phantom:
    """A chest whose anatomy and slice count depend on `seed`, and not on `lesions`."""
    rng = np.random.default_rng(seed)
    usual_count = int(rng.integers(48, 81))
    pixels = _chest(n_slices or usual_count, size, rng)
    spacing = (LENGTH_MM / len(pixels), FIELD_MM / size, FIELD_MM / size)
    scan = from_array(pixels, spacing, id=f"phantom-{seed}")
    if lesions == "none":
        return Phantom(scan, ())

    wanted: list[tuple[Kind, float]] = [("solid", rng.uniform(12, 24))]
    if lesions == "diffuse":
        wanted = [("ground-glass", diameter) for diameter in rng.uniform(35, 55, 12)]
        wanted += [("pleural", diameter) for diameter in rng.uniform(25, 40, 3)]
    lungs = find_lungs(scan)
    return Phantom(scan, tuple(implant(pixels, lungs, *lesion, rng) for lesion in wanted))


def _chest(count: int, size: int, rng: np.random.Generator) -> Pixels:
    build = rng.uniform(0.86, 1.06, 2)  # the body's width and depth
    heart, fat_mm, shift = rng.uniform(0.85, 1.15), rng.uniform(4, 16), rng.uniform(-0.04, 0.04)
    lung_hu, noise_hu = rng.uniform(-880, -810), rng.uniform(10, 22)
    lung = lung_hu + (BLOOD_HU - lung_hu) * _vessels(count, build, rng)
    pixels = np.empty((count, size, size), np.int16)
    for index in range(count):
        level = (index + 0.5) / count + shift
        section = _section(level, lung[index], build, heart, fat_mm)
        image = resize(cv2.GaussianBlur(section, (3, 3), 0.6)[None], size, size)[0]
        pixels[index] = image + noise_hu * rng.standard_normal((size, size), np.float32)
    return pixels


def _section(
    level: float, lung: NDArray[np.float32], build: NDArray[np.float64], heart: float, fat_mm: float
) -> NDArray[np.float32]:
    """The slice at `level`, from 0 at the neck to 1 in the abdomen. Lengths are in mm."""
    image = np.full((CANVAS, CANVAS), AIR_HU, np.float32)
    across, down = 16 * build / CANVAS_MM  # OpenCV draws in sixteenths of a pixel

    def oval(x: float, y: float, width: float, height: float, hu: float) -> None:
        centre = round(CANVAS * 8 + x * across), round(CANVAS * 8 + y * down)
        axes = round(width * across), round(height * down)
        if width > 0:
            cv2.ellipse(image, centre, axes, 0, 0, 360, hu, cv2.FILLED, shift=4)

    def swell(start: float, length: float) -> float:
        """From 0 at `start` to 1 after `length`, as a quarter of an ellipse."""
        return float(np.sqrt(1 - (1 - np.clip((level - start) / length, 0, 1)) ** 2))

    oval(0, 0, 150 + fat_mm, 108 + fat_mm, FAT_HU)
    oval(0, 0, 150, 108, MUSCLE_HU)
    grown, dome = swell(APEX, 0.5) * (level < BASE), swell(DOME, BASE - DOME)
    dome *= dome > MIN_DOME
    for side in (-1, 1):
        for angle in np.arange(-1.1, 1.3, 0.4) + (level * 4) % 0.4 - 0.2:
            oval(side * 141 * np.cos(angle), 99 * np.sin(angle), 5, 5, BONE_HU)
        oval(side * (42 + 26 * grown), 4, 62 * grown, 82 * grown, np.inf)  # marks the lung
        oval(side * 62, -4, 70 * dome, 92 * dome, MUSCLE_HU)
    np.copyto(image, lung, where=np.isinf(image))

    beat = heart * swell(CARINA, 0.3) * (level < BASE)
    oval(0, -8, 22, 80, MUSCLE_HU)
    oval(16, -30, 58 * beat, 46 * beat, BLOOD_HU)
    oval(20, 38, 13 * (level > 0.25), 13, BLOOD_HU)  # aorta
    oval(0, 62, 19, 17, BONE_HU / 2)
    oval(0, 92, 5, 12, BONE_HU)
    oval(0, -97, 14, 5, BONE_HU)
    apart = max(0, level - CARINA) * 300
    for side in (-1, 1) if apart < 24 else ():
        oval(side * apart, 5, 8 - apart / 8, 8 - apart / 8, AIR_HU)
    return image


def _vessels(
    count: int, build: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float32]:
    """The share of each voxel that is blood: trees that fork outwards from the two hila."""
    fan = np.array([(z, y, x) for x in (-0.8, 0.8) for z in (-1, 0, 1) for y in (-0.6, 0.6)])
    starts, headings = np.sign(fan) * (4, 4, 24), fan + 0.15 * rng.standard_normal(fan.shape)
    shape, voxel_mm = (count, CANVAS, CANVAS), np.array([LENGTH_MM / count, CANVAS_MM, CANVAS_MM])
    blood, along = np.zeros(shape, np.float32), np.linspace(0, 1, 40)[:, None, None]
    for generation in range(GENERATIONS):
        length, radius = 34 * 0.85**generation, 3.4 * 0.71**generation
        headings /= np.linalg.norm(headings, axis=1, keepdims=True)
        points = (starts + along * length * headings).reshape(-1, 3) * (1, *build[::-1])
        voxels = np.clip(points / voxel_mm + np.divide(shape, 2), 0, np.subtract(shape, 1))
        share = np.pi * radius**2 * length / len(along) / voxel_mm.prod()
        np.add.at(blood, tuple(voxels.astype(int).T), np.float32(share))
        fork = np.cross(headings, rng.standard_normal(headings.shape))
        fork *= 0.6 / np.linalg.norm(fork, axis=1, keepdims=True)
        starts = np.tile(starts + length * headings, (2, 1))
        headings = np.concatenate([headings + fork, headings - fork])
    return np.minimum([cv2.GaussianBlur(plane, (5, 5), 0.7) for plane in blood], 1)
