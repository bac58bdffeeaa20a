from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctsel
from ctsel.reports.drawing import Painter, body_box
from ctsel.reports.pictures import Evidence, Room, pictures_of
from ctsel.scans.scan import Source
from ctsel.store.wording import leading
from tests.writers import chest, dicom_slices, save_dicom, windowed

ROOM = Room(findings=2, finding_pixels=256, slices=4, slice_pixels=200)
SPACING_MM = (2.5, 2.0, 1.0)  # pixels twice as high as wide
TURN = np.linspace(0, 2 * np.pi, 60)


def finding(index, *, p=0.9, mm=20.0, row=60.0, column=70.0, **others):
    border = np.column_stack([row + mm / 4 * np.cos(TURN), column + mm / 2 * np.sin(TURN)])
    return {
        **{"probability": p, "kind": "solid", "slice_index": index, "image": index + 1},
        **{"row": row, "column": column, "position_mm": (0, 0, 0), "diameter_mm": mm},
        **{"side": "right", "outline": [border.tolist()], **others},
    }


def kept(*indices, **others):
    blank = {"position_mm": None, "reason": None, "mark": None}
    return [blank | {"slice_index": index, "place": index} | others for index in indices]


@pytest.fixture(scope="module")
def pixels():
    """Slice 5 has a ball of 20 mm and 40 HU in the right lung."""
    pixels = chest(12, 120, 240)
    rows, columns = np.ogrid[:120, :240]
    pixels[5][np.hypot(2 * (rows - 60), columns - 70) <= 10] = 40
    pixels[5][(np.hypot(2 * (rows - 60), columns - 70) > 10) & (abs(columns - 70) < 20)] = -850
    return pixels


@pytest.fixture(scope="module")
def scan(pixels):
    return ctsel.from_array(pixels, SPACING_MM)


def accent(image):
    """Where something is drawn, as (y, x) points."""
    colour = np.asarray(image).astype(int)
    return np.argwhere(colour[..., 0] - colour[..., 2] > 120)


def test_the_strongest_finding_is_first_though_its_slice_was_not_kept(scan):
    speck, unlikely = finding(2, p=0.99, mm=3), finding(7, p=0.09, mm=60)
    findings = [speck, finding(5, p=0.62), finding(9, p=0.11, mm=3), unlikely]
    pictures = pictures_of(scan, Evidence(kept(0, 11), findings), ROOM)
    assert [picture[1:] for picture in pictures.findings] == [
        ("solid, 20 mm, right, image 6", "p = 0.62"),
        ("solid, 3 mm, right, image 3", "p = 0.99"),
    ]
    assert pictures.findings[0].caption == leading(findings, 0)
    assert pictures.notes == ["Not enlarged: solid, 3 mm, right, image 10, p = 0.11."]


def test_without_a_likely_finding_the_strongest_is_still_shown(scan):
    findings = [finding(2, p=0.03), finding(5, p=0.06)]
    (only,) = pictures_of(scan, Evidence(kept(0), findings), ROOM).findings
    assert only[1:] == ("solid, 20 mm, right, image 6", "p = 0.06")


def test_the_crop_has_both_windows_with_the_outline_on_the_lesion_and_a_true_scale(scan):
    image = pictures_of(scan, Evidence(kept(0), [finding(5)]), ROOM).findings[0].image
    lung, soft = image.crop((0, 0, 256, 256)), image.crop((258, 0, 514, 256))
    # 40 HU is 1390/1500 of the lung window, and the middle of the soft-tissue one.
    middles = [crop.getpixel((128, 128))[0] for crop in (lung, soft)]
    assert middles == pytest.approx([236.3, 127.5], abs=0.5)
    for crop in lung, soft:  # 64 mm on 256 pixels
        assert np.hypot(*(accent(crop) - 127.5).T) == pytest.approx(40, abs=1.6)
    ball = np.asarray(soft)[60:196, 60:196, 2] > 20
    assert [np.ptp(along) for along in np.nonzero(ball)] == pytest.approx([80, 80], abs=5)
    assert np.count_nonzero(np.asarray(soft)[256 - 7, :60, 0] == 242) == 40  # 10 mm


