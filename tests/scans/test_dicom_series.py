"""Which files make a volume, in what order, and when they make none."""

import os
import pickle
import shutil

import numpy as np
import pytest
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.fileset import FileSet

from ctsel.errors import ScanError
from ctsel.scans.discovery.search import find_scans, read
from ctsel.scans.discovery.series import choose
from ctsel.scans.options import ReadOptions
from tests.writers import chest, dicom_slices, enhanced, save_dicom, write_dicom, write_nifti

HU = chest()
N = len(HU)
ONE_SERIES = {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4"}
CORONAL = [1, 0, 0, 0, 0, -1]


def assert_clean(path):
    np.testing.assert_array_equal(read(path).pixels(), HU)


@pytest.mark.parametrize("name", ["{}", "IM{}.DCM", "é [a] ({}).txt", "{}.png", "{}.nii", "{}.raw"])
def test_names_do_not_matter(tmp_path, name):
    assert_clean(save_dicom(tmp_path / "扫描 [1]", dicom_slices(HU)[::-1], name))


def test_clutter_among_the_slices_is_passed_over(tmp_path):
    write_dicom(tmp_path, HU)
    for name in (".DS_Store", "._0001.dcm", "notes.txt", "empty"):
        (tmp_path / name).write_bytes(b"" if name == "empty" else b"\0\5\26\7")
    (tmp_path / "0001.xml").write_text("<?xml version='1.0'?><a/>")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self").symlink_to(tmp_path / "self")
    os.mkfifo(tmp_path / "pipe")
    assert_clean(tmp_path)


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
@pytest.mark.parametrize("meta", [False, True])
def test_files_without_a_preamble_are_read(tmp_path, syntax, meta):
    for i, dataset in enumerate(dicom_slices(HU)):
        dataset.file_meta.TransferSyntaxUID = syntax
        if not meta:
            del dataset.file_meta
        dataset.save_as(tmp_path / str(i), implicit_vr=syntax.is_implicit_VR, little_endian=True)
    assert_clean(tmp_path)


def test_a_dicomdir_medium_is_read(tmp_path):
    medium = FileSet()
    tags = {"PatientID": "7", "StudyDate": "20200101", "StudyTime": "1200", "StudyID": "1"}
    for dataset in dicom_slices(HU, **tags):
        medium.add(dataset)
    medium.write(tmp_path)
    assert_clean(tmp_path)
    assert_clean(tmp_path / "DICOMDIR")


@pytest.mark.parametrize(
    "tags",
    [
        {"InstanceNumber": 1},
        {"InstanceNumber": None, "SeriesNumber": None, "Modality": "", "SliceThickness": None},
        {"SeriesInstanceUID": "", "StudyInstanceUID": ""},
        {"SOPInstanceUID": "1.2.3"},
    ],
)
def test_blank_or_constant_tags_do_not_matter(tmp_path, tags):
    assert_clean(write_dicom(tmp_path, HU, **tags))


@pytest.mark.parametrize(
    ("keyword", "values"),
    [
        ("XRayTubeCurrent", range(N)),
        ("AcquisitionNumber", np.arange(N) // 4),
        ("AcquisitionNumber", np.random.default_rng(0).permutation(N)),
        ("InstanceNumber", np.random.default_rng(0).permutation(N)),
        ("SeriesInstanceUID", [f"1.2.{i}" for i in range(N)]),
        ("PixelSpacing", [[0.8 + i / 1e5, 0.7] for i in range(N)]),
        ("ImageOrientationPatient", [[1, i / 1e5, 0, 0, 1, 0] for i in range(N)]),
    ],
)
def test_tags_that_vary_do_not_split_a_series(tmp_path, keyword, values):
    slices = dicom_slices(HU, z=-2.5 * np.arange(N) + np.resize([0.01, -0.02, 0], N))
    for dataset, value in zip(slices, np.asarray(values).tolist(), strict=True):
        setattr(dataset, keyword, value)
    assert_clean(save_dicom(tmp_path, slices))


def test_series_are_gathered_across_folders_and_parted_within_one(tmp_path):
    first, second = dicom_slices(HU), dicom_slices(HU[:8], SeriesNumber=2)
    save_dicom(tmp_path / "a", first[::2] + second)
    save_dicom(tmp_path / "b", first[1::2])
    assert [len(scan) for scan in find_scans(tmp_path)] == [N, 8]


def test_duplicate_files_count_once(tmp_path):
    key = read(write_dicom(tmp_path / "a", HU)).key
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    shutil.copy(tmp_path / "a" / "0003.dcm", tmp_path / "a" / "0003 (1).dcm")
    assert_clean(tmp_path)
    assert read(tmp_path).key == key
    assert "13 duplicate slices" in find_scans(tmp_path).skipped[0].reason


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"Modality": "PT"}, "PET"),
        ({"Modality": "RTDOSE"}, "RTDOSE"),
        ({"Modality": "DX"}, "X-ray"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "scout"),
        ({"ImageOrientationPatient": CORONAL}, "scout"),
        ({"PhotometricInterpretation": "RGB"}, "colour"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImagePositionPatient": None}, "dose"),
    ],
)
def test_other_images_inside_the_series_are_skipped(tmp_path, tags, reason):
    write_dicom(tmp_path, HU, **ONE_SERIES)
    write_dicom(tmp_path, HU[:2, :20], name="other{}", **ONE_SERIES, **tags)
    assert_clean(tmp_path)
    (skipped,) = find_scans(tmp_path).skipped
    assert reason in skipped.reason


