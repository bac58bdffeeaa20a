"""What the host owes a plug-in."""

import os
from pathlib import Path

import pydicom
import pytest
import timm
import torch

import ctsel as api
from tests.commands import ctsel, ctsel_json, refusal, write_phantom
from tests.writers import chest, write_dicom

QUICK = ("--folds", 2, "--epochs", 1, "--out", "model")
AWKWARD = """
    import numpy as np
    import ctsel

    def first(scan, m, context, *, pick=np.arange, window=(1, 2)):
        assert window == (1, 2)
        return ctsel.Selection(pick(m))

    def narrow(n_classes, width):
        from ctsel.classifiers.frozen_attention import FrozenAttention

        assert width == 128
        return FrozenAttention(n_classes, width)

    @ctsel.hookimpl
    def ctsel_register_compressors(register):
        register("random", first)

    @ctsel.hookimpl
    def ctsel_register_classifiers(register):
        register("narrow", narrow, input="features", encoder="resnet18")
"""


@pytest.fixture
def few(cohort):
    return [f"{name}={cohort}/{name}/00*.nii" for name in ("normal", "ill")]


def test_a_classifier_is_built_at_its_true_width_and_any_default_is_saved(workdir, install, few):
    install("awkward", AWKWARD)
    result = ctsel_json("train", *few, "--method", "random", "--classifier", "narrow", *QUICK)
    scan = api.read(result["scans"][0]["path"])
    assert set(api.load_model("model").predict(scan).key_slices) < set(range(16))


def test_a_compressor_named_random_is_measured_beside_the_yardstick(workdir, install):
    install("awkward", AWKWARD)
    write_phantom("a.nii", 0, n_slices=20)
    Path("lesions.csv").write_text("scan,first_slice,last_slice\na,0,0")
    command = ("benchmark", "lesions", "a.nii", "--lesions", "lesions.csv", "--range", "scan")
    own, chance = ctsel_json(*command, "--method", "random", "-m", 2)["cells"]
    assert (own["method"], own["metrics"]["kept"]) == ("random", 1)
    assert chance["metrics"]["kept"] == pytest.approx(0.1, abs=0.06)
    assert chance["metrics"]["kept_gain"] == pytest.approx(chance["metrics"]["kept"] - 1)
    Path("lesions.csv").write_text("scan,first_slice,last_slice\nb,0,0")
    assert "lesions.csv names none of the 1 scans" in refusal(*command)


def test_an_option_gets_its_value_whatever_its_name():
    def shifted(scan, m, context, *, seed=0, range=0, cache=0):
        return api.Selection([seed + range + cache])

    scan = api.from_array(chest(12))
    assert api.compress(scan, shifted, 1, seed=1, range=2, cache=4).indices == [7]


def test_one_encoders_weights_do_not_go_to_another(workdir, few):
    torch.save(timm.create_model("test_resnet").state_dict(), "tiny.pt")
    named = ("--encoder", "timm:test_resnet", "--weights", "tiny.pt")
    ctsel("compress", *few, "--method", "ess", "-m", 1, "--format", "none", *named)
    ctsel("train", "--classifier", "frozen-attention", *QUICK)
    assert api.load_model("model").preparation.encoder.weights is None
    assert 0 < api.load_model("model").predict(api.phantom(0).scan).probability < 1


def test_a_dataset_notices_pixels_edited_under_the_same_uids(workdir):
    file = write_dicom("p1", chest(6)) / "0003.dcm"
    ctsel("compress", "p1", "--method", "ess", "-m", 1, "--format", "none")
    assert api.RunDataset()[0]["places"].tolist() == [3]
    edited, stamp = pydicom.dcmread(file), file.stat()
    edited.PixelData = bytes(len(edited.PixelData))
    edited.save_as(file)
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    with pytest.raises(api.ScanError, match="has moved or changed"):
        api.RunDataset()[0]
