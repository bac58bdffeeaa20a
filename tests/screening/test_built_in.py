"""Screening with no model, download or torch."""

import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import ctsel as api
from ctsel.annotations.labels import Label, ill_or_not
from ctsel.scans.lungs import find_lungs
from tests.commands import ctsel, ctsel_json, refusal, sql, worklist, write_phantom
from tests.writers import write_dicom, write_stack

KINDS = {"well": "none", "nodule": "nodule", "diffuse": "diffuse"}


@pytest.fixture
def scans(workdir):
    return {
        n: write_phantom(f"scans/{n}.nii", 7, lesions=kind, size=128) for n, kind in KINDS.items()
    }


def test_the_worklist_says_what_was_found_and_what_was_looked_for(scans):
    made = scans["nodule"]
    tags = {"PatientID": "P7", "SeriesInstanceUID": "1.2.3"}
    write_dicom("scans/dicom", made.scan.pixels(), spacing_mm=made.scan.spacing_mm, **tags)
    write_stack("scans/stack", made.scan.pixels(), first=1)
    abdomen = made.scan.pixels([-1] * 50)
    write_dicom("scans/belly", abdomen, spacing_mm=made.scan.spacing_mm)
    result = ctsel_json("triage", "scans")
    lines = {line["scan"]: line for line in worklist(result)}
    assert {name: line["decision"] for name, line in lines.items()} == {
        **dict.fromkeys(["nodule", "diffuse", "dicom", "stack"], "positive"),
        **{"belly": "review", "well": "negative"},
    }
    (lesion,) = made.lesions
    side = "left" if lesion.voxels[2].mean() > 64 else "right"
    for name in ("dicom", "stack"):
        _, size, said, image = lines[name]["finding"].split(", ")
        assert float(size.split()[-2]) == pytest.approx(lesion.diameter_mm, rel=0.4)
        assert (said, int(image.split()[1]) - 1 in lesion.slices) == (side, True)
    assert (lines["dicom"]["patient"], lines["dicom"]["series_uid"]) == ("P7", "1.2.3")
    assert "of the lungs opaque" in lines["diffuse"]["finding"]
    assert "not validated on a real cohort" in lines["well"]["note"]


def test_json_the_database_and_the_api_give_the_same_findings(scans):
    for _ in range(2):  # the second time from the cache
        (printed,) = ctsel_json("triage", "scans/nodule.nii")["scans"]
    scan = api.read("scans/nodule.nii")
    found = api.detect(scan)
    assert printed["opacity"] == pytest.approx(found.opacity)
    assert printed["probability"] == pytest.approx(api.load_model().predict(scan).probability)
    names = "probability kind slice_index row column diameter_mm volume_ml mean_hu side"
    for name in names.split():
        assert [f[name] for f in printed["findings"]] == [getattr(f, name) for f in found.findings]
    assert printed["findings"][0]["position_mm"] == list(found.findings[0].position_mm)
    assert ctsel_json("triage", "--low", 0)["scans"][0]["findings"] == printed["findings"]
    assert sql("select count(*) from findings") == [(3 * len(found.findings),)]
    assert "findings" not in ctsel_json("compress", "scans", "--method", "ess")["scans"][0]


def test_predict_all_keeps_the_order_and_outlasts_a_bad_scan(scans):
    model, found = api.load_model(), api.find_scans("scans")
    alone = [model.predict(scan).probability for scan in found]
    assert [p.probability for p in model.predict_all(iter(found))] == pytest.approx(alone)
    Path("scans/nodule.nii").write_bytes(b"gone")
    assert [p.decision for p in model.predict_all(found)] == ["positive", "review", "negative"]