@pytest.mark.parametrize("shift", [0, 1.25, 11])
@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "ConvolutionKernel", "order", "folder"])
def test_overlapping_acquisitions_become_scans_of_their_own(tmp_path, shift, told_by):
    other = chest(seed=1)
    for i, pixels in enumerate([HU, other]):
        slices = dicom_slices(pixels, z=-2.5 * np.arange(N) - i * shift, **ONE_SERIES)
        for dataset in slices:
            if told_by == "order":
                dataset.InstanceNumber += i * N
            elif told_by != "folder":
                setattr(dataset, told_by, str(i))
        save_dicom(tmp_path / str(i * (told_by == "folder")), slices, f"{i}-{{}}")
    found = find_scans(tmp_path)
    np.testing.assert_array_equal([scan.pixels() for scan in found], [HU, other])
    assert len({scan.id for scan in found}) == len({scan.key for scan in found}) == 2


@pytest.mark.parametrize("shift", [0, 1.25, 11])
def test_overlapping_acquisitions_that_nothing_tells_apart_are_refused(tmp_path, shift):
    write_dicom(tmp_path, HU, **ONE_SERIES)
    write_dicom(tmp_path, chest(seed=1), name="b{}", z=-2.5 * np.arange(N) - shift, **ONE_SERIES)
    with pytest.raises(ScanError, match="overlapping"):
        read(tmp_path)


def test_uneven_spacing_keeps_its_true_positions(tmp_path):
    z = -np.cumsum([0, *[5] * 4, *[1.25] * 4, *[5] * 3])
    np.testing.assert_array_equal(read(write_dicom(tmp_path, HU, z=z)).positions_mm, z)


def test_a_tilted_gantry_gives_a_sheared_affine(tmp_path):
    cos, sin = np.cos(np.radians(25)).round(6), np.sin(np.radians(25)).round(6)
    scan = read(write_dicom(tmp_path, HU, ImageOrientationPatient=[1, 0, 0, 0, cos, -sin]))
    np.testing.assert_array_equal(scan.pixels(), HU)
    np.testing.assert_allclose(scan.affine @ [0, 10, 2, 1], [0, 8 * cos, -5 - 8 * sin, 1])


def coronal(rows):
    slices = dicom_slices(HU.transpose(1, 0, 2), ImageOrientationPatient=CORONAL)
    for i, dataset in enumerate(slices):
        dataset.update({"PixelSpacing": [2.5, 0.7], "ImagePositionPatient": [0, i * 8 / 10, 0]})
    return [slices[i] for i in rows]


def test_a_coronal_series_is_turned_axial(tmp_path):
    scan = read(save_dicom(tmp_path, coronal(range(40))))
    np.testing.assert_array_equal(scan.pixels([5, 0]), HU[[5, 0]])
    np.testing.assert_allclose(scan.affine, np.diag([0.7, 0.8, -2.5, 1]), atol=1e-9)
    assert scan.source.inferred() == {"turned_from": "coronal"}


@pytest.mark.parametrize("rows", [range(5), [*range(10), *range(10, 40, 2)]])
def test_a_sparse_coronal_series_is_refused(tmp_path, rows):
    with pytest.raises(ScanError, match="cannot be turned axial"):
        read(save_dicom(tmp_path, coronal(rows)))


