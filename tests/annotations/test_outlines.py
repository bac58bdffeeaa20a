"""SEG, RTSTRUCT, LIDC's XML and boxes: where their lesions lie, and how many there are."""

from copy import deepcopy
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom.uid import JPEGLSLossless, RLELossless

from ctsel.errors import ScanError
from tests.annotations.marking import (
    BLOCK,
    DENSE_HU,
    POSES,
    SHAPE,
    around,
    ct,
    in_patient,
    lesions,
    lidc,
    lidc_nodule,
    lidc_non_nodule,
    marks,
    mask_of,
    read,
    rtstruct,
    seg,
    voc,
)

pytestmark = pytest.mark.usefixtures("workdir")
ELSEWHERE = np.s_[10:13, 25:31, 8:15]
WRITERS = {
    "seg": lambda slices: seg("a.dcm", slices, [mask_of(BLOCK)]),
    "rtstruct": lambda slices: rtstruct("a.dcm", slices, {"GTV": around(slices)}),
    "lidc": lambda slices: lidc("a.xml", slices, [lidc_nodule(slices)] * 4),
    "boxes": lambda slices: [voc(image, BLOCK[1:]) for image in slices[BLOCK[0]]],
}


def lies_on_the_block(*, exactly=True):
    scan, (lesion,), _ = marks()
    dense, (index, outline) = scan.pixels() == DENSE_HU, lesion.outline
    assert list(lesion.slices) == np.flatnonzero(dense.any(axis=(1, 2))).tolist()
    assert lesion.centre == pytest.approx(np.argwhere(dense).mean(axis=0)[1:], abs=0.51)
    return (outline == dense[index]).all() if exactly else dense[index][outline].mean() > 0.7


@pytest.mark.parametrize("pose", POSES)
@pytest.mark.parametrize("format", WRITERS)
def test_a_lesion_lies_where_it_was_drawn(format, pose):
    WRITERS[format](ct(pose=pose))
    assert lies_on_the_block(exactly=format in ("seg", "rtstruct"))


@pytest.mark.parametrize("format", WRITERS)
def test_slices_may_be_unevenly_spaced(format):
    WRITERS[format](ct(z=-np.cumsum([1.0] * 8 + [5.0] * 8)))
    assert lies_on_the_block(exactly=False)


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "LABELMAP"},
        {"kind": "LABELMAP", "transfer_syntax_uid": RLELossless},
        {"kind": "FRACTIONAL", "transfer_syntax_uid": JPEGLSLossless},
        {"omit_empty_frames": False},
    ],
)
def test_each_type_of_seg_beside_an_empty_segment(options):
    mask = mask_of(BLOCK)
    if options.get("kind") == "FRACTIONAL":
        mask = np.where(mask, 0.6, 0.4)
    seg("a.dcm", ct(), [0 * mask, mask], ["Segment_1", "Tumor"], **options)
    assert lies_on_the_block()


@pytest.mark.parametrize("grid", ["finer", "coarser", "mirrored and cropped", "coronal"])
def test_a_seg_on_another_grid(grid):
    slices = ct()
    axes = np.array([[0, 0, 0.7, -12], [0, 0.8, 0, 30], [-2.5, 0, 0, 0], [0, 0, 0, 1]])
    mask, to_scan = mask_of(BLOCK), np.eye(4)
    if grid == "finer":
        mask = mask.repeat(3, 0).repeat(2, 1).repeat(2, 2)
        to_scan[:3] = [[1 / 3, 0, 0, -1 / 3], [0, 0.5, 0, -0.25], [0, 0, 0.5, -0.25]]
    elif grid == "coarser":
        mask, to_scan[:3] = mask[2::3, ::2, ::2], [[3, 0, 0, 2], [0, 2, 0, 0.5], [0, 0, 2, 0.5]]
    elif grid == "coronal":
        mask, to_scan = mask.transpose(1, 0, 2), to_scan[[1, 0, 2, 3]]
    else:
        mask, to_scan[:3] = mask[9:1:-1, 5:, 40::-1], [[-1, 0, 0, 9], [0, 1, 0, 5], [0, 0, -1, 40]]
    volume = highdicom.Volume(mask, axes @ to_scan, "PATIENT")
    geometry = {
        "plane_positions": volume.get_plane_positions(),
        "plane_orientation": volume.get_plane_orientation(),
        "pixel_measures": volume.get_pixel_measures(),
    }
    seg("a.dcm", slices, [mask], **geometry)
    assert lies_on_the_block()


