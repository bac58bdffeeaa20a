"""The contact sheet: a scan's pictures on one image."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw

from ctsel.pipeline.compressed import Compressed
from ctsel.reports.drawing import ACCENT, INK, Painter, font
from ctsel.reports.pictures import Evidence, Picture, Room, pictures_of
from ctsel.scans.imaging import lung_window
from ctsel.scans.lungs import Lungs

WIDTH, GAP, LINE = 1600, 10, 19
TITLE_FONT, HEADING_FONT, CAPTION_FONT = 20, 17, 14
RANGE_COLOUR, FAINT = "#4cc9f0", "#a0a8b4"
FEW = Room(findings=5, finding_pixels=256, slices=16, slice_pixels=208)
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
        "Where the lungs are most opaque": pictures.worst,
        "Kept slices": [Picture(front, "lines: kept slices", "blue: their range"), *pictures.kept],
    }
    bands = [_text(title, TITLE_FONT, INK), *(_text(n, CAPTION_FONT, INK) for n in pictures.notes)]
    for heading, section in sections.items():
        if section:
            bands += [_text(heading, HEADING_FONT, FAINT), *_rows(section)]
    bands.append(_text(WARNING, CAPTION_FONT, FAINT))
    width = max(band.width for band in bands) + 2 * GAP
    sheet, y = Image.new("RGB", (width, sum(band.height for band in bands) + 2 * GAP)), GAP
    for band in bands:
        sheet.paste(band, (GAP, y))
        y += band.height
    return sheet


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
    rows: list[list[tuple[int, int, Picture]]] = []
    x = WIDTH
    for picture in pictures:
        width = max(picture.image.width, picture.image.height)  # a narrow one has a caption too
        if x + width > WIDTH:
            rows.append([])
            x = 0
        rows[-1].append((x, width, picture))
        x += width + GAP
    for row in rows:
        height = max(picture.image.height for _, _, picture in row)
        band = Image.new("RGB", (row[-1][0] + row[-1][1], height + 2 * LINE + GAP))
        for x, width, (image, caption, detail) in row:
            band.paste(image, (x, 0))
            band.paste(_text(caption, CAPTION_FONT, INK, width), (x, height + 2))
            band.paste(_text(detail, CAPTION_FONT, ACCENT, width), (x, height + LINE))
        yield band


def _text(text: str, size: int, colour: str | tuple[int, ...], width: int = WIDTH) -> Image.Image:
    """One line, cut short where it is too wide."""
    line = " ".join(text[:WIDTH].encode(errors="replace").decode().split())
    while (length := font(size).getlength(line)) > width:
        line = line[: max(0, int(len(line) * width / length) - 4)] + "..."
    image = Image.new("RGB", (int(length) + 1, round(1.45 * size)))
    ImageDraw.Draw(image).text((0, 0), line, colour, font(size))
    return image
