import json
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import ctsel as api
from ctsel.scans.formats.volumes.nifti import write_nifti
from tests.commands import (
    command_after,
    ctsel,
    ctsel_json,
    finished,
    refusal,
    sql,
    start,
    write_phantom,
)
from tests.writers import write_dicom, write_stack

QUICK = ("--classifier", "frozen-attention", "--method", "ess", "-m", 2)


def test_frozen_attention_finds_diffuse_lesions_in_held_out_phantoms(trained):
    rows = sql("select label = 'ill', probability, fold from predictions", trained / "ctsel.db")
    ill, probability, fold = np.array(rows).T
    metrics = ctsel_json("runs", "show", 1, "--db", trained / "ctsel.db")["metrics"]
    assert len(rows) == 48
    assert metrics["auc"] == pytest.approx(roc_auc_score(ill, probability))
    assert metrics["auc"] >= 0.95
    by_fold = [roc_auc_score(ill[fold == f], probability[fold == f]) for f in range(5)]
    assert metrics["auc_mean"] == pytest.approx(np.mean(by_fold))
    assert metrics["shortcut_auc"] < 0.75


def test_two_trainings_are_compared_on_the_same_patients(model, cohort):
    weak = ctsel_json("train", cohort, *QUICK[:4], "-m", 1, "--encoder", "resnet18", "--epochs", 1)
    paired = ctsel_json("runs", "compare", 1, 2)["paired"]["2"]
    strong = ctsel_json("runs", "show", 1)["metrics"]["auc"]
    assert paired["auc_gain"] == pytest.approx(weak["metrics"]["auc"] - strong)
    assert paired["auc_gain_low"] < paired["auc_gain"] < paired["auc_gain_high"]
    assert f"{100 * paired['auc_gain']:+.1f} (" in ctsel("runs", "compare", 1, 2).stdout


def test_labels_that_are_random_by_patient_stay_at_chance(workdir):
    """A patient's scans differ only in noise, so any leak would give their labels away."""
    rng, lines = np.random.default_rng(0), ["scan,label,patient"]
    Path("scans").mkdir()
    for patient, label in enumerate(rng.permutation(40) % 2):
        scan = api.phantom(patient, n_slices=8, size=64).scan
        for visit in range(3):
            pixels = scan.pixels() + rng.integers(-3, 4, scan.shape, np.int16)
            write_nifti(Path(f"scans/{3 * patient + visit}.nii"), pixels, scan.affine)
            lines.append(f"{3 * patient + visit},{label},p{patient}")
    Path("by-patient.csv").write_text("\n".join(lines))
    Path("by-scan.csv").write_text("\n".join(line.rpartition(",")[0] for line in lines))
    honest, leaky = (
        ctsel_json("train", "scans", "--labels", f"by-{who}.csv", *QUICK, "--epochs", 20)
        for who in ("patient", "scan")
    )
    assert 0.25 < honest["metrics"]["auc"] < 0.72
    assert leaky["metrics"]["auc"] > 0.85
    assert len({(scan["patient"], scan["fold"]) for scan in honest["scans"]}) == 40


def test_identical_scans_share_a_fold_whatever_their_format(workdir, cohort):
    shutil.copytree(cohort, "cohort")
    for seed in range(0, 16, 2):
        scan = api.read(f"cohort/normal/{seed:03}.nii")
        write_dicom(
            workdir / f"cohort/normal/copy{seed:03}",
            scan.pixels(),
            spacing_mm=scan.spacing_mm,
            PatientID=f"twin{seed}",
        )
    fold = {
        s["id"]: s["fold"] for s in ctsel_json("train", "cohort", *QUICK, "--epochs", 1)["scans"]
    }
    assert all(
        fold[f"normal/{seed:03}"] == fold[f"normal/copy{seed:03}"] for seed in range(0, 16, 2)
    )


