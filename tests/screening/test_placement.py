"""The GPU path's logic, as far as it can be checked without one."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from ctsel.extension.registry import registry
from ctsel.networks.devices import inferring
from ctsel.pipeline.embedding import embed
from ctsel.pipeline.inputs import Input
from ctsel.pipeline.recipe import EncoderChoice
from ctsel.screening.fitting import Example, Fit
from ctsel.screening.network import Network
from ctsel.screening.schedule import Schedule
from ctsel.screening.scoring import Scorer

RNG = np.random.default_rng(0)


def features(m):
    return Input(RNG.standard_normal((m, 32), np.float32), RNG.random(m, np.float32))


def pixels(m):
    return Input(RNG.integers(0, 256, (m, 32, 32), np.uint8), RNG.random(m, np.float32))


@pytest.mark.parametrize(
    ("name", "make"), [("resnet34-transformer", pixels), ("frozen-attention", features)]
)
def test_training_makes_every_tensor_on_the_device_that_it_was_given(name, make):
    """The default device is made a wrong one, so a tensor that names none cannot be used."""
    examples = [
        Example(lambda one=one: one, n % 2) for n, one in enumerate(map(make, (2, 3, 2, 3)))
    ]
    network = Network(registry().classifiers[name], 2, 32)
    with torch.device("meta"):
        fit = Fit(network, examples, examples, Schedule(1, 1e-4, 4), torch.device("cpu"), 0)
        fit.run_epoch()
        scores = fit.score(examples)
    assert np.isfinite([score.logits for score in scores]).all()


def test_embedding_does_too():
    choice, squares = EncoderChoice.of("resnet18"), pixels(3).slices
    expected = embed(choice, "cpu", squares)
    with torch.device("meta"):
        assert np.array_equal(embed(choice, "cpu", squares), expected)


def test_a_gpu_infers_without_tf32_and_the_setting_is_restored():
    with inferring(torch.device("cuda")):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


def test_scans_that_wait_for_a_gpu_form_one_batch_and_get_their_own_scores():
    network = Network(registry().classifiers["frozen-attention"], 2, 32).eval()
    inputs = [features(m) for m in range(1, 7)]
    alone = [network.score([one])[0].logits for one in inputs]
    scorer, sizes, score = Scorer(network), [], network.score
    scorer.device = "cuda"
    network.score = lambda batch: sizes.append(len(batch)) or score(batch)
    with ThreadPoolExecutor(6) as threads:
        with scorer._turn:  # as if the GPU were busy
            together = threads.map(scorer, inputs)
            while scorer._waiting.qsize() < 6:
                time.sleep(0.01)
        assert np.allclose([result.logits for result in together], alone, atol=1e-5)
    assert sizes == [6]
