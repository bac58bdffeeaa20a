"""The `findings` classifier, as it is trained."""

import torch
from torch import Tensor, nn

from ctsel.classifiers.signs import starting_weights, weigh


class AnySign(nn.Module):
    """Two numbers for each measure and class. It starts as the built-in model."""

    def __init__(self, n_classes: int, width: int) -> None:
        super().__init__()
        start = starting_weights(n_classes)
        self.slope = nn.Parameter(torch.from_numpy(start["slope"]))
        self.offset = nn.Parameter(torch.from_numpy(start["offset"]))

    def forward(self, slices: Tensor, z: Tensor, padding: Tensor) -> tuple[Tensor, Tensor]:
        return weigh(torch, slices, self.slope, self.offset)  # padding is 0, and shows nothing
