"""The real downloads give the lesions that their own notes state."""

import csv

import pytest

import ctsel
from ctsel.annotations.download import read_annotations
from tests.annotations.marking import marks


def rows(table, name):
    with table.open() as file:
        return [row for row in csv.DictReader(file) if row["scan"] == name]


def check(data, name, scan, lesion, tolerance_mm=0.2):
    (row,) = rows(data / "annotated/lesions.csv", name)
    ends = scan.positions_mm[[lesion.slices[-1], lesion.slices[0]]]
    assert ends == pytest.approx([float(row["z_min_mm"]), float(row["z_max_mm"])], abs=0.1)
    assert lesion.diameter_mm == pytest.approx(float(row["diameter_mm"]), abs=tolerance_mm)
    assert lesion.kind == row["kind"]


def test_lidcs_xml_and_four_segs_are_one_nodule_and_the_readers_other_marks(data):
    download = data / "dicom/LIDC-IDRI-0001.zip"
    scan, (nodule,), left_out = marks(download, scans=download)
    check(data, "LIDC-IDRI-0001", scan, nodule)
    stated = rows(data / "findings/other-marks.csv", "LIDC-IDRI-0001")
    assert {tuple(round(mm, 1) for mm in mark.ball.centre_mm) for mark in left_out} == {
        tuple(float(row[f"{axis}_mm"]) for axis in "xyz") for row in stated
    }
    # The SEGs alone. They leave out the pixels that the readers' lines run over.
    scan, (nodule,), _ = marks(download, "Nodule 1 - *", scans=download)
    check(data, "LIDC-IDRI-0001", scan, nodule, tolerance_mm=1)


def test_the_boxes_are_one_tumour_in_each_reconstruction(data):
    download = data / "dicom/Lung_Dx-A0001.zip"
    found = read_annotations(download, ctsel.find_scans(download)).scans
    placed = {scan.series: (scan, *outlines.place(scan)) for scan, (outlines,) in found.items()}
    assert {series: len(both) for series, both in placed.items()} == {"2": 2, "3": 2}
    check(data, "Lung_Dx-A0001", *placed["2"])


def test_the_rtstruct_holds_one_mass_beside_a_node_and_two_landmarks(data):
    download = data / "findings/scans/4D-Lung-113.zip"
    scan, (mass,), left_out = marks(download, scans=download)
    assert (mass.name, mass.diameter_mm) == ("Tumor_c40", pytest.approx(84, abs=0.5))
    assert {mark.name for mark in left_out} == {"LN_c40"}
    index, outline = mass.outline
    assert (scan.pixels([index])[0][outline] > -200).mean() > 0.9
