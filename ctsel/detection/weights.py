"""The trained networks and their calibration, loaded without torch."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ctsel.cores import threads

SHIPPED = Path(__file__).with_name("trained")


@dataclass(frozen=True)
class Network:
    path: Path

    def __call__(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        session = _session(self.path, threads(), os.getpid())
        names = (expected.name for expected in session.get_inputs())
        return session.run(None, dict(zip(names, inputs, strict=True)))


@dataclass(frozen=True)
class Weights:
    survey: Network
    close_look: Network
    focal: tuple[float, ...]
    """What turns a candidate's evidence into its log-odds."""
    regional: tuple[float, ...]
    """The same for a region of disease."""


@cache
def load_weights(folder: Path = SHIPPED) -> Weights:
    calibration = json.loads((folder / "calibration.json").read_text())
    return Weights(
        Network(folder / "survey.onnx"),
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
    options.enable_mem_pattern = False  # it would keep a block for each size of chest
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
