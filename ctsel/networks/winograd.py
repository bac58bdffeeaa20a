"""3×3 convolutions with a fraction of the multiplications: Winograd's method, in fp32.

A tile of t×t outputs is a product of polynomials. That is known from its values at (t + 2)² points,
and each value takes one multiplication where each output took nine.
"""

from functools import cache

import torch
from torch import Tensor, nn

# By channels. A ResNet's maps are multiples of 7 wide, but its widest kernels would outgrow the
# memory's speed. With fewer channels, the transforms cost more than they save.
TILES = {128: 7, 256: 7, 512: 4}


class Winograd(nn.Module):
    """A frozen convolution with a bias, a stride of 1 and a padding of 1."""

    def __init__(self, convolution: nn.Conv2d, tile: int) -> None:
        super().__init__()
        outputs, inputs, _, _ = convolution.weight.shape
        self.tile, self.span, powers = tile, tile + 2, _powers(tile, 3)
        kernels = convolution.weight.permute(2, 3, 1, 0).reshape(9, -1)
        kernels = torch.kron(powers, powers).float() @ kernels
        self.kernels = kernels.view(self.span, self.span, inputs, outputs)
        # The first point's powers are all equal, so what is added there reaches every output.
        self.bias = torch.as_tensor(convolution.bias) / float(_powers(tile, tile)[0, 0]) ** 2

    def forward(self, x: Tensor) -> Tensor:
        """Memory runs by row, image, column and channel, so that no step has to move it."""
        count, channels, rows, columns = x.shape
        (down, up), (across, back) = (_transforms(self.tile, n) for n in (rows, columns))
        by_row = down.transpose(0, 1).flatten(0, 1) @ x.permute(2, 0, 3, 1).reshape(rows, -1)
        values = _each(across.flatten(0, 1), by_row.view(-1, columns, channels))
        values = values.view(self.span, -1, self.span, channels)
        products = values.new_empty(*values.shape[:3], len(self.bias))
        for i, kernels in enumerate(self.kernels):
            products[i] = torch.bmm(values[i].transpose(0, 1), kernels).transpose(0, 1)
        products[0, :, 0] += self.bias
        by_row = _each(back.flatten(1), products.view(-1, back[0].numel(), len(self.bias)))
        y = up.transpose(1, 2).flatten(1) @ by_row.view(up[0].numel(), -1)
        return y.view(rows, count, columns, -1).permute(1, 3, 0, 2)


def use_winograd(network: nn.Module) -> None:
    """Replace the convolutions that gain from it."""
    for parent in list(network.modules()):
        for name, part in parent.named_children():
            if (
                isinstance(part, nn.Conv2d)
                and (part.kernel_size, part.stride) == ((3, 3), (1, 1))
                and part.in_channels in TILES
            ):
                setattr(parent, name, Winograd(part, TILES[part.in_channels]))


def _powers(tile: int, terms: int) -> Tensor:
    """What evaluates a polynomial at each point. Spread evenly by angle, they round least."""
    points, exponents = (torch.arange(n, device="cpu").double() for n in (tile + 2, terms))
    angles = torch.pi * (1 / 4 + points[:, None] / (tile + 2))
    return angles.sin() ** exponents * angles.cos() ** exponents.flip(0)


@cache
def _transforms(tile: int, length: int) -> tuple[Tensor, Tensor]:
    """Along a side, with its padding: (tiles, points, length), and back (length, tiles, points)."""
    count, span = -(-length // tile), tile + 2
    with torch.inference_mode(False), torch.device("cpu"):  # they outlast the caller's settings
        there = torch.zeros(count, span, count * tile + 2, dtype=torch.float32)
        back = there.new_zeros(count * tile, count, span)
        for i in range(count):
            there[i, :, i * tile : i * tile + span] = _powers(tile, span).inverse().T
            back[i * tile : (i + 1) * tile, i] = _powers(tile, tile).T
        return there[:, :, 1 : length + 1].contiguous(), back[:length]


def _each(matrix: Tensor, batch: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch)
