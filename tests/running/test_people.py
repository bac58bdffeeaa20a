"""No patient in two folds, whatever the layout."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsel.annotations.labels import Label
from ctsel.errors import UsageError
from ctsel.running.people import People
from ctsel.scans.scan import Scan
from ctsel.screening.folds import split
from tests.commands import ctsel_json, refusal, write_phantom

NAMES = ["ann", "bob", "cem", "dua", "eli", "fay", "gus", "hal", "ida", "jon", "kim", "lev"]
ROOT = Path("/cohort")
CLASSES = ["normal", "ill"]


def laid_out(form, visits=3, tag="", patient=""):
    """Twelve patients' scans, and whose each truly is."""
    labels, truth = {}, []
    for p, name in enumerate(NAMES):
        for v in range(visits if isinstance(visits, int) else visits[p]):
            words = {"c": CLASSES[p % 2], "p": p + 10, "v": v, "name": name, "n": 100 * p + v + 500}
            words["letter"] = "abcdefghijkl"[v]
            id = form.format(**words)
            scan = Scan(
                id=id, path=ROOT / f"{id}.nii", format="nifti", shape=(1, 1, 1), source=None,
                study=id, patient_id=tag.format(**words),
            )  # fmt: skip
            labels[scan] = Label(words["c"], patient.format(**words) if v == 0 else "")
            truth.append(p)
    return labels, truth


def persons(labels, pattern=None, roots=(ROOT,)):
    people = People(labels, roots, CLASSES, pattern)
    people.require_certainty()
    return [label.person for label in people.joined(widely=False).values()]


def are_the_same(found, truth):
    return len(set(found)) == len(set(truth)) == len(set(zip(found, truth, strict=True)))


PLAIN = [
    "{c}/{name}/visit{v}",
    "{c}/A{p}/t{v}",
    "{c}/{name}/{letter}",
    "{c}/{p}/{n}",
    "{c}/CT{p}/{n}",
    "dataset/train_fixed/train_{p}/train_{p}_{letter}_1",
    "{c}/sub-{p}_ses-{v}",
    "sub-{p}/ses-{v}/anat/sub-{p}_ses-{v}_ct",
    "train/train_{p}/train_{p}_{letter}/train_{p}_{letter}_1",
    "{c}/visit{v}/{name}",
    "{c}/{name}_visit{v}",
    "{c}/A{p}_t{v}",
    "{c}/{name}/2020-01-0{v}/ct",
    "export/{c}/site1/patient_{p}_scan{v}",
    "{c}/hospital/LIDC-IDRI-00{p}/{n}",
]
DOUBTFUL = [
    "{c}/{p}_{v}",
    "{c}/train_{p}_{letter}_1",
    "{c}/A{p}{letter}",
    "{c}/{name}_{v}",
    "{c}/{name}/{n}",
    "{c}/ct_{p}_{v}",
    "{c}/{letter}_{p}",
    "{c}/{p}.{letter}",
    "{c}/ID{p}S{v}",
    "{c}/{name}{v}",
    "{c}/batch{v}/{p}",
]


@pytest.mark.parametrize("visits", [1, 4, 7])
@pytest.mark.parametrize("form", PLAIN)
def test_a_plain_layout_is_read_however_many_scans_a_patient_has(form, visits):
    labels, truth = laid_out(form, visits)
    assert are_the_same(persons(labels), truth)
    assert are_the_same(persons(labels, roots=[scan.path for scan in labels]), truth)


@pytest.mark.parametrize("form", DOUBTFUL)
def test_a_doubtful_layout_stops_training_until_any_source_settles_it(form):
    with pytest.raises(
        UsageError, match=r"two ways.* there are 12 patients; if not, 36.*--patient"
    ):
        persons(laid_out(form)[0])
    labels, truth = laid_out(form, tag="ID{p}")
    assert are_the_same(persons(labels), truth)


