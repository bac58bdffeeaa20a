import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from ctsel.groups import connected
from ctsel.scans.discovery.search import read
from ctsel.scans.formats.array import ArraySource, from_array
from ctsel.scans.formats.volumes.nifti import write_nifti
from ctsel.scans.imaging import lung_window
from ctsel.scans.lungs import find_lungs
from ctsel.synthetic.phantom import phantom

SPACING = (5.0, 3.0, 3.0)
Z, Y, X = np.ogrid[:80, :120, :120]
BODY = np.broadcast_to(np.hypot((Y - 60) / 40, (X - 60) / 55) < 1, (80, 120, 120))
# Two elliptic cylinders on slices 20 to 59, so that the right answer is known exactly.
LUNGS = (np.hypot((Y - 60) / 28, (abs(X - 60) - 26) / 19) < 1) & (Z >= 20) & (Z < 60)


def chest(lung_hu=-850, noise_hu=15):
    """Neck to pelvis, with a trachea from the first slice and a table."""
    hu = np.where(LUNGS, lung_hu, np.where(BODY, 30, -1000))
    hu[:30, 57:63, 57:63] = hu[27:30, 58:62, 50:70] = -1000
    hu[:, 104, 10:110] = hu[:, 114, 10:110] = hu[:, 104:114, [10, 109]] = 200
    hu[:, 105:114, 11:109] = -900
    return (hu + np.random.default_rng(0).normal(0, noise_hu, hu.shape)).astype(np.int16)


def lungs_of(pixels, spacing=SPACING):
    return find_lungs(from_array(pixels, None if pixels.dtype == np.uint8 else spacing))


def overlap(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


def window(hu, low, high):
    return np.clip((hu - float(low)) * 255 / (high - low), 0, 255).astype(np.uint8)


def test_the_mask_is_the_lungs_without_trachea_or_table():
    lungs = lungs_of(chest())
    assert lungs.found
    assert overlap(lungs.mask, LUNGS) > 0.98
    assert lungs.span(margin_mm=0) == range(20, 60)


def test_the_span_has_a_margin_that_stops_at_the_ends():
    assert lungs_of(chest()).span() == range(18, 62)
    assert lungs_of(chest()[19:61]).span() == range(42)


def test_a_part_is_the_lungs_of_that_part():
    lungs = lungs_of(chest())
    part = lungs.part(range(15, 70))
    assert part.span(0) == range(5, 45)
    assert np.array_equal(part.volume, lungs.volume[15:70])


def test_bowel_gas_that_touches_the_lung_is_left_out():
    hu = chest()
    hu[60:75, 50:66, 75:95] = -1000
    assert lungs_of(hu).span(0) == range(20, 60)


@pytest.mark.parametrize(
    "hu",
    [chest(lung_hu=-450), chest(lung_hu=-935, noise_hu=30), chest(noise_hu=120)],
    ids=["ground glass", "emphysema", "low dose"],
)
def test_dense_empty_and_noisy_lungs_are_found(hu):
    assert overlap(lungs_of(hu).mask, LUNGS) > 0.95


def test_mostly_consolidated_lungs_are_found():
    aerated = LUNGS & (Y < 52) & (X < 60)
    lungs = lungs_of(np.where(LUNGS & ~aerated, np.int16(20), chest()))
    assert overlap(lungs.mask, aerated) > 0.9


@pytest.mark.parametrize("padding_hu", [-1024, -2000, -3024])
def test_a_round_field_of_view_may_cut_the_lungs(padding_hu):
    seen = np.hypot(Y - 60, X - 60) < 36
    lungs = lungs_of(np.where(seen, chest(), np.int16(padding_hu)))
    assert overlap(lungs.mask, LUNGS & seen) > 0.9


def test_a_square_field_of_view_may_cut_the_lungs():
    assert overlap(lungs_of(chest()[:, 26:94, 26:94]).mask, LUNGS[:, 26:94, 26:94]) > 0.95


@pytest.mark.parametrize("limits", [(-1350, 150), (-1000, 400), (-1200, 600), (-1000, 0)])
def test_an_8_bit_stack_may_have_any_lung_window(limits):
    assert overlap(lungs_of(window(chest(), *limits)).mask, LUNGS) > 0.95


def test_a_lung_masked_stack_is_all_lung():
    assert overlap(lungs_of(lung_window(chest()) * LUNGS).mask, LUNGS) > 0.98


def test_fine_oblong_pixels_are_shrunk_to_the_same_field_of_view():
    lungs = lungs_of(chest().repeat(4, axis=1).repeat(2, axis=2), (5.0, 0.75, 1.5))
    assert np.multiply(lungs.volume.shape, lungs.spacing_mm) == pytest.approx((400, 360, 360))
    assert lungs.spacing_mm[1:] == pytest.approx((1.75, 1.75), abs=0.01)
    litres = lungs.mask.sum() * np.prod(lungs.spacing_mm) / 1e6
    assert litres == pytest.approx(2 * np.pi * 84 * 57 * 200 / 1e6, rel=0.03)


def test_each_slice_is_read_once_and_a_few_at_a_time(monkeypatch):
    reads, original = [], ArraySource.read
    monkeypatch.setattr(ArraySource, "read", lambda s, at: reads.append(at) or original(s, at))
    lungs_of(chest())
    assert np.concatenate(reads).tolist() == list(range(80))
    assert max(map(len, reads)) <= 16


def abdomen():
    hu = chest()[60:]
    hu[4:16, 40:65, 60:90] = -1000  # a stomach full of gas
    return hu


RANDOM = np.random.default_rng(0)
NO_CHESTS = {
    "abdomen": abdomen(),
    "neck": chest()[:18],
    "air": np.full((9, 64, 64), -1000, np.int16),
    "black": np.zeros((9, 64, 64), np.uint8),
    "noise": RANDOM.integers(-1024, 400, (30, 120, 120), dtype=np.int16),
    "8-bit noise": RANDOM.integers(0, 256, (30, 64, 64), dtype=np.uint8),
}


@pytest.mark.parametrize("name", NO_CHESTS)
def test_what_is_no_chest_has_no_lungs_and_spans_the_scan(name):
    lungs = lungs_of(NO_CHESTS[name])
    assert not lungs.found
    assert lungs.span() == range(len(NO_CHESTS[name]))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_lungs_are_found_in_very_few_slices(count):
    assert overlap(lungs_of(chest()[40 : 40 + count]).mask, LUNGS[40 : 40 + count]) > 0.95


@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 20), st.integers(1, 20)),
    spacing=st.none() | st.tuples(*[st.sampled_from([0.0, 0.1, 1.0, 30.0])] * 3),
    dtype=st.sampled_from([np.int16, np.uint8]),
)
def test_any_input_gives_a_plane_for_each_slice(shape, spacing, dtype):
    limits = np.iinfo(dtype)
    pixels = np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype=dtype)
    lungs = find_lungs(from_array(pixels, spacing))
    assert lungs.mask.shape == lungs.volume.shape
    assert len(lungs.volume) == shape[0]


