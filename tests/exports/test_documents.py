"""What the DICOM exports say, and of which headers they can be made."""

import errno
import json
import re
import shutil
from pathlib import Path

import highdicom
import pydicom
import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian, generate_uid

from ctsel.exports.dicom.source_header import save
from ctsel.synthetic.phantom import phantom
from tests.commands import ctsel, sql, worklist
from tests.exports.scans import check_with_dciodvfy, exported, slices_of, with_probabilities
from tests.exports.test_key_images import references, written_as
from tests.writers import save_dicom, write_dicom

pytestmark = pytest.mark.filterwarnings("ignore")


def documents(folder):
    return {file.stem: pydicom.dcmread(file) for file in folder.glob("*.dcm")}


def groups(folder):
    """The report's measurement groups, each as its values by name."""
    root = highdicom.sr.srread(folder / "report.dcm").content
    found = highdicom.sr.utils.find_content_items(
        root[0], highdicom.sr.CodedConcept("125007", "DCM", "Measurement Group"), recursive=True
    )
    return [
        {i.name.meaning: getattr(i.value, "meaning", i.value) for i in group.ContentSequence}
        for group in found
    ]


def uids(folder):
    return {
        d[k].value
        for d in documents(folder).values()
        for k in ("SOPInstanceUID", "SeriesInstanceUID")
    }


def test_three_objects_join_the_study_and_say_what_the_run_says(workdir):
    slices = slices_of(PatientName="Doe^Jane", PatientBirthDate="19540321")
    summary, folder = exported(save_dicom("s", slices))
    (scan,), made = summary["scans"], documents(folder)
    assert {d.Modality for d in made.values()} == {"SEG", "SR", "KO"}
    for document in made.values():
        assert document.StudyInstanceUID == slices[0].StudyInstanceUID
        assert (document.PatientID, document.PatientName) == ("P1", "Doe^Jane")
        assert document.ContentQualification == "RESEARCH"
        assert "research" in document.SeriesDescription
    assert made["report"].ContentTemplateSequence[0].TemplateIdentifier == "1500"
    whole, first, *_ = groups(folder)
    assert whole["Probability"] == float(worklist(summary)[0]["probability"])
    assert whole["Triage decision"].lower() == scan["decision"] == "positive"
    assert first["Long axis"] == pytest.approx(scan["findings"][0]["diameter_mm"], abs=0.05)
    assert first["Volume"] == pytest.approx(scan["findings"][0]["volume_ml"], abs=0.001)
    assert first["Referenced Segment"][1] == made["segmentation"].SOPInstanceUID
    flagged = [item.ReferencedSOPInstanceUID for item in references(made["key-images"])]
    assert flagged == [slices[index].SOPInstanceUID for index in scan["indices"]]
    for name in ("result.json", "findings.mrk.json", "../../ctsel.db"):
        assert b"Jane" not in (folder / name).read_bytes()


def test_a_scan_without_likely_findings_gets_no_marks(workdir, monkeypatch):
    with_probabilities(monkeypatch, 0.05)
    _, folder = exported(save_dicom("s", slices_of()), "--low", 0.9, "--high", 0.9)
    assert set(documents(folder)) == {"report", "key-images"}
    assert [group["Triage decision"] for group in groups(folder)] == ["Negative"]
    (markup,) = json.loads((folder / "findings.mrk.json").read_text())["markups"]
    assert markup["controlPoints"] == []
    check_with_dciodvfy(folder)


def test_a_doubt_overrules_the_probability_as_on_the_worklist(workdir):
    summary, folder = exported(save_dicom("s", slices_of()[::2]), formats=["dicom"])
    (line,), whole = worklist(summary), groups(folder)[0]
    assert (line["decision"], whole["Triage decision"]) == ("review", "Review")
    assert whole["Reason"] == line["reason"] != ""


def test_uids_are_those_of_the_result(workdir):
    def made(*arguments):
        return uids(exported(*arguments, formats=["dicom"])[1])

    slices = slices_of()
    first = made(save_dicom("s", slices[:-1]))
    assert len(first) == 6
    assert made("--run", 1, "--high", 0.61) == first
    shutil.make_archive("elsewhere", "zip", "s")
    assert made("elsewhere.zip", "--db", "other.db", "--cache", "other") == first
    assert made("--run", 1, "--high", 1).isdisjoint(first)
    assert made(save_dicom("s", slices)).isdisjoint(first)


def renamed(dataset):
    dataset.PatientName = "Roe^Richard"


def moved(dataset):
    dataset.ImagePositionPatient[2] += 100


def brighter(dataset):
    dataset.RescaleIntercept += 5


@pytest.mark.parametrize("edit", [renamed, moved, brighter])
def test_a_scan_that_is_edited_under_the_same_uids_is_another_result(workdir, edit):
    slices, into = slices_of(PatientName="Doe^Jane"), ("--export-to", "out")
    _, before = exported(save_dicom("s", slices), *into, formats=["dicom"])
    for dataset in slices:
        edit(dataset)
    summary, after = exported(save_dicom("s", slices), *into, formats=["dicom"])
    assert uids(after).isdisjoint(uids(before))
    assert documents(after)["report"].PatientName == slices[0].PatientName
    first = json.loads((after / "result.json").read_text())["findings"][0]
    assert first == {"label": 1} | summary["scans"][0]["findings"][0]


