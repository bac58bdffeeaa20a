"""Ground glass: how much denser the lung is than usual, once vessels and walls are taken out."""

import cv2
import numpy as np

from ctsel.compressors.focus.scales import Field, usual_value
from ctsel.scans.coarse import in_plane

SOLID_DENSITY = 0.7
MAX_HEALTHY_DENSITY = 0.25  # −750 HU; a lung that is denser throughout is hazy throughout
PIXEL_MM = 3.5
MIN_EXCESS = -0.02
DIFFUSE_EXCESS = 0.13
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def find_haze(density: Field, lung: Field) -> tuple[Field, Field]:
    """The excess density between vessels, 0 outside the lung; and where it is high and wide."""
    # Erosion wipes out vessels, which are thin, and leaves haze, which is wide.
    floor = in_plane(cv2.erode, density.values, CROSS)
    near_lung = in_plane(cv2.dilate, lung.values, np.ones((5, 5), np.uint8))
    inner = in_plane(cv2.erode, near_lung & (floor < SOLID_DENSITY), None).view(bool)
    clear = inner.copy()  # of the walls, which blur into the next pixel and the next slice
    clear[1:] &= inner[:-1]
    clear[:-1] &= inner[1:]

    usual = usual_value(floor, clear)
    hazy = clear & (floor > min(usual, MAX_HEALTHY_DENSITY) + DIFFUSE_EXCESS)
    diffuse = in_plane(cv2.morphologyEx, hazy.view(np.uint8), cv2.MORPH_OPEN, CROSS)
    floor -= usual
    np.maximum(floor, MIN_EXCESS, out=floor)  # else lung between cysts or padding looks hazy
    floor *= clear
    return density.holding(floor).shrunk(PIXEL_MM), density.holding(diffuse)
