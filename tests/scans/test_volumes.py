"""NIfTI, NRRD and MetaImage."""

import gzip
import os
import shutil
import tracemalloc
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from ctsel.errors import ScanError
from ctsel.scans.discovery.search import find_scans, read
from tests.writers import chest, nifti_image, write_dicom, write_nifti

HU = chest()
AFFINE = np.diag([0.7, 0.8, -2.5, 1])
AXIS_ORDERS = list(product(permutations(range(3)), product([1, -1], repeat=3)))


def assert_clean(path):
    scan = read(path)
    np.testing.assert_array_equal(scan.pixels([9, 2, 9]), HU[[9, 2, 9]])
    np.testing.assert_array_equal(scan.opened().pixels(), HU)
    np.testing.assert_allclose(scan.affine, AFFINE, atol=1e-4)
    np.testing.assert_allclose(scan.positions_mm, -2.5 * np.arange(len(HU)), atol=1e-4)


def saved(image, path):
    image.to_filename(path)
    return path


@pytest.mark.parametrize("only", ["sform", "qform"])
def test_all_48_axis_orders_give_the_same_scan(tmp_path, only):
    for i, (axes, signs) in enumerate(AXIS_ORDERS):
        image = nifti_image(HU).as_reoriented(np.column_stack([axes, signs]))
        affine = image.affine.copy()
        image.set_sform(affine, int(only == "sform"))
        image.set_qform(affine, int(only == "qform"))
        assert_clean(saved(image, tmp_path / f"{i}.nii{'.gz' * (i % 2)}"))


@given(
    order=st.sampled_from(AXIS_ORDERS),
    suffix=st.sampled_from(["nii", "nii.gz", "hdr", "nrrd", "nhdr", "mha", "mhd"]),
    compressed=st.booleans(),
    dtype=st.sampled_from(["i2", "i4", "f4", "f8"]),
)
def test_what_simpleitk_writes_reads_back(tmp_path_factory, order, suffix, compressed, dtype):
    image = sitk.GetImageFromArray(HU.astype(dtype))
    image.SetSpacing((0.7, 0.8, 2.5))
    image.SetDirection((1, 0, 0, 0, 1, 0, 0, 0, -1))
    axes, signs = order
    code = "".join(("LR", "PA", "SI")[a][s < 0] for a, s in zip(axes, signs, strict=True))
    folder = tmp_path_factory.mktemp("v")
    sitk.WriteImage(sitk.DICOMOrient(image, code), folder / f"a.{suffix}", compressed)
    assert_clean(folder)
    assert not find_scans(folder).skipped
    assert_clean(shutil.make_archive(folder, "zip", folder))


def test_dicom_and_its_conversion_agree_when_prone(tmp_path):
    write_dicom(tmp_path / "d", HU, ImageOrientationPatient=[-1, 0, 0, 0, -1, 0])
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "d"))
    sitk.WriteImage(sitk.ReadImage(files), tmp_path / "n.nii.gz")
    dicom, nifti = find_scans(tmp_path)
    np.testing.assert_array_equal(dicom.pixels(), HU[:, ::-1, ::-1])
    np.testing.assert_array_equal(dicom.pixels(), nifti.pixels())
    np.testing.assert_allclose(dicom.affine, nifti.affine, atol=1e-4)


def test_variants_of_nifti_give_the_same_scan(tmp_path):
    affine = nifti_image(HU).affine
    scaled = nifti_image((2 * (HU + 1024)).astype("u2"))
    scaled.header.set_slope_inter(0.5, -1024)
    metres = nifti_image(HU, (0.0025, 0.0008, 0.0007))
    metres.header.set_xyzt_units("meter")
    images = [
        scaled,
        metres,
        nifti_image(HU + np.float32(0.3)),
        nifti_image(HU[None]),
        nibabel.Nifti2Image(HU.T, affine),
        nibabel.Nifti1Image(HU.T, affine, nibabel.Nifti1Header(endianness=">"), dtype="i2"),
    ]
    for i, image in enumerate(images):
        assert_clean(saved(image, tmp_path / f"{i}.nii"))


def test_the_content_tells_the_format(tmp_path):
    plain = write_nifti(tmp_path / "a.nii", HU).read_bytes()
    two_members = gzip.compress(plain[:9000]) + gzip.compress(plain[9000:])
    for name, content in {"b.NII.GZ": plain, "c.nii": two_members, "d": plain}.items():
        (tmp_path / name).write_bytes(content)
        assert_clean(tmp_path / name)


