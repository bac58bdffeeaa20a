"""A synthetic cohort to try ctsel on."""

from pathlib import Path
from typing import Any

from ctsel.files import replacing
from ctsel.running.progress import progress
from ctsel.running.session import Session
from ctsel.scans.formats.volumes.nifti import write_nifti
from ctsel.synthetic.phantom import phantom

SCANS_A_CLASS = 20
TO_SCREEN = ("none", "nodule", "none", "diffuse", "nodule", "none")
DESCRIPTION = "synthetic chest phantom, not a patient"


def write_phantoms(session: Session, folder: Path) -> None:
    """`cohort/` has normal and diffusely ill phantoms; `scans/` has a mix, unlabelled."""
    kinds = [("cohort/normal", "none"), ("cohort/ill", "diffuse")] * SCANS_A_CLASS
    kinds += [("scans", kind) for kind in TO_SCREEN]
    jobs = [
        (folder / place / f"phantom-{seed:02}.nii", seed, kind)
        for seed, (place, kind) in enumerate(kinds)
    ]
    jobs = [job for job in jobs if not job[0].exists()]
    with progress("Drawing phantoms", len(jobs)) as advance:
        for _ in session.workers.map(_write, jobs):
            advance()


def _write(job: tuple[Path, int, Any]) -> None:
    path, seed, lesions = job
    scan = phantom(seed, lesions=lesions).scan
    with replacing(path) as partial:
        write_nifti(partial, scan.pixels(), scan.affine, DESCRIPTION)
