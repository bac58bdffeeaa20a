"""Running a saved model's network: on the host, unless it needs no torch."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from functools import lru_cache
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray
from safetensors.numpy import load_file

from ctsel.classifiers.signs import starting_weights
from ctsel.errors import CtselError
from ctsel.extension.plugin import ClassifierPlugin
from ctsel.extension.registry import registry
from ctsel.pipeline import host
from ctsel.pipeline.inputs import Input
from ctsel.screening.prediction import Score

if TYPE_CHECKING:
    from ctsel.screening.network import Network

MAX_BATCH_SCANS = 16


class NetworkFile(NamedTuple):
    path: Path | None
    """None for the built-in model."""
    sha256: str
    classifier: str
    n_classes: int
    width: int

    @property
    def plugin(self) -> ClassifierPlugin:
        return registry().classifiers[self.classifier]


class Scorer:
    """CPU threads each score their own scan. On a GPU, the scans that wait form one batch."""

    def __init__(self, network: Network) -> None:
        self.network, self.device = network, network.mean.device.type
        self._waiting: SimpleQueue[tuple[Input, Future[Score]]] = SimpleQueue()
        self._turn = threading.Lock()

    def __call__(self, one: Input) -> Score:
        if self.device == "cpu":
            return self.network.score([one])[0]
        self._waiting.put((one, future := Future[Score]()))
        while not future.done():
            with self._turn:
                self._score_waiting()
        return future.result()

    def _score_waiting(self) -> None:
        batch = [self._waiting.get() for _ in range(min(self._waiting.qsize(), MAX_BATCH_SCANS))]
        try:
            scores = self.network.score([one for one, _ in batch]) if batch else []
            for (_, future), score in zip(batch, scores, strict=True):
                future.set_result(score)
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)


def load(file: NetworkFile, device: str) -> str:
    """Have the network ready, and say on which device."""
    return "cpu" if file.plugin.without_torch else _load_on_host(file, device)


def score(file: NetworkFile, device: str, one: Input) -> Score:
    if plain := file.plugin.without_torch:
        return Score(*plain(_arrays(file), one.slices))
    return _score_on_host(file, device, one)


@host.on_host
def _load_on_host(file: NetworkFile, device: str) -> str:
    with host.loading:
        return _scorer(file, device).device


@host.on_host
def _score_on_host(file: NetworkFile, device: str, one: Input) -> Score:
    with host.loading:
        scorer = _scorer(file, device)
    return scorer(one)


@lru_cache(maxsize=1)
def _arrays(file: NetworkFile) -> dict[str, NDArray[Any]]:
    if file.path is None:
        return starting_weights(file.n_classes)
    return {key.removeprefix("module."): array for key, array in load_file(file.path).items()}


@lru_cache(maxsize=1)
def _scorer(file: NetworkFile, device: str) -> Scorer:
    import safetensors.torch

    from ctsel.networks.devices import explaining_memory, for_inference, resolve_device
    from ctsel.screening.network import Network

    where = resolve_device(device)
    network = Network(file.plugin, file.n_classes, file.width)
    try:
        network.load_state_dict(safetensors.torch.load_file(str(file.path)))
    except RuntimeError as error:
        raise CtselError(
            f"The weights in {file.path} do not fit the {network.plugin}. "
            "Install the version that trained the model, or train it again."
        ) from error
    with explaining_memory("Free some"):
        return Scorer(for_inference(network, where))
