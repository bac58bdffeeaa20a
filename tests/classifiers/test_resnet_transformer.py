import copy

import pytest
import torch
from torch import nn

from ctsel.classifiers.resnet_transformer import ResNetTransformer
from ctsel.networks.devices import for_inference
from ctsel.networks.winograd import Winograd


@pytest.mark.parametrize("tile", [4, 7])
@pytest.mark.parametrize("size", [(1, 1), (4, 4), (7, 7), (14, 5), (15, 9)])
@torch.no_grad()
def test_winograd_is_the_convolution(size, tile):
    torch.manual_seed(0)
    convolution, x = nn.Conv2d(5, 3, 3, padding=1), torch.randn(2, 5, *size)
    torch.testing.assert_close(Winograd(convolution, tile)(x), convolution(x), atol=1e-4, rtol=0)


def test_winograd_keeps_nothing_of_its_first_callers_settings():
    convolution = nn.Conv2d(5, 3, 3, padding=1).requires_grad_(False)
    winograd, x = Winograd(convolution, 7), torch.randn(1, 5, 11, 13, requires_grad=True)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.device("meta"):
            winograd(x)
    finally:
        torch.set_default_dtype(torch.float32)
    gradients = (torch.autograd.grad(one(x).sum(), x) for one in (winograd, convolution))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("capability", "replaced"), [("AVX2", 23), ("AVX512", 0)])
@torch.no_grad()
def test_the_frozen_network_gives_the_same_logits(monkeypatch, capability, replaced):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    torch.manual_seed(0)
    batch = torch.rand(2, 3, 1, 96, 96), torch.rand(2, 3), torch.zeros(2, 3, dtype=torch.bool)
    network = ResNetTransformer(2, 96)
    for _ in range(2):
        network(*batch)  # moves the batch norms off the identity
    with torch.autocast("cpu"):  # as a calling program may have set
        frozen = for_inference(copy.deepcopy(network), torch.device("cpu"))
    assert sum(isinstance(part, Winograd) for part in frozen.modules()) == replaced
    features = (one.resnet(batch[0][0]) for one in (frozen, network.eval()))
    torch.testing.assert_close(*features, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(frozen(*batch), network(*batch), atol=1e-4, rtol=0)


def test_a_training_step_asks_the_device_for_a_result_only_once():
    """On a GPU, each such question empties the queue of work."""
    padding = torch.tensor([[False, False], [False, True]])
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        logits, _ = ResNetTransformer(2, 32)(torch.rand(2, 2, 1, 32, 32), torch.rand(2, 2), padding)
        logits.sum().backward()
    assert [event.name for event in profile.events()].count("aten::nonzero") == 1


@torch.no_grad()
def test_slices_in_parts_get_the_features_of_the_whole_batch():
    network, slices = ResNetTransformer(2, 32).eval(), torch.rand(11, 1, 32, 32)
    whole = network.resnet(slices).mean(dim=(2, 3))
    torch.testing.assert_close(network._pooled(slices), whole, atol=1e-5, rtol=1e-4)
