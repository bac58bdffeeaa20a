import csv
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from ctsel.errors import ScanError
from ctsel.scans.discovery.search import read
from ctsel.scans.formats.array import from_array
from ctsel.scans.formats.volumes.nifti import write_nifti
from ctsel.scans.implant import implant, noise_hu
from ctsel.scans.lungs import find_lungs
from ctsel.synthetic.phantom import phantom

SCAN = phantom(0, n_slices=100, size=160).scan
LUNGS = find_lungs(SCAN)


def implanted(kind, diameter_mm, seed=0):
    pixels = SCAN.pixels()
    return pixels, implant(pixels, LUNGS, kind, diameter_mm, np.random.default_rng(seed))


@pytest.mark.parametrize("diameter_mm", [10, 30])
def test_a_lesion_is_about_as_long_as_asked_and_lies_in_the_lung(diameter_mm):
    for seed in range(5):
        _, lesion = implanted("solid", diameter_mm, seed)
        points = np.argwhere(lesion.mask()) * SCAN.spacing_mm
        length = np.linalg.norm(points[:, None] - points, axis=2).max()
        assert 0.7 * diameter_mm < length < 1.5 * diameter_mm
        assert LUNGS.mask[lesion.mask()].all()
        assert list(lesion.slices) == np.flatnonzero(lesion.mask().any(axis=(1, 2))).tolist()


@pytest.mark.parametrize(
    ("kind", "low_hu", "high_hu"),
    [("solid", -200, 80), ("part-solid", -550, -150), ("ground-glass", -750, -450)],
)
def test_each_kind_has_its_density(kind, low_hu, high_hu):
    for seed in range(4):
        pixels, lesion = implanted(kind, 19, seed)
        assert low_hu < np.median(pixels[lesion.mask()]) < high_hu


@pytest.mark.parametrize("kind", ["pleural", "hilar", "diaphragmatic"])
def test_an_attached_lesion_touches_a_wall(kind):
    wall = ndimage.binary_opening(SCAN.pixels() > -350, np.ones((1, 3, 3)))
    for seed in range(3):
        _, lesion = implanted(kind, 25, seed)
        assert (ndimage.binary_dilation(lesion.mask(), iterations=2) & wall).any()


def test_a_solid_lesion_is_as_noisy_as_the_scan():
    rng = np.random.default_rng(0)
    pixels = SCAN.pixels() + rng.normal(0, 40, SCAN.shape).astype(np.int16)
    expected = np.hypot(40, noise_hu(SCAN.pixels()))
    assert noise_hu(pixels) == pytest.approx(expected, rel=0.15)
    lesion = implant(pixels, LUNGS, "solid", 45, rng)
    core = ndimage.binary_erosion(lesion.mask(), iterations=3)
    assert pixels[core].std() == pytest.approx(expected, rel=0.25)


def test_a_lesion_thinner_than_a_slice_still_has_a_slice():
    scan = phantom(0, n_slices=30).scan
    lesion = implant(scan.pixels(), find_lungs(scan), "solid", 4, np.random.default_rng(0))
    assert 1 <= len(lesion.slices) <= 2


def test_a_scan_without_lungs_is_refused():
    pixels = np.zeros((9, 32, 32), np.int16)
    with pytest.raises(ScanError, match="no room"):
        implant(pixels, find_lungs(from_array(pixels)), "solid", 9, np.random.default_rng(0))


def test_the_cohort_script_describes_what_it_writes(tmp_path, monkeypatch):
    source, out = phantom(1).scan, tmp_path / "out"
    write_nifti(tmp_path / "a.nii", source.pixels(), source.affine)
    script = str(Path(__file__).parents[2] / "benchmarks" / "implants.py")
    options = ["--out", str(out), "--copies", "2", "--normals", "--min-diameter", "25"]
    monkeypatch.setattr(sys, "argv", [script, str(tmp_path / "a.nii"), *options])
    runpy.run_path(script, run_name="__main__")

    labels, lesions = (
        list(csv.DictReader((out / name).read_text().splitlines()))
        for name in ("labels.csv", "lesions.csv")
    )
    scans = {row["scan"]: read(out / f"{row['scan']}.nii") for row in labels}
    assert sorted(row["label"] for row in labels) == ["implanted"] * 2 + ["normal"] * 2
    assert {row["patient"] for row in labels} == {"a"}
    assert len({scan.pixels([20]).tobytes() for scan in scans.values()}) == 4
    assert {r["scan"] for r in lesions} == {r["scan"] for r in labels if r["label"] == "implanted"}
    for row in lesions:
        for end in ("z_min_mm", "z_max_mm"):
            assert np.abs(scans[row["scan"]].positions_mm - float(row[end])).min() < 0.01
