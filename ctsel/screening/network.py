"""A classifier plug-in's module, with what the host does around it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from ctsel.errors import CtselError, PluginError
from ctsel.extension.plugin import ClassifierPlugin
from ctsel.networks.devices import inferring, is_out_of_memory, upload
from ctsel.networks.weights import loading
from ctsel.pipeline.inputs import Input
from ctsel.screening.prediction import Score


class Batch(NamedTuple):
    slices: Tensor
    z: Tensor
    padding: Tensor

    @classmethod
    def of(cls, inputs: Sequence[Input], device: torch.device) -> "Batch":
        lengths = np.array([len(one.z) for one in inputs])
        padding = np.arange(lengths.max()) >= lengths[:, None]
        first = inputs[0].slices
        slices = np.zeros((*padding.shape, *first.shape[1:]), first.dtype)
        z = np.zeros(padding.shape, np.float32)
        for row, one in enumerate(inputs):
            slices[row, : len(one.z)], z[row, : len(one.z)] = one.slices, one.z
        return cls(*(upload(torch.from_numpy(array), device) for array in (slices, z, padding)))


class Network(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, plugin: ClassifierPlugin, n_classes: int, width: int) -> None:
        super().__init__()
        self.plugin, self.n_classes = plugin, n_classes
        build = plugin.function
        try:
            self.module = build(n_classes, width)
            if not isinstance(self.module, nn.Module):
                raise TypeError(f"it gave {type(self.module).__name__}, not an nn.Module")
        except Exception as error:
            raise PluginError(f"{plugin} could not be built: {error!r}.") from error
        # Features are standardised with the training set's statistics.
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def load_pretrained(self) -> None:
        """Only before training: a saved model needs no download."""
        if callable(load := getattr(self.module, "load_pretrained", None)):
            with loading(f"the {self.plugin}"):
                load()

    def weights_bytes(self) -> bytes:
        state = {key: t.cpu().contiguous().clone() for key, t in self.state_dict().items()}
        return safetensors.torch.save(state)

    def scaled(self, batch: Batch) -> Batch:
        """As the module takes it: (b, m, 1, size, size) from 0 to 1, or (b, m, d) around 0."""
        if self.plugin.input == "pixels":
            return batch._replace(slices=batch.slices[:, :, None] / 255)
        return batch._replace(slices=(batch.slices - self.mean) / self.std)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        try:
            output = self.module(*batch)
            logits, weights = output if isinstance(output, tuple) else (output, None)
            if logits.shape != (len(batch.z), self.n_classes):
                raise ValueError(f"logits of shape {tuple(logits.shape)}, not (scans, classes)")
            if weights is not None and weights.shape != batch.z.shape:
                raise ValueError(f"weights of shape {tuple(weights.shape)}, not (scans, slices)")
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise PluginError(f"{self.plugin} failed: {error!r}.") from error
        return logits.float(), weights

    def score(self, inputs: Sequence[Input]) -> list[Score]:
        with inferring(self.mean.device):
            logits, weights = self(self.scaled(Batch.of(inputs, self.mean.device)))
        if not logits.isfinite().all():
            raise CtselError(f"{self.plugin} gave logits that are not finite. Train it again.")
        values, shares = (
            logits.cpu().numpy(),
            None if weights is None else weights.float().cpu().numpy(),
        )
        return [
            Score(values[row], None if shares is None else shares[row, : len(one.z)])
            for row, one in enumerate(inputs)
        ]
