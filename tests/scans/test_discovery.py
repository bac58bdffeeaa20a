"""Walking, naming, and whose scan it is."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from ctsel.errors import ScanError, UsageError
from ctsel.scans.discovery import search
from ctsel.scans.discovery.search import find_scans, read
from tests.writers import chest, write_dicom, write_nifti, write_stack

HU = chest(4)


def lay_out(root, paths):
    for path in paths:
        if path.endswith(".nii.gz"):
            write_nifti(root / path, HU)
        else:
            (write_dicom if "series" in path else write_stack)(root / path, HU)
    return root


def ids(*paths):
    return [scan.id for scan in find_scans(*paths)]


def test_scans_come_in_natural_order_and_once(tmp_path):
    lay_out(tmp_path, ["p10.nii.gz", "p2.nii.gz", "x/series"])
    (tmp_path / "a-link").symlink_to(tmp_path / "x")
    (tmp_path / "a-link.nii.gz").symlink_to(tmp_path / "p2.nii.gz")
    (tmp_path / "x" / "up").symlink_to(tmp_path)
    assert ids(tmp_path, tmp_path / "x", tmp_path / "p2.nii.gz") == ["p2", "p10", "x/series"]
    assert ids(*(tmp_path / "x" / "series").iterdir()) == ["series"]


def test_ids_that_would_collide_are_lengthened(tmp_path):
    lay_out(tmp_path, ["a/ct.nii.gz", "b/ct.nii.gz"])
    write_nifti(tmp_path / "a" / "ct.nii", HU)
    assert ids(tmp_path / "a") == ["ct.nii", "ct.nii.gz"]
    assert ids(*tmp_path.glob("*/ct.nii.gz")) == ["a/ct.nii.gz", "b/ct.nii.gz"]


def test_a_zip_is_read_in_place(tmp_path):
    plain = find_scans(lay_out(tmp_path / "c", ["a.nii.gz", "b/series", "c/stack"]))
    archive = shutil.make_archive(tmp_path / "c", "zip", tmp_path / "c")
    for scan, zipped in zip(plain, find_scans(archive, f"{archive}/b"), strict=True):
        assert (zipped.id, zipped.key) == (scan.id, scan.key)
        np.testing.assert_array_equal(read(zipped.path).pixels(), scan.pixels())
    with pytest.raises(UsageError, match="no such file"):
        find_scans(f"{archive}/nothing")


def test_a_broken_zip_and_a_too_deep_folder_fail_alone(tmp_path):
    lay_out(tmp_path, ["a.nii.gz", "d/" * 40 + "b.nii.gz"])
    (tmp_path / "z.zip").write_bytes(b"PK\3\4 and no more")
    found = find_scans(tmp_path)
    assert len(found) == 1
    deep, broken = found.failed
    assert "limit" in deep.reason
    assert "ZIP" in broken.reason


def test_own_output_is_skipped(tmp_path):
    lay_out(tmp_path, ["a.nii.gz", "out/b/stack"])
    (tmp_path / "out" / ".ctsel-output").touch()
    assert ids(tmp_path) == ["a"]
    assert find_scans(tmp_path / "out" / "b").skipped[0].reason == "ctsel's own output"


def test_read_says_why_there_is_not_one_scan(tmp_path):
    with pytest.raises(UsageError, match="no such file"):
        read(tmp_path / "nothing")
    with pytest.raises(ScanError, match="Looked for DICOM"):
        read(tmp_path)
    with pytest.raises(ScanError, match="2 scans: a, b"):
        read(lay_out(tmp_path, ["a.nii.gz", "b.nii.gz"]))


def test_jobs_and_results_travel_and_a_dead_worker_costs_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "FILES_A_JOB", 3)
    lay_out(tmp_path, ["a/series", "b/series", "c", "d.nii.gz"])

    def travelling(work, jobs):
        for i, job in enumerate(jobs):
            result = pickle.loads(pickle.dumps(work))(pickle.loads(pickle.dumps(job)))
            yield ScanError("the worker died") if i == 1 else pickle.loads(pickle.dumps(result))

    found = find_scans(tmp_path, map=travelling)
    assert [(scan.id, len(scan)) for scan in found] == [("b/series", 4), ("c", 4), ("d", 4)]
    assert [(p.id, "worker died" in p.reason) for p in found.failed] == [("a/series", True)]


def test_plain_dicom_needs_no_heavy_import(tmp_path):
    code = (
        "import sys; from ctsel.scans.discovery.search import read; read(sys.argv[1]).pixels();"
        "assert not {'pydicom', 'nibabel', 'cv2', 'imagecodecs', 'PIL'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, write_dicom(tmp_path, HU)], check=True)


@pytest.mark.parametrize(
    "layout",
    [
        {"CP/0/31": "0", "NCP/1/7": "NCP/1", "NCP/1/8": "NCP/1", "Normal/1/9": "Normal/1"},
        {"NCP/1": "NCP/1", "NCP/2": "2", "Normal/1": "Normal/1"},
        {"ill/p1.nii.gz": "p1", "ill/p2.nii.gz": "p2", "well/p3.nii.gz": "p3"},
        {"ill/ann/a.nii.gz": "ann", "ill/ann/b.nii.gz": "ann", "well/bob/a.nii.gz": "bob"},
        {f"{c}/s{c}{i}.nii.gz": f"s{c}{i}" for c in "01" for i in range(5)},
        {"COVID-19/a": "a", "COVID-19/b": "b", "CT-0/c": "c"},
        {"x/A1/s1/series": "A1", "x/A1/s2/series": "A1", "x/A2/s1/series": "A2", "y/b": "y"},
        {"x/sub-1/pre/ct/a.nii.gz": "sub-1", "x/sub-1/post/ct/a.nii.gz": "sub-1", "y/b": "y"},
    ],
)
def test_the_patient_is_the_patient_folder_never_the_class(tmp_path, layout):
    lay_out(tmp_path, layout)
    for roots in ([tmp_path], list(tmp_path.iterdir())):
        found = find_scans(*roots)
        assert {str(scan.path.relative_to(tmp_path)): scan.patient for scan in found} == layout


@pytest.mark.parametrize(
    ("tag", "patient"), [("A-17", "A-17"), ("", "p1"), ("Anonymous", "p1"), ("0000", "p1")]
)
def test_a_patient_id_counts_unless_it_is_a_placeholder(tmp_path, tag, patient):
    write_dicom(tmp_path / "p1" / "ct", HU, PatientID=tag, PatientName=tag)
    assert find_scans(tmp_path)[0].patient == patient


@pytest.mark.parametrize("tag", ["Doe^Jane", "DJ19500704"])
def test_a_patient_id_never_shows_a_name_or_birth_date(tmp_path, tag):
    for name in "ab":
        write_dicom(tmp_path / name, HU, PatientID=tag, PatientBirthDate="19500704")
    first, second = find_scans(tmp_path)
    assert first.patient == second.patient != tag


def test_descriptions_are_decoded_by_their_character_set(tmp_path):
    write_dicom(tmp_path, HU, SpecificCharacterSet="GB18030", SeriesDescription="胸部")
    assert read(tmp_path).description == "胸部"
