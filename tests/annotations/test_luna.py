import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk

import ctsel
from ctsel.errors import UsageError
from ctsel.screening.froc import match
from tests.annotations.marking import BLOCK, DENSE_HU, SHAPE, marks, mask_of, read
from tests.commands import ctsel_json, sql
from tests.writers import chest

pytestmark = pytest.mark.usefixtures("workdir")
HEADER = "seriesuid,coordX,coordY,coordZ,diameter_mm\n"
UID = "1.3.6.1.4.1.99."


def write_mhd(number, pixels=None, spacing=(0.7, 0.8, 2.5), flip=1):
    pixels = np.where(mask_of(BLOCK), DENSE_HU, chest(*SHAPE, number)) if pixels is None else pixels
    image = sitk.GetImageFromArray(pixels[::-1, ::flip, ::flip].astype(np.int16))
    image.SetSpacing(spacing)
    image.SetOrigin((-170.5, 40, -300))
    image.SetDirection((flip, 0, 0, 0, flip, 0, 0, 0, 1))
    Path("subset0").mkdir(exist_ok=True)
    sitk.WriteImage(image, f"subset0/{UID}{number}.mhd")
    return image


def write_table(path, *rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    lines = [",".join(map(str, [f"{UID}{number}", *values])) for number, *values in rows]
    Path(path).write_text(HEADER + "\n".join(lines) + "\n")


@pytest.mark.parametrize("flip", [1, -1])
def test_a_nodule_lies_where_simpleitk_puts_it(flip):
    image = write_mhd(1, flip=flip)
    stored = np.argwhere(sitk.GetArrayFromImage(image) == DENSE_HU).mean(axis=0)
    write_table("a.csv", (1, *image.TransformContinuousIndexToPhysicalPoint(stored[::-1]), 6))
    _, (lesion,), _ = marks("a.csv")
    assert (lesion.slices, lesion.diameter_mm) == (range(4, 7), 6)
    assert lesion.centre == pytest.approx((13.5, 30.5))


def test_findings_are_scored_by_the_rules_of_the_evaluation_script():
    write_mhd(1)
    write_table("annotations.csv", (1, -160, 50, -280, 4))
    excluded = (1, -160, 51, -280, -1), (1, 0, 0, 0, -1), (1, 100, 0, 0, 6)
    write_table("annotations_excluded.csv", *excluded)
    scan, nodules, left_out = marks("annotations.csv")
    places = {
        "hit, though on an excluded mark too": (-160, 51.9, -280),
        "second hit": (-160, 50, -281.9),
        "at the radius, so only on the excluded mark": (-160, 52, -280),
        "within 5 mm of a mark without a size": (0, 3, 3.9),
        "at 5 mm": (0, 3, 4),
        "within a mark's radius": (102.9, 0, 0),
        "past it": (103.1, 0, 0),
    }
    findings = [
        SimpleNamespace(name=name, position_mm=place, probability=0.9 - n / 100)
        for n, (name, place) in enumerate(places.items())
    ]
    matching = match(findings, nodules + left_out, scan.spacing_mm)
    assert matching.hits[0] is findings[0]
    assert [finding.name for finding in matching.false] == ["at 5 mm", "past it"]


@pytest.mark.parametrize("given", [".", "annotations.csv", "evaluationScript.zip"])
def test_the_download_as_it_comes(given):
    for number in (1, 2, 3, 4):
        write_mhd(number)
    tables = Path("script/evaluationScript/annotations")
    for folder in (tables, Path()):
        write_table(folder / "annotations.csv", (1, -160, 50, -280, 4), (9, 0, 0, 0, 5))
    write_table(tables / "annotations_excluded.csv", (2, -160, 50, -280, -1))
    (tables / "seriesuids.csv").write_text("".join(f"{UID}{n}\n" for n in (1, 2, 3, 9)))
    shutil.make_archive("evaluationScript", "zip", "script")
    shutil.rmtree("script")
    Path("candidates.csv").write_text(HEADER.replace("diameter_mm", "class") + f"{UID}1,0,0,0,0\n")
    found = read(given, scans="subset0")
    counts = {scan.path.stem[-1]: [m.counts for m in own] for scan, own in found.scans.items()}
    assert counts == {"1": [True], "2": [False], "3": []}
    assert [f"{UID}9" in problem.reason for problem in found.skipped] == [True]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"annotations.csv": -1}, "call the table annotations_excluded.csv"),
        ({"annotations_excluded.csv": -1}, "holds no lesions"),
        ({"annotations.csv": 4, "annotations_v2.csv": 5}, "differ about"),
        ({"annotations.csv": ""}, "line 2 needs"),
    ],
)
def test_tables_that_leave_doubt_are_refused(tables, message):
    write_mhd(1)
    for name, diameter in tables.items():
        write_table(name, (1, -160, 50, -280, diameter))
    with pytest.raises(UsageError, match=message):
        read()


@pytest.mark.parametrize(
    ("name", "text"),
    [("annotations.csv", HEADER), ("annotations_excluded.csv", ""), ("annotations.csv", "a,b\n")],
)
def test_a_table_that_came_empty_is_not_passed_over(name, text):
    write_mhd(1)
    for table in ("annotations.csv", "annotations_excluded.csv"):
        write_table(table, (1, -160, 50, -280, 4))
    Path(name).write_text(text)
    with pytest.raises(UsageError, match=f"{name} (needs|holds no lesions)"):
        read()


def test_scans_without_nodules_count_towards_the_false_findings():
    places = []
    for number in (1, 2, 3):  # each has a nodule: a true one, an excluded one and an unmarked one
        made = ctsel.phantom(number, lesions="nodule", size=128)
        image = write_mhd(number, made.scan.pixels(), made.scan.spacing_mm[::-1])
        index, row, column = np.mean(made.lesions[0].voxels, axis=1)
        stored = column, row, len(made.scan) - 1 - index
        places.append((number, *image.TransformContinuousIndexToPhysicalPoint(stored), 16))
    write_table("annotations.csv", places[0])
    write_table("annotations_excluded.csv", places[1])
    command = ("benchmark", "lesions", "subset0", "--lesions", ".", "--method", "ess", "-m", 4)
    metrics = ctsel_json(*command)["cells"][0]["metrics"]
    assert (metrics["n_lesions"], metrics["n_scans"], metrics["found[8]"]) == (1, 3, 1)
    assert metrics["found_above[0.125]"] > 0.5 > metrics["found_above[0.5]"]
    shares = [metrics[f"found[{rate}]"] for rate in (0.125, 0.25, 0.5, 1, 2, 4, 8)]
    assert metrics["found_mean"] == pytest.approx(np.mean(shares))
    assert sql("select count(all_kept) from coverage where run_id = 2") == [(1,)]
