"""Which scan an annotation belongs to, and which of its structures are lesions."""

import shutil
from copy import deepcopy
from pathlib import Path

import pytest
from pydicom import dcmread
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

import ctsel
from ctsel.annotations.download import read_annotations
from ctsel.annotations.roles import role_of
from ctsel.errors import UsageError
from ctsel.scans.formats.volumes.nifti import write_nifti
from tests.annotations.marking import (
    ABNORMAL,
    BLOCK,
    LUNG,
    NODULE,
    TISSUE,
    around,
    ct,
    lesions,
    lidc,
    lidc_nodule,
    marks,
    mask_of,
    read,
    rtstruct,
    seg,
)
from tests.commands import ctsel_json, refusal
from tests.writers import enhanced

pytestmark = pytest.mark.usefixtures("workdir")


def phases(n=3, **tags):
    shared = {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": generate_uid()} | tags
    return [
        ct(f"p{i}", seed=i, AcquisitionNumber=i, **{"SeriesNumber": i} | shared) for i in range(n)
    ]


def tumour(slices, **options):
    rtstruct("a.dcm", slices, {"GTV": around(slices)}, **options)


@pytest.mark.parametrize("names", [["series"], ["images"]])
def test_of_many_phases_the_one_that_it_names(names):
    tumour(phases()[1], names=names)
    assert marks()[0].path.name == "p1"


def test_phases_that_share_a_series_are_told_apart_by_their_images():
    slices = phases(SeriesInstanceUID=generate_uid(), SeriesNumber=1)[2]
    tumour(slices)
    assert marks()[0].path.name == "p2"
    every = ctsel.find_scans(".")
    assert not read_annotations(Path("a.dcm"), every[:1], others=every).scans
    tumour(slices, names=["series"])
    assert not read().scans
    assert "could belong to" in read().skipped[0].reason


def test_phases_in_one_file_are_told_apart_by_their_frames():
    first, second = phases(2)
    whole = enhanced(deepcopy(first + second))
    for n, group in enumerate(whole.PerFrameFunctionalGroupsSequence):
        group.FrameContentSequence = [type(group)()]
        group.FrameContentSequence[0].TemporalPositionIndex = 1 + n // len(first)
    whole.save_as("4d.dcm", enforce_file_format=True)
    made = seg("a.dcm", second, [mask_of(BLOCK)])
    sources = [
        g.DerivationImageSequence[0].SourceImageSequence[0]
        for g in made.PerFrameFunctionalGroupsSequence
    ]
    for source in sources:
        source.ReferencedSOPInstanceUID = whole.SOPInstanceUID
    made.save_as("a.dcm")
    assert not read("a.dcm", scans="4d.dcm").scans
    for n, source in enumerate(sources):
        source.ReferencedFrameNumber = len(first) + 5 + n
    made.save_as("a.dcm")
    assert (marks("a.dcm", scans="4d.dcm")[0].pixels() == ctsel.read("p1").pixels()).all()


def test_a_frame_of_reference_is_enough_only_where_one_scan_has_it():
    slices = phases()[1]
    ct("other", StudyInstanceUID=slices[0].StudyInstanceUID)
    tumour(slices, names=[])
    assert not read().scans
    assert "could belong to" in read().skipped[0].reason
    assert len(lesions(scans="p1")) == 1
    assert not read(scans="other").scans


@pytest.mark.parametrize(
    ("shared", "reason"),
    [({}, "no scan that was found"), ({"SeriesInstanceUID": "1.2.3"}, "none of the images")],
)
def test_another_phase_never_stands_in_for_the_one_that_is_named(shared, reason):
    tumour(phases(2, **shared)[1])
    found = read(scans="p0")
    assert not found.scans
    assert reason in found.skipped[0].reason


def test_a_blank_uid_names_no_image():
    slices = ct("meant")
    for image in slices:
        image.SOPInstanceUID = ""
    lidc("a.xml", slices, [lidc_nodule(slices)])
    ct("other", seed=1)
    for file in Path("other").iterdir():
        image = dcmread(file)
        image.SOPInstanceUID = ""
        image.save_as(file)
    assert not read(scans="other").scans
    assert [one.slices for one in lesions(scans="meant")] == [range(4, 7)]


def test_a_converted_scan_is_known_by_a_name_that_is_its_uid():
    slices = ct()
    tumour(slices)
    name = f"{slices[0].SeriesInstanceUID}.nii"
    scan = ctsel.read("ct")
    write_nifti(Path(name), scan.pixels(), scan.affine)
    assert [one.centre for one in lesions(scans=name)] == [(13.5, 30.5)]


def test_annotations_are_found_in_an_archive_among_other_files():
    slices = ct("download/ct")
    rtstruct("download/RS1", slices, {"GTV": around(slices)})
    Path("download/notes.xml").write_text("<notes><annotation/></notes>")
    Path("download/broken.xml").write_text("no XML")
    Path("download/annotations.csv").write_text("patient,age\n1,60\n")
    write_nifti(Path("download/ct_mask.nii"), mask_of(BLOCK), ctsel.read("download/ct").affine)
    shutil.make_archive("download", "zip", "download")
    for path in ("download", "download.zip", "download.zip/RS1"):
        assert len(lesions(path, scans="download/ct")) == 1
    with pytest.raises(UsageError, match="holds no annotations"):
        read("download/ct", scans="download/ct")


def test_ctsels_own_findings_are_lesions_only_when_nothing_else_is_given():
    slices = ct()
    seg("export/a.dcm", slices, [mask_of((1, 2, 3), (12, 30, 30))], maker="ctsel")
    Path("export/.ctsel-output").touch()
    assert [one.slices for one in lesions()] == [range(1, 13)]
    scan = ctsel.read("ct")
    write_nifti(Path("export/ct.nii"), mask_of((1, 2, 3)), scan.affine)
    write_nifti(Path("ct_mask.nii"), mask_of(BLOCK), scan.affine)
    assert [one.slices for one in lesions(scans="ct")] == [range(4, 7)]
    tumour(slices)
    assert [one.name for one in lesions()] == ["GTV"]


NAMES = {
    "lesion": "GTV, GTV-1, gtvp, iGTV, GTV_lung, Tumor_c40, Lung nodule 6mm, LungTumour, RUL mass, "
    "Neoplasm Primary, GGO, non-solid nodule, sub-solid nodule, Non-small cell carcinoma, "
    "GTV-1vis-1, gtv-pre-op, Peripheral nodule, Nodule No. 2, Tumour (reader B)",
    "neither": "LN_c40, GTVn, GTV_N1, GTV-LN, Lymph node, non-nodule, GTVnodes",
    "other": "Lung_L, Lungs-GTV, Total Lung - PTV, lung_minus_gtv, PTV60, CTV_LN, ITV, SpinalCord, "
    "Carina_c40, Vertebra_c40, Esophagus, BODY, Isocenter, MarkerA, lung_upper_lobe_left",
    "unclear": "Liver lesion, GTV+5mm, tumor bed, GTV_ring, Tumour and nodes, no tumor, "
    "GTVring, GTVexp5, GTV plus 5, Lung w/o tumor, Tumor-free lung, Renal mass, GTV 95% isodose",
    "perhaps": "Lung_GTV, Poumons-GTV, Lunge ohne Tumor, Lung and tumor, Lungs-mets, GTV T+N, "
    "Center of mass, tumor bbox, Rectal tumor, lungtumor, Target",
    None: "ROI_1, Segment_2, Herz, Massimo, Lung granuloma, Lung infiltrate",
}


@pytest.mark.parametrize("role", NAMES)
def test_what_names_say(role):
    assert [name for name in NAMES[role].split(", ") if role_of(name) != role] == []


def outcome():
    try:
        return "lesion" if read().scans else "none"
    except UsageError as error:
        assert "--structure" in str(error)
        return "asks"


@pytest.mark.parametrize(
    ("name", "types", "expected"),
    [
        ("ROI_1", ["GTV"], "lesion"),
        ("Tumor", ["ORGAN", "PTV"], "lesion"),
        ("ROI_1", ["MARKER"], "none"),
        ("Herz", ["ORGAN", "PTV"], "none"),
        ("LN", ["GTV"], "none"),
        ("Herz", ["ORGAN", "ORGAN"], "asks"),
        ("Heart", ["GTV"], "asks"),
        ("ROI_1", [], "asks"),
        ("Poumons-GTV", [], "asks"),
        ("Poumons-GTV", ["ORGAN", "PTV"], "asks"),
        ("Lung_GTV", ["ORGAN", "PTV"], "asks"),
        ("Lung_GTV", ["GTV"], "lesion"),
        ("GTVexp5", ["GTV"], "asks"),
    ],
)
def test_an_rois_type_is_weighed_with_its_name(name, types, expected):
    slices = ct()
    rtstruct("a.dcm", slices, {name: around(slices), "PTV": around(slices), "empty": []}, types)
    assert outcome() == expected


@pytest.mark.parametrize(
    ("label", "coded", "expected"),
    [
        ("1", NODULE, "lesion"),
        ("Tumor", TISSUE, "lesion"),
        ("1", LUNG, "none"),
        ("1", (codes.SCT.AnatomicalStructure, codes.SCT.Prostate), "none"),
        ("Segment_1", TISSUE, "asks"),
        ("1", (ABNORMAL, codes.SCT.Edema), "asks"),
        ("Tumor", LUNG, "asks"),
    ],
)
def test_a_segments_codes_are_weighed_with_its_name(label, coded, expected):
    seg("a.dcm", ct(), [mask_of(BLOCK)], [label], coded)
    assert outcome() == expected


def test_a_converted_segment_goes_by_the_name_in_its_description():
    masks = [mask_of(BLOCK), mask_of((12, 30, 8))]
    made = seg("a.dcm", ct(), masks, ["Nodule"] * 2)
    for segment, name in zip(made.SegmentSequence, ["GTV-1", "GTVn"], strict=True):
        segment.SegmentDescription = name
    made.save_as("a.dcm")
    for wanted in ([], ["gtv-1"]):
        assert [one.slices for one in lesions(".", *wanted)] == [range(4, 7)]


@pytest.mark.parametrize(
    ("name", "wanted"), [("ROI 2", "ROI*"), ("Segment_2", "segment*"), ("Nodule", "nodule")]
)
def test_structure_fits_neither_the_number_nor_the_type_of_one_with_another_name(name, wanted):
    slices, heart = ct(), (slice(9, 14), slice(20, 35), slice(5, 20))
    seg("a.dcm", slices, [mask_of(heart), mask_of(BLOCK)], ["Heart", name])
    rtstruct("b.dcm", slices, {"Heart": around(slices, heart), name: around(slices)})
    assert [one.name for one in lesions(".", wanted)] == [name]


def test_the_question_lists_the_names_but_not_the_patients_and_structure_answers_it():
    slices = ct()
    rois = {"Kowalski ROI_1": around(slices), "Heart": [], "GTV2": around(slices)[:1]}
    rtstruct("a.dcm", slices, rois, PatientName="Kowalski^Jan")
    for structures, message in [([], "It is not plain"), (["GTV"], "No structure is named 'GTV'")]:
        with pytest.raises(UsageError, match=f"{message}.*'ROI_1'.*'Heart', 'GTV2'") as error:
            read(".", *structures)
        assert "Kowalski" not in str(error.value)
    _, found, left_out = marks(".", "roi_1")
    assert ([one.name for one in found], [one.name for one in left_out]) == (["ROI_1"], ["GTV2"])


def test_the_command_asks_and_takes_the_answer_and_one_bad_scan_stops_no_other():
    slices, other = ct("a"), ct("b", seed=1)
    rtstruct("a/rs.dcm", slices, {"ROI_1": around(slices), "Heart": around(slices)})
    rtstruct("b/rs.dcm", other, {"ROI_1": [(one, points + 500) for one, points in around(other)]})
    command = ("benchmark", "lesions", ".", "--lesions", ".", "--range", "scan", "--method", "ess")
    assert "'ROI_1'" in refusal(*command)
    result = ctsel_json(*command, "-m", 4, "--structure", "roi_1", code=1)
    metrics = result["cells"][0]["metrics"]
    assert (metrics["n_lesions"], metrics["kept"]) == (1, 1)
    assert ["lies outside" in problem["reason"] for problem in result["failed"]] == [True]
    assert not result["skipped"]
