import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import ctsel as api
from ctsel.exports.output import file_names
from tests.commands import ctsel, ctsel_json, refusal, sql, write_phantom
from tests.writers import chest, write_dicom, write_stack

ESS = ("--method", "ess", "-m", 4)


def test_the_default_output_is_a_nifti_with_its_true_positions(workdir):
    scan = write_phantom("scans/a.nii", 0).scan
    (result,) = ctsel_json("compress", "scans", "--method", "css")["scans"]
    output = Path(result["output"])
    assert output.match("compressed/css-m16-*/a.nii")
    sidecar = json.loads(output.with_suffix(".json").read_text())
    assert (
        sidecar["indices"]
        == result["indices"]
        == api.compress(api.read("scans/a.nii"), "css").indices
    )
    assert sidecar["positions_mm"] == pytest.approx(scan.positions_mm[result["indices"]], abs=1e-3)
    image = sitk.ReadImage(output)
    assert np.array_equal(sitk.GetArrayFromImage(image), scan.pixels(result["indices"]))
    assert b"not in scanner coordinates" in nibabel.load(output).header["descrip"].item()
    assert sql("select method, m, range, encoder, length(weights_hash) from runs") == [
        ("css", 16, "lungs", "resnet18", 64)
    ]
    assert [index for (index,) in sql("select slice_index from slices")] == result["indices"]
    assert {"read", "lungs", "embed", "select", "write"} <= {
        stage for (stage,) in sql("select stage from timings")
    }


def test_npy_png_and_none(workdir):
    scan = write_phantom("a.nii", 0, n_slices=20).scan
    outputs = {
        f: ctsel_json("compress", "a.nii", *ESS, "--format", f)["scans"][0]["output"]
        for f in ("npy", "png", "none")
    }
    assert np.array_equal(np.load(outputs["npy"]), scan.pixels([2, 7, 12, 17]))
    expected = ((scan.pixels([7])[0] + 1350) / 1500 * 255).clip(0, 255)
    assert np.abs(np.asarray(Image.open(Path(outputs["png"], "0007.png"))) - expected).max() <= 0.51
    assert outputs["none"] is None
    assert len(list(Path("compressed").iterdir())) == 2


def test_a_stack_has_no_positions(workdir):
    write_stack(workdir / "s", api.phantom(0, n_slices=20).scan.pixels())
    (result,) = ctsel_json("compress", "s", *ESS, "--preview")["scans"]
    assert (result["indices"], result["positions_mm"]) == ([2, 7, 12, 17], None)


@pytest.mark.parametrize("format", ["nifti", "png"])
def test_its_own_output_is_not_taken_for_scans(workdir, format):
    for seed in range(12):
        write_phantom(f"scans/{seed}.nii", seed, n_slices=20, size=64)
    options = ["--method", "ess", "-m", 16, "--out", "scans", "--preview"]
    if format == "nifti":
        options[-2] = "scans/out"
    for _ in range(2):
        assert len(ctsel_json("compress", "scans", *options, "--format", format)["scans"]) == 12
    assert not list(workdir.rglob(".partial*"))


def test_neither_another_result_nor_an_input_is_overwritten(workdir):
    write_phantom("scans/a.nii", 0)
    ctsel("compress", "scans", *ESS, "--out", "out")
    before = {file: file.read_bytes() for file in workdir.glob("*/a.*")}
    for options in (["-m", 5, "--out", "out"], ["--out", "scans"]):
        assert "holds something else" in refusal("compress", "scans", *ESS, *options, code=1)
    assert {file: file.read_bytes() for file in workdir.glob("*/a.*")} == before


def test_file_names_are_safe_and_distinct():
    names = file_names(["a/b", "a_b", "A_B", "../../x", "..", "previews", "é" * 300, "plain"])
    assert len({name.casefold() for name in names} - {"previews"}) == 8
    assert all("/" not in name and name[0] != "." and len(name.encode()) < 200 for name in names)
    assert names[-1] == "plain"


def test_a_scans_result_does_not_depend_on_the_cohort(workdir):
    for seed in range(3):
        write_phantom(f"scans/{seed}.nii", seed)
    together = ctsel_json("compress", "scans", "--format", "none", "--seed", 7, "--workers", 2)[
        "scans"
    ]
    alone = ctsel_json(
        "compress", "scans/2.nii", "--format", "none", "--seed", 7, "--cache", "other"
    )["scans"]
    assert together[2]["indices"] == alone[0]["indices"]


def test_a_changed_file_gets_no_cached_result(workdir):
    for seed in (0, 1):
        write_dicom(
            workdir / "s",
            api.phantom(seed, n_slices=40, size=96).scan.pixels(),
            spacing_mm=(7.5, 3.75, 3.75),
            SeriesInstanceUID="1.2.3",
        )
        (result,) = ctsel_json("compress", "s", "-m", 8, "--format", "none")["scans"]
        assert result["indices"] == api.compress(api.read("s"), m=8).indices


def test_a_corrupt_scan_is_named_and_the_others_finish(workdir):
    for name in "abc":
        write_dicom(
            workdir / "scans" / name, chest(), PatientName="Doe^Jane", PatientBirthDate="19540321"
        )
    damaged = workdir / "scans/b/0003.dcm"
    damaged.write_bytes(damaged.read_bytes()[:-500])
    result = ctsel("compress", "scans", *ESS, "--json", code=1)
    summary = json.loads(result.stdout)
    assert [scan["id"] for scan in summary["scans"]] == ["a", "c"]
    assert "0003.dcm" in summary["failed"][0]["reason"]
    assert sql("select status, count(*) from results group by 1") == [("done", 2), ("failed", 1)]
    ctsel("report")
    written = [
        result.output.encode(),
        *(f.read_bytes() for f in workdir.rglob("*.*") if f.suffix != ".dcm" and f.is_file()),
    ]
    assert not any(b"Doe^" in content or b"19540321" in content for content in written)


def test_no_scans_says_what_was_looked_for(workdir):
    Path("notes.txt").write_text("hello")
    assert "looks for DICOM CT series, NIfTI" in refusal("compress", ".", code=1)
    assert "Nothing lies at nowhere" in refusal("compress", "nowhere")


def test_markup_in_a_name_stays_text(workdir):
    write_phantom("scans/[red]a[b] :smile:.nii", 0, n_slices=20)
    assert "[red]a[b] :smile:" in ctsel("compress", "scans", *ESS).stdout


def test_the_real_downloads_compress(workdir, real_dicom):
    result = ctsel_json("compress", "--method", "css", "-m", 16, real_dicom, "--workers", 2)
    assert [(scan["n_slices"], len(scan["indices"])) for scan in result["scans"]] == [
        (133, 16),
        (64, 16),
        (64, 16),
    ]


def test_the_default_method_is_focus_and_the_papers_is_css(workdir):
    write_phantom("a.nii", 0, n_slices=12)
    command = ("compress", "a.nii", "--format", "none")
    assert ctsel_json(*command)["method"] == "focus"
    paper = ctsel_json(*command, "--preset", "paper")  # it has under m slices, so needs no encoder
    assert (paper["method"], paper["range"]) == ("css", "scan")
    assert sql("select options ->> 'encoder' from runs") == [("resnet18",), ("medclip",)]
    assert sql("select count(versions ->> 'opencv-python-headless') from runs") == [(2,)]