def test_a_frame_thinner_than_the_slices_is_not_lost_between_two():
    made = seg("a.dcm", ct(), [mask_of(np.s_[4, 10:18, 28:34])])
    made.PerFrameFunctionalGroupsSequence[0].PlanePositionSequence[0].ImagePositionPatient[
        2
    ] = -11.25
    made.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices = 0.5
    made.save_as("a.dcm")
    assert [list(one.slices) for one in lesions()] in ([[4]], [[5]])


def test_a_segment_falls_into_lesions_but_its_crumbs_are_none():
    seg("a.dcm", ct(), [mask_of(BLOCK, ELSEWHERE, np.s_[14, 3, 3])])
    _, found, left_out = marks()
    assert {one.name: one.slices for one in found} == {
        "Nodule.1": range(4, 7),
        "Nodule.2": range(10, 13),
    }
    assert [one.centre for one in left_out] == [(3, 3)]


def test_the_diameter_is_the_longest_in_any_slice():
    seg("a.dcm", ct(), [mask_of(BLOCK, np.s_[7, 12, 15:36])])
    assert lesions()[0].diameter_mm == pytest.approx(21 * 0.7, abs=0.06)


def test_several_outlines_of_one_lesion_count_once():
    slices, taller = ct(), np.s_[3:7, 11:18, 27:33]
    seg("a.dcm", slices, [mask_of(BLOCK), mask_of(taller)], ["reader 1", "reader 2"])
    seg("b.dcm", slices, [mask_of(BLOCK, ELSEWHERE)])
    point = [(slices[5], in_patient(slices[5], [13], [30]))]
    rtstruct("c.dcm", slices, {"GTV": around(slices), "Tumour centre": point})
    first, second = lesions()
    assert (first.slices, second.slices) == (range(3, 7), range(10, 13))
    assert first.diameter_mm == pytest.approx(np.hypot(8 * 0.8, 6 * 0.7), abs=0.6)


def test_lesions_that_one_reader_told_apart_stay_two_although_they_touch():
    slices, beside = ct(), np.s_[4:7, 10:18, 34:37]
    for name in "ab":
        seg(f"{name}.dcm", slices, [mask_of(BLOCK), mask_of(beside)], ["one", "two"])
    assert sorted(one.centre for one in lesions()) == [(13.5, 30.5), (13.5, 35)]


@pytest.mark.parametrize("format", ["rtstruct", "lidc"])
def test_a_hole_is_no_part_of_the_lesion(format):
    slices, hole = ct(), np.s_[4:7, 13:15, 30:32]
    if format == "lidc":
        lidc("a.xml", slices, [lidc_nodule(slices, hole=hole)])
    else:  # and a contour that is given twice is no hole
        rtstruct("a.dcm", slices, {"GTV": around(slices, hole) + around(slices) * 2})
    (lesion,) = lesions()
    inside = lesion.outline[1]
    assert not inside[hole[1:]].any()
    assert inside[(mask_of(BLOCK) > mask_of(np.s_[4:7, 12:16, 29:33]))[5]].all()


def test_contours_on_every_third_slice_are_one_lesion():
    slices = ct()
    rtstruct("a.dcm", slices, {"GTV": around(slices, np.s_[2:12:3, 10:18, 28:34])})
    assert [one.slices for one in lesions()] == [range(2, 12)]


def test_two_lesions_above_each_other_are_two():
    slices = ct()
    rtstruct("a.dcm", slices, {"GTV": around(slices) + around(slices, np.s_[9:12, 10:18, 28:34])})
    assert [one.slices for one in lesions()] == [range(4, 7), range(9, 12)]


def test_a_point_has_no_size_and_a_ruler_has_its_length():
    slices = ct()
    point, line = in_patient(slices[2], [30], [9]), in_patient(slices[9], [5, 5], [10, 30])
    rois = {"Nodule 1": [(slices[2], point)], "Nodule 2": [(slices[9], line)]}
    rtstruct("a.dcm", slices, rois)
    first, second = lesions()
    assert (first.slices, first.centre, first.diameter_mm) == (range(2, 3), (30, 9), None)
    assert first.ball == (pytest.approx(tuple(point[0])), 5)
    assert second.diameter_mm == pytest.approx(14, abs=0.8)


@pytest.mark.parametrize(
    ("shift", "message"), [([0, 0, 90], "lies outside it"), (np.eye(4, 3, -1) * 20, "cross its")]
)
def test_contours_that_do_not_fit_the_scan_are_an_error_not_a_miss(shift, message):
    slices = ct()
    rtstruct("a.dcm", slices, {"GTV": [(one, points + shift) for one, points in around(slices)]})
    with pytest.raises(ScanError, match=message):
        lesions()


