import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import ctsel as api
from ctsel.scans.formats.volumes.nifti import write_nifti
from ctsel.scans.lungs import find_lungs
from tests.commands import ctsel, ctsel_json, refusal, sql, worklist, write_phantom
from tests.writers import write_dicom, write_stack


def test_triage_sorts_the_newest_predictions_most_urgent_first(model):
    result = ctsel_json("triage", "--low", 0.2, "--high", 0.8)
    lines, scans = worklist(result), result["scans"]
    assert [line["path"] for line in lines] == [scan["path"] for scan in scans]
    assert [scan["probability"] for scan in scans] == sorted(
        (s["probability"] for s in scans), reverse=True
    )
    for scan, line in zip(scans, lines, strict=True):
        p = scan["probability"]
        assert line["decision"] == ("negative" if p < 0.2 else "positive" if p > 0.8 else "review")
        assert {int(index) for index in line["key_slices"].split()} <= set(scan["indices"])
    right = [
        s["decision"] == "review" or (s["decision"] == "positive") == (s["label"] == "ill")
        for s in scans
    ]
    assert result["metrics"]["accuracy_after"] == np.mean(right)
    assert result["metrics"]["referred"] == np.mean([s["decision"] == "review" for s in scans])
    assert (
        "assumes that the reader is always right"
        in ctsel("triage", "--low", 0.4, "--high", 0.6).stdout
    )


