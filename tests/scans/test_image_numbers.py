"""Each slice's number is the one that a viewer of the original files shows."""

import pytest

from ctsel.scans.discovery.search import read
from ctsel.scans.formats.array import from_array
from tests.writers import chest, dicom_slices, enhanced, nifti_image, save_dicom, write_stack

HU = chest(6, 80, 96)


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ([60, 50, 40, 30, 20, 0],) * 2,
        ([7] * 6, [1, 2, 3, 4, 5, 6]),
        ([None] * 6, [1, 2, 3, 4, 5, 6]),
    ],
)
def test_dicom_gives_its_instance_numbers_if_they_are_distinct(tmp_path, stored, shown):
    slices = dicom_slices(HU)
    for dataset, number in zip(slices, stored, strict=True):
        dataset.InstanceNumber = number
    assert read(save_dicom(tmp_path, slices)).image_numbers() == shown


def test_frames_count_from_1_in_the_order_of_their_file(tmp_path):
    slices = dicom_slices(HU)
    scan = read(save_dicom(tmp_path, [enhanced([slices[i] for i in (2, 0, 1, 5, 4, 3)])]))
    assert scan.image_numbers() == [2, 3, 1, 6, 5, 4]


def test_a_volume_counts_along_its_stored_axis_also_in_a_part(tmp_path):
    nifti_image(HU).as_reoriented([[1, 1], [2, 1], [0, -1]]).to_filename(tmp_path / "a.nii.gz")
    assert read(tmp_path).opened().part(range(1, 4)).image_numbers() == [5, 4, 3]


def test_a_stack_gives_the_numbers_in_its_names_and_an_array_its_places(tmp_path):
    assert read(write_stack(tmp_path, HU[::-1], first=10)).image_numbers() == [
        15,
        14,
        13,
        12,
        11,
        10,
    ]
    assert from_array(HU).part(range(2, 4)).image_numbers() == [3, 4]
