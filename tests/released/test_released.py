"""What users stored with a release opens, whole, today. `make.py` wrote these files."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import ctsel as api
from ctsel.detection import REVISION
from ctsel.pipeline.recipe import Recipe
from ctsel.store import schema
from tests.commands import ctsel, ctsel_json, sql

RELEASES = FIRST, SECOND, THIRD = [Path(__file__).with_name(f"0.{n}.0") for n in (1, 2, 3)]
RECORDED = {one: json.loads((one / "recorded.json").read_text()) for one in RELEASES}


@pytest.fixture(params=RECORDED, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture
def database(workdir, release):
    shutil.copy(release / "runs.sqlite", "ctsel.db")


def as_far_as(today, recorded):
    """`today`, without the keys that were added since."""
    if isinstance(recorded, dict):
        return {name: as_far_as(today[name], value) for name, value in recorded.items()}
    if isinstance(recorded, list):
        return [as_far_as(*pair) for pair in zip(today, recorded, strict=True)]
    return today


def test_every_row_of_the_database_survives_opening(database, release):
    ctsel("runs", "list")
    assert sql("select version_num from alembic_version") == [(schema.REVISION,)]
    released = f"{release}/runs.sqlite"
    tables = sql("select name from sqlite_master where type = 'table'", released)
    for (table,) in set(tables) - {("alembic_version",)}:
        columns = ", ".join(row[1] for row in sql(f"pragma table_info({table})", released))
        query = f"select {columns} from {table} order by rowid"
        assert sql(query) == sql(query, released) != [], table


@pytest.mark.parametrize(
    ("release", "run"),
    [(release, run) for release, recorded in RECORDED.items() for run in recorded["runs"]],
    ids=lambda given: given.name if isinstance(given, Path) else given["run"],
)
def test_each_run_is_shown_and_reported_as_it_was_recorded(database, run):
    assert as_far_as(ctsel_json("runs", "show", run["run"]), run) == run
    assert (
        f"Run {run['run']} ({run['command']}, finished)" in ctsel("runs", "show", run["run"]).stdout
    )
    ctsel("report", "--run", run["run"], "--out", "page.html")
    assert f"<h1>ctsel run {run['run']}: {run['command']}</h1>" in Path("page.html").read_text()


def test_recorded_predictions_are_measured_and_sorted_again(database, release):
    training = RECORDED[release]["runs"][3]
    assert ctsel_json("eval", "--run", 4)["metrics"]["auc"] == training["metrics"]["auc"]
    again = ctsel_json("triage", "--run", 4, "--low", 0.4, "--high", 0.6)
    assert {s["id"]: s["probability"] for s in again["scans"]} == {
        s["id"]: s["probability"] for s in training["scans"]
    }


@pytest.mark.parametrize("name", ["well.nii.gz", "ill.nii.gz"])
def test_a_model_gives_its_recorded_probabilities(workdir, release, name):
    model, scan = release / "models/css", release / "scans" / name
    recorded = pytest.approx(RECORDED[release]["probabilities"]["css"][name], abs=1e-4)
    assert api.load_model(model).predict(api.read(scan)).probability == recorded
    assert ctsel_json("triage", scan, "--model", model)["scans"][0]["probability"] == recorded


def test_a_model_keeps_its_band_and_its_promise(workdir, release):
    bounded = RECORDED[release]["runs"][7]
    result = ctsel_json("triage", release / "scans", "--model", release / "models/css")
    assert (result["band"], result["promise"]) == (bounded["band"], bounded["promise"])


def test_a_model_trained_with_the_old_focus_opens_and_calls_nothing_negative():
    model = api.load_model(FIRST / "models/focus")
    well, ill = (model.predict(api.read(FIRST / f"scans/{n}.nii.gz")) for n in ("well", "ill"))
    assert 0 < well.probability < 1 and 0 < ill.probability < 1
    assert "negative" not in (well.decision, ill.decision)
    assert "the compressor focus has changed" in model.judge.caution


@pytest.mark.parametrize("name", ["well.nii.gz", "ill.nii.gz"])
def test_on_the_slices_that_the_old_focus_kept_it_gives_the_recorded_probability(name):
    model, scan = api.load_model(FIRST / "models/focus"), api.read(FIRST / "scans" / name)
    (kept,) = [
        s["indices"] for s in RECORDED[FIRST]["runs"][1]["scans"] if s["path"].endswith(f"/{name}")
    ]
    as_then = Recipe.of(lambda scan, m, context: api.Selection(kept), 4, range="scan")
    model = replace(model, preparation=replace(model.preparation, recipe=as_then))
    recorded = RECORDED[FIRST]["probabilities"]["focus"][name]
    assert model.predict(scan).probability == pytest.approx(recorded, abs=1e-4)


def test_a_model_of_findings_opens_and_knows_whether_the_detector_is_still_its_own():
    model = api.load_model(SECOND / "models/focus")
    assert 0 < model.predict(api.read(SECOND / "scans/well.nii.gz")).probability < 1
    card = json.loads((SECOND / "models/focus/model.json").read_text())
    changed = card["revisions"]["classifier findings"] != REVISION
    assert ("has changed" in (model.judge.caution or "")) == changed


@pytest.mark.parametrize("name", ["well.nii.gz", "ill.nii.gz"])
def test_a_model_of_todays_detector_gives_its_recorded_probabilities(name):
    model = api.load_model(THIRD / "models/focus")
    recorded = pytest.approx(RECORDED[THIRD]["probabilities"]["focus"][name], abs=1e-4)
    assert model.changed is None
    assert model.predict(api.read(THIRD / "scans" / name)).probability == recorded
