"""Whatever may be a patient's scan is read or refused; what goes with a scan is skipped."""

import random
import shutil
import zipfile

import numpy as np
import pytest
from pydicom import uid

from ctsel.scans.discovery.search import find_scans, read
from ctsel.scans.discovery.series import choose
from tests.commands import ctsel, write_phantom
from tests.writers import chest, windowed, write_dicom, write_nifti, write_stack

HU = chest(5)
MASK = (HU < -500).astype("u1")
REPORT = {"Modality": "SR", "SOPClassUID": uid.BasicTextSRStorage}
SHARED_STUDY = {"PatientID": "Anonymous", "StudyInstanceUID": "1.2.3"}


def write(path, *names, content=b""):
    for name in names:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)


def beside(path, suffix):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(path.name + suffix)


def captioned(path):
    colour = np.stack([windowed(HU)] * 3, axis=-1)
    colour[:, :2, :12] = (255, 255, 0)
    return write_stack(path, colour)


def zipped(path, members):
    with zipfile.ZipFile(beside(path, ".zip"), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


SOUND = {
    "dicom": lambda p: write_dicom(p, HU, PatientID=f"{p.parent.name}-{p.name}"),
    "anonymous": lambda p: write_dicom(p / "ct", HU, **SHARED_STUDY),
    "nifti": lambda p: write_nifti(beside(p, ".nii"), HU),
    "nifti in a folder": lambda p: write_nifti(p / "ct.nii", HU),
    "stack": lambda p: write_stack(p, HU),
    "captioned": captioned,
    "named as masks": lambda p: write_stack(beside(p, "_seg"), HU),
}
LOST = {
    "empty files": lambda p: write(p, "IM1", "IM2"),
    "zeros": lambda p: write(p / "DICOM", "IM1", "IM2", content=bytes(900)),
    "empty header": lambda p: write(p.parent, f"{p.name}.hdr", f"{p.name}.img"),
    "dangling link": lambda p: beside(p, "").symlink_to(p.parent / "unmounted"),
    "looping link": lambda p: beside(p, "").symlink_to(p),
    "tar": lambda p: beside(p, ".tar.gz").write_bytes(
        b"\x1f\x8b\x08" + bytes(7) + b"\3" + bytes(9)
    ),
    "7z": lambda p: beside(p, ".7z").write_bytes(b"7z\xbc\xaf\x27\x1c"),
    "nested zip": lambda p: zipped(p, {"ct.zip": b"PK\3\4"}),
    "empty zip": lambda p: zipped(p, {}),
    "broken zip": lambda p: beside(p, ".zip").write_bytes(b"PK\3\4"),
    "half a download": lambda p: beside(p, ".nii.gz.part").write_bytes(bytes(9)),
    "array": lambda p: np.save(beside(p, ".npy"), HU),
    "three images": lambda p: write_stack(p, HU[:3]),
    "colour": lambda p: write_stack(p, windowed(HU)[..., None] * np.uint8([1, 0, 0])),
    "empty folder": lambda p: p.mkdir(parents=True),
    "empty series": lambda p: (p / "study" / "ct").mkdir(parents=True),
    "letter": lambda p: write(p, "reports/letter.pdf", content=b"%PDF"),
    "mask only": lambda p: write_nifti(p / "mask.nii", MASK),
    "blank": lambda p: write_nifti(beside(p, ".nii"), 0 * HU),
    "pet": lambda p: write_dicom(p, HU, Modality="PT", PatientID=f"{p.parent.name}-{p.name}"),
    "scout": lambda p: write_dicom(p, HU[:1], ImageType=["LOCALIZER"], **SHARED_STUDY),
    "report": lambda p: write_dicom(p, HU[:1], **REPORT),
    "hidden": lambda p: write_dicom(p.with_name(f".{p.name}"), HU),
}


def clutter(root, patient):
    write(root, "README", "LICENSE", "labels.csv", "labels.csv.gz", "docs/a.pdf", content=b"text")
    write(root, ".git/HEAD", ".idea/a.xml", "masks.tar.gz", "splits/train.txt", content=b"text")
    write(
        root, "Makefile", "md5sums", "phenotype/a.tsv", "@eaDir/p1/x", "lost+found/#7", content=b"a"
    )
    write_stack(root, HU[:1], "figure.png")
    with zipfile.ZipFile(root / "visits2021.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<?xml")
    write_nifti(root / "lung_masks" / f"{patient}.nii", MASK)
    write_stack(root / "previews" / patient, HU[:2])


@pytest.mark.parametrize("names", [("p1", "p2"), ("ann", "bob"), ("17", "18")], ids="-".join)
@pytest.mark.parametrize("kind", LOST)
def test_a_patient_without_a_scan_is_refused_with_an_id(tmp_path, kind, names):
    SOUND["anonymous"](tmp_path / names[0])
    LOST[kind](tmp_path / names[1])
    clutter(tmp_path, names[0])
    for roots in ([tmp_path], [*tmp_path.iterdir()])[: 1 if kind == "hidden" else 2]:
        found = find_scans(*roots)
        assert len(found) == 1
        assert {problem.id.strip(".").partition(".")[0] for problem in found.failed} == {names[1]}
        assert len(found.failed) == 1


@pytest.mark.parametrize("name", ["jones", "TEMP0042", "Roi_Cohen", "GT-0007"])
@pytest.mark.parametrize("kind", ["three images", "empty folder", "empty files", "tar", "letter"])
def test_a_patient_may_be_named_unlike_the_others(tmp_path, kind, name):
    SOUND["stack"](tmp_path / "p1")
    LOST[kind](tmp_path / name)
    assert [problem.id for problem in find_scans(tmp_path).failed] == [name]


@pytest.mark.parametrize("patient", ["", "H-17"])
def test_an_old_scan_does_not_stand_for_a_newer_study(tmp_path, patient):
    write_dicom(tmp_path / "p1" / "2020-01-01", HU, PatientID=patient)
    write_dicom(tmp_path / "p1" / "x-ray", HU[:1], PatientID=patient, Modality="DX")
    write_dicom(tmp_path / "p1" / "later", HU[:1], PatientID=patient, ImageType=["LOCALIZER"])
    write_stack(tmp_path / "p1" / "2024-06-01", HU[:3])
    assert [problem.id for problem in find_scans(tmp_path).failed] == ["p1/2024-06-01", "p1/later"]


@pytest.mark.parametrize("seed", range(40))
def test_in_any_layout_every_patient_is_listed_and_nothing_else(tmp_path, seed):
    rng = random.Random(seed)
    groups = rng.choice([[""], ["ill", "well"], ["2021/a", "2021/b", "2022"]])
    names = rng.choice(
        [[f"p{i}" for i in range(9)], list("123456789"), ["ann", "bob", "cy", "di", "ed", "flo"]]
    )
    kinds = {
        tmp_path / rng.choice(groups) / name: rng.choice(list(rng.choice([SOUND, LOST])))
        for name in names
    }
    for path, kind in kinds.items():
        (SOUND | LOST)[kind](path)
    if rng.random() < 0.5:
        clutter(tmp_path, names[0])
    found = find_scans(tmp_path)
    screened, _ = choose(found, None, map)

    def patients(items):
        paths = [item.path.relative_to(tmp_path).parts for item in items]
        owners = [[n.strip(".").partition(".")[0].removesuffix("_seg") for n in p] for p in paths]
        return sorted(next((n for n in owner if n in names), str(owner)) for owner in owners)

    assert patients(screened) == sorted(p.name for p in kinds if kinds[p] in SOUND), kinds
    assert patients(found.failed) == sorted(p.name for p in kinds if kinds[p] in LOST), kinds
    assert all(problem.id and problem.patient for problem in found.failed)


@pytest.mark.parametrize("patient", ["", "H-17"])
@pytest.mark.parametrize("name", ["p1", "ann"])
def test_what_goes_with_a_scan_is_skipped(tmp_path, patient, name):
    home, study = tmp_path / name, {"PatientID": patient, "StudyInstanceUID": "1.2"}
    write_dicom(home / "DICOM", HU, **study)
    write_dicom(home / "DICOM", HU[:1], name="sr{}", **study, **REPORT)
    write_dicom(home / "RTSTRUCT", HU[:1], Modality="RTSTRUCT", PatientID=patient)
    write_dicom(home / "pet", HU, Modality="PT", **study)
    write(home, "autorun.inf", "OsiriX/a.dll", "Viewer/data", content=b"MZ")
    write_nifti(home / "liver.nii", MASK)
    captioned(home / "marked")
    write_stack(tmp_path / f"{name}_overlay", HU)
    write_nifti(tmp_path / "lobes" / f"{name}.nii", MASK)
    shutil.make_archive(home, "tar", home)
    for root in (tmp_path, home):
        found = find_scans(root)
        assert ([scan.format for scan in found], found.failed) == (["dicom"], [])


def test_patients_who_share_one_folder_are_all_listed(tmp_path):
    write_dicom(tmp_path / "a", HU, name="a{}", PatientID="A1")
    write_dicom(tmp_path / "a", HU, name="b{}", PatientID="B1", Modality="PT")
    write_nifti(tmp_path / "b" / "p1.nii", HU)
    write_stack(tmp_path / "b", HU, "p1_{}.png")
    write_stack(tmp_path / "b", HU, "p2_{}.png")
    write_stack(tmp_path / "b", HU[:2], "p3_{}.png")
    found = find_scans(tmp_path)
    assert sorted(scan.patient for scan in found) == ["A1", "p1", "p2"]
    assert [problem.patient for problem in found.failed] == ["B1", "p3"]


@pytest.mark.parametrize("format", ["nifti", "npy", "png"])
def test_what_ctsel_wrote_is_no_patient(workdir, monkeypatch, format):
    monkeypatch.setenv("CTSEL_CACHE", "store2")
    write_phantom("p1.nii", 0)
    ctsel("compress", ".", "--method", "focus", "-m", 4, "--format", format, "--out", "try2")
    found = find_scans(workdir)
    assert ([scan.id for scan in found], found.failed) == (["p1"], [])


def test_previews_do_not_hide_the_scans_in_a_folder_of_that_name(workdir):
    write_phantom("out/previews/p1.nii", 0)
    ctsel("compress", "out/previews", "--method", "ess", "-m", 4, "--preview", "--out", "out")
    assert len(find_scans("out/previews")) == 1


def test_an_empty_folder_inside_a_zip_is_a_patient_too(tmp_path):
    write_stack(tmp_path / "c" / "p1", HU)
    (tmp_path / "c" / "p2").mkdir()
    found = find_scans(shutil.make_archive(tmp_path / "c", "zip", tmp_path / "c"))
    assert ([scan.id for scan in found], [p.id for p in found.failed]) == (["p1"], ["p2"])


@pytest.mark.parametrize(
    ("folders", "tags", "people"),
    [
        (["ann", "bob"], [{}, {}], 2),
        (["scan1", "scan2"], [{}, {}], 2),
        (["a", "a"], [{"PatientName": "A^A"}, {"PatientName": "B^B"}], 2),
        (["a", "a"], [{"PatientBirthDate": "19500101"}, {"PatientBirthDate": "19600101"}], 2),
        (["ann", "bob"], [{"SeriesInstanceUID": "1.2.3.4"}] * 2, 2),
        (["ann/lung", "ann/soft"], [{}, {"SeriesNumber": 2}], 1),
        (["ann/2", "ann/3"], [{"SeriesNumber": 2}, {"SeriesNumber": 3}], 1),
    ],
)
def test_people_under_one_study_uid_are_each_screened(tmp_path, folders, tags, people):
    for i, (folder, own) in enumerate(zip(folders, tags, strict=True)):
        write_dicom(tmp_path / folder, chest(seed=i), name=f"{i}-{{}}", **SHARED_STUDY, **own)
    assert len(choose(find_scans(tmp_path), None, map)[0]) == people


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Smith^John", "John Smith"),
        ("John Smith", "John Smith"),
        ("SMITH_JOHN_1950-01-02", "SMITH_JOHN_1950-01-02"),
        ("Smith^John", "jsmith7"),
        ("Müller^Jörg", "MUELLER17"),
        ("Müller^Jörg", "muller17"),
        ("Li^Na", "LINA01"),
        ("王^小明", "王小明"),
        *(("", f"H{d}") for d in ("1950-01-02", "02011950", "500102", "2.1.50", "02JAN1950")),
        ("", "Jan 2, 1950"),
    ],
)
def test_no_spelling_of_a_name_or_birth_date_is_recorded(tmp_path, name, text):
    tags = {"PatientName": name, "PatientBirthDate": "19500102", "PatientID": text}
    tags |= {"SeriesDescription": f"Chest {text}", "SpecificCharacterSet": "ISO_IR 192"}
    scan = read(write_dicom(tmp_path, HU, **tags))
    assert len(bytes.fromhex(scan.patient)) == 8
    assert scan.description in ("Chest", "")


@pytest.mark.parametrize(
    ("name", "patient"),
    [
        ("Lung_Dx-A0001",) * 2,
        ("COVID^ANON", "COVID-0001"),
        ("Lung^Anonymous", "LUNG1-001"),
        ("Study^Patient", "STUDY_0007"),
        ("Thor^Anders", "THORAX-1"),
        ("Li^Na", "LIDC-7"),
        ("Anon^Patient", "Patient12"),
        ("A^B", "A-1950"),
    ],
)
def test_a_pseudonym_stays_as_it_is(tmp_path, name, patient):
    tags = {"PatientName": name, "PatientID": patient, "PatientBirthDate": "19500102"}
    scan = read(write_dicom(tmp_path, HU, SeriesDescription="Thorax Lung 5.0 B12", **tags))
    assert (scan.patient, scan.description) == (patient, "Thorax Lung 5.0 B12")
