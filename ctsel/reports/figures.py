"""A scan's pictures as a page holds them."""

import base64
import io
from typing import TypedDict

from ctsel.reports.pictures import Picture, Pictures, Room

JPEG_QUALITY = 75
# By the most scans that each is for, so that the page stays small enough to open.
ROOMS = {
    100: Room(findings=3, finding_pixels=256, slices=16, slice_pixels=224),
    400: Room(findings=2, finding_pixels=224, slices=4, slice_pixels=176),
    1200: Room(findings=1, finding_pixels=192, slices=2, slice_pixels=144),
}
LEAST_ROOM = Room(findings=1, finding_pixels=128, slices=1, slice_pixels=112)


class Figure(TypedDict):
    source: str
    width: int
    height: int
    caption: str
    detail: str


Figures = dict[str, list[Figure]]  # by kind


def room_for(scans: int) -> Room:
    return next((room for most, room in ROOMS.items() if scans <= most), LEAST_ROOM)


def figures_of(pictures: Pictures) -> Figures:
    kinds = {"findings": pictures.findings, "worst": pictures.worst, "kept": pictures.kept}
    return {kind: list(map(_figure, some)) for kind, some in kinds.items()}


def _figure(picture: Picture) -> Figure:
    image, caption, detail = picture
    # Subsampled colour would smear a thin outline.
    image.save(file := io.BytesIO(), "JPEG", quality=JPEG_QUALITY, subsampling=0, optimize=True)
    return Figure(
        source="data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode(),
        width=image.width,
        height=image.height,
        caption=caption,
        detail=detail,
    )
