"""Other programs find each export on its lesion."""

import json

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from tests.exports.scans import (
    POSES,
    centre_mm,
    check_with_dciodvfy,
    exported,
    posed,
    slices_of,
    write_volume,
)
from tests.writers import enhanced, save_dicom, write_stack

NEAR_MM = 3  # under a voxel
LPS_TO_RAS = np.diag([-1, -1, 1, 1])


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def check_label_map(folder, image, pose):
    """On the grid that SimpleITK gives the scan, and where the nodule truly is."""
    labels, (pixels, mask, affine) = sitk.ReadImage(folder / "findings.nii.gz"), posed(pose)
    for get in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(labels, get)() == pytest.approx(getattr(image, get)(), abs=1e-3)
    stored = sitk.GetArrayFromImage(image)
    step = 1 if np.array_equal(stored, pixels) else -1  # a series is stacked along its normal
    assert np.array_equal(stored[::step], pixels)
    assert dice(sitk.GetArrayFromImage(labels)[::step] == 1, mask) > 0.6
    own = nibabel.load(folder / "findings.nii.gz")
    found_mm = centre_mm(own.get_fdata() == 1, LPS_TO_RAS @ own.affine)
    assert found_mm == pytest.approx(centre_mm(mask, affine), abs=NEAR_MM)


def check_markups(folder, pose):
    (markup,) = json.loads((folder / "findings.mrk.json").read_text())["markups"]
    assert (markup["type"], markup["coordinateSystem"]) == ("Fiducial", "LPS")
    assert markup["coordinateUnits"] == "mm"
    for point in markup["controlPoints"]:  # the types that Slicer's schema asks for
        assert [type(point[name]) for name in ("id", "label", "description")] == [str] * 3
        assert (point["positionStatus"], type(point["locked"])) == ("defined", bool)
    position = markup["controlPoints"][0]["position"]
    assert position == pytest.approx(centre_mm(*posed(pose)[1:]), abs=NEAR_MM)


@pytest.mark.parametrize("pose", POSES)
def test_from_dicom(workdir, pose):
    save_dicom("s", slices := slices_of(pose))
    _, folder = exported("s")
    check_label_map(
        folder, sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames("s")), pose
    )
    check_markups(folder, pose)
    check_with_dciodvfy(folder)
    outlines = highdicom.seg.segread(folder / "segmentation.dcm")
    by_uid = outlines.get_pixels_by_source_instance(
        [dataset.SOPInstanceUID for dataset in slices],
        segment_numbers=[1],
        assert_missing_frames_are_empty=True,
    )
    assert dice(by_uid[..., 0] > 0, posed(pose)[1]) > 0.6
    places = {dataset.SOPInstanceUID: dataset.ImagePositionPatient for dataset in slices}
    for group in outlines.PerFrameFunctionalGroupsSequence:
        uid = group.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        assert group.PlanePositionSequence[0].ImagePositionPatient == places[uid]
    (shared,) = outlines.SharedFunctionalGroupsSequence
    orientation = shared.PlaneOrientationSequence[0].ImageOrientationPatient
    assert orientation == slices[0].ImageOrientationPatient
    assert shared.PixelMeasuresSequence[0].PixelSpacing == slices[0].PixelSpacing


@pytest.mark.parametrize(
    ("name", "pose"),
    [
        *(("a.nii.gz", pose) for pose in ("feet first", "prone", "oblique", "coronal")),
        *(("a.nrrd", pose) for pose in ("prone", "oblique")),
        *(("a.mha", pose) for pose in ("feet first", "on the side")),
    ],
)
def test_from_a_volume(workdir, name, pose):
    _, folder = exported(write_volume(name, pose))
    check_label_map(folder, sitk.ReadImage(name), pose)
    check_markups(folder, pose)


@pytest.mark.parametrize("step", [1, -1])
def test_the_labels_of_an_enhanced_ct_follow_its_frames(workdir, step):
    save_dicom("s", [enhanced(slices_of()[::step])])
    summary, folder = exported("s", formats=["nifti"])
    check_label_map(folder, sitk.ReadImage(summary["scans"][0]["path"]), "head first")


@pytest.mark.parametrize(
    ("pose", "dropped", "codes"),
    [("oblique", 0, (1, 1)), ("tilted gantry", 0, (1, 2)), ("head first", 4, (2, 2))],
)
def test_only_an_affine_with_true_positions_claims_the_scanner_s(workdir, pose, dropped, codes):
    slices = slices_of(pose)
    del slices[1 : 2 * dropped : 2]
    _, folder = exported(save_dicom("s", slices), formats=["nifti", "slicer"])
    header = nibabel.load(folder / "findings.nii.gz").header
    assert (header["sform_code"], header["qform_code"]) == codes
    check_markups(folder, pose)


def test_a_sheared_nifti_keeps_both_of_its_affines(workdir):
    pixels, _, affine = posed("tilted gantry")
    image = nibabel.Nifti1Image(pixels.T, LPS_TO_RAS @ affine[:, [2, 1, 0, 3]])
    image.set_qform(image.affine, "scanner")
    image.set_sform(LPS_TO_RAS @ affine[:, [2, 1, 0, 3]], "scanner")
    image.to_filename("a.nii")
    check_label_map(exported("a.nii")[1], sitk.ReadImage("a.nii"), "tilted gantry")


@pytest.mark.parametrize("step", [1, -1])
def test_a_stack_s_labels_follow_its_files_and_claim_no_place(workdir, step):
    pixels, mask, _ = posed()
    summary, folder = exported(write_stack("s", pixels[::step]))
    labels = nibabel.load(folder / "findings.nii.gz")
    assert dice(labels.get_fdata().T == 1, mask[::step]) > 0.5
    assert (labels.header["sform_code"], labels.header["qform_code"]) == (0, 0)
    assert [one["format"] for one in summary["not_exported"]] == ["slicer", "dicom"]


@pytest.mark.parametrize("files", [1, 2])
def test_the_frames_of_an_enhanced_ct_are_named_in_any_order(workdir, files):
    slices, mask = slices_of(), posed()[1]
    orders = np.split(np.arange(len(slices))[::-1], files)
    if files == 1:
        np.random.default_rng(0).shuffle(orders[0])
    stored = [enhanced([slices[i] for i in order]) for order in orders]
    _, folder = exported(save_dicom("s", stored), formats=["dicom"])
    check_with_dciodvfy(folder)
    order_of = {file.SOPInstanceUID: order for file, order in zip(stored, orders, strict=True)}
    outlines, drawn = pydicom.dcmread(folder / "segmentation.dcm"), np.zeros_like(mask)
    for group, frame in zip(
        outlines.PerFrameFunctionalGroupsSequence, outlines.pixel_array, strict=True
    ):
        (source,) = group.DerivationImageSequence[0].SourceImageSequence
        assert source.ReferencedSOPClassUID == stored[0].SOPClassUID
        drawn[order_of[source.ReferencedSOPInstanceUID][source.ReferencedFrameNumber - 1]] |= (
            frame > 0
        )
    assert dice(drawn, mask) > 0.6
