import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctsel
from ctsel.extension.registry import registry
from ctsel.testing import check_compressor

BUILT_IN = [name for name, plugin in registry().compressors.items() if plugin.package == "ctsel"]
CHEST = ctsel.phantom(3, n_slices=40, size=48).scan


@pytest.mark.parametrize("method", BUILT_IN)
def test_passes_the_plugin_check(method):
    assert check_compressor(method) is None


@pytest.mark.parametrize("method", [m for m in BUILT_IN if not registry().compressors[m].keeps_all])
@settings(max_examples=15)
@given(
    n=st.integers(1, 40),
    m=st.integers(1, 20),
    identical=st.booleans(),
    slice_range=st.sampled_from(["lungs", "scan"]),
    seed=st.integers(0, 3),
)
def test_keeps_min_m_n_slices_and_the_same_for_a_seed(method, n, m, identical, slice_range, seed):
    indices = [20] * n if identical else np.linspace(0, 39, n).astype(int)
    scan = ctsel.from_array(CHEST.pixels(indices), (300 / n, 7.5, 7.5))
    first, second = (
        ctsel.compress(scan, method, m, range=slice_range, seed=seed) for _ in range(2)
    )
    assert first.pixels().shape == (min(m, n), 48, 48)
    assert first.places == second.places == sorted(set(first.places))
    assert 0 <= first.places[0] <= first.places[-1] <= n - 1
