import os

import numpy as np
import pytest

import ctsel
from ctsel.pipeline import workspace
from ctsel.pipeline.cache import Cache, Entry

CHEST = ctsel.phantom(1, n_slices=60, size=96).scan
# A chest with 30 slices of abdomen below it.
TRUNK = ctsel.from_array(CHEST.pixels([*range(60), *[59] * 30]), CHEST.spacing_mm)


@pytest.fixture
def embedded(monkeypatch):
    """How many slices each call of the encoder was given."""
    counts, embed = [], workspace.Workspace.embed

    def counting(self, encoder, slices):
        counts.append(len(slices))
        return embed(self, encoder, slices)

    monkeypatch.setattr(workspace.Workspace, "embed", counting)
    return counts


@pytest.mark.parametrize("method", ["ess", "sss", "li", "si", "pi", "full"])
def test_the_range_applies_to_any_method(method):
    assert max(ctsel.compress(TRUNK, method, 8).places) > 80
    assert 45 < max(ctsel.compress(TRUNK, method, 8, range="lungs").places) < 64


def test_a_range_of_fewer_than_m_slices_is_widened():
    assert ctsel.compress(TRUNK, "css", 80).indices == list(range(80))


def test_without_lungs_the_range_is_the_scan():
    abdomen = ctsel.from_array(CHEST.pixels([59] * 20), CHEST.spacing_mm)
    compressed = ctsel.compress(abdomen, "ess", 2, range="lungs")
    assert (compressed.indices, compressed.lungs_found) == ([5, 15], False)


def test_each_slice_is_embedded_once_whatever_m_seed_and_range(tmp_path, embedded):
    first = ctsel.compress(TRUNK, "css", 8, cache=tmp_path)
    ctsel.compress(TRUNK, "css", 4, seed=3, cache=tmp_path)
    assert embedded == [len(first.span)]
    whole = ctsel.compress(TRUNK, "css", 8, range="scan", cache=tmp_path)
    assert sum(embedded) == 90
    assert whole.indices == ctsel.compress(TRUNK, "css", 8, range="scan").indices


@pytest.mark.parametrize(
    "damage", [lambda b: b[:40], lambda b: b"", lambda b: b[:-1] + bytes([b[-1] ^ 1])]
)
def test_a_damaged_entry_is_computed_again(tmp_path, embedded, damage):
    expected = ctsel.compress(CHEST, "css", 8, cache=tmp_path).indices
    for file in tmp_path.rglob("*.ctsel"):
        file.write_bytes(damage(file.read_bytes()))
    assert ctsel.compress(CHEST, "css", 8, cache=tmp_path).indices == expected
    assert len(embedded) == 2


def test_pruning_deletes_the_oldest_entries_and_nothing_else(tmp_path):
    cache = Cache(tmp_path)
    for age, key in enumerate(["aa1", "bb2", "cc3"]):
        cache.put("features", key, Entry(arrays={"x": np.zeros(1000)}))
        os.utime(cache.path("features", key), (0, 1e9 - age))
    (own := tmp_path / "features" / "aa" / "notes.txt").touch()
    assert cache.prune(older_than_days=None, max_bytes=17_000) == 1
    assert [cache.get("features", key) is not None for key in ("aa1", "bb2", "cc3")] == [
        True,
        True,
        False,
    ]
    assert cache.prune(older_than_days=1, max_bytes=None) == 2
    assert own.exists()
