import numpy as np
import pytest
from scipy import ndimage

from ctsel.detection.chest import Chest
from ctsel.detection.cues import standing_out
from ctsel.detection.proposals import pieces


def test_a_patch_samples_a_linear_function_at_its_points():
    spacing, slope = np.array([2.5, 1.5, 1.25]), np.array([3, 2, -1])
    points = (np.moveaxis(np.indices((20, 30, 40)), 0, -1) + 0.5) * spacing
    centre, step = np.array([24.3, 20.1, 27.7]), np.array([1.5, 1.1, 1.1])
    patch = Chest(points @ slope, spacing, np.zeros(3)).patch(centre, step, (4, 6, 8))
    expected = centre + (np.moveaxis(np.indices((4, 6, 8)), 0, -1) - (1.5, 2.5, 3.5)) * step
    assert patch == pytest.approx(expected @ slope, abs=1e-3)


def test_a_coarse_patch_averages_what_it_steps_over():
    stripes = np.indices((40, 40, 40))[2] % 2 * 100
    patch = Chest(stripes, np.ones(3), np.zeros(3)).patch(np.full(3, 20.5), np.full(3, 4), (3,) * 3)
    assert patch == pytest.approx(50, abs=6)


def test_a_dot_stands_out_and_a_line_does_not():
    shades = np.full((12, 30, 30), 20, np.uint8)
    shades[6, 8, 8] = shades[6, 20, :] = 120
    assert standing_out(shades)[6, [8, 20], [8, 15]].tolist() == [100, 0]


def test_pieces_are_scipys():
    mask = np.random.default_rng(0).random((9, 12, 14)) > 0.72
    ours, (theirs, count) = pieces(mask), ndimage.label(mask)
    assert len(set(zip(ours[mask], theirs[mask], strict=True))) == len(set(ours[mask])) == count
    assert np.array_equal(ours > 0, mask)
