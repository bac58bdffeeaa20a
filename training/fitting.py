"""Gradient descent, for both networks."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from training.networks import freeze_norms

MATRIX_RATE, OTHER_RATE, DECAY, MOMENTUM = 0.008, 0.01, 0.03, 0.9
WARM_UP_STEPS = 30
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
LOG_EVERY = 250

log = logging.getLogger("training")


def fit(
    network: nn.Module,
    losses: Callable[[], dict[str, Tensor]],
    steps: int,
    name: str,
    frozen_from: int,
) -> None:
    """Muon for the inner layers, which needs far fewer steps than Adam, and Adam for the rest.

    From step `frozen_from`, normalisation no longer follows the batch.
    torch's own Muon takes no convolutions, and computes in bfloat16, which few CPUs do quickly.
    """
    named = dict(network.train().named_parameters())
    inner = [p for key, p in named.items() if p.ndim > 1 and key.count(".") > 1]
    adam = torch.optim.Adam([p for p in named.values() if all(p is not q for q in inner)])
    velocities, means = [torch.zeros_like(p) for p in inner], dict[str, float]()
    for step in range(1, steps + 1):
        rate = min(step / WARM_UP_STEPS, 1, 1.4 * (1 - (step - 1) / steps))
        if step == frozen_from:
            freeze_norms(network)
        network.zero_grad()
        parts = losses()
        sum(parts.values()).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        adam.param_groups[0]["lr"] = OTHER_RATE * rate
        adam.step()
        with torch.no_grad():
            for weight, velocity in zip(inner, velocities, strict=True):
                velocity.lerp_(weight.grad, 1 - MOMENTUM)
                update = _orthogonal(weight.grad.lerp(velocity, MOMENTUM).flatten(1))
                weight.mul_(1 - MATRIX_RATE * rate * DECAY)
                weight.sub_(update.reshape(weight.shape), alpha=MATRIX_RATE * rate)
        for key, loss in parts.items():
            means[key] = means.get(key, 0) + loss.item() / LOG_EVERY
        if step % LOG_EVERY == 0:
            log.info("%s %d/%d %s", name, step, steps, {k: round(v, 3) for k, v in means.items()})
            means = {}
    network.eval()


def _orthogonal(matrix: Tensor) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        square = matrix @ matrix.T
        matrix = a * matrix + (b * square + c * square @ square) @ matrix
    return matrix


class _Step(nn.Module):
    def __init__(self, network: nn.Module, step: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.step = network, step

    def forward(self, *inputs: Tensor) -> Any:
        return self.step(*inputs)


def save(network: nn.Module, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(network.state_dict(), path)


def export(
    network: nn.Module, step: Callable[..., Any], path: Path, axes: list[int], **examples: Tensor
) -> None:
    """One of a network's methods as ONNX. These axes of its inputs may have any length."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Step(network, step).eval(),
            tuple(examples.values()),
            path,
            dynamo=False,
            input_names=list(examples),
            dynamic_axes=dict.fromkeys(examples, axes),
        )
