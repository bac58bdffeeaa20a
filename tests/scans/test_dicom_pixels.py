"""Whatever the encoding, the Hounsfield units are those that went in."""

import zipfile

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.encaps import encapsulate

from ctsel.errors import ScanError
from ctsel.scans.discovery.search import find_scans, read
from ctsel.scans.formats.dicom.elements import NAMES
from ctsel.scans.formats.dicom.file import DicomFile
from tests.writers import chest, dicom_slices, enhanced, save_dicom, write_dicom

HU = chest()
ENCODERS = {
    uid.JPEGLosslessSV1: lambda a: imagecodecs.jpeg8_encode(
        a.view("u2"), lossless=True, predictor=1, bitspersample=16
    ),
    uid.JPEGLSLossless: lambda a: imagecodecs.jpegls_encode(a.view("u2")),
    uid.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k", level=0),
}
SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    *ENCODERS,
]


def encode(dataset, syntax, fragments=1):
    stored = dataset.pixel_array
    if syntax == uid.RLELossless:
        dataset.compress(syntax, generate_instance_uid=False)
    elif syntax in ENCODERS:
        frames = [bytes(ENCODERS[syntax](a)) for a in stored.reshape(-1, *stored.shape[-2:])]
        dataset.PixelData = encapsulate(frames, fragments, has_bot=False)
        dataset["PixelData"].VR = "OB"
    elif syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = stored.byteswap().tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def stored_as(stored, **tags):
    slices = dicom_slices(HU, **tags)
    for dataset, image in zip(slices, stored, strict=True):
        dataset.PixelData = image.tobytes()
    return slices


def simpleitk(folder):
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    return sitk.DICOMOrient(image, "LPI")


@given(
    syntax=st.sampled_from(SYNTAXES),
    order=st.permutations(range(len(HU))),
    signs=st.tuples(*[st.sampled_from([1, -1])] * 2),
    swapped=st.booleans(),
    intercept=st.sampled_from([0, -1024]),
)
def test_any_orientation_order_and_encoding_reads_as_simpleitk_does(
    tmp_path_factory, syntax, order, signs, swapped, intercept
):
    axes = [[signs[0], 0, 0], [0, signs[1], 0]][:: -1 if swapped else 1]
    slices = stored_as(
        HU - intercept, RescaleIntercept=intercept, ImageOrientationPatient=[*axes[0], *axes[1]]
    )
    folder = save_dicom(tmp_path_factory.mktemp("s"), [encode(slices[i], syntax) for i in order])
    scan, expected = read(folder), simpleitk(folder)
    np.testing.assert_array_equal(scan.pixels(), sitk.GetArrayFromImage(expected))
    np.testing.assert_allclose(scan.spacing_mm, expected.GetSpacing()[::-1])
    np.testing.assert_allclose(scan.affine[:3, 3], expected.GetOrigin(), atol=1e-4)


def test_real_scans_read_as_simpleitk_does(real_dicom):
    found = find_scans(real_dicom)
    assert [scan.id for scan in found] == [
        "LIDC-IDRI-0001/3000566",
        "Lung_Dx-A0001/2",
        "Lung_Dx-A0001/3",
    ]
    assert not found.failed
    for scan in found:
        np.testing.assert_array_equal(scan.pixels(), sitk.GetArrayFromImage(simpleitk(scan.path)))


def test_every_real_encoding_gives_the_same_slice(data, tmp_path):
    zipfile.ZipFile(data / "dicom" / "transfer-syntaxes.zip").extractall(tmp_path)
    expected = pydicom.dcmread(tmp_path / "CTImage.dcm").pixel_array.astype(int) - 1024
    files = list(tmp_path.glob("*.dcm"))
    assert len(files) == 16
    for file in files:
        header = pydicom.dcmread(file)
        allowed = {8: 25, 12: 5, 16: 1}[header.BitsStored] * ("DERIVED" in header.ImageType[0])
        assert np.abs(read(file).pixels()[0] - expected).mean() <= allowed, file.name


