"""The contact sheet: a scan's pictures on one image."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from ctsel.pipeline.compressed import Compressed
from ctsel.reports.drawing import ACCENT, INK, PAPER, Painter, font, side_by_side
from ctsel.reports.pictures import Evidence, Picture, Room, pictures_of
from ctsel.scans.imaging import lung_window
from ctsel.scans.lungs import Lungs

WIDTH, GAP, MAX_LINES = 1640, 10, 3
TITLE_FONT, HEADING_FONT, CAPTION_FONT = 20, 17, 14
RANGE_COLOUR, FAINT = "#4cc9f0", "#a0a8b4"
FEW = Room(findings=6, finding_pixels=256, slices=16, slice_pixels=208)
MANY = FEW._replace(slices=64, slice_pixels=144)
CORONAL_SLAB = 2  # coarse rows on each side
WARNING = "Research software. Neither a finding nor a kept slice is a diagnosis."


def contact_sheet(
    compressed: Compressed, evidence: Evidence, lungs: Lungs, title: str
) -> Image.Image:
    room = FEW if len(compressed) <= FEW.slices else MANY
    pictures = pictures_of(compressed.scan, evidence, room, compressed.resampled)
    front = _coronal(compressed, lungs, room.slice_pixels)
    sections = {
        "Findings, the strongest first": pictures.findings,
        "Where most lung is opaque": pictures.worst,
        "Kept slices": [Picture(front, "lines: kept slices", "blue: their range"), *pictures.kept],
    }
    bands = [_text(title, TITLE_FONT, INK)]
    for heading, section in sections.items():
        if section:
            bands += [_text(heading, HEADING_FONT, FAINT), *_rows(section)]
    bands += [_text(note, CAPTION_FONT, INK) for note in pictures.notes]
    bands.append(_text(WARNING, CAPTION_FONT, FAINT))
    return ImageOps.expand(_stacked(bands), GAP, PAPER)


def _coronal(compressed: Compressed, lungs: Lungs, size: int) -> Image.Image:
    """The lungs from the front, with a line at each kept slice and a bar for the range."""
    volume, (step_mm, _, column_mm) = lungs.volume, lungs.spacing_mm
    row = int(lungs.mask.sum(axis=(0, 2)).argmax()) if lungs.found else volume.shape[1] // 2
    plane = volume[:, max(row - CORONAL_SLAB, 0) : row + CORONAL_SLAB + 1].mean(axis=1)
    extent = np.array([plane.shape[1] * column_mm, len(plane) * step_mm])
    width, height = np.maximum(extent * size / max(extent / (1.5, 1)), 1).astype(int).tolist()
    grey = Image.fromarray(lung_window(plane.astype(np.int16)))
    view = grey.resize((width, height), Image.Resampling.BICUBIC).convert("RGB")
    draw, slice_height = ImageDraw.Draw(view), height / len(plane)
    for place in compressed.places:
        y = (place + 0.5) * slice_height
        draw.line([(0, y), (width if len(compressed) <= FEW.slices else width / 20, y)], ACCENT)
    ends = (compressed.span.start, compressed.span.stop)
    draw.line([(width - 2, end * slice_height) for end in ends], RANGE_COLOUR, 4)
    Painter(compressed.scan, size).sides(view)
    return view


def _rows(pictures: Sequence[Picture]) -> Iterator[Image.Image]:
    """Left to right with their captions, as many in a row as fit."""
    rows: list[list[Image.Image]] = []
    for image, caption, detail in pictures:
        width = max(image.size)  # a narrow one has a caption too
        texts = [
            _text(caption, CAPTION_FONT, INK, width),
            _text(detail, CAPTION_FONT, ACCENT, width),
        ]
        card = _stacked([image, *texts])
        if not rows or sum(one.width + GAP for one in rows[-1]) + card.width > WIDTH:
            rows.append([])
        rows[-1].append(card)
    for row in rows:
        yield ImageOps.expand(side_by_side(row, GAP), (0, 0, 0, GAP), PAPER)


def _stacked(images: Sequence[Image.Image]) -> Image.Image:
    size = max(image.width for image in images), sum(image.height for image in images)
    stack, y = Image.new("RGB", size, PAPER), 0
    for image in images:
        stack.paste(image, (0, y))
        y += image.height
    return stack


def _text(text: str, size: int, colour: str | tuple[int, ...], width: int = WIDTH) -> Image.Image:
    text = text[:WIDTH].encode(errors="replace").decode()
    letters = max(10, int(width * len(text) / (font(size).getlength(text) + size)))
    lines, step = textwrap.wrap(text, letters, max_lines=MAX_LINES, placeholder="..."), size + 5
    widest = max((font(size).getlength(line) for line in lines), default=0)
    image = Image.new("RGB", (int(widest) + 1, step * len(lines) + size // 5), PAPER)
    for number, line in enumerate(lines):
        ImageDraw.Draw(image).text((0, number * step + 1), line, colour, font(size))
    return image
