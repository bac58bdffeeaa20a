"""ImageNet ResNet-18."""

from pathlib import Path

import torch
from torch import Tensor, nn

from ctsel.extension.encoder import Encoder
from ctsel.networks.resnet import ResNet
from ctsel.networks.weights import hub_file, read_state

REPOSITORY, COMMIT = "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"


class MeanAndMax(nn.Module):
    """A small lesion moves the maximum of a feature map, and hardly its mean."""

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([maps.mean(dim=(2, 3)), maps.amax(dim=(2, 3))], dim=1)


def light(variant: str, weights: Path | None) -> Encoder:
    """ImageNet ResNet-18 to layer 2 at 64 px, mean-pooled."""
    return Encoder(
        nn.Sequential(_trunk(2, weights), nn.AdaptiveAvgPool2d(1), nn.Flatten()), size=64
    )


def detailed(variant: str, weights: Path | None) -> Encoder:
    """ImageNet ResNet-18 to layer 3 at 224 px, mean- and max-pooled."""
    return Encoder(nn.Sequential(_trunk(3, weights), MeanAndMax()), size=224)


def _trunk(layers: int, weights: Path | None) -> ResNet:
    trunk = ResNet([2] * layers)
    trunk.load_colour_weights(read_state(weights or hub_file(REPOSITORY, COMMIT)))
    return trunk