def test_the_element_walk_finds_what_pydicom_does(real_dicom):
    for path in sorted(real_dicom.glob("Lung*/**/*.dcm"))[::16]:
        with path.open("rb") as stream:
            file = DicomFile(stream, stream.read(200), path.stat().st_size)
            file.read_header()
        dataset = pydicom.dcmread(path)
        for tag, name in NAMES.items():
            if tag >> 16 > 2 and name != "SpecificCharacterSet":
                raw = dataset.get_item(tag)
                assert (file.found.get(name) or None) == ((raw and raw.value) or None), name


@pytest.mark.parametrize("syntax", SYNTAXES[:2])
def test_nested_elements_and_long_headers_do_not_mislead(tmp_path, syntax):
    slices = dicom_slices(HU, ImageComments="x" * 10_000)
    for dataset in slices:
        icon = Dataset()
        icon.update({"Rows": 2, "BitsAllocated": 8, "RescaleIntercept": 7, "PixelData": b"1234"})
        icon.is_undefined_length_sequence_item = True
        dataset.IconImageSequence = [icon]
        dataset["IconImageSequence"].is_undefined_length = True
    scan = read(save_dicom(tmp_path, [encode(dataset, syntax) for dataset in slices]))
    np.testing.assert_array_equal(scan.pixels(), HU)


@pytest.mark.parametrize(("signed", "high_bit"), [(0, 11), (1, 11), (0, 15), (1, 13)])
def test_unused_bits_are_ignored(tmp_path, signed, high_bit):
    intercept, shift = 0 if signed else -1024, high_bit - 11
    stored = ((HU - intercept).astype("u2") & 0xFFF) << shift | (0xA5A5 & ~(0xFFF << shift))
    tags = {"BitsStored": 12, "HighBit": high_bit, "PixelRepresentation": signed}
    save_dicom(tmp_path, stored_as(stored, RescaleIntercept=intercept, **tags))
    np.testing.assert_array_equal(read(tmp_path).pixels(), HU)


def test_each_slice_has_its_own_slope_and_intercept(tmp_path):
    slices = dicom_slices(HU)
    for i, (dataset, image) in enumerate(zip(slices, HU, strict=True)):
        dataset.RescaleSlope, dataset.RescaleIntercept = 1 / 2 ** (i % 3), -1000 - i
        dataset.PixelData = ((image + 1000 + i) * 2 ** (i % 3)).tobytes()
    np.testing.assert_array_equal(read(save_dicom(tmp_path, slices)).pixels(), HU)


@pytest.mark.parametrize(
    ("dtype", "vr", "value"),
    [("i2", "SS", -2000), ("i2", "US", 63536), ("u2", "SS", -2000), ("i2", "SS", -32768)],
)
def test_padding_becomes_air_whatever_its_sign(tmp_path, dtype, vr, value):
    stored, expected = (HU + 1024).astype(dtype), HU.copy()
    stored[:, :3], expected[:, :3] = np.array(value).astype(dtype), -1024
    slices = stored_as(stored, PixelRepresentation=int(dtype == "i2"))
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", vr, value)
    np.testing.assert_array_equal(read(save_dicom(tmp_path, slices)).pixels(), expected)


def test_values_past_int16_saturate(tmp_path):
    stored = (HU + 1024).astype("u2")
    stored[0, 0, 0] = 65535
    assert (
        read(save_dicom(tmp_path, stored_as(stored, PixelRepresentation=0))).pixels().max() == 32767
    )


