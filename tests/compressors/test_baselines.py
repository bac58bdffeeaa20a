import numpy as np
import pytest
from scipy import ndimage

import ctsel


def noise(n):
    return np.random.default_rng(n).integers(-1024, 3000, (n, 6, 5), np.int16)


@pytest.mark.parametrize(("method", "order"), [("li", 1), ("si", 3)])
@pytest.mark.parametrize(
    ("n", "m"), [(125, 16), (133, 4), (64, 63), (400, 8), (3, 2), (2, 1), (9, 1)]
)
def test_interpolations_equal_scipy(method, order, n, m):
    pixels = noise(n)
    expected = ndimage.zoom(pixels.astype(float), (m / n, 1, 1), order=order, mode="mirror")
    compressed = ctsel.compress(ctsel.from_array(pixels), method, m)
    assert compressed.indices is None
    assert compressed.pixels().dtype == np.int16
    assert np.abs(compressed.pixels() - expected).max() < 0.52


def test_a_spline_that_overshoots_8_bits_is_clipped_not_wrapped():
    pixels = np.repeat(np.array([0, 255], np.uint8), 5)[:, None, None]
    kept = ctsel.compress(ctsel.from_array(pixels), "si", 8).pixels().ravel()
    assert kept[:3].max() < 30 < 225 < kept[-3:].min()


@pytest.mark.parametrize(
    ("method", "n", "m", "indices"),
    [
        ("ess", 100, 4, [12, 37, 62, 87]),
        ("ess", 7, 4, [0, 2, 4, 6]),
        ("sss", 100, 6, [0, 1, 49, 50, 98, 99]),
        ("sss", 100, 4, [0, 49, 50, 99]),
        ("sss", 9, 1, [4]),
        ("full", 5, 2, [0, 1, 2, 3, 4]),
    ],
)
def test_spaced_selections(method, n, m, indices):
    compressed = ctsel.compress(ctsel.from_array(noise(n)), method, m)
    assert compressed.indices == indices
    assert np.array_equal(compressed.pixels(), noise(n)[indices])


def test_projection_flattens_contiguous_slabs():
    scan = ctsel.from_array(np.array([1, 5, 3, 10, 20], np.int16)[:, None, None], (2, 1, 1))
    assert ctsel.compress(scan, "pi", 2).pixels().ravel().tolist() == [5, 20]
    mean = ctsel.compress(scan, "pi", 2, projection="mean")
    assert mean.pixels().ravel().tolist() == [3, 15]
    assert mean.positions_mm == [-2, -7]
