import csv
import subprocess
import sys
from functools import cache
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctsel.compressors.focus import focus
from ctsel.compressors.focus.cover import best_cover
from ctsel.compressors.focus.selection import choose
from ctsel.detection.detector import detect
from ctsel.detection.findings import Findings
from ctsel.errors import UsageError
from ctsel.scans.discovery.search import read
from ctsel.scans.formats.array import from_array
from ctsel.scans.imaging import lung_window
from ctsel.scans.implant import implant
from ctsel.scans.lungs import find_lungs
from ctsel.synthetic.phantom import phantom


def picks(scan, m, lungs=None, **options):
    """Focus on the lung range, as the host calls it: {index: (reason, mark)}."""
    lungs = lungs or find_lungs(scan)
    span = lungs.span()
    context = SimpleNamespace(findings=lambda: detect(scan, lungs).part(span))
    chosen = focus(scan.part(span), m, context, **options)
    notes = zip(chosen.indices, chosen.reasons, chosen.marks, strict=True)
    return {span.start + index: (reason, mark) for index, reason, mark in notes}


def keeps(chosen, slices):
    return any(index in slices for index in chosen)


@cache
def healthy(n_slices=100):
    scan = phantom(0, n_slices=n_slices, size=192).scan
    return scan, find_lungs(scan)


def ball(centre, diameter_mm):
    """A mask on the grid of `healthy()`."""
    z, y, x = (axis - at for axis, at in zip(np.ogrid[:100, :192, :192], centre, strict=True))
    return np.hypot(3 * z, 1.875 * np.hypot(y, x)) < diameter_mm / 2


def with_lesion(kind, diameter_mm, seed, n_slices=100):
    scan, lungs = healthy(n_slices)
    pixels = scan.pixels()
    lesion = implant(pixels, lungs, kind, diameter_mm, np.random.default_rng(seed))
    return from_array(pixels, scan.spacing_mm), lesion


@pytest.mark.parametrize(
    ("kind", "diameter_mm"),
    [
        ("solid", 7),
        ("solid", 25),
        ("ground-glass", 14),
        ("part-solid", 20),
        ("pleural", 14),
        ("pleural", 60),
        ("hilar", 35),
        ("diaphragmatic", 25),
    ],
)
def test_two_slices_keep_each_kind_of_lesion(kind, diameter_mm):
    cases = [with_lesion(kind, diameter_mm, seed) for seed in range(5)]
    assert sum(keeps(picks(scan, 2), lesion.slices) for scan, lesion in cases) >= 4


@pytest.mark.parametrize(("kind", "hu"), [("solid", 30), ("ground-glass", -550)])
def test_a_ball_is_picked_at_its_centre_and_named_and_marked(kind, hu):
    scan, _ = healthy()
    pixels = np.where(ball((55, 115, 55), 16), hu, scan.pixels())
    ((index, (reason, mark)),) = picks(from_array(pixels, scan.spacing_mm), 1).items()
    assert index == 55
    assert reason.startswith(f"{kind}, ")
    assert int(reason.split()[1]) == pytest.approx(16, rel=0.3)
    assert mark == pytest.approx((115, 55, 8 / 1.875), abs=2)


def test_a_large_mass_leaves_a_slice_for_a_small_nodule():
    scan, _ = healthy()
    pixels = np.where(ball((40, 100, 60), 50) | ball((65, 115, 135), 8), 30, scan.pixels())
    in_mass, in_nodule = picks(from_array(pixels, scan.spacing_mm), 2)
    assert abs(in_mass - 40) <= 3
    assert in_nodule == 65


def test_a_larger_finding_goes_before_a_likelier_speck():
    def finding(probability, diameter_mm, index):
        places = {"first_slice": index, "last_slice": index, "slice_index": index}
        sizes = {"diameter_mm": diameter_mm, "areas_mm2": (1.0,), "volume_ml": 0}
        return SimpleNamespace(probability=probability, kind="solid", **places, **sizes)

    findings = (finding(0.9, 4, 3), finding(0.8, 14, 7))
    assert choose(Findings(findings, (10, 9, 9), np.ones(10), np.zeros(10)), 1, 0.25)[0] == [7]


def test_diffuse_disease_takes_the_slices():
    ill = phantom(4, lesions="diffuse")
    affected = {index for lesion in ill.lesions for index in lesion.slices}
    assert set(picks(ill.scan, 8)) <= affected


def test_a_band_of_haze_with_no_shape_is_picked_and_marked():
    scan, _ = healthy()
    pixels, band = scan.pixels(), (slice(60, 75), slice(110, None))
    pixels[band] += 300 * (pixels[band] < -700) * (np.arange(110, 192) < 140)[:, None]
    chosen = picks(from_array(pixels, scan.spacing_mm), 4, spread=0.5)
    diffuse = {i: mark for i, (reason, mark) in chosen.items() if "ground-glass" in reason}
    assert diffuse
    assert all(60 <= index < 75 and 105 < mark.row < 145 for index, mark in diffuse.items())


