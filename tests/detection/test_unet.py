from contextvars import copy_context

import numpy as np
import pytest

from ctsel.cores import share
from ctsel.detection import unet
from ctsel.detection.detector import detect
from ctsel.detection.weights import load_weights
from ctsel.synthetic.phantom import phantom

SHADES = np.random.default_rng(0).integers(0, 256, (42, 32, 48), np.uint8)


def maps_in_runs_of(cells, monkeypatch):
    monkeypatch.setattr(unet, "MIN_ROOM_BYTES", cells * unet.CELL_BYTES)
    return unet.maps_of(load_weights().survey, SHADES)


@pytest.mark.parametrize("cells", [1, 1000, 5000])
def test_runs_of_slices_give_the_maps_of_the_whole(cells, monkeypatch):
    whole = maps_in_runs_of(10**9, monkeypatch)
    np.testing.assert_allclose(maps_in_runs_of(cells, monkeypatch), whole, atol=1e-4)


def test_a_shorter_reach_would_not(monkeypatch):
    whole = maps_in_runs_of(10**9, monkeypatch)
    monkeypatch.setattr(unet, "REACH", unet.REACH - 1)
    assert np.abs(maps_in_runs_of(1000, monkeypatch) - whole).max() > 0.01


def test_the_findings_do_not_depend_on_the_number_of_threads():
    scan = phantom(0, lesions="nodule").scan

    def found_with(count):
        share.set(count)
        return [(f.probability, f.slice_index, f.diameter_mm) for f in detect(scan).findings]

    alone, shared = (copy_context().run(found_with, count) for count in (1, 3))
    assert alone
    np.testing.assert_allclose(shared, alone, atol=1e-4)


def test_room_for_all_cells_runs_the_finest_layers_once(monkeypatch):
    monkeypatch.setattr(unet, "MIN_ROOM_BYTES", 1)
    steps, runs = load_weights().survey, []
    counting = steps._replace(near=lambda *inputs: runs.append(1) or steps.near(*inputs))
    cells = 24 * 16 * 24
    for room, expected in (cells, 1), (cells // 3, 3):
        runs.clear()
        unet.maps_of(counting, SHADES, room * unet.CELL_BYTES)
        assert len(runs) == expected
