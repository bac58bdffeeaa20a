"""The contract of an encoder: `(variant, weights) -> Encoder`.

`variant` is what follows the colon in `--encoder name:variant`; `weights` is `--weights` or None.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Encoder:
    """A network from lung-windowed slices, (batch, channels, size, size), to (batch, d)."""

    module: nn.Module
    size: int
    mean: tuple[float, ...] = (0.0,)
    """One value for each input channel, taken from grey levels of 0 to 1."""
    std: tuple[float, ...] = (1.0,)
    bicubic: bool = False
    """Resize as Pillow's bicubic filter does, in place of the faster default."""