def test_lidc_needs_three_readers_of_four_and_leaves_the_rest_out():
    slices = ct()
    sure, unsure = lidc_nodule(slices), lidc_nodule(slices, ELSEWHERE)
    small = lidc_nodule(slices, np.s_[1:2, 8:7, 10:9])
    readers = [sure + unsure, sure + unsure, sure + small, lidc_non_nodule(slices[14], 20, 10)]
    lidc("a.xml", slices, readers)
    lidc("copy.xml", slices, readers[::-1])  # neither a copy nor a SEG is a further reader
    seg("a.dcm", slices, [mask_of(ELSEWHERE)])
    _, (lesion,), left_out = marks()
    assert (lesion.slices, lesion.kind) == (range(4, 7), "nodule")
    balls = sorted({mark.ball for mark in left_out}, key=lambda ball: -ball.centre_mm[2])
    assert np.array([[*centre, radius] for centre, radius in balls]) == pytest.approx(
        np.array([[-5.7, 35.6, -2.5, 5], [-4.3, 52, -27.5, 3.8], [-5, 46, -35, 5]]), abs=0.41
    )


def test_a_lidc_scan_without_nodules_was_read_all_the_same():
    lidc("a.xml", ct(), [""] * 4)
    assert marks()[1:] == ([], [])


def test_lidc_goes_by_z_where_its_image_uids_are_not_the_scans():
    slices = deepcopy(ct())
    for image in slices:
        image.SOPInstanceUID = pydicom.uid.generate_uid()
    WRITERS["lidc"](slices)
    assert lies_on_the_block(exactly=False)


def test_boxes_stack_into_lesions_as_wide_as_their_longer_side():
    slices = ct()
    for index in (2, 3, 5, 6):  # one slice was passed over
        voc(slices[index], np.s_[5:26, 20:36], *[np.s_[30:38, 3:9]] * (index == 2) * 2)
    found = sorted((one.diameter_mm, one.slices) for one in lesions())
    assert [span for _, span in found] == [range(2, 3), range(2, 7)]
    assert found[1][0] == pytest.approx(20 * 0.8, abs=0.8)


def test_boxes_of_a_resized_image_are_refused():
    voc(ct()[4], BLOCK[1:], size=[2 * side for side in SHAPE[1:]])
    found = read()
    assert not found.scans
    assert "another size" in found.failed[0].reason


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("share", [0.7, 0.99])
def test_a_truncated_file_fails_its_scan_whatever_else_outlines_it(format, share):
    slices, other = ct(), ct("other", seed=1)
    WRITERS[format](slices)
    file = min(Path().glob("*.*"))
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    seg("b.dcm", slices, [mask_of(ELSEWHERE)])
    seg("c.dcm", other, [mask_of(BLOCK)])
    found = read()
    assert [scan.path.name for scan in found.scans] == ["other"]
    assert [(one.path.name, file.name in one.reason) for one in found.failed] == [("ct", True)]


@pytest.mark.parametrize(
    ("name", "left", "n_scans"),
    [("ct/069.xml", b"\0" * 2000, 0), ("ct/069.xml", b"<LidcRead", 0), ("rs.dcm", b"", 1)],
    ids=["zeros", "no root", "elsewhere"],
)
def test_a_file_that_broke_off_at_once_fails_with_the_scan_that_it_lies_in(name, left, n_scans):
    seg("a.dcm", ct(), [mask_of(BLOCK)])
    Path(name).write_bytes(left)
    found = read()
    assert len(found.scans) == n_scans
    assert f"{Path(name).name} cannot be read" in found.failed[0].reason


def test_a_slice_that_a_seg_passes_over_does_not_halve_its_lesion():
    seg("a.dcm", ct(), [mask_of(np.s_[1:7, 10:30, 10:30], np.s_[8:14, 10:30, 10:30])])
    assert [one.slices for one in lesions()] == [range(1, 14)]


@pytest.mark.parametrize(("having", "n_lesions"), [(1, 1), (2, 2)])
def test_an_island_beside_a_lesion_needs_most_of_its_outlines(having, n_lesions):
    slices, mass, island = ct(), np.s_[3:9, 10:30, 10:30], np.s_[5, 18:23, 33:38]
    for run in range(3):
        seg(f"{run}.dcm", slices, [mask_of(mass, *[island] * (run < having))])
    _, found, left_out = marks()
    assert (len(found), len(left_out)) == (n_lesions, 2 - n_lesions)


def test_frames_of_single_bits_that_were_padded_to_whole_bytes():
    made = seg("a.dcm", ct(), [mask_of(BLOCK)], omit_empty_frames=False)
    frames = made.pixel_array.reshape(SHAPE[0], -1)
    made.PixelData = np.packbits(frames, axis=1, bitorder="little").tobytes()
    made.save_as("a.dcm")
    assert lies_on_the_block()
