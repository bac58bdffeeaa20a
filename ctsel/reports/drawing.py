"""One slice as a picture: cropped, windowed, with its sides, its scale and its outlines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ctsel.extension.compressor import Mark
from ctsel.scans.coarse import spacing_of
from ctsel.scans.imaging import hounsfield, lung_window, resize
from ctsel.scans.lungs import (
    BLANK_TOLERANCE_HU,
    MAX_TISSUE_SHARE_IF_MASKED,
    SQUARE,
    SURELY_TISSUE_HU,
)
from ctsel.scans.scan import Pixels, Scan

Window = Literal["lung", "soft tissue"]
Points = NDArray[np.float64]  # (row, column), in a slice's pixels
Outline = Sequence[Points]  # one finding's closed borders

ACCENT, INK, PAPER = (255, 176, 0), (242, 242, 242), (28, 32, 40)
WINDOWS: tuple[Window, ...] = ("lung", "soft tissue")
SOFT_TISSUE_HU = (-160, 240)  # level 40, width 400
BODY_GRID = 64  # on it, a table or a blanket is under three cells thick
MIN_SHARE_OF_LARGEST_PART = 0.1
MIN_BODY_SHARE = 0.08
BODY_MARGIN_CELLS = 1.5
MAX_WIDTH_PER_HEIGHT = 2.0
MIN_ZOOM_FIELD_MM, ZOOM_FIELD_PER_DIAMETER = 64.0, 1.7
SCALE_BARS_MM = (1, 2, 5, 10, 20, 50, 100, 200)
MIN_OUTLINE_PIXELS = 20  # a smaller outline would hide what it holds
SUBPIXEL_BITS = 4


class Box(NamedTuple):
    """In a slice's pixels, from the corner of the first."""

    top: float
    left: float
    height: float
    width: float


def body_box(slices: Sequence[Pixels], holding: Iterable[Points] = ()) -> Box:
    """One box about the body in all these slices, and about the points."""
    rows, columns = shape = slices[0].shape
    small = np.concatenate([hounsfield(resize(s[None], BODY_GRID, BODY_GRID)) for s in slices])
    shown, tissue = small > small.min() + BLANK_TOLERANCE_HU, small > SURELY_TISSUE_HU
    # What may be lung-masked has no body, so there it is all that is not blank.
    airy = tissue.sum() < MAX_TISSUE_SHARE_IF_MASKED * shown.sum()
    solid = shown if shown.mean() < 0.5 and (airy or slices[0].dtype == np.uint8) else tissue
    thick = [cv2.morphologyEx(plane.view(np.uint8), cv2.MORPH_OPEN, SQUARE) for plane in solid]
    parts = cv2.connectedComponentsWithStats(np.max(thick, axis=0))[2][1:]
    areas = parts[:, cv2.CC_STAT_AREA]
    if areas.sum() < MIN_BODY_SHARE * BODY_GRID**2:
        return Box(0, 0, rows, columns)
    parts = parts[areas >= MIN_SHARE_OF_LARGEST_PART * areas.max()]
    cell, corners = np.divide(shape, BODY_GRID), parts[:, [1, 0]]
    points = np.vstack([corners * cell, (corners + parts[:, [3, 2]]) * cell, *holding])
    top, left = np.maximum(points.min(axis=0) - BODY_MARGIN_CELLS * cell, 0)
    bottom, right = np.minimum(points.max(axis=0) + BODY_MARGIN_CELLS * cell, shape)
    return Box(top, left, bottom - top, right - left)


