"""Attention pooling over the features of a frozen encoder (after Ilse et al. 2018)."""

import torch
from torch import Tensor, nn

HIDDEN = 128
DROPOUT = 0.25


class FrozenAttention(nn.Module):
    """Gated attention over a frozen encoder's features; trains in seconds on a CPU."""

    def __init__(self, n_classes: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(width, HIDDEN), nn.ReLU())
        self.attend = nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.GLU(), nn.Linear(HIDDEN // 2, 1))
        self.head = nn.Linear(HIDDEN, n_classes)

    def forward(self, slices: Tensor, z: Tensor, padding: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.embed(slices)
        weights = self.attend(hidden).squeeze(-1).masked_fill(padding, -torch.inf).softmax(dim=1)
        return self.head((weights[..., None] * hidden).sum(dim=1)), weights
