"""Make two semi-synthetic cohorts on which screening is measured, as docs/accuracy.md describes.

    python -m training.screening DATA --work FOLDER --out COHORTS

FOLDER is a finished rebuild's. The shipped weights have seen every host, so each scan's findings
come from the fold that never saw its patient, and are put into COHORTS/cache for ctsel to use.
They hold for this detector's revision only: with any other cache, ctsel detects anew.
"""

import argparse
import csv
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import ctsel
from ctsel.detection.detector import detect
from ctsel.detection.findings import Finding, Findings
from ctsel.detection.weights import Weights, load_weights
from ctsel.pipeline.cache import Cache, Entry
from ctsel.pipeline.workspace import Workspace
from ctsel.scans.completeness import what_is_missing
from ctsel.scans.formats.volumes.nifti import write_nifti
from ctsel.scans.implant import Sites, implant
from ctsel.scans.lungs import Mask, find_lungs
from ctsel.scans.scan import Pixels
from ctsel.synthetic.transplant import transplant
from training.hosts import FOLDS, FULLY_READ, Host, read_host
from training.rebuild import Job

MIN_DIAMETER_MM = 8
PATCHES, PATCH_MM = (4, 14), (25, 55)
NOISE_HU = (3, 15)
COHORTS = {"focal": ("normal", "nodule"), "diffuse": ("normal", "diffuse")}


def write_copies(job: Job, fold: int, host: Host, copies: int, out: Path) -> list[list[str]]:
    """Of each class; half are mirrored. `fold` is the host's, and that of the nodules."""
    rng, lungs = np.random.default_rng(list(host.name.encode())), find_lungs(host.scan)
    if what_is_missing(host.scan, lungs):
        return []
    sites, weights = Sites(lungs), load_weights(job.folder(1 - fold))
    nodules = [n for n in job.nodules(fold) if n.diameter_mm >= MIN_DIAMETER_MM]
    draw: dict[str, Callable[[Pixels], object]] = {
        "normal": lambda hu: None,
        "nodule": lambda hu: transplant(hu, sites, nodules[rng.integers(len(nodules))], rng),
        "diffuse": lambda hu: [
            implant(hu, lungs, "ground-glass", size, rng)
            for size in rng.uniform(*PATCH_MM, rng.integers(*PATCHES, endpoint=True))
        ],
    }
    # The strict cache leaves out only the outlined lesions, or ours where a tumour has no outline.
    marked, rows = (host.lesions > 0) | host.doubtful, []
    outlined = (
        host.lesions > 0 if host.lesions.any() or host.name.startswith(FULLY_READ) else marked
    )
    own = {"cache": marked, "cache-strict": outlined}
    for label, add_disease in draw.items():
        for copy in range(copies):
            add_disease(hu := host.hu.copy())
            hu += (rng.uniform(*NOISE_HU) * rng.standard_normal(hu.shape, "f4")).astype(np.int16)
            side, name = np.s_[..., :: -1 if copy % 2 else 1], f"{host.name}-{label}-{copy}"
            write_nifti(path := out / f"scans/{name}.nii", hu[side], host.scan.affine)
            remember_findings(path, weights, {k: mask[side] for k, mask in own.items()}, out)
            rows.append([name, label, host.name])
    return rows


def remember_findings(path: Path, weights: Weights, own: dict[str, Mask], out: Path) -> None:
    workspace = Workspace(ctsel.read(path), Cache(out))
    found = detect(workspace.scan, workspace.lungs, weights)
    voxel_ml = float(np.prod(workspace.scan.spacing_mm)) / 1000
    for name, mask in own.items():
        entry = Entry(*without(found, mask, voxel_ml).packed())
        Cache(out / name).put("findings", workspace.key(), entry)


def without(found: Findings, own: Mask, voxel_ml: float) -> Findings:
    """The host's own lesions are in both classes, so what is said of them is neither's."""

    def is_own(finding: Finding) -> bool:
        return bool(own[finding.slice_index, round(finding.row), round(finding.column)])

    kept = tuple(finding for finding in found.findings if not is_own(finding))
    opaque_ml = np.maximum(found.opaque_ml - voxel_ml * own.sum(axis=(1, 2)), 0)
    return replace(found, findings=kept, opaque_ml=opaque_ml.astype(np.float32))


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m training.screening",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("data", type=Path, help="the folder of scans and nodules")
    parser.add_argument("--work", type=Path, required=True, help="that of the rebuild")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--copies", type=int, default=4, help="of each host in each class")
    options = parser.parse_args()
    job, rows = Job(options.data, options.work, 1), []
    (options.out / "scans").mkdir(parents=True)
    for fold, files in enumerate(FOLDS):
        for file in files:
            rows += write_copies(job, fold, read_host(job.data, file), options.copies, options.out)
    for name, classes in COHORTS.items():
        with (options.out / f"{name}.csv").open("w", newline="") as table:
            chosen = [row for row in rows if row[1] in classes]
            csv.writer(table).writerows([["scan", "label", "patient"], *chosen])


if __name__ == "__main__":
    main()
