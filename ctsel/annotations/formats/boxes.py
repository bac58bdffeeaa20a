"""Lung-PET-CT-Dx's boxes: Pascal VOC XML, one file a slice, named by its SOP Instance UID."""

import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from ctsel.annotations.contours import Contour
from ctsel.annotations.roles import agreed, chosen, fitting, role_of
from ctsel.annotations.structures import Reference, Structure

HISTOLOGY = re.compile("[A-Za-z]")  # A is adenocarcinoma, B small cell, and so on
ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)


def read_boxes(root: Element, stem: str, wanted: Sequence[str]) -> Iterator[Structure]:
    uid = stem.removesuffix(".dcm")
    size = tuple(int(float(root.findtext(f"size/{side}") or 0)) for side in ("height", "width"))
    reference = Reference(frozenset([(uid, 0)]), size=size if all(size) else ())
    for box in root.iterfind("object"):
        name = box.findtext("name", "").strip()
        is_tumour = HISTOLOGY.fullmatch(name)
        picked_by = fitting([name], wanted)
        role = chosen("lesion" if is_tumour else agreed(role_of(name)), picked_by, wanted)
        low, high = (
            np.array([box.findtext(f"bndbox/{axis}{end}", "") for axis in "xy"], float)
            for end in ("min", "max")
        )
        # The ellipse inside the box, whose longest diameter is a side and not the diagonal.
        ring = (low + high + (high - low) * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])) / 2
        points = np.column_stack([ring, np.full(len(ring), np.nan)])
        yield Structure(
            name=name,
            role=role,
            picked_by=picked_by,
            reference=reference,
            contours=[Contour(points, is_hole=False, image=uid)],
            kind="tumour" if is_tumour else "",
            is_one_slice=True,
        )
