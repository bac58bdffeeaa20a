"""Kept slices, and where they lie in the chest."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ctsel.extension.compressor import Mark
from ctsel.pipeline.compressed import Compressed
from ctsel.scans.imaging import lung_window, squares
from ctsel.scans.lungs import Lungs
from ctsel.scans.scan import Pixels

ACCENT, RANGE_COLOUR, INK = "#ffb000", "#4cc9f0", "#f2f2f2"
MAX_TILES = 64
TILE_PIXELS = 256
CAPTION_PIXELS, TITLE_PIXELS = 38, 34
CORONAL_SLAB = 2  # coarse rows on each side


def shown(count: int, most: int) -> list[int]:
    """Which of `count` slices to draw, evenly thinned to at most `most`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def tiles(
    pixels: Pixels, marks: Sequence[Mark | None], size: int, aspect: float
) -> list[Image.Image]:
    """Each slice as a square, with its mark."""
    height, width = pixels.shape[1] * aspect, pixels.shape[2]
    scale = size / max(height, width)
    images = [Image.fromarray(grey).convert("RGB") for grey in squares(pixels, size, aspect=aspect)]
    for image, mark in zip(images, marks, strict=True):
        if mark:
            x = size / 2 + (mark.column + 0.5 - width / 2) * scale
            y = size / 2 + ((mark.row + 0.5) * aspect - height / 2) * scale
            radius = 1.3 * abs(mark.radius) * scale + size / 50  # clear of what it points at
            ImageDraw.Draw(image).circle((x, y), radius, outline=ACCENT, width=1 + size // 200)
    return images


def coronal(lungs: Lungs, places: Sequence[float], span: range, size: int) -> Image.Image:
    """The lungs from the front, with a line at each place and a bar for the range."""
    volume, (step_mm, _, column_mm) = lungs.volume, lungs.spacing_mm
    row = int(lungs.mask.sum(axis=(0, 2)).argmax()) if lungs.found else volume.shape[1] // 2
    plane = volume[:, max(row - CORONAL_SLAB, 0) : row + CORONAL_SLAB + 1].mean(axis=1)
    extent = np.array([plane.shape[1] * column_mm, len(plane) * step_mm])
    width, height = np.maximum(extent * size / extent.max(), 1).astype(int).tolist()
    grey = Image.fromarray(lung_window(plane.astype(np.int16)))
    view = grey.resize((width, height), Image.Resampling.BICUBIC).convert("RGB")
    draw, slice_height = ImageDraw.Draw(view), height / len(plane)
    for place in places:
        y = (place + 0.5) * slice_height
        draw.line([(0, y), (width if len(places) <= MAX_TILES else width / 30, y)], fill=ACCENT)
    ends = [(width - 2, end * slice_height) for end in (span.start, span.stop)]
    draw.line(ends, fill=RANGE_COLOUR, width=4)
    return view


def contact_sheet(compressed: Compressed, lungs: Lungs, aspect: float, title: str) -> Image.Image:
    chosen, indices = shown(len(compressed), MAX_TILES), compressed.indices
    pixels = (
        compressed.scan.pixels([indices[i] for i in chosen])
        if indices
        else compressed.pixels()[chosen]
    )
    marks = [compressed.marks[i] if compressed.marks else None for i in chosen]
    columns = min(len(chosen), 4 if len(chosen) <= 16 else 8)
    cell, left = TILE_PIXELS + CAPTION_PIXELS, 2 * TILE_PIXELS
    view = coronal(lungs, compressed.places, compressed.span, left - 16)
    height = max(-(-len(chosen) // columns) * cell, view.height + CAPTION_PIXELS)
    sheet = Image.new("RGB", (left + columns * TILE_PIXELS, TITLE_PIXELS + height))
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    draw.text((8, 8), title.encode(errors="replace").decode(), INK, ImageFont.load_default(17))
    sheet.paste(view, (8, TITLE_PIXELS))
    legend = (
        "Lines: kept slices. Blue bar: "
        "the range they were chosen from.\nA kept slice is not a diagnosis."
    )
    draw.text((8, TITLE_PIXELS + view.height + 3), legend, INK, font, spacing=2)
    for number, (i, tile) in enumerate(
        zip(chosen, tiles(pixels, marks, TILE_PIXELS, aspect), strict=True)
    ):
        x, y = left + number % columns * TILE_PIXELS, TITLE_PIXELS + number // columns * cell
        sheet.paste(tile, (x, y))
        where = f", z = {compressed.positions_mm[i]:.1f} mm" if compressed.positions_mm else ""
        draw.text(
            (x + 4, y + TILE_PIXELS + 2),
            f"slice {round(compressed.places[i], 1):g}{where}",
            INK,
            font,
        )
        if compressed.reasons:
            draw.text((x + 4, y + TILE_PIXELS + 18), compressed.reasons[i][:36], ACCENT, font)
    return sheet


def strip(images: Sequence[Image.Image], size: int) -> Image.Image:
    """Side by side, each centred on a square."""
    joined = Image.new("RGB", (size * len(images), size))
    for number, image in enumerate(images):
        joined.paste(image, (number * size + (size - image.width) // 2, (size - image.height) // 2))
    return joined
