"""ResNet-18 and -34 on one grey channel, with the parameter names of timm and torchvision.

Importing either of those takes longer than embedding a scan, so the network is spelled out here.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ctsel.networks.weights import State

GREY_MEAN, GREY_STD = 0.449, 0.226  # ImageNet's, averaged over the colours


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return residual.add_(self.downsample(x)).relu_()


class ResNet(nn.Module):
    """Grey levels of 0 to 1, (batch, 1, rows, columns), to the last layer's feature maps."""

    def __init__(self, depths: Sequence[int]) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layers = [f"layer{number + 1}" for number in range(len(depths))]
        self.width = 64
        for number, depth in enumerate(depths):
            outputs = 64 << number
            blocks = [Block(outputs if i else self.width, outputs) for i in range(depth)]
            self.add_module(self.layers[number], nn.Sequential(*blocks))
            self.width = outputs

    def forward(self, x: Tensor) -> Tensor:
        for stage in self.stages():
            x = stage(x)
        return x

    def stages(self) -> list[Callable[[Tensor], Tensor]]:
        """Each takes half the memory of the one before, or less."""
        return [self._first_stage, *(getattr(self, layer) for layer in self.layers[1:])]

    def _first_stage(self, x: Tensor) -> Tensor:
        x = (x - GREY_MEAN) / GREY_STD
        x = self.bn1(self.conv1(x.to(memory_format=torch.channels_last)))
        x = nn.functional.max_pool2d(x, 3, 2, 1).relu_()  # the same as ReLU first, on a quarter
        return self.get_submodule(self.layers[0])(x)

    def load_colour_weights(self, state: State) -> None:
        """Take a three-channel checkpoint. Summed kernels treat grey as three equal channels."""
        grey = {**state, "conv1.weight": state["conv1.weight"].sum(dim=1, keepdim=True)}
        if any(f"{layer}.{len(getattr(self, layer))}.bn1.bias" in grey for layer in self.layers):
            raise ValueError("they belong to a deeper ResNet")
        own = self.state_dict()
        self.load_state_dict({key: tensor for key, tensor in grey.items() if key in own})

    def freeze(self) -> None:
        """Fold each batch norm into the convolution before it."""
        for parent in list(self.modules()):
            children = list(parent.named_children())
            for (conv_name, conv), (norm_name, norm) in pairwise(children):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, norm_name, nn.Identity())
        self.to(memory_format=torch.channels_last)
