"""The image towers of open_clip models."""

from pathlib import Path

import open_clip
from open_clip.timm_model import TimmModel

from ctsel.errors import UsageError
from ctsel.extension.encoder import Encoder
from ctsel.networks.weights import below, hub_file, read_state

BIOMEDCLIP = "microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224"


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
    pretrained = str(weights) if weights else tag or None
    tower = open_clip.create_model(name, pretrained, require_pretrained=True).visual
    config = tower.preprocess_cfg
    size = config["size"] if isinstance(config["size"], int) else config["size"][0]
    return Encoder(tower, size, tuple(config["mean"]), tuple(config["std"]), bicubic=True)


def biomedclip(variant: str, weights: Path | None) -> Encoder:
    """BiomedCLIP's ViT-B/16."""
    # Built alone, since open_clip would fetch a language model for the text tower.
    state = read_state(weights or hub_file(BIOMEDCLIP, "open_clip_pytorch_model.bin"))
    tower = TimmModel("vit_base_patch16_224", embed_dim=512, pool="", proj="linear")
    tower.load_state_dict(below("visual.", state))
    mean, std = open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD
    return Encoder(tower, 224, mean, std, bicubic=True)
