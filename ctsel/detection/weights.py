"""The trained networks and their calibration, loaded without torch."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ctsel.cores import threads

SHIPPED = Path(__file__).with_name("trained")

own_arenas = True
"""False in a local worker, whose heap keeps freed memory for the networks and NumPy alike."""


@dataclass(frozen=True)
class Network:
    path: Path
    threaded: bool = False
    """Whether one call takes all of the job's cores. Otherwise the calls are shared out."""

    def __call__(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        session = self.open()
        names = (expected.name for expected in session.get_inputs())
        return session.run(None, dict(zip(names, inputs, strict=True)))

    def open(self) -> Any:
        return _session(self.path, threads() if self.threaded else 1, os.getpid())


class Steps(NamedTuple):
    """The survey's network, in parts whose working memory is freed in between."""

    near: Network
    middle: Network
    far: Network
    maps: Network

    @classmethod
    def at(cls, folder: Path) -> Steps:
        return cls(*(Network(folder / f"survey_{s}.onnx", s != "maps") for s in cls._fields))


@dataclass(frozen=True)
class Weights:
    survey: Steps
    close_look: Network
    focal: tuple[float, ...]
    """What turns a candidate's evidence into its log-odds."""
    regional: tuple[float, ...]
    """The same for a region of disease."""

    def open(self) -> None:
        """Otherwise, the first scan does."""
        for network in (*self.survey, self.close_look):
            network.open()


@cache
def load_weights(folder: Path = SHIPPED) -> Weights:
    calibration = json.loads((folder / "calibration.json").read_text())
    return Weights(
        Steps.at(folder),
        Network(folder / "close_look.onnx"),
        tuple(calibration["focal"]),
        tuple(calibration["regional"]),
    )


@cache
def _session(path: Path, count: int, process: int) -> Any:
    """One for each process, since a session's threads do not survive a fork."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # its official builds report to their maker
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = count
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED  # as written
    options.enable_mem_pattern = False  # it would keep a block for each size of chest
    options.enable_cpu_mem_arena = own_arenas
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
