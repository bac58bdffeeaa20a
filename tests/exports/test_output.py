import shutil
from pathlib import Path

import pytest

from ctsel.exports.output import RECEIPTS
from tests.commands import ctsel, refusal
from tests.writers import chest, dicom_slices, save_dicom, write_dicom, write_nifti, write_stack

ESS = ("--method", "ess", "-m", 3)


def compress(*options, path="s", out="out"):
    ctsel("compress", path, *ESS, "--out", out, *options)
    return content(out)


def refused(*options, path="s"):
    before = content("out")
    message = refusal("compress", path, *ESS, "--out", "out", *options, code=1)
    return "holds something else" in " ".join(message.split()) and content("out") == before


def content(out):
    """Of the key-image document only that it is there, since it holds the time."""
    return {
        file.relative_to(out).as_posix(): file.name == "key-images.dcm" or file.read_bytes()
        for file in Path(out).rglob("*.*")
        if file.is_file() and file.name[0] != "." and file.parent.name != RECEIPTS
    }


@pytest.fixture
def slices(workdir):
    """A series whose first half has arrived."""
    whole = dicom_slices(chest(24))
    save_dicom("s", whole[:12])
    return whole


@pytest.mark.parametrize("format", ["nifti", "npy", "png", "dicom", "none"])
def test_a_series_that_has_grown_replaces_its_output(slices, format):
    options = ("--format", format, "--preview")
    half = compress(*options)
    save_dicom("s", slices)
    assert half != compress(*options) == compress(*options, out="fresh") == compress(*options)


def test_the_key_images_name_the_new_slices_only(slices):
    compress("--format", "dicom")
    save_dicom("s", slices)
    compress("--format", "dicom")
    document = Path("out/s/key-images.dcm").read_bytes()
    assert [i for i, s in enumerate(slices) if s.SOPInstanceUID.encode() in document] == [4, 12, 20]


@pytest.mark.parametrize(("write", "path"), [(write_nifti, "s.nii"), (write_stack, "s")])
def test_a_volume_or_stack_may_be_another_patients_and_is_refused(workdir, write, path):
    write(path, chest(24))
    compress(path=path)
    write(path, chest(24, seed=1))
    assert refused(path=path)


def test_pixels_that_were_edited_under_the_same_uids_replace_their_output(slices):
    before = compress("--format", "dicom")
    slices[2].PixelData = slices[3].PixelData
    save_dicom("s", slices[:12])
    assert before != compress("--format", "dicom") == compress("--format", "dicom", out="fresh")


def test_no_stale_preview_or_other_format_stays(slices):
    compress("--format", "png", "--preview")
    assert {"s.npy", "s/0002.png", "previews/s.png"} < compress("--format", "npy").keys()
    save_dicom("s", slices)
    assert compress().keys() == {"s.nii", "s.json"}
    assert not Path("out/s").exists()


def test_nor_the_output_under_a_name_that_the_scan_has_lost(slices):
    compress()
    save_dicom("s", slices)
    write_dicom("s", chest(), name="other-{}.dcm", SeriesNumber=2)
    assert compress("--series", "all") == compress("--series", "all", out="fresh")


@pytest.mark.parametrize("format", ["nifti", "dicom", "none"])
def test_another_series_in_the_same_place_is_refused(slices, format):
    compress("--format", format, "--preview")
    write_dicom("s", chest(24))
    assert refused("--format", format, "--preview")


def test_another_patient_under_the_same_uids_is_refused(slices):
    compress()
    for dataset in slices:
        dataset.PatientID = "other"
    save_dicom("s", slices)
    assert refused()


def test_another_scan_of_the_same_name_is_refused(workdir):
    write_nifti("monday/a.nii", chest())
    write_nifti("tuesday/a.nii", chest(seed=1))
    compress(path="monday")
    assert refused(path="tuesday")


def test_another_recipe_is_refused_also_once_the_scan_has_grown(slices):
    compress()
    save_dicom("s", slices)
    assert refused("-m", 4)


@pytest.mark.parametrize("name", ["s/0002.dcm", "s/key-images.dcm", "s/notes.txt", "s.json"])
def test_what_a_user_wrote_is_kept(slices, name):
    compress("--format", "dicom")
    Path("out", name).write_text("mine")
    save_dicom("s", slices)
    assert refused("--format", "dicom")
    assert Path("out", name).read_text() == "mine"


def test_an_equal_file_that_ctsel_did_not_write_does_not_become_its_own(slices):
    compress(out="first")
    Path("out").mkdir()
    shutil.copy("first/s.nii", "out")
    compress()
    save_dicom("s", slices)
    assert refused()