def test_a_real_conversion_reads_as_simpleitk_does(data):
    path = data / "annotated" / "Lung_Dx-A0001.nii.gz"
    expected = sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.ReadImage(path), "LPI"))
    np.testing.assert_array_equal(read(path).pixels(), expected)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_masks_and_own_output_are_skipped(tmp_path, dtype):
    write_nifti(tmp_path / "a.nii.gz", HU)
    write_nifti(tmp_path / "b.nii.gz", np.digitize(HU, [-900, -500]).astype(dtype))
    output = nifti_image(HU)
    output.header["descrip"] = b"ctsel css"
    saved(output, tmp_path / "c.nii")
    found = find_scans(tmp_path)
    assert ([scan.id for scan in found], found.failed) == (["a"], [])
    assert [problem.reason for problem in found.skipped] == ["a mask, no CT", "ctsel's own output"]


@pytest.mark.parametrize(
    "pixels",
    [HU + 1024, (HU + 1024) / 2048, HU / 1000, HU.clip(-160, 240), HU - 1024, HU * np.nan],
    ids=["offset", "unit", "scaled", "clipped", "shifted twice", "nan"],
)
def test_other_values_than_hounsfield_units_are_refused(tmp_path, pixels):
    with pytest.raises(ScanError, match=r"not Hounsfield|mask"):
        read(write_nifti(tmp_path / "a.nii", pixels)).pixels()


def test_unusable_geometry_is_refused(tmp_path):
    mirrored, turned = nifti_image(HU), np.eye(4)
    mirrored.header.set_qform(mirrored.affine * [-1, 1, 1, 1], 1)
    turned[1:3, 1:3] = np.array([[1, 1], [-1, 1]]) / 2**0.5
    cases = {
        "no orientation": nibabel.Nifti1Image(HU.T, None),
        "mirror": mirrored,
        "oblique": nibabel.Nifti1Image(HU.T, turned),
        "4-D": nifti_image(np.stack([HU, HU])),
    }
    for cause, image in cases.items():
        with pytest.raises(ScanError, match=cause):
            read(saved(image, tmp_path / "a.nii"))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("share", [0, 0.005, 0.5, 0.9999])
def test_a_truncated_file_is_refused_when_it_is_found(tmp_path, name, share):
    path = write_nifti(tmp_path / name, HU)
    os.truncate(path, int(share * path.stat().st_size))
    (problem,) = find_scans(tmp_path).failed
    assert (problem.id, problem.path) == ("a", path)


def test_a_flipped_bit_is_caught_whichever_slice_is_read(tmp_path):
    packed = bytearray(gzip.compress(write_nifti(tmp_path / "a.nii", HU).read_bytes(), 0))
    packed[-100] ^= 1
    (tmp_path / "a.nii").write_bytes(packed)
    with pytest.raises(ScanError, match="cannot be read"):
        read(tmp_path).pixels([0])


@pytest.mark.parametrize("shape", [(512, 512, 30_000), (30_000, 30_000, 2), (4000, 4000, 4000)])
def test_sizes_past_the_limits_are_refused_from_the_header(tmp_path, shape):
    header = nifti_image(HU).header
    header.set_data_shape(shape)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
    with pytest.raises(ScanError, match="limit"):
        read(tmp_path)


def test_a_header_cannot_point_outside_its_folder(tmp_path):
    lines = ["NDims = 3", "DimSize = 2 2 2", "ElementType = MET_SHORT", "ElementDataFile = ../a"]
    (tmp_path / "a.mhd").write_text("\n".join(lines))
    with pytest.raises(ScanError, match="outside its folder"):
        read(tmp_path)


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_3000_slices_take_little_more_memory_than_their_pixels(tmp_path, dtype):
    pixels = np.tile(chest(10, 64, 64), (300, 1, 1))
    scan = read(write_nifti(tmp_path / "a.nii.gz", pixels.astype(dtype)))
    tracemalloc.start()
    scan.pixels()
    retained, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.25 * pixels.nbytes
    assert retained < 0.05 * pixels.nbytes


NRRD = """NRRD0004
# a comment
type: signed short int
dimension: 3
space: left-posterior-superior
sizes: 48 40 12
space directions: (0.7,0,0) (0,0.8,0) (0,0,-2.5)
endian: little
encoding: raw
space origin: (0,0,0)
"""
METAIMAGE = """ObjectType = Image
NDims = 3
TransformMatrix = 1 0 0 0 1 0 0 0 -1
ElementSpacing = 0.7 0.8 2.5
DimSize = 48 40 12
ElementType = MET_SHORT
"""
RAW = HU.astype("<i2").tobytes()
IN_CM = "(0.07,0,0) (0,0.08,0) (0,0,-0.25)\nspace units: " + '"cm" ' * 3


