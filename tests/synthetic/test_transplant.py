import numpy as np
import pytest

from ctsel.scans.implant import Sites
from ctsel.scans.lungs import find_lungs
from ctsel.synthetic.phantom import phantom
from ctsel.synthetic.transplant import Nodule, read_nodules, transplant

SPACING = np.array([1.25, 0.7, 0.7])


def ball(diameter_mm):
    offsets = (np.moveaxis(np.indices((20, 50, 50)), 0, -1) - (9.5, 24.5, 24.5)) * SPACING
    mask = np.linalg.norm(offsets, axis=-1) < diameter_mm / 2
    return Nodule.cut(np.where(mask, 30, -800), mask, SPACING, "p", "solid", diameter_mm)


@pytest.mark.parametrize("scale", [0.7, 1, 2.5])
@pytest.mark.parametrize("spacing", [(1.0, 0.7, 0.7), (5.0, 1.5, 1.5)])
def test_a_laid_nodule_keeps_its_volume_and_lies_at_its_centre(scale, spacing):
    spacing, centre = np.array(spacing), np.array([41.0, 33.3, 36.1])
    box, share, _ = ball(12).laid(centre, spacing, (99,) * 3, scale, np.random.default_rng(0))
    assert share.sum() * spacing.prod() == pytest.approx(np.pi / 6 * (12 * scale) ** 3, rel=0.08)
    voxels = np.moveaxis(np.mgrid[box], 0, -1).reshape(-1, 3) + 0.5
    assert np.average(voxels * spacing, 0, share.ravel()) == pytest.approx(centre, abs=0.5)


@pytest.mark.parametrize("seed", range(6))
def test_a_transplant_fills_air_with_tissue_and_changes_nothing_else(seed):
    scan = phantom(0, n_slices=100).scan
    pixels = scan.pixels()
    lesion = transplant(pixels, Sites(find_lungs(scan)), ball(16), np.random.default_rng(seed))
    assert np.median(scan.pixels()[lesion.voxels]) < -700
    assert np.median(pixels[lesion.voxels]) > -100
    assert np.ptp(np.argwhere(pixels != scan.pixels()), axis=0).max() < 10


def test_the_real_nodules_are_read(data):
    nodules = read_nodules(data / "findings/nodules.zip")
    assert (len(nodules), len({nodule.patient for nodule in nodules})) == (708, 390)
    assert sum(nodule.kind == "ground-glass" for nodule in nodules) == 49
