"""Record what a release stores: a database with a run of every command, and small models.

With that release installed, run this in an empty folder and copy its `kept/` beside this file,
named for the version. The copies never change: they stand for what users have.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np

import ctsel

SMALL = "--classifier frozen-attention --encoder resnet18 --epochs 20 --folds 2"
COMMANDS = [
    "embed scans",
    "compress scans --method focus -m 4",
    "compress scans --method si -m 4 --format none",
    f"train cohort --method css -m 4 {SMALL} --out models/css",
    "train cohort --method focus -m 4 --classifier findings --folds 2 --out models/focus",
    "eval --run 4",
    "eval scans --model models/css --labels labels.csv",
    "triage --run 4 --max-miss 0.6",
    "triage scans --model models/css --out worklist.csv",
    "triage --reads reads.csv",
    "benchmark lesions scans --lesions lesions.csv --method ess --method li -m 4",
    f"benchmark accuracy cohort --method ess -m 2 {SMALL}",
    "benchmark speed scans --model models/css --method ess -m 2",
    "triage scans",
]


def write(path: str, seed: int, lesions: str) -> None:
    scan = ctsel.phantom(seed, lesions=lesions, n_slices=30, size=64).scan
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(scan.pixels().T, np.diag([-1, -1, 1, 1]) @ scan.affine).to_filename(path)


def printed(command: str) -> dict[str, object]:
    words = [sys.executable, "-m", "ctsel", *command.split(), "--json"]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=False).stdout)


def main() -> None:
    for seed in range(20):
        write(f"cohort/normal/n{seed}.nii", seed, "none")
        write(f"cohort/ill/i{seed}.nii", 20 + seed, "diffuse")
    write("scans/well.nii.gz", 100, "none")
    write("scans/ill.nii.gz", 101, "diffuse")
    Path("scans/cut.nii").write_bytes(Path("cohort/ill/i0.nii").read_bytes()[:9000])
    Path("scans/notes.txt").write_text("no scan")
    Path("labels.csv").write_text("scan,label\nwell,normal\nill,ill\n")
    Path("reads.csv").write_text("scan,read\nwell,negative\n")
    Path("lesions.csv").write_text("scan,first_slice,last_slice,diameter_mm\nill,10,14,40\n")

    runs = [printed(f"{command} --cache cache")["run"] for command in COMMANDS]
    recorded = {
        "runs": [printed(f"runs show {run}") for run in runs],
        "probabilities": {
            model.name: {
                name: ctsel.load_model(model).predict(ctsel.read(f"scans/{name}")).probability
                for name in ("well.nii.gz", "ill.nii.gz")
            }
            for model in sorted(Path("models").iterdir())
        },
    }
    shutil.copytree("models", "kept/models")
    shutil.copytree("scans", "kept/scans", ignore=shutil.ignore_patterns("cut.*", "notes.*"))
    shutil.copy("ctsel.db", "kept/runs.sqlite")
    shutil.copy("worklist.csv", "kept")
    Path("kept/recorded.json").write_text(json.dumps(recorded))


if __name__ == "__main__":
    main()
