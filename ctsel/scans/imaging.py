"""Windowing and resizing, for every part of ctsel that shows slices to a person or a network."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ctsel.scans.scan import Pixels

LUNG_LEVEL_HU = -600
LUNG_WIDTH_HU = 1500
BLACK_HU = LUNG_LEVEL_HU - LUNG_WIDTH_HU // 2
GREY_PER_HU = 255 / LUNG_WIDTH_HU


def lung_window(pixels: Pixels) -> Pixels:
    """8-bit grey levels in the lung window. Pixels that are 8-bit already stay as they are."""
    if pixels.dtype == np.uint8:
        return pixels
    rows = np.maximum(pixels, BLACK_HU).reshape(-1, pixels.shape[-1])
    grey = cv2.convertScaleAbs(rows, alpha=GREY_PER_HU, beta=-BLACK_HU * GREY_PER_HU)
    return grey.reshape(pixels.shape)


def hounsfield(pixels: Pixels) -> Pixels:
    """Hounsfield units. For grey levels they are a guess: the lung window, undone."""
    if pixels.dtype != np.uint8:
        return pixels
    return looked_up(pixels, np.rint(np.arange(256) / GREY_PER_HU + BLACK_HU).astype(np.int16))


def looked_up(grey: Pixels, table: Pixels) -> Pixels:
    """`table[grey]`, several times as fast."""
    return cv2.LUT(grey.reshape(-1, grey.shape[-1]), table).reshape(grey.shape)


def resize(pixels: Pixels, rows: int, columns: int) -> Pixels:
    """Each slice at a new size, without aliasing."""
    resized = np.empty((len(pixels), rows, columns), pixels.dtype)
    for image, target in zip(pixels, resized, strict=True):
        cv2.resize(halved(image, rows, columns), (columns, rows), target)
    return resized


def halved(image: Pixels, rows: int, columns: int) -> Pixels:
    """One slice, halved as often as leaves it at least this large."""
    # Averaging 2×2 blocks is many times faster than OpenCV's general area filter.
    while image.shape[0] >= 2 * rows and image.shape[1] >= 2 * columns:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, half, interpolation=cv2.INTER_AREA)
    return image


def squares(pixels: Pixels, size: int, *, aspect: float = 1.0, bicubic: bool = False) -> Pixels:
    """Lung-windowed slices, centred on black squares. `aspect` is a pixel's height over width."""
    height, width = pixels.shape[1] * aspect, pixels.shape[2]
    scale = size / max(height, width)
    rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
    top, left = (size - rows) // 2, (size - columns) // 2
    padded = np.zeros((len(pixels), size, size), np.uint8)
    if bicubic:
        from PIL import Image

        images = map(Image.fromarray, lung_window(pixels))
        grey = np.array(
            [image.resize((columns, rows), Image.Resampling.BICUBIC) for image in images]
        )
    else:
        grey = lung_window(resize(pixels, rows, columns))
    padded[:, top : top + rows, left : left + columns] = grey
    return padded


def longest(points: NDArray[Any]) -> float:
    """The greatest distance between any two points in a plane."""
    hull = cv2.convexHull(points.astype(np.float32))[:, 0]
    return float(np.linalg.norm(hull[:, None] - hull, axis=2).max())