@pytest.mark.parametrize(("slope", "intercept"), [(1, -1024), (-1, 3071)])
def test_monochrome1_changes_the_display_only(tmp_path, slope, intercept):
    tags = {"RescaleSlope": slope, "RescaleIntercept": intercept}
    slices = stored_as((HU - intercept) * slope, PhotometricInterpretation="MONOCHROME1", **tags)
    np.testing.assert_array_equal(read(save_dicom(tmp_path, slices)).pixels(), HU)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_enhanced_ct_gives_the_same_scan(tmp_path, syntax):
    slices = dicom_slices(HU)
    shuffled = [slices[i] for i in np.random.default_rng(0).permutation(len(HU))]
    scan = read(save_dicom(tmp_path, [encode(enhanced(shuffled), syntax, fragments=2)]))
    np.testing.assert_array_equal(scan.pixels([7, 1, 7]), HU[[7, 1, 7]])
    np.testing.assert_array_equal(scan.opened().pixels(), HU)
    np.testing.assert_array_equal(scan.positions_mm, -2.5 * np.arange(len(HU)))


def test_real_enhanced_ct_reads_as_simpleitk_does(data):
    path = data / "dicom" / "enhanced-ct.dcm"
    expected = sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.ReadImage(path), "LPI"))
    np.testing.assert_array_equal(read(path).pixels(), expected)


@pytest.mark.parametrize(
    "tags",
    [
        {"RescaleIntercept": 0},
        {"RescaleIntercept": None},
        {"RescaleIntercept": -2048},
        {"RescaleType": "MGML"},
    ],
)
def test_values_that_are_not_hounsfield_units_are_refused(tmp_path, tags):
    with pytest.raises(ScanError, match="not Hounsfield units"):
        read(write_dicom(tmp_path, HU, **tags)).pixels([0])


def test_a_slice_without_tissue_is_judged_with_its_scan(tmp_path):
    pixels = HU.copy()
    pixels[0] = -1000
    assert (read(write_dicom(tmp_path, pixels)).pixels([0]) == -1000).all()


