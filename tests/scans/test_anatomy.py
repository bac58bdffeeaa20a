"""A header or values that contradict the anatomy are refused, and no true chest is."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import ctsel
from ctsel.errors import ScanError
from ctsel.scans.discovery.search import find_scans, read
from ctsel.scans.options import ReadOptions
from tests.writers import windowed, write_dicom, write_nifti

PHANTOM = ctsel.phantom(0, n_slices=48).scan
HU, SPACING = PHANTOM.pixels(), PHANTOM.spacing_mm


def pixels_of(path, pixels, spacing=SPACING):
    """Saved as by a script that knows the spacing only."""
    image = sitk.GetImageFromArray(pixels[::-1])
    image.SetSpacing([float(mm) for mm in spacing[::-1]])
    sitk.WriteImage(image, path / "a.nii")
    return read(path / "a.nii").pixels()


@pytest.mark.parametrize(
    ("axes", "flipped", "sign"),
    [
        ((2, 1, 0), (), "sagittal or coronal"),
        ((1, 0, 2), (), "sagittal or coronal"),
        ((0, 2, 1), (), "in front of the other"),
        ((0, 1, 2), (0,), "toward the head"),
        ((0, 1, 2), (1, 2), "spine lies in front"),
    ],
)
def test_an_array_saved_with_other_axes_is_refused(tmp_path, axes, flipped, sign):
    with pytest.raises(ScanError, match=f"orientation contradicts.*{sign}"):
        pixels_of(tmp_path, np.flip(HU.transpose(axes), flipped), [SPACING[a] for a in axes])


def test_it_is_refused_whichever_slices_are_asked_for(tmp_path):
    nibabel.Nifti1Image(HU[::-1], np.eye(4)).to_filename(tmp_path / "a.nii.gz")
    sitk.WriteImage(sitk.GetImageFromArray(HU.T), tmp_path / "b.mha")
    for scan in find_scans(tmp_path):
        for _ in range(2):
            with pytest.raises(ScanError, match="orientation"):
                scan.pixels([3])


@pytest.mark.parametrize("spacing", [(1, 1, 1), (1, 1.4, 1.4), (0.625, 0.14, 0.14)], ids=str)
def test_a_placeholder_spacing_is_refused(tmp_path, spacing):
    large = HU.repeat(2, axis=1).repeat(2, axis=2)
    write_nifti(tmp_path / "a.nii", large, spacing)
    write_dicom(tmp_path / "b", large, spacing_mm=np.round(spacing, 4).tolist())
    first, second = find_scans(tmp_path)
    for scan in (first, second):
        with pytest.raises(ScanError, match=r"spacing.*contradicts"):
            scan.pixels([0])


def test_a_chest_that_was_resampled_to_1_mm_is_read(tmp_path):
    fine = ndimage.zoom(HU, SPACING, order=0)
    scan = read(write_nifti(tmp_path / "a.nii", fine, (1, 1, 1)))
    np.testing.assert_array_equal(scan.pixels([200, 7, 200]), fine[[200, 7, 200]])


def test_real_chests_are_read_whole_cut_zoomed_and_masked_but_not_transposed(data, tmp_path):
    for scan in find_scans(data / "annotated", data / "covid"):
        hu, spacing = scan.pixels(range(0, len(scan), 4)), np.multiply(scan.spacing_mm, (4, 1, 1))
        bodies = np.array([ndimage.binary_fill_holes(image > -400) for image in hu])
        masked = np.where(bodies & (hu < -300), hu, -1024)
        for view in (
            hu,
            hu[: len(hu) // 2],
            hu[:, 64:-64, 64:-64],
            hu[..., :128],
            masked,
            windowed(hu),
        ):
            np.testing.assert_array_equal(pixels_of(tmp_path, view, spacing), view)
        with pytest.raises(ScanError, match="orientation"):
            pixels_of(tmp_path, hu.T, spacing[::-1])


@pytest.mark.parametrize(
    "values",
    [2 * HU + 1000, HU // 2 - 500, HU + 350, (HU - 300).clip(-1024), 2 * HU, HU // 2],
    ids=["stretched", "squeezed", "raised", "lowered", "doubled", "halved"],
)
def test_a_body_that_is_not_near_0_hu_is_refused(tmp_path, values):
    with pytest.raises(ScanError, match="not Hounsfield units"):
        pixels_of(tmp_path, values)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_grey_levels_in_a_volume_are_read_as_in_a_stack(tmp_path, dtype):
    scan = read(write_nifti(tmp_path / "a.nii.gz", windowed(HU).astype(dtype), SPACING))
    assert (scan.windowed, scan.opened().pixels([1]).dtype) == (True, np.uint8)
    assert scan.spacing_mm == pytest.approx(SPACING)
    np.testing.assert_array_equal(scan.pixels(), windowed(HU))


@pytest.mark.parametrize("padding", [0, -976, -2000])
def test_a_volume_without_its_intercept_takes_the_offset(tmp_path, padding):
    stored = HU.clip(-1024) + 1024
    stored[:, :12] = padding
    with pytest.raises(ScanError, match="--stack-offset"):
        pixels_of(tmp_path, stored)
    write_nifti(tmp_path / "b.nii", HU, SPACING)
    lacking, sound = find_scans(tmp_path, options=ReadOptions(stack_offset=-1024))
    np.testing.assert_array_equal(lacking.pixels(), stored - 1024)
    np.testing.assert_array_equal(sound.pixels(), HU)
    other = read(lacking.path, ReadOptions(stack_offset=-1000))
    assert other.source.fingerprint() != lacking.source.fingerprint()


@pytest.mark.parametrize(
    ("low", "high", "is_read"), [(-1000, 400, True), (-1200, 600, True), (-1000, 1000, False)]
)
def test_only_a_lung_window_is_taken_for_one(tmp_path, low, high, is_read):
    grey = (np.clip((HU - low) / (high - low), 0, 1) * 255).astype("u1")
    grey[:, 0, 0] = 255
    write_nifti(tmp_path / "a.nii", grey, SPACING)
    found = find_scans(tmp_path)
    assert (len(found), ["lung window" in p.reason for p in found.failed]) == (
        (1, []) if is_read else (0, [True])
    )


def test_a_transposed_array_is_refused_under_its_source_affine_too(tmp_path):
    large = HU.repeat(2, axis=1).repeat(2, axis=2)
    affine = np.diag([-1.4, -1.4, 6.25, 1])
    affine[:3, 3] = 170
    nibabel.Nifti1Image(large[::-1], affine).to_filename(tmp_path / "a.nii")
    with pytest.raises(ScanError, match="sagittal or coronal"):
        read(tmp_path).pixels([0])


def test_a_spacing_in_the_wrong_order_is_refused(tmp_path):
    with pytest.raises(ScanError, match="out of order"):
        pixels_of(tmp_path, HU, SPACING[::-1])


def test_1_mm_is_judged_by_proportion_on_any_matrix(tmp_path):
    child = ndimage.zoom(HU, np.multiply(SPACING, 0.6), order=0)
    child = np.pad(child, ((0, 0), (20, 20), (20, 20)), constant_values=-1000)
    np.testing.assert_array_equal(pixels_of(tmp_path, child, (1, 1, 1)), child)
    with pytest.raises(ScanError, match="tall"):
        pixels_of(tmp_path, child[::2, 16:-16, 16:-16], (1, 1, 1))
