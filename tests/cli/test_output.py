from pathlib import Path

import numpy as np

from tests.commands import ctsel, ctsel_json
from tests.writers import chest, write_nifti

UID = "1.3.6.1.4.1.14519.5.2.1.6279.6001.100225287222365663678666836860"


def test_skipped_paths_are_summed_up_by_reason(workdir):
    for n in range(30):
        write_nifti(f"c/p{n}/ct.nii", chest(4))
        write_nifti(f"c/p{n}/mask.nii", (chest(4) > 0).astype(np.uint8))
        Path(f"c/p{n}/notes.{('txt', 'doc')[n % 2]}").write_text("seen")
    lines = ctsel("scans", "c").stderr.splitlines()
    assert [line.split(",")[0] for line in lines[:-1]] == ["Skipped 30 paths"] * 2
    assert len(ctsel("scans", "c", "--all-skipped").stderr.splitlines()) == 60


def test_long_ids_are_shortened(workdir):
    write_nifti(f"c/subset0/{UID}.nii", chest(4))
    write_nifti("c/dataset/train/train_1/train_1_a/train_1_a_1.nii", chest(4))
    assert [scan["id"] for scan in ctsel_json("scans", "c")["scans"]] == [
        "train_1/train_1_a/train_1_a_1",
        "subset0/678666836860",
    ]


def test_the_real_downloads_fit_a_terminal(real_dicom):
    assert max(map(len, ctsel("scans", real_dicom).stdout.splitlines())) <= 80