def test_the_papers_layouts_and_tasks(workdir):
    def pixels(seed, n=12):
        return api.phantom(seed, n_slices=n, size=64).scan.pixels()

    for number, name in enumerate(["CP", "NCP", "Normal"]):
        for patient in range(6):
            for scan in range(2):
                seed = 100 * number + 2 * patient + scan
                write_stack(
                    workdir / f"CC-CCII/{name}/{patient}/{seed}",
                    pixels(seed, 12 if patient else 10),
                )
    for patient in range(5):
        name = f"Lung_Dx-{'A' if patient < 4 else 'G'}000{patient}"
        for series in (2, 3):
            tags = {"PatientID": name, "StudyInstanceUID": f"1.2.{patient}", "SeriesNumber": series}
            write_dicom(
                workdir / f"Dx/{name}/study/{series}",
                pixels(500 + patient),
                spacing_mm=(25, 5.6, 5.6),
                **tags,
            )
    options = (*QUICK, "--epochs", 1, "--folds", 2, "--min-slices", 12)

    first = ctsel_json("train", "CC-CCII", "--classes", "NCP,Normal", *options)
    assert first["classes"] == ["Normal", "NCP"]
    assert (first["metrics"]["n_scans"], first["metrics"]["n_patients"]) == (20, 10)
    assert ctsel_json("train", "CC-CCII", *options)["classes"] == ["Normal", "CP", "NCP"]
    third = ctsel_json(
        "train", "AC=Dx/Lung_Dx-A*", "Normal=CC-CCII/Normal", "--balance", "--seed", 1, *options
    )
    assert sorted(scan["label"] for scan in third["scans"]) == ["AC"] * 4 + ["Normal"] * 4


