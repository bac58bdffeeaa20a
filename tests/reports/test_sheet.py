from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ctsel.reports import sheet
from tests.commands import ctsel, write_phantom


def preview(*options):
    ctsel("compress", "a.nii", *options, "--format", "none", "--preview")
    (path,) = Path("compressed").rglob("*.png")
    return np.asarray(Image.open(path)).astype(int)


def test_the_sheet_opens_with_the_nodule_enlarged(workdir):
    write_phantom("a.nii", 0, lesions="nodule", size=192)
    crop = preview("--method", "focus", "-m", 1)[60:316, 10:266]
    outline = np.argwhere(crop[..., 0] - crop[..., 2] > 120)
    assert (outline.min(axis=0) + outline.max(axis=0)) / 2 == pytest.approx([128, 128], abs=5)
    assert np.median(crop[118:138, 118:138]) > 200  # solid


@pytest.mark.parametrize(("method", "m", "shown"), [("ess", 3, 3), ("si", 70, 64)])
def test_a_sheet_without_findings_has_its_slices(workdir, monkeypatch, method, m, shown):
    write_phantom("a.nii", 0, n_slices=80, size=64)
    laid, rows = [], sheet._rows
    monkeypatch.setattr(sheet, "_rows", lambda pictures: laid.extend(pictures) or rows(pictures))
    assert preview("--method", method, "-m", m).shape[1] <= sheet.WIDTH + 2 * sheet.GAP
    assert len(laid) == 1 + shown  # and the view from the front
    assert laid[1].caption.startswith("near image" if method == "si" else "image")
