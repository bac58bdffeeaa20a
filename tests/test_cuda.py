"""The GPU path. It needs no network: the weights are random."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import ctsel as api
from ctsel.extension.registry import registry
from ctsel.networks.resnet import ResNet
from ctsel.pipeline.embedding import embed
from ctsel.pipeline.inputs import Input
from ctsel.pipeline.recipe import EncoderChoice
from ctsel.screening.network import Network
from ctsel.screening.scoring import Scorer
from tests.commands import ctsel_json, finished, refusal, sql, start

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture
def weights(workdir):
    torch.manual_seed(0)
    torch.save(ResNet([2, 2, 2]).state_dict(), "random.pt")
    return workdir / "random.pt"


@pytest.fixture
def untrained(monkeypatch):
    monkeypatch.setattr(Network, "load_pretrained", lambda self: None)


def test_features_match_the_cpus(weights):
    squares = np.random.default_rng(0).integers(0, 256, (40, 96, 96), np.uint8)
    on_cpu, on_gpu = (
        embed(EncoderChoice.of("resnet18", weights), d, squares) for d in ("cpu", "cuda")
    )
    assert np.linalg.norm(on_cpu - on_gpu) < 1e-4 * np.linalg.norm(on_cpu)


def test_compress_takes_the_gpu_by_itself(weights, cohort):
    options = "--method", "css", "--weights", weights, "--format", "none", "--json"
    result = json.loads(finished(start("compress", cohort, *options))[0])
    assert (result["device"], len(result["scans"])) == ("cuda", 48)


def test_scans_that_share_a_batch_get_their_own_scores():
    network = Network(registry().classifiers["resnet34-transformer"], 2, 224).eval().cuda()
    rng = np.random.default_rng(0)
    inputs = [
        Input(rng.integers(0, 8 * m, (m, 224, 224), np.uint8), rng.random(m, np.float32))
        for m in range(1, 25)
    ]
    alone = [network.score([one])[0].logits for one in inputs]
    sizes, score = [], network.score
    network.score = lambda batch: sizes.append(len(batch)) or score(batch)
    with ThreadPoolExecutor(12) as threads:
        together = [result.logits for result in threads.map(Scorer(network), inputs)]
    assert max(sizes) > 1
    assert np.allclose(alone, together, atol=1e-4)


@pytest.mark.parametrize("classifier", ["resnet34-transformer", "frozen-attention"])
def test_a_model_trained_on_the_gpu_learns_and_agrees_with_the_cpu(
    weights, cohort, untrained, classifier
):
    # From random weights the ResNet needs ten epochs to move, so the patience must be longer.
    options = [
        "--method",
        "ess",
        "--range",
        "lungs",
        "-m",
        "8",
        "--folds",
        "1",
        "--epochs",
        "60",
        "--out",
        "model",
    ]
    options += ["--weights", weights]
    result = ctsel_json("train", cohort, "--classifier", classifier, *options)
    losses = [loss for (loss,) in sql("select loss from epochs")]
    assert result["device"] == "cuda"
    assert min(losses) < 0.8 * losses[0]
    models = [api.load_model("model", device=device) for device in ("cpu", "cuda")]
    for scan in (scan for scan in result["scans"] if "probability" in scan):
        on_cpu, on_gpu = (model.predict(api.read(scan["path"])).probability for model in models)
        assert on_gpu == pytest.approx(scan["probability"], abs=1e-4)
        assert on_gpu == pytest.approx(on_cpu, abs=1e-3)


def test_running_out_of_memory_is_one_message(workdir, cohort, untrained):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(
        1e9 / torch.cuda.get_device_properties(0).total_memory
    )
    try:
        message = refusal("train", cohort, "--method", "ess", "-m", 32, "--batch-size", 16, code=1)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory. Lower --batch-size" in message
