import shutil
import subprocess
from pathlib import Path

import pydicom
import pytest

from tests.commands import ctsel, ctsel_json, refusal, write_phantom
from tests.writers import chest, write_dicom

DICOM = ("--method", "ess", "-m", 3, "--format", "dicom")


def test_the_selected_files_are_copied_and_referenced(workdir):
    write_dicom(workdir / "s", chest(12))
    (result,) = ctsel_json("compress", "s", *DICOM)["scans"]
    copies = sorted(Path(result["output"]).glob("0*.dcm"))
    assert {file.read_bytes() for file in copies} < {
        file.read_bytes() for file in Path("s").iterdir()
    }
    images = [pydicom.dcmread(file) for file in copies]
    assert [float(image.ImagePositionPatient[2]) for image in images] == result["positions_mm"]
    document = pydicom.dcmread(Path(result["output"], "key-images.dcm"))
    items = [
        item.ReferencedSOPSequence[0]
        for item in document.ContentSequence
        if item.ValueType == "IMAGE"
    ]
    assert [item.ReferencedSOPInstanceUID for item in items] == [
        image.SOPInstanceUID for image in images
    ]
    assert (document.Modality, document.StudyInstanceUID) == ("KO", images[0].StudyInstanceUID)
    assert (
        len(ctsel_json("compress", ".", *DICOM, "--out", Path(result["output"]).parent)["scans"])
        == 1
    )


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
def test_dciodvfy_finds_no_error_in_the_documents_for_real_scans(workdir, real_dicom):
    for scan in ctsel_json("compress", real_dicom, *DICOM)["scans"]:
        verdict = subprocess.run(
            ["dciodvfy", Path(scan["output"], "key-images.dcm")], capture_output=True, text=True
        )
        assert "KeyObjectSelectionDocument" in verdict.stderr
        assert "Error" not in verdict.stderr


def test_it_says_what_it_carries_and_what_it_cannot_do(workdir):
    assert "patient tags" in " ".join(ctsel("compress", "--help").stdout.split())
    write_phantom("a.nii", 0)
    assert "not DICOM" in refusal("compress", "a.nii", *DICOM, code=1)
    assert "interpolation" in refusal("compress", "a.nii", *DICOM, "--method", "li", code=1)
