"""3×3 convolutions with a quarter of the multiplications: Winograd's F(4×4, 3×3), in fp32."""

import torch
from torch import Tensor, nn

TILE, SPAN = 4, 6  # the pixels along a side that a tile gives, and those that it needs
POINTS = (1, 0, -1, 0.5, -2)  # and infinity; these round least
MIN_CHANNELS = 128  # with fewer, moving the tiles about costs more than is saved


def _powers(count: int) -> Tensor:
    """What evaluates a polynomial of `count` terms at the points, along rows and columns."""
    finite = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(count)
    powers = torch.cat([finite, torch.eye(count)[-1:]])
    return torch.kron(powers, powers)


OF_KERNEL, OF_INPUT, TO_OUTPUT = (
    matrix.float().contiguous()
    for matrix in (_powers(3), _powers(SPAN).inverse().T, _powers(TILE).T)
)


class Winograd(nn.Module):
    """A frozen convolution with a bias, a stride of 1 and a padding of 1."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        outputs, inputs, _, _ = convolution.weight.shape
        kernels = convolution.weight.permute(2, 3, 1, 0).reshape(9, -1)
        self.kernels = (OF_KERNEL @ kernels).view(-1, inputs, outputs)
        self.bias = torch.as_tensor(convolution.bias)

    def forward(self, x: Tensor) -> Tensor:
        count, channels, rows, columns = x.shape
        margins = 0, 0, 1, 1 + -columns % TILE, 1, 1 + -rows % TILE
        padded = nn.functional.pad(x.permute(0, 2, 3, 1), margins)
        tiles = padded.unfold(1, SPAN, TILE).unfold(2, SPAN, TILE).permute(4, 5, 0, 1, 2, 3)
        down, across = tiles.shape[3:5]
        values = (OF_INPUT @ tiles.reshape(SPAN**2, -1)).view(SPAN**2, -1, channels)
        products = torch.bmm(values, self.kernels)
        products[0] += self.bias  # every power of the first point is 1
        y = (TO_OUTPUT @ products.flatten(1)).view(TILE, TILE, count, down, across, -1)
        y = y.permute(2, 3, 0, 4, 1, 5).reshape(count, TILE * down, TILE * across, -1)
        return y[:, :rows, :columns].permute(0, 3, 1, 2)


def use_winograd(network: nn.Module) -> None:
    """Replace the convolutions that gain from it."""
    for parent in list(network.modules()):
        for name, part in parent.named_children():
            if (
                isinstance(part, nn.Conv2d)
                and (part.kernel_size, part.stride) == ((3, 3), (1, 1))
                and part.in_channels >= MIN_CHANNELS
            ):
                setattr(parent, name, Winograd(part))
