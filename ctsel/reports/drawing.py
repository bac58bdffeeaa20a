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
from ctsel.scans.lungs import BLANK_TOLERANCE_HU, SQUARE, SURELY_TISSUE_HU
from ctsel.scans.scan import Pixels, Scan

Window = Literal["lung", "soft tissue"]
Border = NDArray[np.float64]  # closed, as (row, column) points

ACCENT, INK = (255, 176, 0), (242, 242, 242)
SOFT_TISSUE_HU = (-160, 240)  # level 40, width 400
BODY_GRID = 64  # on it, a table or a blanket is under three cells thick
MIN_SHARE_OF_LARGEST_PART = 0.1
MIN_BODY_SHARE = 0.08
BODY_MARGIN_CELLS = 1.5
MAX_WIDTH_PER_HEIGHT = 2.0
MIN_ZOOM_FIELD_MM, ZOOM_FIELD_PER_DIAMETER = 64.0, 1.7
SCALE_BARS_MM = (1, 2, 5, 10, 20, 50, 100, 200)
MIN_OUTLINE_PIXELS = 16  # a smaller outline would hide what it holds, so a ring stands in
SUBPIXEL_BITS = 4


class Box(NamedTuple):
    """In a slice's pixels, from the corner of the first."""

    top: float
    left: float
    height: float
    width: float


def body_box(slices: Sequence[Pixels], holding: Iterable[Border] = ()) -> Box:
    """One box about the body in all these slices, and about the borders."""
    rows, columns = shape = slices[0].shape
    small = np.concatenate([hounsfield(resize(s[None], BODY_GRID, BODY_GRID)) for s in slices])
    shown = small > small.min() + BLANK_TOLERANCE_HU
    # A lung-masked scan has no body, so there it is all that is not blank.
    solid = shown if shown.mean() < 0.5 else small > SURELY_TISSUE_HU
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

    @property
    def windows(self) -> tuple[Window, ...]:
        return ("lung",) if self.scan.windowed else ("lung", "soft tissue")

    def whole(
        self, pixels: Pixels, body: Box, borders: Sequence[Border], marks: Sequence[Mark]
    ) -> Image.Image:
        return self._view(pixels, body, "lung", borders, marks)

    def zoomed(self, pixels: Pixels, borders: Sequence[Border]) -> Image.Image:
        """The square about these borders, in each window, side by side."""
        pixel_mm, points = np.array(spacing_of(self.scan)[1:]), np.vstack(borders) + 0.5
        widest_mm = (np.ptp(points, axis=0) * pixel_mm).max()
        field_mm = max(MIN_ZOOM_FIELD_MM, ZOOM_FIELD_PER_DIAMETER * widest_mm)
        extent = min(field_mm, np.multiply(pixels.shape, pixel_mm).max()) / pixel_mm
        corner = (points.min(axis=0) + points.max(axis=0) - extent) / 2
        box = Box(*np.clip(corner, 0, np.maximum(pixels.shape - extent, 0)), *extent)
        views = [self._view(pixels, box, window, borders) for window in self.windows]
        for view, window in zip(views, self.windows, strict=True):
            self._label(view, (5, 4), "8-bit" if self.scan.windowed else window, "la")
        return side_by_side(views)

    def _view(
        self,
        pixels: Pixels,
        box: Box,
        window: Window,
        borders: Sequence[Border],
        marks: Sequence[Mark] = (),
    ) -> Image.Image:
        _, row_mm, column_mm = spacing_of(self.scan)
        height_mm, width_mm = box.height * row_mm, box.width * column_mm
        per_mm = self.size / max(height_mm, width_mm / MAX_WIDTH_PER_HEIGHT)
        shape = max(1, round(height_mm * per_mm)), max(1, round(width_mm * per_mm))
        zoom = np.array([row_mm, column_mm]) * per_mm

        def placed(points: Border) -> Border:
            """As the picture's (x, y)."""
            return ((points + 0.5 - box[:2]) * zoom - 0.5)[..., ::-1]

        grey = _windowed(_cropped(pixels, box, zoom, shape), window)
        colour = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
        rings = [(placed(np.array(mark[:2])), abs(mark.radius) * zoom[1]) for mark in marks]
        for points in map(placed, borders):
            if (width := np.ptp(points, axis=0).max()) < MIN_OUTLINE_PIXELS:
                rings.append((points.mean(axis=0), width / 2))
            else:
                _trace(colour, points)
        turn = np.linspace(0, 2 * np.pi, 48)
        for centre, radius in rings:
            clear = 1.15 * radius + self.size / 40  # of what it points at
            _trace(colour, centre + clear * np.column_stack([np.cos(turn), np.sin(turn)]))
        view = Image.fromarray(colour)
        self.sides(view)
        self._scale_bar(view, per_mm)
        return view

    def sides(self, view: Image.Image) -> None:
        self._label(view, (4, view.height // 2), "R", "lm")
        self._label(view, (view.width - 4, view.height // 2), "L", "rm")

    def _scale_bar(self, view: Image.Image, per_mm: float) -> None:
        x, y = 6, view.height - 7
        if self.scan.spacing_mm is None:
            return self._label(view, (x, y + 3), "no scale", "ld")
        fitting = (mm for mm in SCALE_BARS_MM if mm * per_mm <= self.size / 3.5)
        length_mm = max(fitting, default=SCALE_BARS_MM[0])
        end = x + round(length_mm * per_mm)
        ImageDraw.Draw(view).rectangle((x - 1, y - 1, end, y + 2), INK, "black")
        return self._label(view, (x, y - 2), f"{length_mm} mm", "ld")

    def _label(self, view: Image.Image, place: tuple[int, int], text: str, anchor: str) -> None:
        stamp, (left, top) = _stamp(text, max(11, self.size // 18), anchor)
        view.paste(stamp, (place[0] + left, place[1] + top), stamp)


def side_by_side(images: Sequence[Image.Image], gap: int = 2) -> Image.Image:
    width = sum(image.width + gap for image in images) - gap
    joined, x = Image.new("RGB", (width, max(image.height for image in images))), 0
    for image in images:
        joined.paste(image, (x, (joined.height - image.height) // 2))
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


def _cropped(pixels: Pixels, box: Box, zoom: Border, shape: tuple[int, int]) -> Pixels:
    if zoom.min() < 0.75:  # else fine vessels would flicker in and out
        down, across = 0.4 * np.sqrt(np.maximum(zoom**-2 - 1, 0.01))
        pixels = cv2.GaussianBlur(pixels, (0, 0), sigmaX=across, sigmaY=down)
    top, left = (0.5 - np.array(box[:2])) * zoom - 0.5
    return cv2.warpAffine(
        pixels,
        np.array([[zoom[1], 0, left], [0, zoom[0], top]]),
        shape[::-1],
        flags=cv2.INTER_CUBIC if zoom.max() > 1.5 else cv2.INTER_LINEAR,
        borderValue=float(pixels.min()),
    )


def _windowed(pixels: Pixels, window: Window) -> Pixels:
    if window == "lung":
        return lung_window(pixels)
    black, white = SOFT_TISSUE_HU
    return np.rint((pixels.clip(black, white) - black) * (255 / (white - black))).astype(np.uint8)


def _trace(colour: Pixels, points: Border) -> None:
    fixed = np.rint(points.clip(-(2**14), 2**14) * 2**SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(colour, [fixed], True, ACCENT, 1, cv2.LINE_AA, SUBPIXEL_BITS)
