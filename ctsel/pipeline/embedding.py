"""Running an encoder, on the host."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctsel.errors import PluginError
from ctsel.extension.encoder import Encoder
from ctsel.pipeline import host
from ctsel.pipeline.recipe import EncoderChoice
from ctsel.scans.scan import Pixels

BATCH_PIXELS = {"cpu": 32 * 64**2, "cuda": 64 * 224**2, "mps": 32 * 224**2}


class Description(NamedTuple):
    size: int
    bicubic: bool
    weights_hash: str
    device: str


@host.on_host
def device_name(device: str) -> str:
    from ctsel.networks.devices import resolve_device

    return resolve_device(device).type


@host.on_host
def describe(choice: EncoderChoice, device: str) -> Description:
    with host.loading:
        return _load(choice, device_name(device))[1]


@host.on_host
def embed(choice: EncoderChoice, device: str, squares: Pixels) -> NDArray[np.float32]:
    """Features, (n, d), of 8-bit squares, (n, size, size)."""
    import torch

    from ctsel.networks.devices import inferring, upload

    with host.loading:
        encoder, description = _load(choice, device_name(device))
    where = torch.device(description.device)
    mean, std = (torch.tensor(v, device=where).view(-1, 1, 1) for v in (encoder.mean, encoder.std))
    batch = max(2, BATCH_PIXELS[where.type] // encoder.size**2)
    with inferring(where):
        slices = upload(torch.from_numpy(squares), where)[:, None]
        parts = [encoder.module((part / 255 - mean) / std) for part in slices.split(batch)]
        features = torch.cat(parts).float().cpu().numpy()
    if features.ndim != 2 or len(features) != len(squares) or not np.isfinite(features).all():
        raise PluginError(f"{choice.plugin} must give one row of finite features for each slice.")
    return features


# By the resolved device, since `auto` is another in a forked worker than in its parent.
@lru_cache(maxsize=2)  # a compressor's and a classifier's
def _load(choice: EncoderChoice, device: str) -> tuple[Encoder, Description]:
    from ctsel.networks.devices import explaining_memory, for_inference, resolve_device
    from ctsel.networks.weights import loading, state_hash

    where, build = resolve_device(device), choice.plugin.function
    with loading(f"the encoder {choice.name}"):
        encoder = build(choice.name.partition(":")[2], choice.weights)
    if not isinstance(encoder, Encoder):
        raise PluginError(f"{choice.plugin} must return a ctsel.Encoder.")
    weights_hash = state_hash(encoder.module.state_dict())
    with explaining_memory("Free some"):
        for_inference(encoder.module, where)
    return encoder, Description(encoder.size, encoder.bicubic, weights_hash, where.type)
