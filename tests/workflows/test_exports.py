"""`triage --export`: where the files go, and that they follow the run."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import nibabel
import numpy as np
import pytest

import ctsel as api
from ctsel.detection import detector
from ctsel.exports import markups
from ctsel.exports.folder import dicom_files
from ctsel.scans.formats.dicom.source import DicomSource
from tests.commands import ctsel, ctsel_json, refusal, sql, write_phantom
from tests.exports.scans import exported, slices_of, with_probabilities, write_volume
from tests.writers import save_dicom

PLAIN = ["nifti", "slicer"]


def legend(scan):
    return json.loads(Path(scan["output"], "result.json").read_text())


def tree(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or original(*given))
    return calls


def test_exports_cost_no_further_read_or_detection(workdir, monkeypatch):
    save_dicom("s", slices_of())
    reads, detections = (
        counting(monkeypatch, DicomSource, "decode"),
        counting(monkeypatch, detector, "detect"),
    )
    ctsel("triage", "s", "--cache", "other")
    alone = len(reads)
    summary, folder = exported("s")
    assert (len(reads), len(detections)) == (2 * alone, 2)
    for source in (["s"], ["--run", 1]):  # from the cache
        assert exported(*source)[1].name == folder.name
    assert (len(reads), len(detections)) == (2 * alone, 2)
    files = dicom_files(folder)
    assert files == [folder / f"{name}.dcm" for name in ("segmentation", "report", "key-images")]
    assert ctsel_json("triage", "--run", summary["run"])["scans"][0]["output"] is None


def test_labels_count_the_likely_findings_of_the_run(workdir, monkeypatch):
    with_probabilities(monkeypatch, 0.9, 0.1, 0.09)
    write_phantom("a.nii", 1, lesions="diffuse", n_slices=60)
    summary, folder = exported("a.nii", formats=PLAIN)
    (scan,) = summary["scans"]
    likely = scan["findings"][:2]
    assert legend(scan)["findings"] == [{"label": n} | one for n, one in enumerate(likely, 1)]
    labels = np.asarray(nibabel.load(folder / "findings.nii.gz").dataobj).T
    assert labels.max() == len(likely)
    for number, one in enumerate(likely, 1):
        assert labels[one["slice_index"], round(one["row"]), round(one["column"])] == number
    (markup,) = json.loads((folder / markups.FILE).read_text())["markups"]
    assert len(markup["controlPoints"]) == len(likely)
    # The report can draw each of them on every kept slice that it reaches into.
    rows = sql("select slice_index, sections from findings where probability >= 0.1")
    recorded = {(n, int(i)) for n, (own, s) in enumerate(rows, 1) for i in [own, *json.loads(s)]}
    shown = {(n, i) for i in scan["indices"] for n in np.unique(labels[i]) if n}
    assert len(likely) < len(shown) and shown <= recorded


def test_nothing_is_replaced_and_nothing_is_taken_for_a_scan(workdir):
    write_volume("a.nii")
    save_dicom("s", slices_of())
    into = (".", "--export-to", ".")
    first = exported(*into, formats=["slicer"])[0]["scans"]
    for scan in first:
        Path(scan["output"], markups.FILE).write_text("moved in Slicer")
    second = exported(*into)[0]["scans"]
    assert [scan["output"] for scan in second] == [scan["output"] for scan in first]
    before = tree(first[0]["output"])
    third = exported(*into, "--high", 1)[0]
    assert {legend(scan)["decision"] for scan in third["scans"]} == {"review"}
    assert ([s["id"] for s in third["scans"]], third["failed"]) == (["a", "s"], [])
    assert tree(first[0]["output"]) == before
    assert b"moved in Slicer" in before.values()
    Path("copies").mkdir()
    for file in workdir.glob("s-*/[!.]*"):
        shutil.copy(file, "copies")
    assert not api.find_scans("copies")


def test_a_run_s_own_folder_holds_no_decision_of_another_database(workdir):
    write_volume("a.nii")
    exported("a.nii", "--db", "other.db", formats=["slicer"])
    summary, folder = exported("a.nii", "--high", 1, formats=["slicer"])
    assert (summary["run"], summary["exports"]) == (1, str(workdir / "exports-1.2"))
    assert list(folder.parent.glob("a-*")) == [folder]


def test_a_name_cannot_lead_out_of_the_folder(workdir):
    save_dicom("in/s", slices_of(PatientID="../../x", SeriesDescription="/../y"))
    write_volume("a.nii")
    os.renames("a.nii", "in/z\\..\\..\\/.. .nii")
    scans = exported("in", "--export-to", "deep/out", formats=["slicer"])[0]["scans"]
    assert [Path(scan["output"]).resolve().parent for scan in scans] == [workdir / "deep/out"] * 2


def test_a_full_disk_leaves_no_part_and_the_run_goes_on_from_there(workdir, monkeypatch):
    for name in "ab":
        write_volume(f"{name}.nii", "prone" if name == "a" else "head first")
    command, write, written = (
        ("triage", "a.nii", "b.nii", "--export", "nifti", "--export", "slicer"),
        markups.write,
        [],
    )

    def until_full(screened, folder):
        write(screened, folder)
        written.append(screened.scan.id)
        if len(written) == 2:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(markups, "write", until_full)
    assert "No space" in refusal(*command, code=1)
    assert sorted(entry.name[:2] for entry in Path("exports-1").iterdir()) == [".c", "a-"]
    summary = ctsel_json(*command)
    assert (summary["run"], written) == (1, ["a", "b", "b"])
    assert all(Path(scan["output"], markups.FILE).exists() for scan in summary["scans"])


def test_a_changed_scan_or_detector_is_not_given_an_old_decision(workdir):
    for name in "abc":
        write_volume(f"{name}.nii")
    ctsel("triage", ".")
    write_volume("a.nii", "prone")
    Path("b.nii").unlink()
    with closing(sqlite3.connect("ctsel.db")) as connection, connection:
        connection.execute("update findings set probability = 0.5")
    summary, _ = exported("--run", 1, formats=["nifti"], code=1)
    reasons = {one["id"]: one["reason"] for one in summary["not_exported"]}
    assert "it has changed" in reasons["a"] and "moved" in reasons["b"]
    assert "detector has changed" in reasons["c"]
    assert not list(Path("exports-2").glob("*/*"))


def test_a_model_without_the_detector_exports_the_band_that_a_rate_has_set(model):
    for seed in (100, 101):
        write_phantom(f"new/{seed}.nii", seed, lesions="diffuse" if seed % 2 else "none")
    plain = ctsel_json("triage", "new", "--model", model, "--low", 0, "--high", 1)
    summary, _ = exported("new", "--model", model, "--max-miss", 0.55, formats=PLAIN)
    assert summary["band"] != {"low": 0.4, "high": 0.6}
    assert [legend(s)["decision"] for s in summary["scans"]] == [
        s["decision"] for s in summary["scans"]
    ]
    assert legend(summary["scans"][0])["findings"]
    again, _ = exported("new", "--model", model, "--low", 0, "--high", 1, formats=PLAIN)
    assert [scan | {"output": None} for scan in again["scans"]] == plain["scans"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--export-to", "out"], "--export nifti"),
        (["--export", "nifti", "--export-to", "a.nii"], "is a file"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(workdir, options, message):
    write_volume("a.nii")
    assert message in refusal("triage", "a.nii", *options)
    assert not Path("ctsel.db").exists()
