"""A linear score for each slice, of which the highest decides."""

import torch
from torch import Tensor, nn


class MaxPool(nn.Module):
    def __init__(self, n_classes: int, width: int) -> None:
        super().__init__()
        self.evidence = nn.Linear(width, n_classes - 1)

    def forward(self, slices: Tensor, z: Tensor, padding: Tensor) -> tuple[Tensor, Tensor]:
        evidence = self.evidence(slices).masked_fill(padding[..., None], -torch.inf)
        # Class 0 is the negative one: it wins where no slice speaks for a disease.
        logits = nn.functional.pad(evidence.amax(dim=1), (1, 0))
        return logits, evidence.amax(dim=2).softmax(dim=1)