def test_neither_it_nor_a_trained_one_needs_torch(scans, cohort):
    few = [f"{name}={cohort}/{name}/0[01]*.nii" for name in ("normal", "ill")]
    trained = ctsel_json("train", *few, "-m", 4, "--classifier", "findings", "--out", "model")
    assert trained["metrics"]["auc"] > 0.95
    code = (
        "import sys; from ctsel.cli.app import app; "
        "[app(['triage', 'scans', '--workers', '0', *m], standalone_mode=False) "
        "for m in ([], ['--model', 'model'])]; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert sql("select distinct decision from decisions where rank = 1") == [("positive",)]


def test_it_is_read_only_and_takes_any_disease_for_positive(scans):
    Path("labels.csv").write_text("scan,label\nwell,Normal\nnodule,tumour\ndiffuse,COVID")
    assert ctsel_json("eval", "scans", "--labels", "labels.csv")["metrics"]["accuracy"] == 1
    assert "read-only" in refusal("triage", "--max-miss", 0.5)
    assert "read-only" in refusal("triage", "scans", "--labels", "labels.csv", "--max-miss", 0.9)
    Path("labels.csv").write_text("scan,label\nwell,A\nnodule,B")
    assert "not plain whether 'a' means ill" in refusal("eval", "scans", "--labels", "labels.csv")


@pytest.mark.parametrize("name", ["unknown", "normal_2", "non-covid", "no nodule", "benign"])
def test_a_label_that_may_be_no_disease_is_not_guessed_at(name):
    labels = {"a": Label("normal"), "b": Label("neg"), "c": Label("fibrosis")}
    mapped = ill_or_not(labels, is_told=True, is_needed=True)
    assert [label.name for label in mapped.values()] == ["negative", "negative", "positive"]
    with pytest.raises(api.UsageError, match=name):
        ill_or_not(labels | {"d": Label(name)}, is_told=True, is_needed=True)


def test_slices_too_far_apart_for_a_nodule_go_to_review():
    prediction = api.load_model().predict(api.phantom(900, n_slices=30).scan)
    assert (prediction.decision, "10 mm apart" in prediction.doubt) == ("review", True)


def test_a_folder_beside_a_class_is_no_disease_unless_figures_are_asked_for(workdir):
    write_phantom("c/normal/a.nii", 0)
    write_phantom("c/inbox/b.nii", 1)
    assert {scan["label"] for scan in ctsel_json("triage", "c")["scans"]} == {None}
    assert "not validated on a real cohort" in ctsel("eval", "c").stdout


@pytest.mark.parametrize("size", [64, 96, 128])
def test_healthy_phantoms_are_negative(size):
    phantoms = [api.phantom(seed, size=size).scan for seed in range(900, 904)]
    assert {p.decision for p in api.load_model().predict_all(phantoms)} == {"negative"}


def test_the_real_scans(data):
    found = api.find_scans(data / "annotated", data / "covid", data / "findings/scans")
    decisions = {
        s.path.name: p.decision
        for s, p in zip(found, api.load_model().predict_all(found), strict=True)
    }
    small = {"LIDC-IDRI-0005.nii.gz", "LIDC-IDRI-0009.nii.gz"}  # no lesion from 12 mm
    assert {name for name, d in decisions.items() if d == "negative"} - small == {
        "normal001.nii.gz"
    }


def test_a_plugin_gets_the_findings_of_just_its_slices():
    made = api.phantom(7, lesions="nodule")

    def likeliest(scan, m, context):
        assert len(context.findings().lung_ml) == len(scan) < len(made.scan)
        return api.Selection([context.findings().findings[0].slice_index])

    (index,) = api.compress(made.scan, likeliest, 1, range="lungs").indices
    assert index in made.lesions[0].slices
    assert np.isin(api.compress(made.scan, m=2).indices, made.lesions[0].slices).any()


def test_predict_all_reads_two_scans_at_once(monkeypatch):
    monkeypatch.setattr("ctsel.screening.model.cores", lambda: 2)
    both = threading.Barrier(2, timeout=30)

    def meeting(scan):
        both.wait()
        return find_lungs(scan)

    monkeypatch.setattr("ctsel.pipeline.workspace.find_lungs", meeting)
    scans = [api.phantom(seed, size=64).scan for seed in range(2)]
    assert [p.doubt for p in api.load_model().predict_all(scans)] == [None, None]