def test_a_fold_column_sets_the_folds_and_may_not_split_a_patient(workdir, cohort):
    given = {f"{('normal', 'ill')[n % 2]}/{n:03}": n // 4 for n in range(12)}
    lines = [f"{scan},{scan[:-4]},{fold},p{scan[-3:]}" for scan, fold in given.items()]
    Path("folds.csv").write_text("\n".join(["scan,label,fold,patient", *lines]))
    result = ctsel_json("train", cohort, "--labels", "folds.csv", *QUICK, "--epochs", 1)
    assert {scan["id"]: scan["fold"] for scan in result["scans"]} == given
    Path("folds.csv").write_text(Path("folds.csv").read_text().replace("p011", "p001"))
    assert "in different folds" in refusal("train", cohort, "--labels", "folds.csv", *QUICK)


def test_a_shortcut_in_the_cohort_is_plain(workdir):
    for seed in range(20):
        write_phantom(f"c/{seed % 2}/p{seed}.nii", seed, n_slices=10 + 5 * (seed % 2), size=48)
    assert "may not be about disease" in ctsel("train", "c", *QUICK, "--epochs", 1).stdout
    assert ctsel_json("eval")["metrics"]["shortcut_accuracy"] == 1


def test_training_takes_the_newest_compress_run(workdir, cohort):
    ctsel("compress", cohort, "--method", "li", "-m", 3, "--format", "none")
    result = ctsel("train", "--classifier", "frozen-attention", "--epochs", 1, "--json")
    assert "Using run 1" in result.stderr
    assert [json.loads(result.stdout)[name] for name in ("method", "m")] == ["li", 3]


@pytest.mark.parametrize("preset", [[], ["--preset", "paper"]])
def test_the_papers_network_is_saved_as_it_was_tested(workdir, cohort, preset):
    scans = [f"{name}={cohort}/{name}/00[0-9].nii" for name in ("normal", "ill")]
    result = ctsel_json(
        "train",
        *scans,
        "--method",
        "ess",
        "-m",
        1,
        "--folds",
        1,
        "--epochs",
        2,
        "--out",
        "model",
        *preset,
    )
    assert sql("select epoch from epochs") == [(1,), (2,)]
    assert result["schedule"]["learning_rate"] == (1e-3 if preset else 5e-5)
    assert (result["range"], result["schedule"]["plain"]) == ("scan", bool(preset))
    tested = next(scan for scan in result["scans"] if "probability" in scan)
    prediction = api.load_model("model").predict(api.read(tested["path"]))
    assert prediction.probability == pytest.approx(tested["probability"], abs=1e-5)


DYING = """
import itertools, os, signal, sys
from ctsel.screening import fitting

name, last_call = sys.argv.pop(1), int(sys.argv.pop(1))
fitting.MIN_WORK_PER_SAVING = float(sys.argv.pop(1))
method, calls = getattr(fitting.Fit, name), itertools.count(1)

def dying(*arguments):
    if next(calls) == last_call:
        os.kill(os.getpid(), signal.SIGKILL)
    return method(*arguments)

setattr(fitting.Fit, name, dying)
"""


def test_a_killed_training_keeps_every_epoch_that_it_has_recorded(workdir, cohort):
    command = ("train", cohort, *QUICK, "--epochs", 6, "--folds", 3, "--workers", 0)
    recorded = set()
    always, once = 0, 1e9  # how often a fit is saved
    # Within fold 0; between fold 1's last epoch and its result; the same for the final model.
    for moment, saved in [
        (("run_epoch", 4, always), {0: 3}),
        (("score", 3, once), {0: 6, 1: 1}),
        (("score", 5, once), {0: 6, 1: 6, 2: 6, None: 1}),
    ]:
        words = [*command_after(DYING), *map(str, (*moment, *command))]
        assert subprocess.run(words, check=False).returncode == -signal.SIGKILL
        recorded |= set(sql("select fold, epoch, seconds from epochs"))
        assert dict(sql("select fold, count(*) from epochs group by fold")) == saved
    resumed = ctsel_json(*command)
    assert resumed["run"] == 1
    assert recorded < set(sql("select fold, epoch, seconds from epochs"))
    unbroken = ctsel_json(*command)
    assert [s["probability"] for s in resumed["scans"]] == pytest.approx(
        [s["probability"] for s in unbroken["scans"]], abs=1e-4
    )
    assert not list(Path("cache/checkpoints").rglob("*.ctsel"))


def test_checkpoints_stay_until_the_run_has_finished(workdir, cohort, monkeypatch):
    def interrupted(run):
        raise KeyboardInterrupt

    monkeypatch.setattr("ctsel.store.runs.Run.finish", interrupted)
    some = [f"{name}={cohort}/{name}/0[01]*.nii" for name in ("normal", "ill")]
    ctsel("train", *some, *QUICK, "--epochs", 1, "--folds", 2, code=130)
    assert len(list(Path("cache/checkpoints").rglob("*.ctsel"))) == 3  # the folds and the model


@pytest.mark.parametrize(
    ("below", "options", "message"),
    [
        ("ill", [], "No scan has a label"),
        ("", ["--classes", "ill"], "two classes or more"),
        ("", ["--classes", "ill,covid"], "No scan has the class 'covid'"),
        ("", ["--folds", 30], "24 distinct patients, and 30 folds need 30"),
        ("", ["--classifier", "nope"], "Known: resnet34-transformer"),
        ("", ["--out", "."], "exists already"),
    ],
)
def test_a_hopeless_training_is_refused_before_any_work(workdir, cohort, below, options, message):
    Path("something").touch()
    assert message in refusal("train", cohort / below, *options)
    assert not Path("ctsel.db").exists()


def test_a_model_gives_the_same_probability_however_it_is_called(workdir, cohort, trained):
    model, scan = trained / "model", cohort / "ill/005.nii"
    in_batch = {
        s["path"]: s["probability"]
        for s in ctsel_json("triage", cohort / "ill", "--model", model)["scans"]
    }
    alone = json.loads(
        finished(start("triage", scan, "--model", model, "--cache", "other", "--json"))[0]
    )
    direct = api.load_model(model).predict(api.read(scan))
    assert alone["scans"][0]["probability"] == pytest.approx(direct.probability, abs=1e-6)
    assert in_batch[str(scan)] == pytest.approx(direct.probability, abs=1e-6)
    patients = {patient for (patient,) in sql("select patient from results", trained / "ctsel.db")}
    assert not any(f'"{patient}"' in (model / "model.json").read_text() for patient in patients)


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b.replace(b"8", b"4", 40), None]
)
def test_a_damaged_model_is_refused(workdir, cohort, trained, name, damage):
    file = Path(shutil.copytree(trained / "model", "model"), name)
    if damage:
        file.write_bytes(damage(file.read_bytes()))
    else:
        file.unlink()
    assert "is damaged" in refusal("eval", cohort, "--model", "model", code=1)


def test_a_model_refuses_other_encoder_weights(workdir, cohort, trained):
    import timm
    import torch

    torch.save(timm.create_model("resnet18").state_dict(), "other.pt")
    message = refusal("eval", cohort, "--model", trained / "model", "--weights", "other.pt", code=1)
    assert "not those that the model was trained with" in message
