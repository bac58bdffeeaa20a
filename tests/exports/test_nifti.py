"""The exported NIfTI claims scanner coordinates only where it has them."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from ctsel.exports.formats import WRITERS
from ctsel.pipeline.compressed import Compressed
from ctsel.scans.discovery.search import read
from ctsel.scans.formats.volumes.nifti import write_nifti
from tests.writers import chest, write_dicom

HU = chest()
Z = -100 - 2.5 * np.arange(len(HU))
TILTED = {"ImageOrientationPatient": [1, 0, 0, 0, 0.96, -0.28]}
UNKNOWN, SCANNER, ALIGNED = range(3)


def exported(tmp_path, places, **tags):
    scan = read(write_dicom(tmp_path / "in", HU, z=Z, **tags))
    return WRITERS["nifti"](Compressed(scan, places, range(len(HU))), tmp_path / "out")


def codes(image):
    return image.header["sform_code"], image.header["qform_code"]


@pytest.mark.parametrize("places", [[1, 4, 7], [0, 5.5, 11], [3]])
def test_evenly_spaced_slices_lie_where_they_were_scanned(tmp_path, places):
    image = nibabel.load(exported(tmp_path, places))
    assert codes(image) == (SCANNER, SCANNER)
    z = [(image.get_qform() @ [0, 0, i, 1])[2] for i in range(len(places))]
    assert z == pytest.approx([-100 - 2.5 * place for place in places])


@pytest.mark.parametrize(
    ("places", "tags"), [([1, 2, 9], {}), ([1, 2, 9], TILTED), ([1, 5, 9], TILTED)]
)
def test_other_slices_keep_their_axes_and_pixel_size_but_claim_no_place(tmp_path, places, tags):
    image = nibabel.load(path := exported(tmp_path, places, **tags))
    assert codes(image) == (ALIGNED, ALIGNED)
    assert not image.affine[:3, 3].any()
    np.testing.assert_allclose(image.get_qform(), image.get_sform(), atol=1e-5)
    assert nibabel.aff2axcodes(image.affine) == ("L", "P", "I")
    assert image.header.get_zooms() == pytest.approx((0.7, 0.8, 10))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)), HU[places])


def test_the_tilt_of_a_whole_scan_is_in_the_sform_alone(tmp_path):
    scan = read(write_dicom(tmp_path, HU, z=Z, **TILTED))
    write_nifti(tmp_path / "a.nii", HU, scan.affine)
    image = nibabel.load(tmp_path / "a.nii")
    assert codes(image) == (SCANNER, UNKNOWN)
    assert image.affine @ [0, 10, 2, 1] == pytest.approx([0, -7.68, -105 - 2.24, 1])
