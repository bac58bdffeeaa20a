"""Training scans: a varied host full of lesions, stored with what each network should answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ctsel.detection.chest import Chest, shade
from ctsel.detection.close_look import KINDS
from ctsel.detection.cues import cell_means
from ctsel.detection.survey import on_voxels
from ctsel.scans.implant import Floats
from ctsel.synthetic.transplant import Nodule
from training import disease, variation
from training.canvas import Canvas
from training.hosts import Host

SHARE_DIFFUSE = 0.35
LABELS = ("lung", "opaque", "focal", "doubtful")


@dataclass(frozen=True)
class Donors:
    nodules: Sequence[Nodule]
    large: Sequence[Nodule]
    masses: Sequence[Nodule]

    @classmethod
    def of(cls, nodules: Sequence[Nodule]) -> "Donors":
        hazy = [nodule for nodule in nodules if nodule.kind != "solid"]
        large = [nodule for nodule in nodules if nodule.diameter_mm > 12]
        solid = [nodule for nodule in large if nodule.kind == "solid" and nodule.diameter_mm > 17]
        real = [nodule for nodule in solid if nodule.diameter_mm > 32]
        return cls([*nodules, *hazy], large, solid + 3 * real)


def paint(host: Host, donors: Donors, rng: np.random.Generator) -> Canvas:
    canvas = variation.varied(host, rng)
    variation.breathe(canvas)
    litres = canvas.lung.sum() * canvas.spacing.prod() / 1e6
    crowd = litres * (0.4 if canvas.spacing[1] > 2.6 else 1)
    if canvas.chance(SHARE_DIFFUSE):
        disease.add_diffuse(canvas)
        crowd /= 3
    for _ in range(rng.poisson(0.45 * crowd)):
        diameter = rng.uniform(26, 110) if canvas.chance(0.6) else rng.uniform(26, 55)
        if canvas.chance(0.4):
            disease.add_transplant(canvas, donors.masses, min(diameter, 80))
        else:
            disease.add_drawn(canvas, diameter)
    for _ in range(rng.poisson(2.5 * crowd)):
        disease.add_transplant(canvas, donors.large, canvas.between(7, 32))
    for _ in range(rng.poisson(1.5 * crowd)):
        disease.add_drawn(canvas, canvas.between(max(4.5, 3 * canvas.spacing[1]), 28))
    for _ in range(rng.poisson(24 * crowd) if canvas.spacing[1] < 2.6 else 0):
        disease.add_transplant(canvas, donors.nodules)
    for _ in range(rng.poisson(1.2 * crowd)):
        disease.add_scar(canvas)
    variation.scan_again(canvas)
    return canvas


@dataclass(frozen=True)
class Scene:
    """A folder of arrays, which stay on disk until they are used."""

    folder: Path

    def save(self, canvas: Canvas) -> None:
        extent = canvas.spacing * canvas.hu.shape
        hu = canvas.hu.clip(-2000, 3000).astype(np.int16)
        focal = (canvas.focal * 255).astype(np.uint8)
        diffuse = (canvas.diffuse & canvas.lung).view(np.uint8) * 255
        lung = np.maximum(canvas.lung.view(np.uint8) * 255, focal)
        labels = lung, np.maximum(focal, diffuse), focal, canvas.doubtful.view(np.uint8) * 255
        rows = [(*centre, size, KINDS.index(kind)) for centre, size, kind in canvas.lesions]
        arrays = {
            "hu": hu,
            "focal": focal,
            "spacing": canvas.spacing,
            "shades": shade(on_voxels(hu, extent)[0]),
            "labels": np.array([cell_means(on_voxels(label, extent)[0]) for label in labels]),
            "lesions": np.array(rows, np.float32).reshape(-1, 5),
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, array in arrays.items():
            np.save(self.folder / name, array)

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))

    @cached_property
    def chest(self) -> Chest:
        return Chest(self["hu"], self["spacing"].copy(), np.zeros(3))

    @cached_property
    def focal(self) -> Chest:
        """Like `chest`, but 255 in nodules and masses and 0 elsewhere."""
        return Chest(self["focal"], self.chest.spacing_mm, np.zeros(3))

    @cached_property
    def lesions(self) -> Floats:
        """A row each: the centre's z, y and x, the diameter, and the kind's number."""
        return self["lesions"].copy()

    @cached_property
    def cell_mm(self) -> Floats:
        return self.chest.extent_mm / self["labels"].shape[1:]
