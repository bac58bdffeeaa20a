"""A radiologist's answer reaches its own scan, or the command stops."""

import csv
from pathlib import Path

import pytest

from tests.commands import ctsel, ctsel_json, refusal, sql, worklist, write_phantom

WITHOUT_TICKETS = [
    "rank",
    "scan",
    "decision",
    "probability",
    "reason",
    "key_slices",
    "path",
    "read",
]


def save(lines, columns=None, **options):
    with Path("reads.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, columns or lines[0], extrasaction="ignore", **options)
        writer.writeheader()
        writer.writerows(lines)
    return "reads.csv"


def screened(folder, seed, model):
    write_phantom(f"{folder}/case1.nii", seed, size=64)
    result = ctsel_json("triage", folder, "--model", model)
    return result["run"], [line | {"read": "positive"} for line in worklist(result)]


def answered():
    return sql("select source_id from reads join runs on runs.id = run_id")


def test_reads_from_the_worklist_replace_the_assumption_and_are_kept(model):
    first = ctsel_json("triage", "--low", 0, "--high", 1)
    lines = worklist(first)
    for line in lines:
        line["read"] = "Normal" if "normal" in line["scan"] or line is lines[0] else "positive"
    read = ctsel_json("triage", "--reads", save(lines, delimiter=";"))
    assert (first["metrics"]["accuracy_after"], read["metrics"]["accuracy_after"]) == (1, 47 / 48)
    assert (read["band"], read["metrics"]["n_assumed_right"]) == (first["band"], 0)
    assert ctsel_json("triage")["metrics"]["n_read"] == 48


@pytest.mark.parametrize("columns", [None, WITHOUT_TICKETS, ["ticket", "read"]])
@pytest.mark.parametrize("later", ["tuesday", "monday"])
def test_any_worklist_can_be_handed_back_at_any_time(model, columns, later):
    monday, lines = screened("monday", 100, model)
    screened(later, 101, model)  # another patient under the same id, or even at the same path
    ctsel("eval", "--run", 1)
    ctsel("triage", "--reads", save(lines, columns))
    assert answered() == [(monday,)]


def test_an_answer_that_could_be_for_two_scans_or_for_none_stops_the_command(model):
    monday, lines = screened("monday", 100, model)
    tuesday, others = screened("tuesday", 101, model)
    assert "could mean" in refusal("triage", "--reads", save(lines, ["scan", "read"]))
    assert "no scan" in refusal("triage", "--reads", save(lines), "--run", tuesday)
    assert "no scan" in refusal("triage", "--reads", save(lines, WITHOUT_TICKETS), "--run", tuesday)
    assert "no scan" in refusal("triage", "tuesday", "--model", model, "--reads", save(lines))
    assert "on its own" in refusal("triage", "--reads", save(lines + others))
    assert "'nobody'" in refusal("triage", "--reads", save([{"scan": "nobody", "read": "no"}]))
    assert answered() == []
    ctsel("triage", "--reads", save(lines, ["scan", "read"]), "--run", monday)
    assert answered() == [(monday,)]


def test_columns_that_were_sorted_apart_are_refused(model):
    lines = [line | {"read": "no"} for line in worklist(ctsel_json("triage"))[:2]]
    lines[0]["path"], lines[1]["path"] = lines[1]["path"], lines[0]["path"]
    assert "could mean" in refusal("triage", "--reads", save(lines, ["path", "ticket", "read"]))
    lines[0]["scan"], lines[1]["scan"] = lines[1]["scan"], lines[0]["scan"]
    assert "could mean" in refusal("triage", "--reads", save(lines, ["scan", "ticket", "read"]))


def test_a_run_in_which_a_name_is_ambiguous_is_not_passed_over(model):
    screened("monday", 100, model)
    write_phantom("tuesday/a/case1.nii", 101, size=64)
    write_phantom("tuesday/b/case1.nii", 102, size=64)
    ctsel("triage", "tuesday", "--model", model)
    assert "could mean" in refusal("triage", "--reads", save([{"scan": "case1", "read": "yes"}]))
