"""What ctsel is compared with: each job as the libraries' own docs would have it written."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

BATCH_SLICES = {"cpu": 16, "cuda": 256}
RETINANET_VOXEL_MM3 = 0.703125 * 0.703125 * 1.25
RETINANET_PATCH = (160, 160, 80)


def read_sitk(path: Path) -> Any:
    import SimpleITK as sitk

    if not path.is_dir():
        return sitk.GetArrayFromImage(sitk.ReadImage(path))
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(sorted(map(str, path.glob("*.png"))) or reader.GetGDCMSeriesFileNames(path))
    return sitk.GetArrayFromImage(reader.Execute())


def read_monai(path: Path) -> Any:
    from monai.transforms import LoadImage

    return LoadImage(image_only=True, dtype=None)(path)


def read_nibabel(path: Path) -> Any:
    import nibabel

    return np.asanyarray(nibabel.Nifti1Image.from_filename(path).dataobj)


def read_pillow(path: Path) -> Any:
    from PIL import Image

    return np.stack([np.asarray(Image.open(file)) for file in sorted(path.glob("*.png"))])


def even_slices(path: Path, m: int = 16) -> Any:
    volume = read_sitk(path)
    return volume[np.linspace(0, len(volume) - 1, m).astype(int)]


def zoom(path: Path, m: int = 16) -> Any:
    from scipy import ndimage

    volume = read_sitk(path)
    return ndimage.zoom(volume, (m / len(volume), 1, 1), order=3, mode="mirror")


def as_images(hounsfield: Any, device: str) -> Tensor:
    """Lung-windowed, 224 px, in three equal channels."""
    slices = torch.from_numpy(hounsfield).to(device).float()[:, None]
    grey = nn.functional.interpolate((slices + 1350) / 1500, 224, mode="bilinear").clamp(0, 1)
    return ((grey - 0.449) / 0.226).expand(-1, 3, -1, -1)


@torch.inference_mode()
def css(path: Path, device: str, m: int = 16) -> Any:
    """Swin-T on every slice, then K-Means. CSS's last step is left out, in the peer's favour."""
    from sklearn.cluster import KMeans

    volume, batch = read_sitk(path), BATCH_SLICES[device]
    parts = [
        _swin(device)(as_images(volume[i : i + batch], device))
        for i in range(0, len(volume), batch)
    ]
    features = nn.functional.normalize(torch.cat(parts)).cpu().numpy()
    return KMeans(m, init="random", n_init=1).fit_transform(features).argmin(axis=0)


class PlainClassifier(nn.Module):
    """The paper's network from torchvision's ResNet-34, in fp32. Its weights do not matter here."""

    def __init__(self) -> None:
        from torchvision.models import resnet34

        super().__init__()
        self.resnet = nn.Sequential(resnet34(num_classes=512), nn.ReLU(), nn.Linear(512, 384))
        layer = nn.TransformerEncoderLayer(384, 6, 1536, batch_first=True, norm_first=True)
        self.transformer = nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)
        self.head = nn.Linear(384, 2)

    def forward(self, scans: Tensor) -> Tensor:
        slices = scans.flatten(0, 1)
        batches = [slices] if self.training else slices.split(BATCH_SLICES[slices.device.type])
        tokens = torch.cat([self.resnet(batch) for batch in batches]).unflatten(0, scans.shape[:2])
        return self.head(self.transformer(tokens).mean(dim=1))


@torch.inference_mode()
def classify(images: Tensor) -> float:
    return _classifier(images.device.type)(images[None]).softmax(dim=1)[0, 1].item()


def probability(path: Path, device: str) -> float:
    return classify(as_images(read_sitk(path), device))


@torch.inference_mode()
def retinanet_patch(device: str) -> float:
    """One patch through the network of MONAI's lung_nodule_ct_detection bundle."""
    return (
        _retinanet(device)(torch.rand(1, 1, *RETINANET_PATCH, device=device))["classification"][0]
        .sum()
        .item()
    )


def retinanet_patches(volume_mm3: float) -> float:
    """How many fill a scan at the bundle's spacing; without overlap, in the peer's favour."""
    return volume_mm3 / RETINANET_VOXEL_MM3 / math.prod(RETINANET_PATCH)


def train_epoch(
    network: nn.Module, optimiser: torch.optim.Optimizer, loader: Any, device: str
) -> float:
    total = 0.0
    for scans, labels in loader:
        loss = nn.functional.cross_entropy(network(scans.to(device)), labels.to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        total += loss.item()
    return total


@cache
def _swin(device: str) -> nn.Module:
    import timm

    return timm.create_model("swin_tiny_patch4_window7_224", num_classes=0).eval().to(device)


@cache
def _retinanet(device: str) -> nn.Module:
    from monai.apps.detection.networks import retinanet_network as retina
    from monai.networks.nets import resnet50

    backbone = resnet50(n_input_channels=1, conv1_t_stride=(2, 2, 1), conv1_t_size=7)
    features = retina.resnet_fpn_feature_extractor(backbone, 3, returned_layers=(1, 2))
    return retina.RetinaNet(3, 1, 3, features).eval().to(device)


@cache
def _classifier(device: str) -> nn.Module:
    return PlainClassifier().eval().to(device)
