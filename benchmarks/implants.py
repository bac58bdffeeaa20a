"""Make a semi-synthetic cohort: real scans with lesions of known size, density and place.

    python benchmarks/implants.py scans/*.nii.gz --out implanted --copies 20
    ctsel benchmark lesions implanted --lesions implanted/lesions.csv

With `--normals`, each scan also gives as many copies without implants, for `benchmark accuracy`.
With `--nodules`, the implants are real nodules; with `--diffuse`, patches of ground glass.
"""

import argparse
import csv
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ctsel.errors import CtselError, ScanError
from ctsel.scans.discovery.search import find_scans
from ctsel.scans.formats.array import from_array
from ctsel.scans.formats.volumes.nifti import write_nifti
from ctsel.scans.implant import Kind, Lesion, Sites, implant
from ctsel.scans.lungs import Lungs, find_lungs
from ctsel.scans.scan import Pixels, Scan
from ctsel.synthetic.transplant import Nodule, read_nodules, transplant

# Each kind's share of the lesions, and its diameters in mm, which are drawn log-uniformly.
KINDS: dict[Kind, tuple[float, tuple[int, int]]] = {
    "solid": (0.32, (4, 35)),
    "ground-glass": (0.24, (6, 35)),
    "pleural": (0.24, (5, 50)),
    "part-solid": (0.08, (6, 50)),
    "hilar": (0.06, (15, 70)),
    "diaphragmatic": (0.06, (8, 45)),
}
LESIONS_PER_SCAN = (1, 3)
DIFFUSE_PER_SCAN, PATCH_MM, SHARE_DENSE = (4, 14), (25, 55), 0.25
# Every copy is varied alike, implanted or not, so that no two are the same picture.
MAX_TURN_DEGREES, MAX_ZOOM, MAX_SHIFT_PIXELS, MAX_TRIM_SLICES, NOISE_HU = 6, 0.05, 4, 2, (3, 10)

Row = dict[str, object]
Draw = Callable[[Pixels, Lungs, np.random.Generator], Lesion]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sources", nargs="+", type=Path, help="scans in Hounsfield units")
    parser.add_argument("--out", type=Path, required=True, help="a new or empty folder")
    parser.add_argument("--copies", type=int, default=10, help="implanted copies of each scan")
    parser.add_argument("--normals", action="store_true", help="add as many without implants")
    parser.add_argument("--min-diameter", type=float, default=0, help="in mm")
    parser.add_argument("--lesions", type=int, help="in each implanted copy; by default 1 to 3")
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--nodules", type=Path, help="a ZIP of real nodules to transplant")
    kinds.add_argument("--diffuse", action="store_true", help="draw widespread disease")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if (
        options.copies < 1
        or options.min_diameter > 35
        or (options.lesions is not None and options.lesions < 1)
    ):
        parser.error("--copies and --lesions must be 1 or more, and --min-diameter at most 35")
    if options.out.exists() and any(options.out.iterdir()):
        parser.error(f"{options.out} is not empty")
    found = find_scans(*options.sources)
    if found.failed or not found:
        parser.error("; ".join(f"{p.path}: {p.reason}" for p in found.failed) or "no scans found")

    draw: Draw = partial(drawn, min_mm=options.min_diameter)
    counts = DIFFUSE_PER_SCAN if options.diffuse else LESIONS_PER_SCAN
    if options.lesions is not None:
        counts = (options.lesions, options.lesions)
    if options.diffuse:
        draw = patch
    elif options.nodules:
        nodules = [
            n for n in read_nodules(options.nodules) if n.diameter_mm >= options.min_diameter
        ]
        if not nodules:
            parser.error(f"{options.nodules} has no nodule of {options.min_diameter:g} mm")
        draw = partial(transplanted, nodules=nodules)

    options.out.mkdir(parents=True, exist_ok=True)
    lesions: list[Row] = []
    labels: list[Row] = []
    for number, source in enumerate(found):
        rng = np.random.default_rng([options.seed, number])
        pixels, stem = source.pixels(), source.id.replace("/", "_")
        # Shuffled, so that a file's name does not give its class away.
        classes = rng.permutation(["implanted", "normal"][: 1 + options.normals] * options.copies)
        for copy, label in enumerate(classes):
            name = f"{stem}-{copy:03d}"
            count = rng.integers(*counts, endpoint=True) * (label == "implanted")
            path = options.out / f"{name}.nii"
            lesions += write_copy(path, source, pixels, count, draw, rng)
            labels.append({"scan": name, "label": label, "patient": stem})
    write_table(options.out / "lesions.csv", lesions)
    write_table(options.out / "labels.csv", labels)
    print(f"{len(labels)} scans with {len(lesions)} implanted lesions in {options.out}")


