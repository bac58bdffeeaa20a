"""A compressed scan in each output format. A writer is given a path without an extension."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ctsel.pipeline.compressed import Compressed
from ctsel.scans.discovery.walk import OUTPUT_MARKER
from ctsel.scans.formats.volumes.nifti import write_nifti
from ctsel.scans.imaging import lung_window

PLACED = "ctsel: evenly spaced slices, in scanner coordinates"
NOT_PLACED = "ctsel: uneven or tilted, not in scanner coordinates; true positions in JSON"
NO_GEOMETRY = "ctsel: no geometry"
SAME_PLACE_MM = 0.05


def marked_folder(path: Path) -> Path:
    """A folder that discovery will not take for scans, unless a user has files in it already."""
    path.mkdir(exist_ok=True)
    if not any(path.iterdir()):
        (path / OUTPUT_MARKER).touch()
    return path


def _fits_a_grid(compressed: Compressed) -> bool:
    """Whether the slices are evenly spaced and not sheared: ITK opens no sheared NIfTI."""
    z_mm, affine = compressed.positions_mm, compressed.affine
    if z_mm is None or affine is None:
        return False
    uneven_mm = np.abs(z_mm - np.linspace(z_mm[0], z_mm[-1], len(z_mm))).max()
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(uneven_mm < SAME_PLACE_MM and np.allclose(axes.T @ axes, np.eye(3), atol=1e-4))


def _nifti(compressed: Compressed, stem: Path) -> Path:
    affine, placed = compressed.affine, _fits_a_grid(compressed)
    note = NO_GEOMETRY if affine is None else PLACED if placed else NOT_PLACED
    write_nifti(path := Path(f"{stem}.nii"), compressed.pixels(), affine, note, placed=placed)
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
    from ctsel.exports.dicom.key_images import write_key_images

    write_key_images(compressed, folder := marked_folder(stem))
    return folder


WRITERS: dict[str, Callable[[Compressed, Path], Path]] = {
    "nifti": _nifti,
    "npy": _npy,
    "png": _png,
    "dicom": _dicom,
}
