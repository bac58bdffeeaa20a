import math
from pathlib import Path

import nibabel
import numpy as np
import pytest

from ctsel.scans.formats.volumes.nifti import write_nifti
from ctsel.workflows.train.cross_validation import Trainer
from tests.commands import ctsel, ctsel_json, refusal, sql, write_phantom

LESIONS = ("benchmark", "lesions", "a.nii", "--range", "scan", "-m", 4, "--lesions")


def cells(result):
    return {(cell["method"], cell["m"]): cell["metrics"] for cell in result["cells"]}


@pytest.fixture
def scan(workdir):
    """40 slices 7.5 mm apart, of which ess keeps 5, 15, 25 and 35."""
    return write_phantom("a.nii", 0, n_slices=40).scan


@pytest.mark.parametrize(
    "table",
    [
        "scan,diameter_mm,first_slice,last_slice\na,5,14,16\na,30,25,32\na,30,6,9\n",
        "scan;diameter_mm;z_min_mm;z_max_mm\na;5;-120;-105,05\na;30;-240;-187,5\na;30;-67,5;-45\n",
    ],
)
def test_lesions_kept_by_hand(scan, table):
    Path("l.csv").write_text(table)
    result = ctsel_json(*LESIONS, "l.csv", "--method", "ess", "--method", "li")
    ess, chance = cells(result)["ess", 4], cells(result)["random", 4]
    assert (ess["kept"], ess["centred"], ess["all_kept"]) == (2 / 3, 1 / 3, 0)
    assert (ess["kept[under 8 mm]"], ess["kept[20 mm and more]"]) == (1, 0.5)
    missed = [math.comb(40 - size, 4) / math.comb(40, 4) for size in (3, 8, 4)]
    assert chance["kept"] == pytest.approx(1 - np.mean(missed), abs=0.06)
    assert cells(result)["li", 4]["kept"] is None
    assert Path(result["plot"]).read_bytes().startswith(b"\x89PNG")
    assert "not applicable" in ctsel("runs", "show").stdout


def test_a_mask_in_any_orientation_gives_the_contrast_left(scan):
    pixels, mask = np.full(scan.shape, -800, np.int16), np.zeros(scan.shape, np.uint8)
    mask[14:16, 30:36, 20:26] = 1
    pixels[mask > 0] = 0
    write_nifti(Path("a.nii"), pixels, scan.affine)
    write_nifti(Path("a_mask.nii"), mask, scan.affine)
    nibabel.as_closest_canonical(nibabel.load("a_mask.nii")).to_filename("a_mask.nii.gz")
    methods = ("--method", "ess", "--method", "pi", "--method", "li", "-O", "projection=mean")
    result = cells(ctsel_json(*LESIONS, "a_mask.nii.gz", *methods))
    assert result["ess", 4]["kept"] == 1
    assert result["pi", 4]["contrast"] == pytest.approx(2 / 10)  # two slices of a slab of ten
    assert result["li", 4]["contrast"] == 0  # it samples slice 13


@pytest.mark.parametrize(("columns", "mm"), [("row,column", 1), ("y_mm,x_mm", 360 / 128)])
def test_a_lesion_is_found_only_if_a_finding_lies_on_it(workdir, columns, mm):
    (lesion,) = write_phantom("a.nii", 0, lesions="nodule", size=128).lesions
    _, row, column = np.mean(lesion.voxels, axis=1)
    known = f"a,{lesion.diameter_mm},{lesion.slices[0]},{lesion.slices[-1]}"
    Path("l.csv").write_text(
        f"scan,diameter_mm,first_slice,last_slice,{columns}\n"
        f"{known},{row * mm},{column * mm}\n{known},{row * mm},{(127 - column) * mm}\n{known},,\n"
    )
    result = ctsel_json(*LESIONS, "l.csv", "--method", "focus")
    metrics = cells(result)["focus", 4]
    assert (metrics["kept"], metrics["n_placed"], metrics["found[1]"]) == (1, 2, 0.5)
    assert metrics["size_error_mm"] < 0.3 * lesion.diameter_mm
    assert Path(result["froc_plot"]).read_bytes().startswith(b"\x89PNG")
    assert "false findings a scan" in ctsel("runs", "show").stdout


def test_a_lesion_outside_its_scan_is_an_error_not_a_miss(scan):
    Path("l.csv").write_text("scan,z_min_mm,z_max_mm\na,100,120\n")
    assert "no slice lies in lesion" in refusal(*LESIONS, "l.csv", "--method", "ess", code=1)


def test_the_accuracy_grid_shares_folds_and_continues_where_it_stopped(
    workdir, cohort, monkeypatch
):
    command = (
        "benchmark",
        "accuracy",
        cohort,
        "--classifier",
        "frozen-attention",
        "--epochs",
        2,
        "--folds",
        2,
    )
    command += ("--method", "ess", "--method", "pi", "-m", 1, "-m", 2)
    trained, cross_validate = [], Trainer.cross_validate

    def stopping(self):
        trained.append((self.cases.preparation.recipe.method, self.cases.preparation.recipe.m))
        if len(trained) == 3:
            raise KeyboardInterrupt
        return cross_validate(self)

    monkeypatch.setattr(Trainer, "cross_validate", stopping)
    ctsel(*command, code=130)
    output = ctsel(*command).stdout
    assert trained == [("ess", 1), ("ess", 2), ("pi", 1), ("pi", 1), ("pi", 2)]
    assert all(f"Table {number}" in output for number in (1, 2, 3))
    assert sql("select count(*), count(distinct scan_id || ' ' || fold) from predictions") == [
        (4 * 48, 48)
    ]
    assert sql("select distinct status, range from runs") == [("finished", "lungs")]


def test_the_speed_table_has_both_columns_and_the_stages(workdir, cohort, trained):
    scans = sorted(cohort.glob("ill/00[13].nii"))
    result = cells(
        ctsel_json(
            "benchmark", "speed", *scans, "--model", trained / "model", "--method", "css", "-m", 4
        )
    )
    assert result.keys() == {("css", 4), ("full", None)}
    for metrics in result.values():
        assert (
            min(metrics[name] for name in ("classifier_s", "cold_s", "cached_s", "peak_memory_mb"))
            > 0
        )
        assert "cold_s[embed]" in metrics
        assert "cached_s[embed]" not in metrics
    assert "Table 4" in ctsel("runs", "show").stdout


def test_focus_keeps_the_real_lesions(workdir, data):
    folder = data / "annotated"
    sizes = ("-m", 4, "-m", 8, "-m", 16)
    result = cells(
        ctsel_json(
            "benchmark",
            "lesions",
            folder,
            "--lesions",
            folder / "lesions.csv",
            "--method",
            "focus",
            *sizes,
        )
    )
    assert result["focus", 4]["n_lesions"] == 17
    assert all(
        round(17 * result["focus", m]["kept"]) >= least for m, least in [(4, 10), (8, 14), (16, 14)]
    )