def write_copy(
    path: Path, source: Scan, pixels: Pixels, count: int, draw: Draw, rng: np.random.Generator
) -> list[Row]:
    """Write a varied copy of the scan with `count` implants, and describe those."""
    top, bottom = rng.integers(MAX_TRIM_SLICES, size=2, endpoint=True)
    kept = source.part(range(top, len(source) - bottom))
    if source.windowed or kept.affine is None:
        raise ScanError(f"{source.id} has no Hounsfield units or no geometry; leave it out.")
    pixels = varied(pixels[top : top + len(kept)], rng)
    lungs = find_lungs(from_array(pixels, kept.spacing_mm))
    lesions = [draw(pixels, lungs, rng) for _ in range(count)]
    write_nifti(path, pixels, kept.affine, "semi-synthetic")

    z_mm = kept.affine[2, 3] + kept.affine[2, 2] * np.arange(len(kept))
    return [
        {
            "scan": path.stem,
            "lesion": number,
            "kind": lesion.kind,
            "diameter_mm": lesion.diameter_mm,
            "z_min_mm": round(z_mm[lesion.slices].min(), 2),
            "z_max_mm": round(z_mm[lesion.slices].max(), 2),
            "row": round(lesion.voxels[1].mean(), 1),
            "column": round(lesion.voxels[2].mean(), 1),
        }
        for number, lesion in enumerate(lesions, start=1)
    ]


def varied(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """The scan turned, zoomed and shifted a little in plane, with a little more noise."""
    size = pixels.shape[:0:-1]
    turn, zoom = rng.uniform(-1, 1, 2) * (MAX_TURN_DEGREES, MAX_ZOOM)
    warp = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), turn, 1 + zoom)
    warp[:, 2] += rng.uniform(-1, 1, 2) * MAX_SHIFT_PIXELS
    noise_hu, copy = rng.uniform(*NOISE_HU), np.empty_like(pixels)
    for image, target in zip(pixels, copy, strict=True):
        cv2.warpAffine(image, warp, size, target, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        target += rng.normal(0, noise_hu, image.shape).astype(np.int16)
    return copy


def drawn(pixels: Pixels, lungs: Lungs, rng: np.random.Generator, *, min_mm: float) -> Lesion:
    kind = list(KINDS)[rng.choice(len(KINDS), p=[share for share, _ in KINDS.values()])]
    diameter = np.exp(rng.uniform(*np.log(np.maximum(KINDS[kind][1], min_mm))))
    return implant(pixels, lungs, kind, round(float(diameter), 1), rng)


def patch(pixels: Pixels, lungs: Lungs, rng: np.random.Generator) -> Lesion:
    kind: Kind = "part-solid" if rng.random() < SHARE_DENSE else "ground-glass"
    return implant(pixels, lungs, kind, round(rng.uniform(*PATCH_MM), 1), rng)


def transplanted(
    pixels: Pixels, lungs: Lungs, rng: np.random.Generator, *, nodules: list[Nodule]
) -> Lesion:
    return transplant(pixels, Sites(lungs), nodules[rng.integers(len(nodules))], rng)


def write_table(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    try:
        main()
    except CtselError as error:
        sys.exit(str(error))
