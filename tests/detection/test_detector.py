import json
import pickle
import subprocess
import sys
from dataclasses import replace
from functools import cache
from hashlib import sha256

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctsel.detection import REVISION
from ctsel.detection.detector import detect
from ctsel.detection.findings import Findings
from ctsel.detection.weights import SHIPPED
from ctsel.scans.discovery.search import read
from ctsel.scans.formats.array import ArraySource, from_array
from ctsel.scans.imaging import lung_window
from ctsel.scans.lungs import find_lungs
from ctsel.synthetic.phantom import phantom

SPACING = (3.0, 1.875, 1.875)
IN_RIGHT_LUNG, IN_LEFT_LUNG = (55, 115, 55), (45, 115, 137)


@cache
def healthy():
    return phantom(0, n_slices=100, size=192).scan.pixels()


def ball(centre, diameter_mm):
    z, y, x = (axis - at for axis, at in zip(np.ogrid[:100, :192, :192], centre, strict=True))
    return np.hypot(3 * z, 1.875 * np.hypot(y, x)) < diameter_mm / 2


def holding(inside, hu=30):
    """The healthy chest with its air replaced, under the blur that the phantom has."""
    share = np.array([cv2.GaussianBlur(p, (3, 3), 0.6) for p in inside.astype(np.float32)])
    filled = healthy() + share * (hu + 850) / 880 * np.maximum(30 - healthy(), 0)
    return filled.astype(np.int16)


def likely(found):
    return [finding for finding in found.findings if finding.probability >= 0.5]


@cache
def two_balls():
    return detect(from_array(holding(ball(IN_RIGHT_LUNG, 20) | ball(IN_LEFT_LUNG, 12)), SPACING))


@pytest.mark.parametrize(
    ("centre", "diameter_mm", "hu", "kind", "side"),
    [
        (IN_RIGHT_LUNG, 16, 30, "solid", "right"),
        (IN_LEFT_LUNG, 10, 30, "solid", "left"),
        (IN_RIGHT_LUNG, 18, -550, "ground-glass", "right"),
        ((50, 105, 55), 44, 30, "solid", "right"),
    ],
)
def test_a_ball_is_found_once_and_measured(centre, diameter_mm, hu, kind, side):
    inside = ball(centre, diameter_mm)
    found = detect(from_array(holding(inside, hu), SPACING))
    (finding,) = likely(found)
    assert (finding.kind, finding.side) == (kind, side)
    assert (finding.slice_index, finding.row, finding.column) == pytest.approx(centre, abs=1.1)
    slice_index, row, column = centre
    assert finding.position_mm == pytest.approx(
        (1.875 * column, 1.875 * row, -3 * slice_index), abs=3.1
    )
    assert finding.diameter_mm == pytest.approx(diameter_mm, rel=0.3)
    assert finding.volume_ml == pytest.approx(np.pi / 6 * diameter_mm**3 / 1000, rel=0.5)
    assert finding.mean_hu == pytest.approx(hu, abs=100 + 1500 / diameter_mm)
    drawn = found.mask() == 1
    assert 2 * (drawn & inside).sum() / (drawn.sum() + inside.sum()) > 0.7


def test_a_mass_that_merges_with_the_wall_is_outlined_without_the_wall():
    inside = ball((50, 100, 35), 70) & (healthy() < -400)
    found = detect(from_array(holding(ball((50, 100, 35), 70)), SPACING))
    (mass,) = likely(found)
    assert mass.diameter_mm == pytest.approx(70, rel=0.2)
    assert mass.volume_ml == pytest.approx(inside.sum() * np.prod(SPACING) / 1000, rel=0.35)


@pytest.mark.parametrize("size", [64, 96, 128, 256])
def test_healthy_phantoms_have_nothing_likely(size):
    for seed in range(3):
        found = detect(phantom(seed, size=size).scan)
        assert not likely(found)
        assert found.opacity < 0.005


