"""The two networks, as torch trains them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctsel.detection.close_look import KINDS, PATCH
from ctsel.detection.cues import CUES
from ctsel.detection.unet import MAPS, SLAB

RARE = -5.0  # the log-odds that an untrained network gives a lesion


class Layer(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        """Once its normalisation is frozen, that goes into the weights and costs no time."""
        convolution, norm, _ = self
        if norm.training or not self.training:
            return super().forward(x)
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        weight = convolution.weight * gain[:, None, None, None]
        bias = norm.bias - gain * norm.running_mean
        return F.conv2d(x, weight, bias, convolution.stride, convolution.padding).relu_()


def freeze_norms(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, Layer):
            module[1].eval()


def layer(inputs: int, outputs: int, kernel: tuple[int, ...], stride: tuple[int, ...]) -> nn.Module:
    """Convolution, normalisation and ReLU."""
    padding = tuple((size - 1) // 2 for size in kernel)
    return Layer(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
        nn.BatchNorm2d(outputs, momentum=0.02),
        nn.ReLU(inplace=True),
    )


def across(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return layer(inputs, outputs, (size, size), (stride, stride))


class Along(nn.Module):
    """A convolution from slice to slice of a tall image."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.layer = layer(inputs, outputs, (size, 1), (stride, 1))

    def forward(self, x: Tensor, slices: int) -> Tensor:
        return self.layer(x.reshape(*x.shape[:2], slices, -1)).reshape(
            x.shape[0], self.layer[0].out_channels, -1, x.shape[3]
        )


def doubled(x: Tensor, slices: int | None = None) -> Tensor:
    """A tall image with twice the rows and columns; and twice the `slices`, if they are given."""
    if slices is not None:
        stack = F.interpolate(x.reshape(*x.shape[:2], slices, -1), scale_factor=(2.0, 1.0))
        x = stack.reshape(*x.shape[:2], -1, x.shape[3])
    return F.interpolate(x, scale_factor=2.0)


class Survey(nn.Module):
    """A U-Net over the whole chest.

    The slices lie one below the other in a tall image, so that every convolution is a 2-D one:
    on a CPU those run several times faster than thin 3-D ones. The detector runs its four steps
    apart; each gives tall images.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.along1, self.across1 = across(SLAB, 16, 4, 2), Along(16, 16), across(16, 16)
        self.cues = across(CUES, 16, 1)
        self.down2, self.along2, self.across2 = across(16, 24, 2, 2), Along(24, 24), across(24, 24)
        self.down3, self.along3 = across(24, 48, 2, 2), Along(48, 48, 4, 2)
        self.across3 = across(48, 48)
        self.down4, self.along4 = across(48, 64, 2, 2), Along(64, 64, 4, 2)
        self.across4, self.again4 = across(64, 64), Along(64, 64)
        self.up4, self.up3, self.again3 = across(64, 48), across(48, 24), Along(24, 24)
        self.up2, self.up1 = across(24, 16), across(16, 16, 1)
        self.head = nn.Conv2d(16, len(MAPS), 1)
        nn.init.zeros_(self.head.bias)
        self.head.bias.data[MAPS.index("centre")] = RARE
        self.head.bias.data[MAPS.index("opaque")] = RARE / 2

    def forward(self, slabs: Tensor, cues: Tensor) -> Tensor:
        """(n, SLAB, slices, rows, columns) shades to (n, MAPS, slices, rows / 2, columns / 2)."""
        near, halved = self.near(slabs, cues)
        slices = slabs.shape[2]
        middle = self.middle(_stacked(halved, slices))
        return _stacked(self.maps(near, self.far(_stacked(middle, slices))), slices)

    def near(self, slabs: Tensor, cues: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's features, which rest on the next slices alone, and the same halved."""
        slices, x, cues = slabs.shape[2], slabs.flatten(2, 3).float(), cues.flatten(3).float()
        if self.training:
            x, cues = (one.contiguous(memory_format=torch.channels_last) for one in (x, cues))
        x = self.stem(x)
        # Added in the shape that both have, which saves ONNX Runtime reordering them.
        both = self.along1.layer(x.reshape(*x.shape[:2], slices, -1)) + self.cues(cues)
        one = self.across1(both.reshape(x.shape))
        return one, self.down2(one)

    def middle(self, halved: Tensor) -> Tensor:
        return self.across2(self.along2(halved.flatten(2, 3), halved.shape[2]))

    def far(self, middle: Tensor) -> Tensor:
        """What the rest of the chest adds."""
        slices, two = middle.shape[2], middle.flatten(2, 3)
        three = self.across3(self.along3(self.down3(two), slices))
        x = self.across4(self.along4(self.down4(three), slices // 2))
        x = self.up4(self.again4(x, slices // 4))
        x = self.again3(self.up3(three + doubled(x, slices // 4)), slices // 2)
        return self.up2(two + doubled(x, slices // 2))

    def maps(self, near: Tensor, far: Tensor) -> Tensor:
        """Cell by cell."""
        return self.head(self.up1(near + doubled(far)))


def _stacked(tall: Tensor, slices: int) -> Tensor:
    return tall.reshape(*tall.shape[:2], slices, -1, tall.shape[3])


class CloseLook(nn.Module):
    """Whether a patch is centred on a lesion, of what kind, and its outline."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.along1, self.across1 = across(SLAB, 16, 4, 2), Along(16, 16), across(16, 16)
        self.down2, self.along2 = across(16, 32, 2, 2), Along(32, 32, 4, 2)
        self.across2, self.again2, self.last2 = across(32, 32), Along(32, 32), across(32, 32)
        self.down3, self.along3 = across(32, 64, 2, 2), Along(64, 64, 2, 2)
        self.across3 = across(64, 64)
        self.summary = nn.Sequential(nn.Linear(64 * 18, 64, bias=False), nn.BatchNorm1d(64))
        self.scale = nn.Linear(1, 64)
        self.head = nn.Linear(64, 1 + len(KINDS))
        self.up, self.mix = across(32, 16, 1), across(16, 16, 1)
        self.outline = nn.Conv2d(16, 8, 1)  # for the 2×2×2 voxels of each cell

    def forward(self, patches: Tensor, zooms: Tensor) -> tuple[Tensor, Tensor]:
        """Log-odds of a lesion and of each kind; and of each voxel being in it."""
        slices, rows, columns = (size // 2 for size in PATCH)
        padded = torch.cat([patches[:, :1], patches, patches[:, -1:]], dim=1)
        slabs = [padded[:, first : first + 2 * slices : 2] for first in range(SLAB)]
        x = torch.stack(slabs, dim=1).flatten(2, 3).float() / 64
        if self.training:
            x = x.contiguous(memory_format=torch.channels_last)
        one = self.across1(self.along1(self.stem(x), slices))
        two = self.across2(self.along2(self.down2(one), slices))
        two = two + self.last2(self.again2(two, slices // 2))
        three = self.across3(self.along3(self.down3(two), slices // 2))
        summary = self.summary(three.flatten(1)) + self.scale(zooms.log()[:, None])
        x = self.outline(self.mix(one + doubled(self.up(two), slices // 2)))
        x = x.reshape(-1, 2, 2, 2, slices, rows, columns).permute(0, 4, 1, 5, 2, 6, 3)
        return self.head(summary.relu()), x.reshape(-1, *PATCH)