@dataclass(frozen=True)
class Painter:
    """Draws a scan's slices, each `size` pixels high at most."""

    scan: Scan
    size: int

    def whole(
        self, pixels: Pixels, body: Box, outlines: Sequence[Outline], marks: Sequence[Mark] = ()
    ) -> Image.Image:
        """A mark is a thin ring, and a finding too small to outline a bold one."""
        view = _View(self, pixels, body, "lung")
        for mark in marks:
            if np.isfinite(mark).all():
                view.ring(np.array(mark[:2]), abs(mark.radius), 1)
        for outline in outlines:
            low, high = (end(np.vstack(outline), axis=0) for end in (np.min, np.max))
            if ((high - low) * view.zoom).max() < MIN_OUTLINE_PIXELS:
                view.ring((low + high) / 2, (high - low).max() / 2, 1 + self.size // 200)
            else:
                view.trace(outline)
        return view.labelled()

    def zoomed(self, pixels: Pixels, outline: Outline) -> Image.Image:
        """The square about a finding, in each window, side by side."""
        pixel_mm, points = np.array(spacing_of(self.scan)[1:]), np.vstack(outline) + 0.5
        widest_mm = (np.ptp(points, axis=0) * pixel_mm).max()
        field_mm = max(MIN_ZOOM_FIELD_MM, ZOOM_FIELD_PER_DIAMETER * widest_mm)
        extent = min(field_mm, np.multiply(pixels.shape, pixel_mm).max()) / pixel_mm
        corner = (points.min(axis=0) + points.max(axis=0) - extent) / 2
        box = Box(*np.clip(corner, 0, np.maximum(pixels.shape - extent, 0)), *extent)
        images = []
        for window in WINDOWS[:1] if self.scan.windowed else WINDOWS:
            view = _View(self, pixels, box, window)
            view.trace(outline)
            images.append(view.labelled())
            self.label(images[-1], (5, 4), "8-bit" if self.scan.windowed else window, "la")
        return side_by_side(images)

    def sides(self, image: Image.Image) -> None:
        self.label(image, (4, image.height // 2), "R", "lm")
        self.label(image, (image.width - 4, image.height // 2), "L", "rm")

    def scale_bar(self, image: Image.Image, per_mm: float) -> None:
        x, y = 6, image.height - 7
        if self.scan.spacing_mm is None:
            self.label(image, (x, y + 3), "no scale", "ld")
            return
        fitting = (mm for mm in SCALE_BARS_MM if mm * per_mm <= self.size / 3.5)
        length_mm = max(fitting, default=SCALE_BARS_MM[0])
        end = x + round(length_mm * per_mm)
        ImageDraw.Draw(image).rectangle((x - 1, y - 1, end, y + 2), INK, "black")
        self.label(image, (x, y - 2), f"{length_mm} mm", "ld")

    def label(self, image: Image.Image, place: tuple[int, int], text: str, anchor: str) -> None:
        stamp, (left, top) = _stamp(text, max(11, self.size // 15), anchor)
        image.paste(stamp, (place[0] + left, place[1] + top), stamp)


class _View:
    """A box of a slice with square pixels, drawn on in the slice's own coordinates."""

    def __init__(self, painter: Painter, pixels: Pixels, box: Box, window: Window) -> None:
        self.painter, self.corner = painter, np.array(box[:2])
        pixel_mm = np.array(spacing_of(painter.scan)[1:])
        extent_mm = np.multiply(box[2:], pixel_mm)
        self.per_mm = painter.size / max(extent_mm / (1, MAX_WIDTH_PER_HEIGHT))
        self.zoom = pixel_mm * self.per_mm
        height, width = np.maximum(np.rint(extent_mm * self.per_mm), 1).astype(int).tolist()
        if self.zoom.min() < 0.75:  # else fine vessels would come and go
            down, across = 0.4 * np.sqrt(np.maximum(self.zoom**-2 - 1, 0.01))
            pixels = cv2.GaussianBlur(pixels, (0, 0), sigmaX=across, sigmaY=down)
        cropped = cv2.warpAffine(
            pixels,
            np.column_stack([np.diag(self.zoom[::-1]), self._placed(np.zeros(2))]),
            (width, height),
            flags=cv2.INTER_CUBIC if self.zoom.max() > 1.5 else cv2.INTER_LINEAR,
            borderValue=float(pixels.min()),
        )
        self.colour = cv2.cvtColor(_windowed(cropped, window), cv2.COLOR_GRAY2RGB)

    def trace(self, outline: Outline, width: int = 1) -> None:
        placed = (self._placed(border).clip(-(2**14), 2**14) for border in outline)
        fixed = [np.rint(points * 2**SUBPIXEL_BITS).astype(np.int32) for points in placed]
        # Twice, since one smoothed line is faint on white.
        cv2.polylines(self.colour, fixed * 2, True, ACCENT, width, cv2.LINE_AA, SUBPIXEL_BITS)

    def ring(self, centre: Points, radius: float, width: int) -> None:
        clear = 1.15 * radius * self.zoom[1] + self.painter.size / 32  # of what it points at
        turn = np.linspace(0, 2 * np.pi, 48)
        circle = np.column_stack([np.cos(turn), np.sin(turn)])
        self.trace([centre + clear * circle / self.zoom], width)

    def labelled(self) -> Image.Image:
        image = Image.fromarray(self.colour)
        self.painter.sides(image)
        self.painter.scale_bar(image, self.per_mm)
        return image

    def _placed(self, points: Points) -> Points:
        """As the picture's (x, y)."""
        return ((points + 0.5 - self.corner) * self.zoom - 0.5)[..., ::-1]


def side_by_side(images: Sequence[Image.Image], gap: int = 2) -> Image.Image:
    width = sum(image.width + gap for image in images) - gap
    joined, x = Image.new("RGB", (width, max(image.height for image in images)), PAPER), 0
    for image in images:
        joined.paste(image, (x, 0))
        x += image.width + gap
    return joined


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@cache
def _stamp(text: str, size: int, anchor: str) -> tuple[Image.Image, tuple[int, int]]:
    """Text that shows on any grey, and its offset. Setting it takes longer than the slice."""
    left, top, right, bottom = map(int, font(size).getbbox(text, stroke_width=2, anchor=anchor))
    stamp = Image.new("RGBA", (right - left, bottom - top))
    draw = ImageDraw.Draw(stamp)
    draw.text((-left, -top), text, INK, font(size), anchor, stroke_width=2, stroke_fill="black")
    return stamp, (left, top)


def _windowed(pixels: Pixels, window: Window) -> Pixels:
    if window == "lung":
        return lung_window(pixels)
    black, white = SOFT_TISSUE_HU
    return np.rint((pixels.clip(black, white) - black) * (255 / (white - black))).astype(np.uint8)
