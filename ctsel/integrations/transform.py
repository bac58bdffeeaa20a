"""Compression as a step of a MONAI `Compose`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nibabel import orientations

from ctsel.errors import UsageError
from ctsel.pipeline.compress import compress
from ctsel.pipeline.recipe import DEFAULT_M, DEFAULT_METHOD
from ctsel.scans.discovery import read
from ctsel.scans.memory import from_array
from ctsel.scans.nifti_writer import LPS_TO_RAS
from ctsel.scans.scan import Scan

AIR_HU = -500  # every chest has something darker


class Compress:
    """Takes a scan's path, or an image in Hounsfield units from MONAI's `LoadImage`, or a dictionary
    with either under `key`. Gives a MetaTensor, (1, columns, rows, m), with its axes towards the
    patient's left, back and feet. Other arguments are those of `ctsel.compress`."""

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
        compressed = compress(scan, self.method, self.m, **self.arguments)
        image = torch.from_numpy(compressed.pixels().astype(np.float32)).permute(2, 1, 0)[None]
        affine = np.eye(4) if compressed.affine is None else LPS_TO_RAS @ compressed.affine
        meta = {"places": torch.tensor(compressed.places), "original_channel_dim": 0}
        return MetaTensor(image, affine=torch.from_numpy(affine), meta=meta)


def _scan_of(image: Any) -> Scan:
    if not hasattr(image, "affine") or image.shape[:-3] not in ((), (1,)) or image.ndim < 3:
        raise UsageError(
            "Compress takes a path, or a one-channel volume from LoadImage, which knows its orientation."
        )
    values, affine = (
        image.detach().cpu().numpy().reshape(image.shape[-3:]),
        image.affine.cpu().numpy(),
    )
    if values.min() > AIR_HU:
        raise UsageError("Compress needs Hounsfield units. Put it before any scaling of intensity.")
    if image.meta.get("space") == "LPS":
        affine = LPS_TO_RAS @ affine
    turn = orientations.ornt_transform(
        orientations.io_orientation(affine), orientations.axcodes2ornt("LPI")
    )
    pixels = (
        np.rint(orientations.apply_orientation(values, turn).T)
        .clip(-32768, 32767)
        .astype(np.int16, order="C")
    )
    lps = LPS_TO_RAS @ affine @ orientations.inv_ornt_aff(turn, values.shape)
    return replace(
        from_array(pixels), affine=lps, positions_mm=lps[2, 3] + lps[2, 2] * np.arange(len(pixels))
    )
