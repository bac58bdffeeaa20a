"""MedCLIP-ViT, the paper's encoder, with its checkpoint mapped onto timm's Swin-T."""

import io
import re
import zipfile
from pathlib import Path

import platformdirs
import timm
import torch
from torch import Tensor, nn

from ctsel.extension.encoder import Encoder
from ctsel.files import replacing
from ctsel.networks.weights import State, below, read_state

URL = "https://storage.googleapis.com/pytrial/medclip-vit-pretrained.zip"
MEAN, STD = 0.5862785803, 0.2795008897

RENAMES = {
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.norm": "patch_embed.norm",
    r"^encoder\.": "",
    r"^layernorm": "norm",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.self": "attn",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
}


def medclip(variant: str, weights: Path | None) -> Encoder:
    """MedCLIP-ViT (Swin-T), as in the paper."""
    state = _read(weights or _download())
    swin = timm.create_model("swin_tiny_patch4_window7_224", num_classes=0)
    swin.load_state_dict(timm_keys(below("vision_model.model.", state)))
    projection = nn.Linear(768, 512, bias=False)
    projection.load_state_dict(below("vision_model.projection_head.", state))
    return Encoder(nn.Sequential(swin, projection), 224, (MEAN,) * 3, (STD,) * 3, bicubic=True)


def timm_keys(state: State) -> dict[str, Tensor]:
    """A `transformers` Swin checkpoint under timm's names."""
    mapped = {}
    for key, tensor in state.items():
        for pattern, replacement in RENAMES.items():
            key = re.sub(pattern, replacement, key)
        # timm merges patches at the start of the next stage, not at the end of this one.
        key = re.sub(r"(\d)\.downsample", lambda stage: f"{int(stage[1]) + 1}.downsample", key)
        if not key.endswith("relative_position_index"):
            mapped[key] = tensor
    for query in [key for key in mapped if ".query." in key]:
        parts = [mapped.pop(query.replace("query", part)) for part in ("query", "key", "value")]
        mapped[query.replace("query", "qkv")] = torch.cat(parts)
    return mapped


def _read(path: Path) -> State:
    if path.suffix != ".zip":
        return read_state(path)
    with zipfile.ZipFile(path) as archive:  # torch seeks, and each seek back would inflate it anew
        content = io.BytesIO(archive.read("pytorch_model.bin"))
    return torch.load(content, map_location="cpu", weights_only=True)


def _download() -> Path:
    path = platformdirs.user_data_path("ctsel") / Path(URL).name
    if not path.exists():
        with replacing(path) as partial:
            torch.hub.download_url_to_file(URL, str(partial))
    return path
