import shutil
import subprocess
from pathlib import Path

import pydicom
import pytest
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

import ctsel as api
from ctsel.exports.dicom.key_images import write_key_images
from tests.commands import ctsel, ctsel_json, refusal, write_phantom
from tests.writers import chest, dicom_slices, enhanced, save_dicom, write_dicom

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


def test_a_document_of_another_patient_has_another_uid(workdir):
    slices, uids = dicom_slices(chest(12)), set()
    for patient in ("P1", "P2"):
        for dataset in slices:
            dataset.PatientID = patient
        (scan,) = ctsel_json("compress", save_dicom(patient, slices), *DICOM)["scans"]
        uids.add(pydicom.dcmread(Path(scan["output"], "key-images.dcm")).SOPInstanceUID)
    assert len(uids) == 2


def test_it_says_what_it_carries_and_what_it_cannot_do(workdir):
    assert "patient tags" in " ".join(ctsel("compress", "--help").stdout.split())
    write_phantom("a.nii", 0)
    assert "not DICOM" in refusal("compress", "a.nii", *DICOM, code=1)
    assert "interpolation" in refusal("compress", "a.nii", *DICOM, "--method", "li", code=1)


def document_of(slices):
    """Valid by dciodvfy, where that is installed."""
    save_dicom("s", slices)
    (result,) = ctsel_json("compress", "s", *DICOM)["scans"]
    path = Path(result["output"], "key-images.dcm")
    if shutil.which("dciodvfy"):
        verdict = subprocess.run(["dciodvfy", path], capture_output=True).stderr
        assert b"KeyObjectSelectionDocument" in verdict
        assert b"Error" not in verdict, verdict
    return pydicom.dcmread(path)


def written_as(slices, **tags):
    """With these very bytes, which pydicom would check or encode."""
    for dataset in slices:
        for keyword, value in tags.items():
            tag, value = Tag(keyword), value + b" " * (len(value) % 2)
            dataset[tag] = RawDataElement(
                tag, dictionary_VR(tag), len(value), value, 0, False, True
            )
        dataset["PixelData"].VR = "OW"
        dataset.set_original_encoding(False, True, dataset._character_set)
    return slices


def references(document):
    return [i.ReferencedSOPSequence[0] for i in document.ContentSequence if i.ValueType == "IMAGE"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("charset", "codec", "name"),
    [
        (b"\\ISO 2022 IR 87", "iso2022_jp", "Yamada^Tarou=山田^太郎"),
        (b"ISO 2022 IR 100", "latin_1", "Müller^Jörg"),
        (b"ISO_IR 100", "latin_1", "Müller^Jörg"),
        (b"ISO IR 100", "latin_1", "Müller^Jörg"),
        (b"ISO_IR 144", "iso8859_5", "Иванов^Иван"),
        (b"GB18030", "gb18030", "Wang^XiaoDong=王^小东"),
        (b"ISO_IR 192", "utf_8", "Nguyễn^An"),
        (b"ISO_IR 6", "ascii", "Doe^Jane"),
        (b"NONE", "ascii", "Doe^Jane"),
        (b"", "ascii", "Anonymous"),
        (b"", "latin_1", "Müller^Jörg"),
    ],
)
def test_the_patient_keeps_name_and_issuer_in_any_character_set(workdir, charset, codec, name):
    text = name.encode(codec)
    tags = {"SpecificCharacterSet": charset, "PatientName": text, "IssuerOfPatientID": text}
    document = document_of(written_as(dicom_slices(chest()), **tags))
    assert (document.PatientName, document.IssuerOfPatientID) == (name, name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("keyword", "written", "right"),
    [
        ("PatientSex", b"U", ""),
        ("PatientSex", b"0000", ""),
        ("PatientSex", b"female", "F"),
        ("PatientSex", b"M", "M"),
        ("PatientBirthDate", b"00000000", ""),
        ("PatientBirthDate", b"ANONYMIZED", ""),
        ("PatientBirthDate", b"19540231", ""),
        ("PatientBirthDate", b"1954", ""),
        ("PatientBirthDate", b"03/04/1954", ""),
        ("PatientBirthDate", b"1954.03.21", "19540321"),
        ("StudyDate", b"2004-08-26", "20040826"),
        ("StudyDate", b"20040826\\20040827", ""),
        ("StudyTime", b"12:00:00", "120000"),
        ("StudyTime", b"120000.1234567", "120000.123456"),
        ("StudyTime", b"999999", ""),
        ("StudyTime", b"1230", "1230"),
        ("ReferringPhysicianName", b"A^B\\C^D", "A^B C^D"),
        ("PatientName", b"Doe\\Jane", "Doe Jane"),
        ("PatientID", b"007", "007"),
        ("PatientWeight", b"70,5", None),
    ],
)
def test_an_old_form_is_rewritten_and_nonsense_is_emptied(workdir, keyword, written, right):
    document = document_of(written_as(dicom_slices(chest()), **{keyword: written}))
    assert document.get(keyword) == right


@pytest.mark.filterwarnings("ignore")
def test_what_a_pacs_matches_by_is_kept_though_invalid(workdir):
    tags = {"AccessionNumber": "A" * 32, "PatientID": "b" * 70, "StudyInstanceUID": "1.02.abc"}
    slices = dicom_slices(chest(), **tags)
    for number, dataset in enumerate(slices):
        dataset.SOPInstanceUID = f"1.2.{number:070}"
    save_dicom("s", slices)
    ctsel("compress", "s", *DICOM, "--out", "out")
    document = pydicom.dcmread("out/s/key-images.dcm")
    assert {keyword: document.get(keyword) for keyword in tags} == tags
    assert references(document)[0].ReferencedSOPInstanceUID == slices[2].SOPInstanceUID


def test_only_the_kept_frames_of_an_enhanced_ct_are_flagged(workdir):
    slices = dicom_slices(chest(12))
    stored = [5, 10, 0, 7, 2, 11, 1, 3, 6, 4, 9, 8]
    (reference,) = references(document_of([enhanced([slices[i] for i in stored])]))
    assert reference.ReferencedFrameNumber == [stored.index(kept) + 1 for kept in (2, 6, 10)]


def test_images_that_share_a_uid_cannot_be_named(workdir):
    write_dicom("s", chest(), SOPInstanceUID="1.2.3")
    assert "blank or repeated" in refusal("compress", "s", *DICOM, code=1)


def test_each_study_of_the_kept_slices_gets_its_own_document(workdir):
    slices = dicom_slices(chest(12))
    for number, dataset in enumerate(slices):  # as SimpleITK writes a series
        dataset.StudyInstanceUID = f"1.2.{number}"
    save_dicom("s", slices)
    write_key_images(api.compress(api.read("s"), "ess", 3), workdir)
    documents = [pydicom.dcmread(file) for file in workdir.glob("key-images*.dcm")]
    assert {d.StudyInstanceUID: references(d)[0].ReferencedSOPInstanceUID for d in documents} == {
        f"1.2.{kept}": slices[kept].SOPInstanceUID for kept in (2, 6, 10)
    }
    assert len({document.SOPInstanceUID for document in documents}) == 3
