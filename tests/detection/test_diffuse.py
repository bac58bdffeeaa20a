from pathlib import Path

import numpy as np

from ctsel.detection.diffuse import worst_slices
from ctsel.detection.findings import Findings
from tests.commands import ctsel, write_phantom


def found(opaque_ml):
    return Findings((), (50, 8, 8), np.full(50, 40, np.float32), np.float32(opaque_ml))


def test_the_worst_slices_show_different_patches():
    opaque_ml = np.zeros(50)
    opaque_ml[[10, 11, 12, 30, 45]] = 18, 20, 19, 10, 2
    assert worst_slices(found(opaque_ml)) == [(11, 0.5), (30, 0.25)]
    assert worst_slices(found(np.zeros(50))) == []


def test_a_report_shows_the_worst_slices_of_diffuse_disease(workdir):
    write_phantom("a.nii", 1, lesions="diffuse", size=192)
    ctsel("triage", "a.nii")
    ctsel("report")
    assert "% of its lung opaque" in Path("report-1.html").read_text(encoding="utf-8")