def test_r_is_on_the_side_of_the_right_lung(scan):
    view = pictures_of(scan, Evidence(kept(5), [finding(5)]), ROOM).kept[0]
    assert accent(view.image)[:, 1].max() < view.image.width / 2
    assert view.detail == "solid, 20 mm, p = 0.90"
    for letter, x, anchor in ("R", 4, "lm"), ("L", view.image.width - 4, "rm"):
        again = view.image.copy()
        Painter(scan, 200).label(again, (x, view.image.height // 2), letter, anchor)
        assert np.abs(np.subtract(again, view.image, dtype=int)).max() < 70


def test_an_8_bit_stack_claims_no_second_window_and_no_scale(pixels):
    stack = ctsel.from_array(windowed(pixels))
    findings = [finding(5, position_mm=None), finding(2, p=0.5, position_mm=None)]
    pictures = pictures_of(stack, Evidence(kept(0), findings), ROOM)
    assert pictures.findings[1].image.size == (256, 256)
    assert pictures.findings[0].caption == "solid, about 20 mm, right, image 6"
    assert "only the window" in pictures.notes[0]
    assert "no geometry" in pictures.notes[1]


def test_captions_number_images_as_a_viewer_does(pixels, tmp_path):
    slices = dicom_slices(pixels)
    for index, dataset in enumerate(slices):
        dataset.InstanceNumber = 112 - index
    scan = ctsel.read(save_dicom(tmp_path, slices))
    pictures = pictures_of(scan, Evidence(kept(0, 11), [], 0.3, [(4, 0.55), (9, 0.2)]), ROOM)
    assert [picture.caption for picture in pictures.kept] == ["image 112", "image 101"]
    assert [picture[1:] for picture in pictures.worst] == [
        ("image 108", "55% of its lung opaque"),
        ("image 103", "20% of its lung opaque"),
    ]
    assert pictures.notes == ["30% of the lungs opaque."]


def test_clear_lungs_have_no_worst_slices(scan):
    assert pictures_of(scan, Evidence(kept(0), [], 0.004, [(4, 0.01)]), ROOM).worst == []


def test_only_the_slices_shown_are_read_and_the_heaviest_are_among_them(scan):
    @dataclass
    class Watched(Source):
        asked: list = field(default_factory=list)

        def read(self, indices):
            self.asked.append(indices.tolist())
            return scan.source.read(indices)

        def key(self):
            return ""

    evidence = Evidence(kept(0, 1, 2, 3, 7, 8, 9), [finding(5)], key_slices=[9, 0, 1])
    pictures = pictures_of(replace(scan, source=(source := Watched())), evidence, ROOM)
    assert source.asked == [[0, 1, 5, 7, 9]]
    assert pictures.notes == ["Kept slices shown: 4 of 7."]


def test_a_compressors_mark_and_reason_are_shown(scan):
    slices = kept(3, reason="odd", mark=(60, 170, 8)) + kept(4, mark=(np.nan, 0, 1))
    marked, plain = pictures_of(scan, Evidence(slices), ROOM).kept
    assert marked.detail == "odd"
    assert accent(marked.image)[:, 1].min() > marked.image.width / 2
    assert (len(accent(plain.image)), plain.image.size) == (0, marked.image.size)


def test_the_box_holds_the_body_of_every_slice_and_not_the_table():
    slices = np.full((2, 256, 256), -1000, np.int16)
    slices[0, 80:160, 40:200] = slices[1, 60:140, 60:220] = 40
    slices[:, 180:220], slices[:, 220:224] = -920, 300
    assert body_box(list(slices)) == (54, 34, 112, 192)  # with a margin of 6


@pytest.mark.parametrize("right_lung", [85, 230], ids=["clear", "consolidated"])
def test_the_box_holds_both_lungs_of_a_masked_stack(right_lung):
    plane = np.zeros((256, 256), np.uint8)
    plane[60:200, 40:120], plane[60:200, 140:220] = right_lung, 85
    assert body_box([plane]) == (54, 34, 152, 192)


@given(
    shape=st.tuples(st.integers(2, 700), st.integers(2, 700)),
    place=st.tuples(st.floats(0, 1), st.floats(0, 1)),
    mm=st.floats(0, 500),
    spacing=st.none() | st.tuples(*[st.floats(0.2, 8)] * 3),
)
def test_any_finding_on_any_grid_is_drawn(shape, place, mm, spacing):
    scan = ctsel.from_array(np.full((1, *shape), -1000, np.int16), spacing)
    row, column = np.multiply(place, np.subtract(shape, 1))
    one = finding(0, mm=mm, row=row, column=column) | ({} if mm else {"outline": []})
    image = pictures_of(scan, Evidence(kept(0), [one]), ROOM).findings[0].image
    assert image.height == 256
    assert 514 < image.width <= 516 + 512


def test_every_likely_finding_that_reaches_into_a_kept_slice_is_drawn_and_named(scan):
    one, other = finding(4), finding(6, p=0.8, column=170.0, mm=12.0)
    for each in one, other:
        each["sections"] = {"5": each["outline"]}
    slices = kept(5, reason="solid, 20 mm, p = 0.90", mark=(60, 70, 10)) + kept(8)
    both, neither = pictures_of(scan, Evidence(slices, [one, other]), ROOM).kept
    assert set(accent(both.image)[:, 1] < both.image.width / 2) == {True, False}
    assert both.detail == "solid, 20 mm, p = 0.90; solid, 12 mm, p = 0.80"
    assert not len(accent(neither.image))