def test_opacity_is_the_share_of_lung_that_is_hazy():
    lung = healthy() < -400
    lung &= find_lungs(from_array(healthy(), SPACING)).mask.any(axis=(1, 2))[:, None, None]
    lung[:, :50] = lung[:, 140:] = lung[..., :22] = lung[..., 170:] = False
    lung &= np.hypot(*((np.indices((192, 192)).T - 96) / (52, 74)).T) < 1
    hazy = lung & (ball((50, 115, 55), 110) | ball((55, 115, 140), 90))
    found = detect(from_array(holding(hazy, -550), SPACING))
    assert found.opacity == pytest.approx(hazy.sum() / lung.sum(), abs=0.06)
    assert found.lung_ml.sum() == pytest.approx(lung.sum() * np.prod(SPACING) / 1000, rel=0.15)
    assert found.opaque_ml[:28].sum() < 0.02 * found.opaque_ml.sum()


def other_window(hu):
    return from_array(np.clip((hu + 1000.0) * 255 / 1400, 0, 255).astype(np.uint8))


CHANGES = {
    "thin slices": lambda hu: from_array(hu.repeat(4, axis=0), (0.75, *SPACING[1:])),
    "thick slices": lambda hu: from_array(hu[::2] // 2 + hu[1::2] // 2, (6.0, *SPACING[1:])),
    "fine pixels": lambda hu: from_array(hu.repeat(3, 1).repeat(3, 2), (3.0, 0.625, 0.625)),
    "low dose": lambda hu: from_array(
        hu + np.random.default_rng(0).normal(0, 60, hu.shape).astype(np.int16), SPACING
    ),
    "lung window": lambda hu: from_array(lung_window(hu)),
    "other window": other_window,
    "lung-masked": lambda hu: from_array(
        lung_window(hu) * find_lungs(from_array(healthy(), SPACING)).mask
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_another_kind_of_scan_gives_the_same_finding(change):
    scan = CHANGES[change](holding(ball(IN_RIGHT_LUNG, 16)))
    found = detect(scan)
    best = found.findings[0]
    place = (np.array([best.slice_index, best.row, best.column]) + 0.5) / scan.shape
    assert place * (100, 192, 192) - 0.5 == pytest.approx(IN_RIGHT_LUNG, abs=1.6)
    assert best.probability > 0.5
    assert best.diameter_mm == pytest.approx(16, rel=0.3)
    assert (best.position_mm is None) == scan.windowed
    assert found.opacity < 0.02


def test_a_position_follows_uneven_slices():
    scan = from_array(holding(ball(IN_RIGHT_LUNG, 16)), SPACING)
    positions = scan.positions_mm + 4 * np.sin(np.linspace(0, np.pi, 100))
    best = detect(replace(scan, positions_mm=positions)).findings[0]
    assert best.position_mm[2] == pytest.approx(positions[best.slice_index])


def test_a_volume_follows_uneven_slices():
    scan = from_array(holding(ball(IN_RIGHT_LUNG, 16)), SPACING)
    steps = np.where(np.arange(99) < 45, 3 + 54 / 45, 2)  # of the same mean
    uneven = replace(scan, positions_mm=-np.append(0, steps.cumsum()))
    volumes = [detect(one).findings[0].volume_ml for one in (uneven, scan)]
    assert volumes[0] == pytest.approx(volumes[1] * 2 / 3)


def test_with_one_lung_in_view_the_spine_tells_the_side():
    pixels = holding(ball((55, 115, 125), 16))[:, :, 84:].copy()
    assert detect(from_array(pixels, SPACING)).findings[0].side == "left"


def test_contours_enclose_what_the_mask_holds():
    found = two_balls()
    finding, labels = found.findings[0], found.mask()
    assert set(np.flatnonzero((labels == 1).any(axis=(1, 2)))) <= set(finding.slices)
    (border,) = finding.contours(finding.slice_index)
    pixels = np.argwhere(labels[finding.slice_index] == 1)
    assert border.min(axis=0) == pytest.approx(pixels.min(axis=0) - 0.5, abs=0.7)
    assert border.max(axis=0) == pytest.approx(pixels.max(axis=0) + 0.5, abs=0.7)
    assert finding.contours(finding.last_slice + 1) == []


def test_a_part_has_the_findings_that_reach_into_it():
    whole, part = two_balls(), two_balls().part(range(54, 80))
    assert [finding.side for finding in likely(part)] == ["right"]
    assert np.array_equal(part.mask(0.5) > 0, whole.mask(0.5)[54:80] > 0)
    assert np.array_equal(part.lung_ml, whole.lung_ml[54:80])


def test_findings_survive_json_and_pickle():
    facts, arrays = two_balls().packed()
    again = Findings.unpacked(json.loads(json.dumps(facts)), arrays)
    assert repr(again) == repr(two_balls())
    assert np.array_equal(again.mask(), two_balls().mask())
    assert len(pickle.dumps(again)) < 100_000


def test_with_its_lungs_a_scan_is_not_read_again(monkeypatch):
    scan = from_array(holding(ball(IN_RIGHT_LUNG, 16)), SPACING)
    lungs = find_lungs(scan)
    monkeypatch.setattr(ArraySource, "read", None)
    assert likely(detect(scan, lungs))


def test_without_lungs_there_is_nothing():
    found = detect(from_array(np.zeros((40, 16, 16), np.int16)))
    assert (found.findings, found.opacity, found.mask().any()) == ((), 0, False)


@given(start=st.integers(30, 70), count=st.integers(1, 6), step=st.sampled_from([0.5, 3, 10, 25]))
def test_a_few_slices_at_any_distance_give_findings_within_them(start, count, step):
    pixels = holding(ball(IN_RIGHT_LUNG, 30) | ball(IN_LEFT_LUNG, 9))[start : start + count]
    found = detect(from_array(pixels, (step, *SPACING[1:])))
    assert 0 <= found.opacity <= 1
    for finding in found.findings:
        assert 0 <= finding.first_slice <= finding.slice_index <= finding.last_slice < count
        assert min(finding.diameter_mm, finding.volume_ml) > 0
    assert found.mask().max() <= len(found.findings)


def test_detecting_imports_neither_torch_nor_scipy():
    code = (
        "import sys, ctsel; from ctsel.detection.detector import detect;"
        "detect(ctsel.phantom(0).scan); print({'torch', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_other_weights_need_another_revision_and_they_are_small():
    content = b"".join(file.read_bytes() for file in sorted(SHIPPED.iterdir()))
    assert (REVISION, sha256(content).hexdigest()[:8]) == ("2-9df8f08f", "a4e0b72a")
    assert len(content) < 2_000_000


def test_real_pneumonia_is_flagged_on_its_marked_slices(data):
    found = detect(read(data / "covid/P001.nii.gz"))
    marked = np.r_[26:30, 32:39, 46:63, 72:76, 77:125]
    assert found.findings[0].probability > 0.9
    assert found.opaque_ml[marked].sum() > 0.85 * found.opaque_ml.sum() > 0
    assert detect(read(data / "findings/scans/cap001.nii.gz")).opacity > 0.03


def test_the_real_healthy_scan_has_nothing_likely(data):
    found = detect(read(data / "covid/normal001.nii.gz"))
    assert not [finding for finding in likely(found) if finding.diameter_mm >= 6]
    assert found.opacity < 0.005


def test_a_real_mass_against_the_mediastinum_has_its_size(data):
    found = detect(read(data / "findings/scans/4D-Lung-113.zip"))
    mass = max(likely(found), key=lambda finding: finding.volume_ml)
    assert (mass.side, mass.diameter_mm) == ("left", pytest.approx(84, rel=0.3))


@pytest.mark.parametrize("unknown", [0.0, np.nan])
def test_an_unknown_slice_step_gives_a_size_and_no_position(unknown):
    scan = phantom(0, lesions="nodule").scan
    first = detect(from_array(scan.pixels(), (unknown, *scan.spacing_mm[1:]))).findings[0]
    assert first.position_mm is None
    assert first.volume_ml == pytest.approx(detect(scan).findings[0].volume_ml, rel=0.5)
