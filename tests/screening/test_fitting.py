import numpy as np
import pytest
import torch

from ctsel.cli import options
from ctsel.cli.preset import PAPER
from ctsel.errors import CtselError
from ctsel.extension.registry import registry
from ctsel.pipeline.inputs import Input
from ctsel.screening.augmentation import augmented
from ctsel.screening.fitting import Example, Fit
from ctsel.screening.network import Network
from ctsel.screening.schedule import Schedule

ATTENTION, RESNET = (
    registry().classifiers[n] for n in ("frozen-attention", "resnet34-transformer")
)


def examples(count, seed):
    """Noise, in which the label says nothing."""
    rng = np.random.default_rng(seed)
    inputs = [
        Input(rng.standard_normal((3, 40), np.float32), np.zeros(3, np.float32))
        for _ in range(count)
    ]
    return [Example(lambda one=one: one, number % 2) for number, one in enumerate(inputs)]


def fit(epochs):
    torch.manual_seed(0)
    return Fit(
        Network(ATTENTION, 2, 40),
        examples(32, 0),
        examples(16, 1),
        Schedule(epochs, 1e-2, 8),
        torch.device("cpu"),
        0,
    )


def spotted(count, seed):
    """Scans of two noisy slices. Every second one has a bright patch somewhere."""
    rng = np.random.default_rng(seed)
    scans = rng.integers(30, 90, (count, 2, 64, 64), np.uint8)
    for slices in scans[1::2]:
        row, column = rng.integers(8, 32, 2)
        slices[:, row : row + 24, column : column + 24] = 220
    inputs = [Input(slices, np.array([0.25, 0.75], np.float32)) for slices in scans]
    return [Example(lambda one=one: one, number % 2) for number, one in enumerate(inputs)]


def test_the_papers_classifier_learns_to_tell_unseen_scans_apart():
    torch.manual_seed(0)
    network = Network(RESNET, 2, RESNET.size)
    network.load_pretrained()
    schedule = Schedule(5, RESNET.learning_rate, 8)
    run = Fit(network, spotted(32, 0), [], schedule, torch.device("cpu"), 0)
    while not run.done:
        run.run_epoch()
    logits = np.array([score.logits for score in run.score(spotted(24, 99))])
    ill = torch.from_numpy(logits).softmax(dim=1)[:, 1]
    # Random features alone may rank the scans; only learning moves the probabilities apart.
    assert ill[1::2].mean() - ill[::2].mean() > 0.2
    assert (ill[1::2, None] > ill[::2]).float().mean() > 0.95


def test_a_restored_fit_goes_on_exactly():
    first, second = fit(6), fit(6)
    for _ in range(3):
        first.run_epoch()
    second.restore(bytes(first.checkpoint()))
    for one in (first, second):
        one.run_epoch()
    assert first.history[-1]["loss"] == second.history[-1]["loss"]
    assert torch.equal(first.network.module.head.weight, second.network.module.head.weight)


def test_overfitting_stops_early_and_the_best_epoch_is_kept():
    run = fit(40)
    while not run.done:
        run.run_epoch()
    assert len(run.history) < 40
    run.best_network()
    assert run._validate() == pytest.approx(min(epoch["validation_loss"] for epoch in run.history))


@pytest.mark.parametrize(
    ("m", "batch"), [(64, 1), (32, 4), (16, 8), (8, 16), (4, 16), (300, 1), (20, 8)]
)
def test_the_papers_schedule(m, batch):
    schedule = options.training(defaults=PAPER).schedule(m)
    assert (schedule.epochs, schedule.batch_size) == (400, batch)
    assert schedule.rate(0.001) == schedule.rate(0.999) == 1e-3


def test_the_default_schedule_warms_up_and_decays():
    rates = [Schedule(10, 1, 8).rate(done) for done in (0.01, 0.1, 0.5, 1)]
    assert rates == pytest.approx([0.1, 0.9755, 0.5, 0], abs=1e-4)


def test_augmentation_moves_a_scans_slices_together():
    torch.manual_seed(0)
    slices = torch.rand(1, 1, 1, 32, 32).expand(2, 3, -1, -1, -1)
    moved = augmented(slices)
    assert torch.equal(moved[0, 0], moved[0, 2])
    assert not torch.allclose(moved[0], moved[1])


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (torch.OutOfMemoryError(), "GPU ran out of memory. Lower --batch-size"),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB"), "GPU ran out"),
        (RuntimeError("Invalid buffer size: 12.25 GB"), "GPU ran out"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), "GPU ran out"),
        (RuntimeError("shapes cannot be multiplied"), "frozen-attention.* failed"),
    ],
)
def test_running_out_of_gpu_memory_names_the_remedy(monkeypatch, error, message):
    def exhausted(*arguments):
        raise error

    run = fit(1)
    monkeypatch.setattr(run.network.module, "forward", exhausted)
    with pytest.raises(CtselError, match=message):
        run.run_epoch()


def test_so_does_running_out_of_the_computers(monkeypatch):
    run = fit(1)
    monkeypatch.setattr(run.network.module, "forward", lambda *_: torch.empty(2**55))
    with pytest.raises(CtselError, match=r"computer ran out of memory. Lower --batch-size"):
        run.run_epoch()