@pytest.mark.parametrize("m", [4, 8, 16])
def test_healthy_lungs_are_covered_evenly(m):
    scan, lungs = healthy()
    chosen, span = picks(scan, m), lungs.span(0)
    assert np.diff(list(chosen)).max() < 2 * len(span) / m
    assert max(chosen) - min(chosen) > len(span) / 2
    assert all(index in span for index in chosen)
    assert list(chosen.values()).count(("spread", None)) >= m / 2


@pytest.mark.parametrize("step_mm", [0.6, 1.25, 5, 8])
def test_slices_may_be_thin_or_thick(step_mm):
    scan, lesion = with_lesion("solid", 12, seed=3, n_slices=round(300 / step_mm))
    assert keeps(picks(scan, 2), lesion.slices)


def neck_to_pelvis(pixels):
    below = pixels[-1:].repeat(120, axis=0)
    below[20:60, 80:100, 110:130] = -1000
    below[35:40, 87:93, 117:123] = 30  # a ball in the bowel's gas is no lung nodule
    return np.concatenate([pixels, below])


def low_dose(pixels):
    return pixels + np.random.default_rng(0).normal(0, 80, pixels.shape).astype(np.int16)


def lung_masked(pixels):
    return lung_window(pixels) * healthy()[1].mask


def other_window(pixels):
    return np.clip((pixels + 1000.0) * 255 / 1400, 0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "change", [neck_to_pelvis, low_dose, lung_window, other_window, lung_masked]
)
@pytest.mark.parametrize("kind", ["solid", "ground-glass"])
def test_a_lesion_is_kept_in_a_difficult_scan(change, kind):
    scan, lesion = with_lesion(kind, 16, seed=5)
    pixels = change(scan.pixels())
    chosen = picks(from_array(pixels, None if pixels.dtype == np.uint8 else scan.spacing_mm), 2)
    assert keeps(chosen, lesion.slices)
    assert max(chosen) < 100


def test_a_lesion_is_kept_in_lungs_that_the_field_of_view_cuts():
    scan, _ = healthy()
    pixels = np.where(ball((62, 115, 65), 10), 30, scan.pixels())
    pixels[:, np.hypot(*(np.indices((192, 192)) - 96)) > 50] = -2000
    assert keeps(picks(from_array(pixels, scan.spacing_mm), 1), range(61, 64))


def test_without_lungs_it_spaces_evenly_and_says_so():
    chosen = picks(from_array(np.zeros((40, 16, 16), np.int16)), 4)
    assert chosen == dict.fromkeys([5, 15, 25, 35], ("no lungs found: even spacing", None))


@given(start=st.integers(0, 50), count=st.integers(2, 12), data=st.data())
def test_any_part_of_a_scan_gives_m_distinct_slices_every_time(start, count, data):
    scan = healthy(63)[0].part(range(start, start + count))
    lungs, m = find_lungs(scan), data.draw(st.integers(1, count - 1))
    first, again = (
        focus(scan, m, SimpleNamespace(findings=lambda: detect(scan, lungs))) for _ in range(2)
    )
    assert first == again
    assert len(set(first.indices) & set(range(count))) == len(first.reasons) == m


def test_a_negative_spread_is_refused():
    with pytest.raises(UsageError, match="spread"):
        picks(healthy()[0], 4, spread=-1)


def test_choosing_again_mends_a_greedy_first_choice():
    worth = np.array([[1, 0.6, 0], [0, 0.6, 1]])
    assert best_cover(worth, 1) == [1]
    assert best_cover(worth, 2) == [0, 2]


def test_the_cover_is_near_the_best_of_all_subsets():
    worth = np.random.default_rng(0).random((20, 12)) ** 4
    best = max(worth[:, columns].max(axis=1).sum() for columns in combinations(range(12), 4))
    assert worth[:, best_cover(worth, 4)].max(axis=1).sum() > 0.97 * best


def test_focus_imports_neither_torch_nor_scipy():
    code = "import sys, ctsel.compressors.focus; print({'torch', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_most_real_lesions_are_kept(data):
    rows = list(csv.DictReader((data / "annotated" / "lesions.csv").read_text().splitlines()))
    kept = dict.fromkeys([4, 8, 16], 0)
    for name in {row["scan"] for row in rows}:
        scan = read(data / "annotated" / f"{name}.nii.gz")
        lungs = find_lungs(scan)
        ends = np.array([(r["z_min_mm"], r["z_max_mm"]) for r in rows if r["scan"] == name], float)
        for m in kept:
            z = scan.positions_mm[list(picks(scan, m, lungs))]
            kept[m] += ((z > ends[:, :1] - 0.1) & (z < ends[:, 1:] + 0.1)).any(axis=1).sum()
    assert kept[4] >= 10
    assert min(kept[8], kept[16]) >= 14


def test_real_covid_slices_are_infected_ones(data):
    marked = [(26, 29), (32, 38), (46, 62), (72, 75), (77, 124)]
    chosen = picks(read(data / "covid" / "P001.nii.gz"), 8)
    assert sum(first <= index <= last for index in chosen for first, last in marked) >= 7


def test_a_real_healthy_scan_is_covered_from_apex_to_base(data):
    scan = read(data / "covid" / "normal001.nii.gz")
    span = find_lungs(scan).span(0)
    assert np.diff([span.start, *picks(scan, 8), span.stop]).max() <= 2 * len(span) / 8
