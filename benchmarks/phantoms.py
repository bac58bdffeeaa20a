"""Write phantoms, half of them with diffuse lesions, into class folders.

python benchmarks/phantoms.py FOLDER COUNT [FIRST_SEED]
"""

import sys
from pathlib import Path

import ctsel
from ctsel.scans.formats.volumes.nifti import write_nifti


def main(folder: str, count: str, first_seed: str = "0") -> None:
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        scan = ctsel.phantom(seed, lesions="diffuse" if seed % 2 else "none").scan
        path = Path(folder, "ill" if seed % 2 else "normal", f"phantom-{seed}.nii")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_nifti(path, scan.pixels(), scan.affine, "synthetic chest phantom, not a patient")


if __name__ == "__main__":
    main(*sys.argv[1:])