@pytest.mark.parametrize("missing", [[1], [5], [4, 5, 6], [4, 6], [N - 2]])
def test_missing_slices_are_refused_unless_allowed(tmp_path, missing):
    write_dicom(tmp_path, HU)
    for i in missing:
        (tmp_path / f"{i:04}.dcm").unlink()
    with pytest.raises(ScanError, match=f"{len(missing)} missing.*--allow-gaps"):
        read(tmp_path)
    scan = read(tmp_path, ReadOptions(allow_gaps=True))
    np.testing.assert_array_equal(scan.pixels(), np.delete(HU, missing, axis=0))


@pytest.mark.parametrize("name", ["{}.dcm", "IM{}"])
@pytest.mark.parametrize("index", [0, N - 1])
def test_a_slice_cut_anywhere_fails_its_scan(tmp_path, name, index):
    file = write_dicom(tmp_path, HU, name=name) / name.format(index)
    whole = file.read_bytes()
    for size in [*range(0, 1100, 13), len(whole) - 1]:
        for fill in (b"", b"\xee", b"\0") if size < whole.index(b"\xe0\x7f\x10\0") else [b""]:
            rest = fill * (len(whole) - size)
            file.write_bytes(whole[:size] + rest)
            found = find_scans(tmp_path)
            assert not found, (size, len(rest))
            assert file.name in found.failed[0].reason


@pytest.mark.parametrize("index", [0, N - 1])
def test_an_end_slice_with_a_garbled_uid_fails_its_scan(tmp_path, index):
    slices = dicom_slices(HU)
    slices[index].SeriesInstanceUID = "1.2.999"
    with pytest.raises(ScanError, match=f"{index:04}.dcm continues it"):
        read(save_dicom(tmp_path, slices))


def test_a_single_image_is_a_scan_only_if_its_study_has_no_more(tmp_path):
    assert len(read(write_dicom(tmp_path, HU[:1], name="locator", StudyInstanceUID="1.2"))) == 1
    assert_clean(write_dicom(tmp_path, HU, StudyInstanceUID="1.2"))


def test_a_damaged_file_spares_other_series_and_a_sound_copy(tmp_path):
    write_dicom(tmp_path / "a", HU)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    write_dicom(tmp_path / "b", HU[:5], name="other{}")
    os.truncate(tmp_path / "b" / "0004.dcm", 2000)
    found = find_scans(tmp_path)
    assert [len(scan) for scan in found] == [N, 5]
    assert [problem.path.name for problem in found.failed] == ["b"]


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Rows": 20, "PixelData": HU[0, :20].tobytes()}, "mixed sizes"),
        ({"Rows": 20}, "bytes of pixels"),
        ({"Rows": 60_000, "Columns": 60_000}, "limit"),
        ({"NumberOfFrames": 10**9}, "limit"),
        ({"PixelSpacing": [1, 1]}, "mixed pixel sizes"),
        ({"ImagePositionPatient": None}, "ImagePositionPatient"),
        ({"ImagePositionPatient": [40, 0, -10]}, "shifted"),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0.96, 0.28]}, "parallel"),
        ({"RescaleIntercept": None}, "RescaleIntercept"),
    ],
)
def test_one_odd_slice_refuses_its_scan(tmp_path, tags, cause):
    slices = dicom_slices(HU)
    slices[4].update(tags)
    with pytest.raises(ScanError, match=cause):
        read(save_dicom(tmp_path, slices))


def test_identity_survives_a_move_and_the_fingerprint_sees_any_edit(tmp_path):
    before = read(write_dicom(tmp_path / "a", HU))
    key, fingerprint = before.key, before.source.fingerprint()
    moved = pickle.loads(pickle.dumps(read((tmp_path / "a").rename(tmp_path / "b"))))
    assert (moved.key, moved.source.fingerprint()) == (key, fingerprint)

    file = tmp_path / "b" / "0002.dcm"
    assert moved.source.original_files(np.array([2])) == [file.read_bytes()]
    later = file.stat().st_mtime_ns + 10**9
    file.write_bytes(file.read_bytes()[:-2] + b"\1\1")
    os.utime(file, ns=(later, later))
    assert read(tmp_path).key == key
    assert read(tmp_path).source.fingerprint() != fingerprint
    np.testing.assert_array_equal(moved.pixels([3]), HU[[3]])
    with pytest.raises(ScanError, match="has changed"):
        moved.pixels([2])


def test_scans_with_blank_uids_are_keyed_by_content(tmp_path):
    for seed in (0, 1):
        write_dicom(
            tmp_path / str(seed), chest(seed=seed), SeriesInstanceUID="", SOPInstanceUID="1"
        )
    assert len({scan.key for scan in find_scans(tmp_path)}) == 2


