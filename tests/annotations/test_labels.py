from pathlib import Path

import openpyxl
import pytest

from ctsel.annotations.labels import Label, folder_labels, ordered_classes, table_labels
from ctsel.errors import UsageError
from ctsel.scans.problem import Problem

SCANS = [Problem(Path(f"/cohort/{name}.nii.gz"), "", name, name) for name in ("007", "7", "Müller")]
CLEAN = "scan,label,patient\n007,ill,p1\n7,normal,p2\nMüller,ill,p1\n"
EXPECTED = dict(
    zip(SCANS, [Label("ill", "p1"), Label("normal", "p2"), Label("ill", "p1")], strict=True)
)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode(),
        CLEAN.replace("scan,label,patient", " Scan ID , LABEL ,Patient").encode(),
        ("Our study, 2024\n,,\n" + CLEAN.replace("\n", "\n\n") + ",,\n").encode(),
        CLEAN.replace("007", '="007"').replace("ü", "u\u0308").encode(),
        CLEAN.replace("007", "cohort\\007.nii.gz").encode(),
        (CLEAN + "007,ILL,P1\n").encode(),
        CLEAN.replace("patient", "Subject").encode(),
        CLEAN.replace("patient", "patient,notes").replace("p2", 'p2,"big,\n""odd"""').encode(),
        CLEAN.replace("007", "D:\\export\\007.nii.gz").replace("\n7", "\nD:/export/7.nii").encode(),
        "id,file,label,patient\n7,007.nii.gz,ill,p1\n8,7,normal,p2\n9,Müller,ill,p1".encode(),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    assert table_labels(tmp_path / "t.csv", SCANS) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("ill", "well", "encoding"),
    [
        ("肺炎", "normal", "utf-8"),
        ("Ñuño", "normal", "utf-8"),
        ("Ñuño", "normal", "cp1252"),
        ("肺炎", "正常", "gbk"),
        ("新冠肺炎", "normal", "gbk"),
        ("пневмония", "норма", "cp1251"),
    ],
)
def test_labels_in_any_script_are_read_as_they_were_typed(tmp_path, ill, well, encoding):
    scans = [Problem(Path(f"/c/s{n}.nii"), "", f"s{n}", f"s{n}") for n in range(40)]
    rows = "".join(f"s{n},{ill if n % 2 else well}\n" for n in range(40))
    (tmp_path / "t.csv").write_bytes(f"scan,label\n{rows}".encode(encoding))
    labels, _ = table_labels(tmp_path / "t.csv", scans)
    assert [label.name for label in labels.values()] == [well, ill] * 20


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("labels")
    for row in (
        ["Title"],
        [],
        ["scan", "label", "patient"],
        [7, "ill", "p1"],
        [7, "normal", "p2"],
        ["Müller", "ill", "p1"],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    sheet["Z1048576"].number_format = "0.0"
    book.save(tmp_path / "t.xlsx")
    assert table_labels(tmp_path / "t.xlsx", SCANS) == (EXPECTED, [])


def test_rows_without_a_scan_or_a_label_are_named(tmp_path):
    (tmp_path / "t.csv").write_text("scan,label\n007,1.0\n8,1\n7,NA\n")
    labels, unused = table_labels(tmp_path / "t.csv", SCANS)
    assert labels == {SCANS[0]: Label("1")}
    assert "line 3: no scan that was found is named '8'" in unused[0].reason
    assert "line 4: '7' has no label" in unused[1].reason


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("scan,label\n007,ill\n007,normal\n", "line 2 and .* line 3 disagree"),
        ("scan,label\ncohort,ill\n", "could mean"),
        ("name,label\n007,ill\n", "columns scan and label"),
        ("scan,label,label\n007,ill,normal\n", "two columns"),
        ("scan,label\n007,ill, or not\n", "more cells"),
        ("", "columns scan and label"),
        ('scan,label,notes\n007,ill,"see CT\n7,normal,\n', "line 2, opens a quote"),
        ('scan,label,notes\n007,ill,"see CT\n7,normal\n', "line 2, opens a quote"),
        ('scan,label,notes\n007,ill,"5 mm\n7,normal,2"\n', "line 2, opens a quote"),
        ('scan,label,notes\n007,ill,"5 mm\n7,normal,"none"\n', "line 2, opens a quote"),
        ('scan,label,notes,x\n007,ill,"5 cm\n7,ill\nM,normal,6"\n', "line 2, opens a quote"),
        ("scan,file,label\n007,7.nii.gz,ill\n", "are different scans"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(UsageError, match=message):
        table_labels(tmp_path / "t.csv", SCANS)


def test_a_folder_above_the_given_path_is_no_label():
    scans = [Problem(Path(f"/normal/inbox/{name}/ct"), "") for name in "ab"]
    for roots in ([Path("/normal/inbox")], [scan.path for scan in scans]):
        labels = folder_labels(roots, scans, ["normal", "ill"])
        assert "normal" not in {label.name for label in labels.values()}


@pytest.mark.parametrize("roots", [["/c"], ["/c/NCP", "/c/Normal"], ["/"]])
def test_class_folders_are_found_at_the_path_or_below(roots):
    scans = [Problem(Path(f"/c/{name}/0/1"), "") for name in ("NCP", "Normal")]
    labels = folder_labels([Path(root) for root in roots], scans, [])
    assert [labels[scan].name for scan in scans] == ["NCP", "Normal"]


def test_the_negative_class_is_inferred_only_where_it_is_plain():
    assert ordered_classes({"NCP", "Normal", "CP"}, None) == ["Normal", "CP", "NCP"]
    assert ordered_classes({"1", "0"}, None) == ["0", "1"]
    assert ordered_classes({"a", "b"}, "B") == ["b", "a"]
    for names in ({"a", "b"}, {"normal", "0"}):
        with pytest.raises(UsageError, match="--negative"):
            ordered_classes(names, None)
