"""Running a saved model's network. This is the host's side, where torch is loaded."""

import threading
from concurrent.futures import Future
from functools import lru_cache
from queue import SimpleQueue

import safetensors.torch

from ctsel.errors import CtselError
from ctsel.extension.registry import registry
from ctsel.networks.devices import explaining_memory, for_inference, resolve_device
from ctsel.pipeline import host
from ctsel.pipeline.inputs import Input
from ctsel.screening.model_file import NetworkFile
from ctsel.screening.network import Network, Score

MAX_BATCH_SCANS = 16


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
    with host.loading:
        return _scorer(file, device).device


def score(file: NetworkFile, device: str, one: Input) -> tuple[object, ...]:
    with host.loading:
        scorer = _scorer(file, device)
    return tuple(scorer(one))  # a plain tuple, which a worker unpickles without torch


def weights_bytes(network: Network) -> bytes:
    state = network.state_dict()
    return safetensors.torch.save({key: t.cpu().contiguous().clone() for key, t in state.items()})


@lru_cache(maxsize=1)
def _scorer(file: NetworkFile, device: str) -> Scorer:
    where = resolve_device(device)
    network = Network(registry().classifiers[file.classifier], file.n_classes, file.width)
    try:
        network.load_state_dict(safetensors.torch.load_file(file.path))
    except RuntimeError as error:
        raise CtselError(
            f"The weights in {file.path} do not fit the {network.plugin}. "
            "Install the version that trained the model, or train it again."
        ) from error
    with explaining_memory("Free some"):
        return Scorer(for_inference(network, where))