def test_one_series_a_study_is_chosen_by_the_rule_or_by_the_option(tmp_path):
    for number, n, step, words in [
        (2, 6, 5, "5mm"),
        (3, 12, 2.5, "Lung 2.5"),
        (4, 16, 1, "Nodule"),
    ]:
        tags = {"SeriesNumber": number, "SeriesDescription": words, "StudyInstanceUID": "1.2"}
        tags["SeriesInstanceUID"] = f"1.2.{number}"
        write_dicom(tmp_path, chest(n), name=f"{number}-{{}}", spacing_mm=(step, 1, 1), **tags)
    scans = find_scans(tmp_path, write_nifti(tmp_path / "z.nii", HU))

    def chosen(series, one_per_study=True):
        kept, left = choose(scans, series, map if one_per_study else None)
        assert len(kept) + len(left) == 4
        return [scan.series for scan in kept]

    assert chosen(None) == chosen("lung") == ["3", ""]
    assert chosen("2") == ["2", ""]
    assert chosen("1.2.4") == ["4", ""]
    assert chosen("all") == chosen(None, one_per_study=False) == ["2", "3", "4", ""]


@pytest.mark.parametrize("every", [1, 5])
def test_a_study_uid_that_changes_along_a_series_does_not_split_it(tmp_path, every):
    slices = dicom_slices(HU)
    for i, dataset in enumerate(slices):
        dataset.StudyInstanceUID = f"1.2.{i // every}"
    assert_clean(save_dicom(tmp_path, slices))


def test_slices_that_share_no_uid_or_no_folder_are_one_scan(tmp_path):
    for i, dataset in enumerate(dicom_slices(HU)):
        dataset.StudyInstanceUID = f"1.2.{i}"
        save_dicom(tmp_path / "a" / str(i), [dataset])
        dataset.SeriesInstanceUID = f"1.3.{i}"
        save_dicom(tmp_path / "b", [dataset], str(i))
    assert_clean(tmp_path / "a")
    assert_clean(tmp_path / "b")


@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "order"])
@pytest.mark.parametrize(
    "slabs", [[(0, 15), (14, 30)], [(0, 16), (13, 30)], [(0, 11), (10, 21), (20, 30)]], ids=str
)
def test_slabs_that_overlap_a_little_are_one_scan(tmp_path, slabs, told_by):
    whole = chest(30)
    order = np.concatenate([np.arange(*slab) for slab in slabs])
    slab = np.repeat(range(len(slabs)), np.ptp(slabs, axis=1))
    slices = dicom_slices(whole[order] + np.int16(slab % 2)[:, None, None], z=-2.5 * order)
    for dataset, number in zip(slices, slab.tolist(), strict=True):
        dataset.AcquisitionNumber = number if told_by == "AcquisitionNumber" else 1
    scan = read(save_dicom(tmp_path, slices))
    np.testing.assert_array_equal(scan.positions_mm, -2.5 * np.arange(30))
    np.testing.assert_allclose(scan.pixels(), whole, atol=1)


PHASES = {
    "TemporalPositionIdentifier": lambda phase, i: phase + 1,
    "NominalPercentageOfCardiacPhase": lambda phase, i: 40.0 * phase,
    "KVP": lambda phase, i: 80 + 30 * phase,
    "ContrastBolusAgent": lambda phase, i: ["", "iodine", "late"][phase],
    "ImageType": lambda phase, i: ["ORIGINAL", "PRIMARY", "AXIAL", f"V{phase}"],
    "SeriesDescription": lambda phase, i: f"{phase}0%",
    "TriggerTime": lambda phase, i: 450 * phase + i % 5,
    "AcquisitionTime": lambda phase, i: f"12{phase:02}{i:02}",
    "ContentTime": lambda phase, i: f"12{i:02}{phase:02}",
}


@pytest.mark.parametrize("keyword", PHASES)
def test_phases_that_any_standard_tag_tells_apart_are_a_scan_each(tmp_path, keyword):
    volumes = [chest(seed=phase) for phase in range(3)]
    rng = np.random.default_rng(0)
    for phase, pixels in enumerate(volumes):
        for i, dataset in enumerate(dicom_slices(pixels, FrameOfReferenceUID="1.2", **ONE_SERIES)):
            setattr(dataset, keyword, PHASES[keyword](phase, i))
            dataset.XRayTubeCurrent = int(rng.integers(3))
            save_dicom(tmp_path, [dataset], str(rng.integers(10**9)))
    found = sorted(scan.pixels().tobytes() for scan in find_scans(tmp_path))
    assert found == sorted(pixels.tobytes() for pixels in volumes)


