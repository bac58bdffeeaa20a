"""Compression as a step of a MONAI `Compose`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctsel.errors import UsageError
from ctsel.networks.devices import resolve_device
from ctsel.pipeline.compress import compress
from ctsel.pipeline.recipe import DEFAULT_M, DEFAULT_METHOD
from ctsel.scans.discovery.search import read
from ctsel.scans.formats.array import from_array
from ctsel.scans.formats.volumes.nifti import LPS_TO_RAS
from ctsel.scans.geometry import Orientation, even_positions
from ctsel.scans.hounsfield import looks_hounsfield, rescale
from ctsel.scans.scan import Scan


class Compress:
    """Takes a scan's path, an image in Hounsfield units, or a dictionary with either under `key`.

    Gives a MetaTensor, (1, columns, rows, m), with its axes towards the patient's left, back and
    feet. Other arguments are those of `ctsel.compress`.
    """

    def __init__(
        self,
        method: Any = DEFAULT_METHOD,
        m: int = DEFAULT_M,
        *,
        key: str = "image",
        **arguments: Any,
    ) -> None:
        self.method, self.m, self.key, self.arguments = method, m, key, arguments

    def __call__(self, data: Any) -> Any:
        from monai.data import MetaTensor

        if isinstance(data, Mapping):
            return {**data, self.key: self(data[self.key])}
        scan = read(data) if isinstance(data, str | Path) else _scan_of(data)
        # Resolved at each call: a DataLoader's worker inherits the encoders that its parent loaded.
        device = resolve_device(self.arguments.get("device", "auto")).type
        arguments: dict[str, Any] = self.arguments | {"device": device}
        compressed = compress(scan, self.method, self.m, **arguments)
        image = torch.from_numpy(compressed.pixels().astype(np.float32)).permute(2, 1, 0)[None]
        affine = np.eye(4) if compressed.affine is None else LPS_TO_RAS @ compressed.affine
        meta = {"places": torch.tensor(compressed.places), "original_channel_dim": 0}
        return MetaTensor(image, affine=torch.from_numpy(affine), meta=meta)


def _scan_of(image: Any) -> Scan:
    if not hasattr(image, "affine") or image.shape[:-3] not in ((), (1,)) or image.ndim < 3:
        raise UsageError(
            "Compress takes a path, or a one-channel volume from LoadImage, "
            "which knows its orientation."
        )
    values, affine = (
        image.detach().cpu().numpy().reshape(image.shape[-3:]),
        image.affine.cpu().numpy(),
    )
    stored = affine if image.meta.get("space") == "LPS" else LPS_TO_RAS @ affine
    orientation = Orientation.of(stored, values.shape)
    pixels, lps = np.empty(orientation.shape, np.int16), orientation.affine(stored)
    rescale(orientation.turned(values), 1, 0, pixels)
    if not looks_hounsfield(pixels):
        raise UsageError("Compress needs Hounsfield units. Put it before any scaling of intensity.")
    return replace(from_array(pixels), affine=lps, positions_mm=even_positions(lps, len(pixels)))
