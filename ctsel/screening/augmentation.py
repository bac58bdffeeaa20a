"""Small random changes of pose and contrast, the same for all slices of a scan."""

import torch
from torch import Tensor
from torch.nn import functional

MAX_TURN = 0.17  # radians: 10°
MAX_ZOOM = 0.1
MAX_SHIFT = 0.1  # of half the side
MAX_CONTRAST = 0.1


def augmented(slices: Tensor) -> Tensor:
    """For (scans, slices, 1, size, size) of 0 to 1."""
    images = slices[:, :, 0]  # a scan's slices as channels, so that one grid moves them all
    turn, zoom, right, down, flip, contrast = (
        torch.rand(6, len(images), device=images.device) * 2 - 1
    )
    cos, sin = ((1 + MAX_ZOOM * zoom) * part(MAX_TURN * turn) for part in (torch.cos, torch.sin))
    side = torch.where(flip < 0, -1.0, 1.0)
    matrix = torch.stack(
        [cos * side, -sin, MAX_SHIFT * right, sin * side, cos, MAX_SHIFT * down], dim=1
    )
    grid = functional.affine_grid(matrix.view(-1, 2, 3), list(images.shape), align_corners=False)
    moved = functional.grid_sample(images, grid, align_corners=False)
    return moved.mul_(1 + MAX_CONTRAST * contrast.view(-1, 1, 1, 1))[:, :, None]
