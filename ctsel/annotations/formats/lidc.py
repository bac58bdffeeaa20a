"""LIDC-IDRI's XML: four radiologists' outlines of nodules from 3 mm, and points on other things."""

import math
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from ctsel.annotations.contours import Contour
from ctsel.annotations.roles import chosen, fitting
from ctsel.annotations.structures import Reference, Structure

QUORUM = 3 / 4  # LUNA16's


def read_lidc(root: Element, _stem: str, wanted: Sequence[str]) -> Iterator[Structure]:
    sessions = root.findall("readingSession")
    if not sessions:
        return
    header = {child.tag.casefold(): child.text or "" for child in root.iterfind("ResponseHeader/*")}
    reference = Reference(
        frozenset((uid, 0) for one in root.iter("imageSOP_UID") if (uid := _text(one, "."))),
        frozenset(header.get("seriesinstanceuid", "").split()),
        has_z=True,
    )
    quorum = 0 if wanted else math.ceil(QUORUM * len(sessions))
    # That they read the scan counts, even if they marked nothing.
    yield Structure(name="", role="other", reference=reference, quorum=quorum)
    for reader, session in enumerate(sessions):
        marks = [(mark, mark.findall("roi")) for mark in session.iterfind("unblindedReadNodule")]
        for mark, rois in marks + [(mark, [mark]) for mark in session.iterfind("nonNodule")]:
            name = _text(mark, "noduleID") or _text(mark, "nonNoduleID")
            contours = [contour for contour in map(_contour, rois) if len(contour.points)]
            is_outlined = any(len(contour.points) > 1 for contour in contours)
            picked_by = fitting([name], wanted)
            yield Structure(
                name=name,
                role=chosen("lesion" if is_outlined else "neither", picked_by, wanted),
                picked_by=picked_by,
                reference=reference,
                contours=contours,
                kind="nodule",
                reader=reader,
                quorum=quorum,
                is_one_lesion=True,
            )


def _contour(roi: Element) -> Contour:
    z = _text(roi, "imageZposition") or "nan"
    edge = roi.findall("edgeMap") or roi.findall("locus")
    points = [(point.findtext("xCoord", ""), point.findtext("yCoord", ""), z) for point in edge]
    is_hole = _text(roi, "inclusion").upper() == "FALSE"
    return Contour(np.array(points, float), is_hole=is_hole, image=_text(roi, "imageSOP_UID"))


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()
