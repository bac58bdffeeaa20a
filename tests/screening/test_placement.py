"""The GPU path's logic, as far as it can be checked without one."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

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


@pytest.fixture
def precision(request):
    """Set an operation's, as a caller might, for one test."""

    def set_to(operation, value):
        request.addfinalizer(
            partial(setattr, operation, "fp32_precision", operation.fp32_precision)
        )
        operation.fp32_precision = value

    return set_to


@pytest.mark.parametrize("conv", ["tf32", "ieee"])
def test_a_gpu_infers_without_tf32_and_leaves_the_callers_settings(monkeypatch, precision, conv):
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    monkeypatch.setattr(cudnn, "deterministic", True)
    precision(cudnn.conv, conv)
    precision(matmul, "tf32")
    with inferring(torch.device("cuda")):
        assert {one.fp32_precision for one in (cudnn.conv, cudnn.rnn, matmul)} == {"ieee"}
        assert cudnn.deterministic
    assert (cudnn.conv.fp32_precision, matmul.fp32_precision) == (conv, "tf32")


def test_a_callers_fewer_bits_change_no_feature_on_a_cpu(precision):
    choice, squares = EncoderChoice.of("resnet18"), pixels(3).slices
    expected = embed(choice, "cpu", squares)
    precision(torch.backends.mkldnn.conv, "bf16")
    with torch.autocast("cpu"):
        assert np.array_equal(embed(choice, "cpu", squares), expected)
    assert torch.backends.mkldnn.conv.fp32_precision == "bf16"


def small_fit():
    examples = [Example(lambda: features(2), n % 2) for n in range(4)]
    network = Network(registry().classifiers["frozen-attention"], 2, 32)
    return Fit(network, examples, [], Schedule(1, 1e-3, 2), torch.device("cpu"), 0)


def test_training_needs_no_foreach_kernels_which_mps_lacks(monkeypatch):
    for name in ("_device_has_foreach_support", "_has_foreach_support"):
        monkeypatch.setattr(torch.nn.utils.clip_grad, name, lambda *_: False)
    fit = small_fit()
    before = fit.network.module.head.weight.clone()
    fit.run_epoch()
    assert not torch.equal(fit.network.module.head.weight, before)


def test_only_the_training_thread_touches_a_gpu_that_is_not_cuda(monkeypatch):
    fit, to, threads = small_fit(), torch.Tensor.to, set()
    fit.device = torch.device("meta")
    fit.network.to("meta")

    def watched(tensor, device, **options):
        if device == fit.device:
            threads.add(threading.current_thread())
        return to(tensor, device, **options)

    monkeypatch.setattr(torch.Tensor, "to", watched)
    assert all(t.is_meta for batch, labels in fit._batches(fit.train) for t in (*batch, labels))
    assert threads == {threading.current_thread()}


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