@pytest.mark.parametrize(
    ("old", "new", "data"),
    [
        ("encoding: raw", "Encoding: RAW\nByte Skip: 64", bytes(64) + RAW),
        ("encoding: raw", "encoding: gzip\nbyte skip: -1", gzip.compress(bytes(10) + RAW)),
        ("encoding: raw", "encoding: raw\nbyte skip:=7", RAW),
        ("(0.7,0,0) (0,0.8,0)", "( 0.7, 0, 0 )  (0, 0.8, 0)", RAW),
        ("space directions", "Space Directions", RAW),
        ("left-posterior-superior", "LPS", RAW),
        ("little", "BIG", HU.astype(">i2").tobytes()),
        ("signed short int", "int32_t", HU.astype("<i4").tobytes()),
        ("(0.7,0,0) (0,0.8,0) (0,0,-2.5)", IN_CM, RAW),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_nrrd_in_any_spelling_gives_the_same_scan(tmp_path, old, new, data):
    (path := tmp_path / "a.nrrd").write_bytes(f"{NRRD.replace(old, new)}\n".encode() + data)
    assert_clean(path)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)), HU)


def test_a_nrrd_origin_in_another_case_counts(tmp_path):
    header = NRRD.replace("space origin: (0,0,0)", "Space Origin: (1,2,3)")
    (tmp_path / "a.nrrd").write_bytes(f"{header}\n".encode() + RAW)
    assert read(tmp_path).affine[:3, 3].tolist() == [1, 2, 3]


@pytest.mark.parametrize("suffix", ["nhdr", "mhd"])
def test_a_data_file_may_have_any_letters_and_be_packed_afterwards(tmp_path, suffix):
    header = f"{NRRD}data file: " if suffix == "nhdr" else f"{METAIMAGE}ElementDataFile = "
    (tmp_path / f"Müller.{suffix}").write_bytes(f"{header}Müller A.raw\n".encode())
    (raw := tmp_path / "Müller A.raw").write_bytes(RAW)
    assert_clean(tmp_path)
    raw.rename(f"{raw}.gz").write_bytes(gzip.compress(RAW))
    assert_clean(tmp_path)


@pytest.mark.parametrize(
    ("lines", "data"),
    [
        ("CompressedData = True", gzip.compress(RAW)),
        ("ElementSpacing = 0.07 0.08 0.25\nDistanceUnits = cm", RAW),
        ("DistanceUnits = ?", RAW),
    ],
    ids=["gzip", "cm", "no unit"],
)
def test_variants_of_metaimage_give_the_same_scan(tmp_path, lines, data):
    (tmp_path / "a.mha").write_bytes(
        f"{METAIMAGE}{lines}\nElementDataFile = LOCAL\n".encode() + data
    )
    assert_clean(tmp_path)


@pytest.mark.parametrize("scale", [(1, np.nan), (np.nan, np.nan), (0, 5), (np.inf, 0)])
def test_a_nifti_scale_that_is_no_number_is_none(tmp_path, scale):
    content = bytearray(write_nifti(tmp_path / "a.nii", HU).read_bytes())
    content[112:120] = np.array(scale, "<f4").tobytes()
    (tmp_path / "a.nii").write_bytes(content)
    assert_clean(tmp_path)


def test_most_of_an_unpacked_volume_is_not_held_twice(tmp_path):
    scan = read(saved(nifti_image(HU), tmp_path / "a.nii.gz")).opened()
    kept, most = scan.source.held(), range(1, len(HU) - 1)
    assert not np.shares_memory(scan.pixels([0, 1]), kept)
    assert not np.shares_memory(scan.pixels(reversed(most)), kept)
    pixels = scan.pixels(most)
    assert np.shares_memory(pixels, kept)
    np.testing.assert_array_equal(pixels, HU[1:-1])
    pixels[:] = 0
    np.testing.assert_array_equal(scan.pixels(), HU)


@pytest.mark.parametrize("wanted", [range(len(HU)), range(2)])
def test_a_read_is_safe_from_a_thread_that_is_handed_the_volume_meanwhile(tmp_path, wanted):
    scan = read(saved(nifti_image(HU), tmp_path / "a.nii.gz")).opened()
    others = [lambda: scan.pixels().fill(0)]

    class Interrupted(np.ndarray):
        def __len__(self):
            if others:
                others.pop()()
            return super().__len__()

    pixels = scan.source.read(np.array(wanted).view(Interrupted))
    assert not others
    np.testing.assert_array_equal(pixels, HU[wanted])
