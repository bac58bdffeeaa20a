"""Any model of the timm library."""

from pathlib import Path

import timm

from ctsel.errors import UsageError
from ctsel.extension.encoder import Encoder


def timm_model(variant: str, weights: Path | None) -> Encoder:
    """Any pretrained timm model, as timm:NAME."""
    if not variant:
        raise UsageError("Name the model too, as in --encoder timm:resnet50.a1_in1k.")
    overlay = {"file": str(weights), "custom_load": False} if weights else None
    module = timm.create_model(
        variant, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0
    )
    config = timm.data.resolve_model_data_config(module)
    bicubic = config["interpolation"] == "bicubic"
    return Encoder(module, config["input_size"][-1], config["mean"], config["std"], bicubic)