def test_a_scan_that_cannot_be_trusted_goes_to_review_with_the_reason(model, workdir):
    healthy = write_phantom("new/healthy.nii", 100).scan
    pixels = healthy.pixels()
    Path("new/cut.nii").write_bytes(Path("new/healthy.nii").read_bytes()[:9000])
    write_nifti(Path("new/abdomen.nii"), pixels[[-1] * 50], healthy.affine)
    write_nifti(Path("new/sparse.nii"), pixels[::6], healthy.affine @ np.diag([1, 1, 6, 1]))
    write_nifti(Path("new/top.nii"), pixels[: len(pixels) // 2], healthy.affine)
    write_nifti(Path("new/zeros.nii"), np.vstack([pixels[:30], 0 * pixels[30:]]), healthy.affine)
    write_stack(workdir / "new/stack", pixels)
    write_stack(
        workdir / "new/masked", np.where(find_lungs(healthy).mask, pixels, -2000).astype(np.int16)
    )
    write_dicom(workdir / "new/gap", pixels, spacing_mm=healthy.spacing_mm)
    for index in range(20, 25):
        Path(f"new/gap/{index:04}.dcm").unlink()
    result = ctsel_json("triage", "new", "--model", model, "--low", 1, "--high", 1, code=1)
    lines = {line["scan"]: line for line in worklist(result)}
    assert lines.pop("healthy")["decision"] == "negative"
    reasons = {
        "abdomen": "no lungs",
        "stack": "is 8-bit",
        "masked": "is lung-masked 8-bit",
        "gap": "missing",
        "cut": "",
        "top": "run off the bottom",
        "zeros": "blank",
        "sparse": "slices",
    }
    assert lines.keys() == reasons.keys()
    for name, line in lines.items():
        assert line["decision"] == "review"
        assert line["reason"] and reasons[name] in line["reason"]
    assert "metrics" not in result


def test_of_a_studys_series_the_one_with_the_lungs_is_screened(model):
    chest = api.phantom(100, size=64).scan
    abdomen = chest.pixels([*range(len(chest) - 16, len(chest)), *[len(chest) - 1] * 90])
    for number, pixels in (2, abdomen), (3, chest.pixels()):
        tags = {"StudyInstanceUID": "1.2.3", "SeriesNumber": number}
        write_dicom(f"p1/{number}", pixels, spacing_mm=chest.spacing_mm, **tags)
    assert [scan["id"] for scan in ctsel_json("triage", "p1", "--model", model)["scans"]] == ["3"]


def test_a_study_without_the_series_asked_for_is_still_on_the_worklist(model):
    scan = api.phantom(100, size=64).scan
    for name, kernel in ("p1", "Lung"), ("p2", "Thorax"):
        write_dicom(
            f"c/{name}", scan.pixels(), spacing_mm=scan.spacing_mm, SeriesDescription=kernel
        )
    result = ctsel_json("triage", "c", "--model", model, "--series", "lung", code=1)
    line = {line["scan"]: line for line in worklist(result)}["p2"]
    assert (line["decision"], "does not match --series" in line["reason"]) == ("review", True)


def test_a_folder_above_the_path_labels_nothing(model):
    write_phantom("normal/inbox/a.nii", 100)
    result = ctsel_json("triage", "normal/inbox", "--model", model)
    assert (result["scans"][0]["label"], result["labels_from"]) == (None, None)


def test_a_continued_eval_takes_the_corrected_patients(model, monkeypatch):
    for seed in (100, 101):
        write_phantom(f"new/{seed}.nii", seed)
    command = ("eval", "new", "--model", model, "--labels", "labels.csv")
    Path("labels.csv").write_text("scan,label,patient\n100,normal,a\n101,ill,b")
    with monkeypatch.context() as patch:
        patch.setattr("ctsel.workflows.evaluate.measure_run", Mock(side_effect=KeyboardInterrupt))
        ctsel(*command, code=130)
    Path("labels.csv").write_text("scan,label,patient\n100,normal,c\n101,ill,c")
    result = ctsel_json(*command)
    assert (result["run"], [scan["patient"] for scan in result["scans"]]) == (2, ["c", "c"])


def test_eval_leaves_out_the_scans_and_patients_that_the_model_saw(model, cohort):
    for seed in range(100, 106):
        write_phantom(f"new/{seed}.nii", seed, lesions="diffuse" if seed % 2 else "none")
    shutil.copy(cohort / "ill/001.nii", "new/renamed.nii")
    lines = [f"{seed},{'ill' if seed % 2 else 'normal'},new{seed}" for seed in range(101, 106)]
    known = sql("select patient from results where label = 'normal'")[0][0]
    Path("labels.csv").write_text(
        "\n".join(["scan,label,patient", f"100,normal,{known}", "renamed,ill,x", *lines])
    )
    result = ctsel_json("eval", "new", "--model", model, "--labels", "labels.csv")
    assert {scan["id"] for scan in result["scans"] if scan["left_out"]} == {"100", "renamed"}
    assert (result["metrics"]["n_scans"], sum(result["left_out"].values())) == (5, 2)


def test_a_folders_name_is_no_patient_in_another_cohort(model):
    for seed in range(4):
        write_phantom(f"other/{'ill' if seed % 2 else 'normal'}/{seed:03}.nii", 200 + seed)
    assert ctsel_json("eval", "other", "--model", model)["metrics"]["n_scans"] == 4


def test_max_miss_sets_the_models_band_from_patients_that_it_never_trained_on(model):
    assert "needs 59 ill patients" in refusal("triage", "--max-miss", 0.05)
    result = ctsel_json("triage", "--max-miss", 0.55)
    assert result["metrics"]["n_scans"] + result["left_out"]["they set the band"] == 48
    assert ctsel_json("triage")["metrics"] == result["metrics"]  # the saved band, on the same scans
    used = [s for s in result["scans"] if s["left_out"] and s["label"] == "ill"]
    loaded = api.load_model(model)
    lowest = min(loaded.predict(api.read(scan["path"])).probability for scan in used)
    assert len(used) == result["promise"]["ill"]
    assert loaded.judge.band.low == result["band"]["low"]
    assert result["band"]["low"] == pytest.approx(min(lowest, 0.6), abs=1e-5)


def test_the_same_rate_gives_the_same_band_and_leaves_the_other_side(model):
    bands = [ctsel_json("triage", "--max-miss", 0.55)["band"] for _ in range(3)]
    assert bands[0] == bands[1] == bands[2]
    assert bands[0]["high"] == 0.6
    assert ctsel_json("triage", "--max-miss", 0.55, "--high", 0.5)["band"]["high"] == 0.5
    both = ctsel_json("triage", "--max-false-alarm", 0.55)["promise"]
    assert (both["max_miss"], both["max_false_alarm"]) == (0.55, 0.55)


def test_max_miss_on_new_labelled_scans_reports_nothing_about_them(model):
    for seed in range(100, 106):
        write_phantom(f"new/ill/{seed}.nii", seed, lesions="diffuse")
    result = ctsel_json("triage", "new", "--model", model, "--max-miss", 0.4)
    assert result["promise"]["ill"] == 6
    assert "metrics" not in result
    assert "negative" not in {scan["decision"] for scan in result["scans"]}


def test_max_false_alarm_sets_high_above_the_healthy_that_it_never_trained_on(model):
    assert "needs 29 healthy patients" in refusal("triage", "--max-false-alarm", 0.1)
    result = ctsel_json("triage", "--low", 0, "--max-false-alarm", 0.55)
    loaded = api.load_model(model)
    used = [s for s in result["scans"] if s["left_out"] and s["label"] == "normal"]
    highest = max(loaded.predict(api.read(scan["path"])).probability for scan in used)
    assert len(used) == result["promise"]["well"]
    assert loaded.judge.band.high == result["band"]["high"] == pytest.approx(highest, abs=1e-5)


@pytest.mark.parametrize(
    ("series", "screened"), [([], ["2"]), (["3"], ["3"]), (["sharp"], ["3"]), (["all"], ["2", "3"])]
)
def test_series_chooses_among_a_studys_reconstructions(model, series, screened):
    scan = api.phantom(100, size=64).scan
    for number, kernel in (2, "Soft"), (3, "Sharp"):
        tags = {"StudyInstanceUID": "1.2.3", "SeriesNumber": number, "SeriesDescription": kernel}
        write_dicom(f"p1/{number}", scan.pixels(), spacing_mm=scan.spacing_mm, **tags)
    options = [word for name in series for word in ("--series", name)]
    result = ctsel_json("triage", "p1", "--model", model, *options)
    assert sorted(scan["id"] for scan in result["scans"]) == screened


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--low", 0.7, "--high", 0.3], "is above --high"),
        (["--low", 40], "from 0 to 1"),
        (["--max-miss", 5], "between 0 and 1"),
        (["--max-miss", 0.05, "--low", 0.1], "one of each pair"),
        (["--model", "model"], "give their PATH"),
        (["--out", "ctsel.db"], "exists"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(model, options, message):
    assert message in refusal("triage", *options)
    assert sql("select count(*) from runs") == [(1,)]
