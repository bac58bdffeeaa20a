"""A compressed scan in each output format. A writer is given a path without an extension."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ctsel.pipeline.compressed import Compressed
from ctsel.scans.discovery.walk import OUTPUT_MARKER
from ctsel.scans.formats.volumes.nifti import write_nifti
from ctsel.scans.imaging import lung_window

UNEVEN_NOTE = "ctsel: uneven slices, not in scanner coordinates; true positions in JSON"
SAME_PLACE_MM = 0.05


def marked_folder(path: Path) -> Path:
    """A folder that discovery will not take for scans."""
    path.mkdir(exist_ok=True)
    (path / OUTPUT_MARKER).touch()
    return path


def _nifti(compressed: Compressed, stem: Path) -> Path:
    z_mm = compressed.positions_mm
    even = z_mm is not None and np.allclose(
        z_mm, np.linspace(z_mm[0], z_mm[-1], len(z_mm)), rtol=0, atol=SAME_PLACE_MM
    )
    if z_mm is None:
        note = (
            "ctsel: 8-bit windowed slices; no geometry"
            if compressed.scan.windowed
            else "ctsel: no geometry"
        )
    else:
        note = "ctsel: evenly spaced slices" if even else UNEVEN_NOTE
    path = Path(f"{stem}.nii")
    write_nifti(path, compressed.pixels(), compressed.affine, note, placed=even)
    return path


def _npy(compressed: Compressed, stem: Path) -> Path:
    pixels = np.ascontiguousarray(compressed.pixels())
    with (path := Path(f"{stem}.npy")).open("wb") as file:  # np.save hides that a disk is full
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(pixels))
        file.write(pixels.data)
    return path


def _png(compressed: Compressed, stem: Path) -> Path:
    from PIL import Image

    folder = marked_folder(stem)
    for number, image in zip(
        compressed.indices or range(len(compressed)), lung_window(compressed.pixels()), strict=True
    ):
        Image.fromarray(image).save(folder / f"{number:04}.png", compress_level=1)
    return folder


def _dicom(compressed: Compressed, stem: Path) -> Path:
    from ctsel.exports.key_images import write_key_images

    write_key_images(compressed, folder := marked_folder(stem))
    return folder


WRITERS: dict[str, Callable[[Compressed, Path], Path]] = {
    "nifti": _nifti,
    "npy": _npy,
    "png": _png,
    "dicom": _dicom,
}
