"""A row's name reaches its own scan, or none, or is refused."""

from pathlib import Path
from typing import NamedTuple

import pytest

from ctsel import find_scans
from ctsel.annotations.matching import Matcher
from ctsel.annotations.tables import TableRow
from ctsel.errors import UsageError
from tests.writers import chest, write_dicom


class Scan(NamedTuple):
    id: str
    path: Path
    patient: str
    series_uid: str = ""


def cohort(*ids):
    return [Scan(id, Path("/c", id), id.split("/")[0], f"1.2.{n}") for n, id in enumerate(ids)]


def meant(scans, named_by="scan", others=(), **cells):
    (found,) = Matcher(scans).rows([TableRow("line 2", cells, named_by, others)])
    return [scan.id for scan in found]


@pytest.mark.parametrize(
    ("ids", "name"),
    [
        (["12/31", "31/77"], "31"),
        (["1/1", "2/1"], "1"),
        (["ann/v1/ct", "ann/v2/ct"], "ct"),
        (["ann/ct", "bob/ct"], "c"),
    ],
)
def test_a_name_with_two_readings_is_refused(ids, name):
    with pytest.raises(UsageError, match="could mean"):
        meant(cohort(*ids), scan=name)


def test_an_id_that_is_also_another_patients_name_is_refused():
    scans = [Scan("31", Path("/c/12/31"), "12"), Scan("77", Path("/c/31/77"), "31")]
    with pytest.raises(UsageError, match="could mean"):
        meant(scans, scan="31")
    assert meant(scans, scan="12/31") == ["31"]


def test_a_scan_goes_by_its_id_path_patient_or_uid():
    scans = cohort("12/31", "31/77", "31/78")
    assert meant(scans, scan="12/31") == meant(scans, scan="/c/12/31") == ["12/31"]
    assert meant(scans, scan="12") == meant(scans, scan="1.2.0") == ["12/31"]
    assert meant(scans[1:], scan="31") == ["31/77", "31/78"]
    assert meant(scans[1:], scan="31", series_uid="1.2.2") == ["31/78"]


def test_another_computers_path_must_end_with_the_whole_id():
    scans = cohort("ann/ct")
    assert meant(scans, scan=r"D:\data\ann\ct.nii") == ["ann/ct"]
    assert meant(scans, scan=r"D:\data\bob\ct.nii") == []
    assert meant([Scan("ct", Path("/ann/ct.nii"), "ct")], scan="/gone/bob/ct.nii") == []


def test_a_path_that_leads_to_another_scan_here_is_not_this_ones(tmp_path):
    (tmp_path / "case1.nii").touch()
    scans, monday = cohort("case1"), str(tmp_path / "case1.nii")
    assert meant(scans, scan=monday) == meant(scans, scan="case1", path=monday) == []


def test_a_row_number_does_not_pass_for_a_scans_id():
    scans = cohort("1", "2", "3")
    for rest in ({"patient": "3"}, {"others": ["3.nii"]}):
        with pytest.raises(UsageError, match="are different scans"):
            meant(scans, "id", scan="1", **rest)
    assert meant(scans, "id", ["3"], scan="1", patient="A") == ["1"]
    assert meant(scans, scan="1", patient="3") == ["1"]


def test_the_columns_of_a_row_are_read_together():
    scans = cohort("12/31", "31/77", "40/31")
    assert meant(scans, "scanid", scan="31", patient="12") == ["12/31"]
    assert meant(scans[1:2], "scanid", scan="31", patient="12") == []
    assert meant(scans, "folder", scan="40", path="40", file="31.nii") == ["40/31"]
    assert meant(scans, "folder", scan="monday", path="monday", file="77.nii") == []
    assert meant(scans, scan="31/77", series_uid="1.2.99") == []


def test_moved_paths_come_from_one_folder():
    scans = [Scan(name, Path(f"/tuesday/{name}.nii"), name) for name in "12"]

    def rows(*paths):
        return Matcher(scans).rows([TableRow("line", {"scan": path}) for path in paths])

    assert rows("/gone/monday/1.nii", "/gone/tuesday/2.nii") == [[], scans[1:]]
    with pytest.raises(UsageError, match="several folders"):
        rows("/gone/monday/1.nii", "/gone/friday/2.nii")


def test_a_patient_id_that_was_hashed_still_names_its_scans(tmp_path):
    for visit in "ab":
        write_dicom(tmp_path / visit, chest(4), PatientID="Jane Doe", PatientName="Doe^Jane")
    assert meant(find_scans(tmp_path), scan="Jane Doe") == ["a", "b"]