@pytest.mark.parametrize(
    ("keyword", "values"),
    [("FrameAcquisitionNumber", [1, 2]), ("FrameAcquisitionDateTime", ["2020", "2021"])],
)
def test_phases_in_one_enhanced_file_are_a_scan_each(tmp_path, keyword, values):
    volumes = np.array([HU, chest(seed=1)])
    frames = volumes.swapaxes(0, 1).reshape(-1, *HU.shape[1:])
    whole = enhanced(dicom_slices(frames, z=np.repeat(-2.5 * np.arange(N), 2)))
    for i, group in enumerate(whole.PerFrameFunctionalGroupsSequence):
        group.FrameContentSequence = [Dataset()]
        setattr(group.FrameContentSequence[0], keyword, values[i % 2])
    found = find_scans(save_dicom(tmp_path, [whole]))
    np.testing.assert_array_equal([scan.pixels() for scan in found], volumes)


@pytest.mark.parametrize(
    ("keyword", "values"),
    [
        ("PatientName", ["Do^Jo"] * 6 + ["Doe^Jo"] * 6),
        ("PatientBirthDate", ["", "19500101"] * 6),
        ("PatientName", [f"A{i}" for i in range(N)]),
        ("PatientID", [f"A{i}" for i in range(N)]),
    ],
)
def test_a_name_that_changes_along_a_series_does_not_split_it(tmp_path, keyword, values):
    slices = dicom_slices(HU, PatientID="7")
    for dataset, value in zip(slices, values, strict=True):
        setattr(dataset, keyword, value)
    assert_clean(save_dicom(tmp_path, slices))


@pytest.mark.parametrize("phases", [1, 2])
def test_a_study_uid_for_each_slice_goes_with_copies_and_phases(tmp_path, phases):
    for phase in range(phases):
        slices = dicom_slices(chest(seed=phase), AcquisitionNumber=phase, **ONE_SERIES)
        for i, dataset in enumerate(slices):
            dataset.StudyInstanceUID = f"1.{phase}.{i}"
        save_dicom(tmp_path, [*slices, slices[3]], f"{phase}-{{}}")
    assert [len(scan) for scan in find_scans(tmp_path)] == [N] * phases


@pytest.mark.parametrize(
    ("shared", "keyword"),
    [({"SeriesInstanceUID": ""}, "SeriesNumber"), ({}, "StudyInstanceUID")],
)
def test_series_and_studies_that_abut_stay_apart(tmp_path, shared, keyword):
    for i in range(2):
        tags = ONE_SERIES | shared | {keyword: str(i + 2)}
        write_dicom(tmp_path, HU, name=f"{i}-{{}}", z=-2.5 * (np.arange(N) + i * N), **tags)
    assert [len(scan) for scan in find_scans(tmp_path)] == [N, N]


@pytest.mark.parametrize("keyword", ["KVP", "ContrastBolusAgent", "TemporalPositionIdentifier"])
@pytest.mark.parametrize(("shift", "lengths"), [(0.5, [N, N]), (N - 1, [2 * N - 1])])
def test_a_phase_tag_parts_what_interleaves_but_not_slabs(tmp_path, keyword, shift, lengths):
    for i in range(2):
        tags = ONE_SERIES | {keyword: str(80 + i), "InstanceNumber": None}
        z = -2.5 * (np.arange(N) + i * shift)
        write_dicom(tmp_path, chest(seed=i), name=f"{i}-{{}}", z=z, **tags)
    assert [len(scan) for scan in find_scans(tmp_path)] == lengths


@pytest.mark.parametrize("numbers", [(2, 3, 4), (1, 1, 1)])
def test_single_images_of_the_study_do_not_join_a_whole_series(tmp_path, numbers):
    write_dicom(tmp_path, HU, **ONE_SERIES | {"SeriesNumber": 1})
    for i, number in enumerate(numbers):
        tags = ONE_SERIES | {"SeriesInstanceUID": f"1.9.{i}", "SeriesNumber": number}
        write_dicom(tmp_path, chest(seed=i + 1)[5:6], name=f"bolus{i}-{{}}", z=[-11.0], **tags)
    assert_clean(tmp_path)