@pytest.mark.parametrize(
    "form",
    [
        "studies/CT-{v}/study_00{p}",
        "covid_{p}/ct",
        "{c}/LIDC-IDRI-0{p}",
        "{c}/LUNG1-0{p}",
        "{c}/scan{p}",
        "{c}/{c}_{p}",
        "{c}/{name}",
    ],
)
def test_one_scan_a_patient_raises_no_question(form):
    labels, truth = laid_out(form, 1)
    assert are_the_same(persons(labels), truth)


def test_the_folders_that_lead_to_distant_paths_are_no_patients():
    labels, truth = laid_out("disk{v}/{c}/{n}", 2)
    roots = [ROOT / f"disk{v}" / name for v in range(2) for name in CLASSES]
    assert len(set(persons(labels, roots=roots))) == len(truth)


def test_a_pattern_takes_the_place_of_the_layout():
    labels, truth = laid_out("{c}/H1/{v}x{name}")
    assert are_the_same(persons(labels, r"x(\w+)$"), truth)
    with pytest.raises(UsageError, match="finds no patient in 'normal/H1/0xann'"):
        persons(labels, "sub")
    with pytest.raises(UsageError, match="no regular expression"):
        persons(labels, "(")


def test_whatever_any_source_joins_is_joined():
    by_tag, truth = laid_out("{c}/{n}", tag="ID{p}", patient="P{p}")
    assert are_the_same(persons(by_tag), truth)
    by_path, truth = laid_out("{c}/{name}/visit{v}", tag="ID{n}")
    assert are_the_same(persons(by_path), truth)


def test_a_patient_column_with_gaps_that_nothing_fills_is_refused():
    with pytest.raises(UsageError, match="Fill in the patient on every row"):
        persons(laid_out("{c}/{n}", patient="P{p}")[0])


def test_declared_patients_are_not_merged_by_a_hospitals_folder():
    labels, truth = laid_out("{c}/H{v}/{p}", 2, tag="ID{p}")
    assert are_the_same(persons(labels), truth)


@settings(max_examples=200)
@given(
    above=st.lists(st.sampled_from(["{c}", "train", "export", "batch2"]), max_size=2, unique=True),
    patient=st.sampled_from(["{name}", "{p}", "A{p}", "sub-{p}", "Lung_Dx-A00{p}", "case_{p}"]),
    between=st.sampled_from(["/", "_", "-", ".", "/ct/", "/study/"]),
    visit=st.sampled_from(["visit{v}", "t{v}", "{letter}", "{n}", "2021010{v}", "{v}", "scan{v}"]),
    visits=st.lists(st.integers(1, 9), min_size=12, max_size=12),
)
def test_over_random_layouts_a_patient_is_in_one_fold_or_training_stops(
    above, patient, between, visit, visits
):
    labels, truth = laid_out("/".join([*above, patient + between + visit]), visits)
    try:
        groups = np.array(persons(labels))
    except UsageError as error:
        assert "--patient" in str(error)
        return
    folds = split(np.array(truth) % 2, groups, 4, seed=0)
    assert len(set(zip(truth, folds, strict=True))) == len(NAMES)


def test_train_asks_and_then_goes_by_the_pattern(workdir):
    for p in range(8):
        for v in range(2):
            write_phantom(f"c/{CLASSES[p % 2]}/{p + 10}_{v}.nii", 2 * p + v, n_slices=12, size=48)
    quick = [
        "--classifier",
        "frozen-attention",
        "--encoder",
        "resnet18",
        "--method",
        "ess",
        "-m",
        2,
    ]
    assert "ill/11_0 and ill/11_1" in refusal("train", "c", *quick)
    result = ctsel_json("train", "c", *quick, "--epochs", 1, "--folds", 2, "--patient", r"(\d+)_")
    assert result["metrics"]["n_patients"] == 8
    assert len({(scan["patient"], scan["fold"]) for scan in result["scans"]}) == 8
    assert result["labels_from"] == f"the names of folders, such as {workdir}/c/ill"