@pytest.mark.parametrize("syntax", ENCODERS)
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_half_a_compressed_frame_is_refused(tmp_path, syntax, ending):
    slices = [encode(dataset, syntax) for dataset in dicom_slices(HU)]
    whole = bytes(ENCODERS[syntax](HU[3] + 1024))
    slices[3].PixelData = encapsulate([whole[: len(whole) // 2] + ending])
    with pytest.raises(ScanError, match=r"0003\.dcm cannot be read"):
        read(save_dicom(tmp_path, slices)).pixels([3])


def test_rle_offsets_past_the_data_are_refused(tmp_path):
    slices = [encode(dataset, uid.RLELossless) for dataset in dicom_slices(HU)]
    slices[3].PixelData = encapsulate([np.array([2, 64, 2**30, *[0] * 99], "<u4").tobytes()])
    with pytest.raises(ScanError, match="corrupt"):
        read(save_dicom(tmp_path, slices)).pixels([3])


def test_an_unknown_compression_is_refused_from_the_header(tmp_path):
    slices = [encode(dataset, uid.JPEGLosslessSV1) for dataset in dicom_slices(HU)]
    slices[0].file_meta.TransferSyntaxUID = uid.MPEG2MPML
    with pytest.raises(ScanError, match="cannot be decoded"):
        read(save_dicom(tmp_path, slices))


@pytest.mark.parametrize("units", ["Houndsfield Unit", "HOUNSFIELD", "H.U.", "CT number", "N/A"])
def test_any_spelling_of_hounsfield_units_is_read(tmp_path, units):
    np.testing.assert_array_equal(read(write_dicom(tmp_path, HU, RescaleType=units)).pixels(), HU)


@pytest.mark.parametrize(
    "units", ["Z_EFF", "mg/ml", "100ug/cm3", "ED", "HU_MOD", "mgI/ml", "Iodine", "%", "10^23/ml"]
)
def test_other_quantities_are_refused(tmp_path, units):
    with pytest.raises(ScanError, match="not Hounsfield units"):
        read(write_dicom(tmp_path, HU, RescaleType=units))


def private_sequence(vr, contents):
    item = b"\xfe\xff\0\xe0" + 4 * b"\xff" + contents + b"\xfe\xff\x0d\xe0" + bytes(4)
    return b"\x09\0\1\x10" + vr + b"\0\0" + 4 * b"\xff" + item + b"\xfe\xff\xdd\xe0" + bytes(4)


@pytest.mark.parametrize(
    ("before", "inserted"),
    [
        (b"\x10\0\x10\0PN", private_sequence(b"UN", b"\x08\0\0\1SH\2\0ab")),
        (b"\x10\0\x10\0PN", private_sequence(b"SQ", b"\x08\0\0\1\2\0\0\0ab")),
        (b"\x08\0\x08\0CS", b"\0\0\0\0\4\0\0\0\x0a\0\0\0" + b"\0\0\0\1\2\0\0\0\1\0"),
    ],
    ids=["explicit in UN", "implicit in SQ", "command set"],
)
def test_headers_that_only_pydicom_follows_are_read(tmp_path, before, inserted):
    for file in write_dicom(tmp_path, HU, PatientID="A7").iterdir():
        file.write_bytes(file.read_bytes().replace(before, inserted + before, 1))
    scan = read(tmp_path)
    np.testing.assert_array_equal(scan.pixels(), HU)
    assert (scan.patient, scan.spacing_mm) == ("A7", (2.5, 0.8, 0.7))


@pytest.mark.parametrize("spare", [bytes(80), bytes(96), bytes(2000), b"junk" * 10])
def test_spare_bytes_after_the_pixels_are_ignored(tmp_path, spare):
    slices = dicom_slices(HU)
    for dataset in slices:
        dataset.PixelData += spare
    np.testing.assert_array_equal(read(save_dicom(tmp_path, slices)).pixels(), HU)


def test_a_width_that_is_stated_too_small_is_not_taken_for_spare_bytes(tmp_path):
    with pytest.raises(ScanError, match="bytes of pixels"):
        read(write_dicom(tmp_path, HU, Columns=47))


@pytest.mark.parametrize("syntax", ENCODERS)
def test_bytes_after_the_end_marker_are_ignored(tmp_path, syntax):
    slices = [encode(dataset, syntax) for dataset in dicom_slices(HU)]
    for dataset, image in zip(slices, HU + 1024, strict=True):
        dataset.PixelData = encapsulate([bytes(ENCODERS[syntax](image)) + b"junk" * 99])
    np.testing.assert_array_equal(read(save_dicom(tmp_path, slices)).pixels(), HU)


@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_the_sign_lies_at_the_precision_of_the_stream(tmp_path, syntax):
    slices = [encode(dataset, syntax) for dataset in dicom_slices(HU, RescaleIntercept=0)]
    for dataset, image in zip(slices, HU.view("u2") & 0x1FFF, strict=True):
        if syntax == uid.JPEGLSLossless:
            stream = pytest.importorskip("jpeg_ls").encode_buffer(image.tobytes(), 40, 48, 1, 13)
        else:
            stream = imagecodecs.jpeg2k_encode(image, 0, codecformat="j2k", bitspersample=13)
        dataset.PixelData = encapsulate([bytes(stream)])
    np.testing.assert_array_equal(read(save_dicom(tmp_path, slices)).pixels(), HU)


@pytest.mark.parametrize("own", [[], [Dataset()]])
def test_one_enhanced_frame_may_share_all_of_its_geometry(tmp_path, own):
    whole = enhanced(dicom_slices(HU[:1], z=[-7]))
    whole.SharedFunctionalGroupsSequence[0].update(whole.PerFrameFunctionalGroupsSequence[0])
    whole.PerFrameFunctionalGroupsSequence = own
    scan = read(save_dicom(tmp_path, [whole]))
    np.testing.assert_array_equal(scan.pixels(), HU[:1])
    assert scan.positions_mm.tolist() == [-7]