def test_joined_nodes_equal_scipys_components():
    image = cv2.blur(np.random.default_rng(1).random((60, 60)), (3, 3)) > 0.5
    node = np.arange(1, image.size + 1).reshape(image.shape)
    down, across = image[1:] & image[:-1], image[:, 1:] & image[:, :-1]
    first = np.concatenate([node[1:][down], node[:, 1:][across]])
    second = np.concatenate([node[:-1][down], node[:, :-1][across]])
    ours, (theirs, count) = connected(first, second, node.size + 1)[node], ndimage.label(image)
    assert len(set(zip(ours[image], theirs[image], strict=True))) == len(set(ours[image])) == count


def test_real_lungs_have_a_human_size_and_stop_above_the_colon(data):
    lungs = find_lungs(read(data / "annotated" / "LIDC-IDRI-0007.nii.gz"))
    assert 5 < lungs.mask.sum() * np.prod(lungs.spacing_mm) / 1e6 < 8
    assert 120 < lungs.span(0).stop < 128  # the colon's gas goes on to slice 141


def test_a_real_head_has_no_lungs(data):
    assert not find_lungs(read(data / "dicom" / "enhanced-ct.dcm")).found


def test_air_in_the_chest_wall_is_no_lung():
    hu, depth = chest(), np.hypot((Y - 60) / 40, (X - 60) / 55)
    wider = np.broadcast_to(depth < 1.2, hu.shape) & ~BODY
    hu[wider] = 30
    hu[np.broadcast_to((depth > 1) & (depth < 1.11), hu.shape)] = -900
    assert overlap(lungs_of(hu).mask, LUNGS) > 0.98


def test_the_detail_is_the_slices_halved():
    hu = chest()
    lungs = lungs_of(hu.repeat(4, axis=1).repeat(4, axis=2), (5.0, 0.75, 0.75))
    assert np.array_equal(lungs.detail, hu.repeat(2, axis=1).repeat(2, axis=2))
    assert len(lungs.part(range(3, 9)).detail) == 6


def test_an_unpacked_volume_is_looked_at_in_place_and_safe_from_its_readers(tmp_path):
    made = phantom(0, n_slices=30, size=128).scan
    write_nifti(tmp_path / "a.nii.gz", made.pixels(), made.affine)
    scan = read(tmp_path / "a.nii.gz").opened()
    whole, part = find_lungs(scan).detail, find_lungs(scan.part(range(4, 25))).detail
    assert np.shares_memory(whole, part)
    scan.pixels()[:] = 0
    assert np.array_equal(whole, made.pixels())
    assert np.array_equal(part, made.pixels()[4:25])