def test_two_patients_with_the_same_uids_each_get_their_own_objects(workdir):
    slices = slices_of()
    for patient in ("P1", "P2"):
        for number, dataset in enumerate(slices):
            dataset.PatientID = patient
            dataset.save_as(f"{patient}-{number}.dcm", enforce_file_format=True)
    ctsel("triage", ".")
    folders = [Path(s["output"]) for s in exported("--run", 1, formats=["dicom"])[0]["scans"]]
    assert [documents(folder)["report"].PatientID for folder in folders] == ["P1", "P2"]
    assert uids(folders[0]).isdisjoint(uids(folders[1]))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
def test_a_full_disk_is_named_as_one():
    (dataset,) = slices_of()[:1]
    with pytest.raises(OSError) as raised:
        save(dataset, dataset, Path("/dev/full"))
    assert raised.value.errno == errno.ENOSPC


def without_optional_tags(slices):
    for dataset in slices:
        for keyword in ("PatientID", "PatientName", "FrameOfReferenceUID", "SliceThickness"):
            del dataset[keyword]


def with_wavering_geometry(slices):
    for number, dataset in enumerate(slices):
        dataset.ImageOrientationPatient = [1, number * 1e-7, 0, 0, 1, 0]
        x, y, z = dataset.ImagePositionPatient
        written_as([dataset], ImagePositionPatient=f"{x}\\{y}\\{z + 1 / 3:.17f}".encode())


def with_nonsense(slices):
    tags = {"PatientSex": b"U", "StudyDate": b"2004.08.26", "PatientBirthDate": b"00000000"}
    tags |= {"PatientAge": b"70", "LossyImageCompression": b"", "SliceThickness": b"n/a"}
    written_as(slices, **tags, SpecificCharacterSet=b"ISO_IR 144", PatientName=b"\xb8\xd2")


def with_a_study_for_each_slice(slices):
    for dataset in slices:
        dataset.StudyInstanceUID, dataset.FrameOfReferenceUID = generate_uid(), generate_uid()


def with_a_series_for_each_slice(slices):
    for dataset in slices:
        dataset.SeriesInstanceUID = generate_uid()


def deflated(slices):
    for dataset in slices:
        dataset.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian


@pytest.mark.parametrize(
    "spoil",
    [
        *(without_optional_tags, with_wavering_geometry, with_nonsense, deflated),
        *(with_a_study_for_each_slice, with_a_series_for_each_slice),
    ],
)
def test_sloppy_headers_give_valid_objects(workdir, spoil):
    spoil(slices := slices_of())
    _, folder = exported(save_dicom("s", slices), formats=["dicom"])
    check_with_dciodvfy(folder)
    made = documents(folder)
    assert made["segmentation"].StudyInstanceUID in {one.StudyInstanceUID for one in slices}
    assert made["report"].PatientName == ("Ив" if spoil is with_nonsense else "")


def test_images_without_uids_cost_neither_the_decision_nor_the_other_exports(workdir):
    save_dicom("s", slices_of(SOPInstanceUID="1.2.3"))
    result = ctsel("triage", "s", "--export", "dicom", "--export", "nifti", code=1)
    assert "No dicom export of s: its UIDs are blank or repeated" in result.stderr
    assert "positive" in result.stdout
    names = {file.name for file in workdir.glob("exports-1/*/[!.]*")}
    assert names == {"findings.nii.gz", "result.json"}


def test_the_real_downloads_give_valid_objects(workdir, data):
    archives = [*(data / "dicom").glob("L*.zip"), data / "findings/scans/4D-Lung-113.zip"]
    exported(*archives, "--export-to", "out", formats=["dicom"])
    folders = list(workdir.glob("out/*"))
    assert len(folders) == 3
    for folder in folders:
        assert len(documents(folder)) == 3
        check_with_dciodvfy(folder)


@pytest.mark.parametrize("pose", ["prone", "tilted gantry", "diffuse"])
def test_a_segmentation_is_read_back_as_the_same_findings(workdir, pose):
    if pose == "diffuse":
        scan = phantom(1, lesions="diffuse", n_slices=60, size=100).scan
        write_dicom("s", scan.pixels(), spacing_mm=(5, 3.6, 3.6))
    else:
        save_dicom("s", slices_of(pose))
    summary, folder = exported("s", formats=["dicom"])
    ctsel("benchmark", "lesions", "s", "--lesions", folder, "--method", "ess", "-m", 4)
    chances = [finding["probability"] for finding in summary["scans"][0]["findings"]]
    read = dict(sql("select lesion, found_at from lesions"))
    by_number = {int(re.search(r"\d+", name)[0]): found_at for name, found_at in read.items()}
    assert by_number == {n: p for n, p in enumerate(chances, 1) if p >= 0.1} != {}
