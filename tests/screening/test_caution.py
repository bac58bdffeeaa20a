"""A model says no more than it knows."""

from pathlib import Path

import pytest

import ctsel as api
from tests.commands import ctsel, ctsel_json, refusal, write_phantom

QUICK = ("--classifier", "frozen-attention", "--encoder", "resnet18", "-m", 8, "--folds", 2)
MIDDLE = """
    import ctsel

    def middle(scan, m, context, *, {option}: int = 1):
        return ctsel.Selection([len(scan) * (i + 2) // (m + 4) for i in range(m)])

    @ctsel.hookimpl
    def ctsel_register_compressors(register):
        register("middle", middle, {traits})
"""


def decisions(*arguments):
    result = ctsel_json("triage", *arguments, "--low", 1, "--high", 1)
    return {(scan["decision"], scan["reason"]) for scan in result["scans"]}


@pytest.mark.parametrize(("traits", "stands"), [("", False), ("revision=1", True)])
def test_a_model_whose_compressor_changed_calls_nothing_negative(
    workdir, cohort, install, traits, stands
):
    install("middle", MIDDLE.format(option="a", traits=traits))
    ctsel("train", cohort, "--method", "middle", *QUICK, "--out", "model")
    write_phantom("new.nii", 100)
    assert decisions("new.nii", "--model", "model") == {("negative", None)}

    install("middle", MIDDLE.format(option="a", traits=traits), version="1.1")
    assert (decisions("new.nii", "--model", "model") == {("negative", None)}) == stands

    install("middle", MIDDLE.format(option="renamed", traits="revision=2"), version="2.0")
    why = "the compressor middle has changed since the model was trained, so train it again"
    assert decisions("new.nii", "--model", "model") == decisions() == {("review", why)}
    prediction = api.load_model("model").predict(api.read("new.nii"))
    assert (prediction.probability < 0.4, prediction.decision) == (True, "review")
    assert prediction.doubt == why
    assert why in refusal("triage", "new.nii", "--model", "model", "--max-miss", 0.6)


def test_a_model_at_chance_calls_nothing_negative_and_every_report_shows_why(workdir):
    for seed in range(16):
        write_phantom(f"c/{('normal', 'ill')[seed % 2]}/{seed}.nii", seed, n_slices=24, size=48)
    trained = ctsel("train", "c", "--method", "ess", *QUICK, "--epochs", 1, "--out", "model")
    write_phantom("new.nii", 100, n_slices=24, size=48)
    for arguments in ([], ["new.nii", "--model", "model"]):
        ((decision, reason),) = decisions(*arguments)
        assert (decision, "cannot be told from chance" in reason) == ("review", True)
    ctsel("report", "--out", "page.html")
    auc = ctsel_json("runs", "show", 1)["metrics"]["auc"]
    for text in (trained.stdout, ctsel("runs", "show").stdout, Path("page.html").read_text()):
        assert f"AUC was {auc:.2f} (95% interval" in text
        assert "and the shortcut" in text
        assert "It calls nothing negative" in text
