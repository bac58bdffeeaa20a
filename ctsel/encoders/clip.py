"""The image towers of open_clip models."""

from pathlib import Path
from typing import Any, NamedTuple

import open_clip
import torch
from open_clip.timm_model import TimmModel
from open_clip.transformer import QuickGELU
from torch import Tensor, nn

from ctsel.errors import UsageError
from ctsel.extension.encoder import Encoder
from ctsel.networks.weights import below, hub_file, read_state

BIOMEDCLIP = "microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224"
BIOMEDCLIP_COMMIT = "9f341de24bfb00180f1b847274256e9b65a3a32e"


class Training(NamedTuple):
    """What weights were trained with, and neither their file nor their architecture tells."""

    quick_gelu: bool = False
    mean: tuple[float, ...] = open_clip.OPENAI_DATASET_MEAN
    std: tuple[float, ...] = open_clip.OPENAI_DATASET_STD


class ImageSide(nn.Module):
    """For CoCa and its like, whose towers give tokens too."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.encode_image(images, normalize=False)


def open_clip_model(variant: str, weights: Path | None) -> Encoder:
    """Any open_clip model, as open_clip:NAME/PRETRAINED or open_clip:hf-hub:REPOSITORY."""
    name, _, tag = (variant, "", "") if ":" in variant else variant.partition("/")
    if not name or not (tag or weights or ":" in name):
        raise UsageError(
            "Name the model and its weights, as in --encoder open_clip:ViT-B-32/openai, "
            "or add --weights FILE."
        )
    if weights and ":" in name:  # open_clip would ignore the file
        raise UsageError("With --weights, name the architecture, as in open_clip:ViT-B-32.")
    training = _training(name, tag)
    model = open_clip.create_model(
        name,
        str(weights) if weights else tag or None,
        force_quick_gelu=training.quick_gelu,
        force_preprocess_cfg={"mean": training.mean, "std": training.std} if weights else None,
        require_pretrained=True,
    )
    tower, config = model.visual, model.visual.preprocess_cfg
    mean, std = tuple(config["mean"]), tuple(config["std"])
    # Models check their encoder by a hash of its state, which must tell when the same weights
    # give other features than open_clip's plain loading does.
    if (weights and (mean, std) != Training()[1:]) or _gained_quick_gelu(name, training, tower):
        tower.register_buffer("as_trained", torch.tensor([training.quick_gelu, *mean, *std]))
    size = config["size"] if isinstance(config["size"], int) else config["size"][0]
    module = ImageSide(model) if getattr(tower, "output_tokens", False) else tower
    return Encoder(module, size, mean, std, bicubic=True)


def _training(name: str, tag: str) -> Training:
    """The tag's. Without one, what all of the architecture's published weights share, if any."""
    known = open_clip.list_pretrained_tags_by_model(name)
    if tag and not open_clip.get_pretrained_cfg(name, tag):
        raise UsageError(
            f"open_clip has no weights {tag!r} for {name}. Its tags: {', '.join(known) or 'none'}."
        )
    configs = [open_clip.get_pretrained_cfg(name, one) for one in ([tag] if tag else known)]
    found = {
        Training(config.get("quick_gelu", False), tuple(config["mean"]), tuple(config["std"]))
        for config in configs
    }
    return found.pop() if len(found) == 1 else Training()


def _gained_quick_gelu(name: str, training: Training, tower: nn.Module) -> bool:
    forced = training.quick_gelu and not open_clip.get_model_config(name).get("quick_gelu")
    return forced and any(isinstance(part, QuickGELU) for part in tower.modules())


def biomedclip(variant: str, weights: Path | None) -> Encoder:
    """BiomedCLIP's ViT-B/16."""
    # Built alone, since open_clip would fetch a language model for the text tower.
    state = read_state(
        weights or hub_file(BIOMEDCLIP, BIOMEDCLIP_COMMIT, "open_clip_pytorch_model.bin")
    )
    tower = TimmModel("vit_base_patch16_224", embed_dim=512, pool="", proj="linear")
    tower.load_state_dict(below("visual.", state))
    mean, std = open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD
    return Encoder(tower, 224, mean, std, bicubic=True)
