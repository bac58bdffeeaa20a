"""Which scan a structure was drawn on. Its UIDs decide, and nothing is guessed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ctsel.annotations.contours import Contour
from ctsel.annotations.structures import Damaged, Reference, Structure
from ctsel.errors import ScanError
from ctsel.scans.formats.dicom.header import frame_uid
from ctsel.scans.formats.dicom.source import DicomSource, open_file
from ctsel.scans.formats.dicom.tolerant import standard_tags
from ctsel.scans.formats.extensions import bare
from ctsel.scans.scan import Scan

SAME_Z_MM = 0.1
NO_SCAN = "no scan that was found has the UIDs that it names"


class Index:
    """Of every scan that was found: one that --series leaves out may be the one that is meant."""

    def __init__(self, scans: Iterable[Scan], chosen: Collection[Scan]) -> None:
        self._chosen = dict.fromkeys(chosen)
        self._series: dict[str, list[Scan]] = defaultdict(list)
        self._images: dict[int, list[Scan]] = defaultdict(list)
        self._studies: dict[str, list[Scan]] = defaultdict(list)
        self._frame_of_reference = cache(_frame_of_reference)
        for scan in scans:
            self._series[uid_of(scan)].append(scan)
            if isinstance(scan.source, DicomSource):
                self._studies[scan.study.partition("/")[0]].append(scan)
                for uid in scan.source.frames["uid"].tolist():
                    self._images[uid].append(scan)

    def candidates(self, reference: Reference) -> list[Scan]:
        of_series = [scan for uid in sorted(reference.series) for scan in self._series.get(uid, ())]
        of_images = {
            scan: None
            for uid, frame in sorted(reference.images)
            for scan in self._images.get(frame_uid(uid.encode(), max(frame - 1, 0)), ())
            if frame or not _is_multiframe(scan)  # one file may hold several phases
        }
        if of_images:
            return [scan for scan in of_images if scan in of_series] or list(of_images)
        if reference.images and not reference.has_z:  # a series may hold other phases too
            return [scan for scan in of_series if not _names_its_slices(scan)]
        if reference.images or reference.series:  # all phases share a frame of reference
            return of_series
        return [
            scan
            for scan in self._studies.get(reference.study, ())
            if reference.frame_of_reference == self._frame_of_reference(scan)
        ]

    def spoilt_by(self, damaged: Damaged) -> list[Scan]:
        """The chosen scans that it may be about: by its UIDs, or else by lying among the slices."""
        images = frozenset((uid, 0) for uid in damaged.uids)
        named = self.candidates(Reference(images, damaged.uids, has_z=True))
        beside = [scan for scan in self._chosen if scan.path == damaged.file.parent]
        return [s for s in named or (beside if len(beside) == 1 else []) if s in self._chosen]

    def scan(self, reference: Reference) -> Scan:
        candidates = self.candidates(reference)
        match [scan for scan in candidates if scan in self._chosen]:
            case [scan]:
                return scan
            case [] if not candidates and not reference.series.isdisjoint(self._series):
                raise ScanError("its series was found, but none of the images that it was drawn on")
            case []:
                raise ScanError("--series leaves its scan out" if candidates else NO_SCAN)
            case [first, *_, last]:
                raise ScanError(
                    f"it could belong to {first.id} or {last.id}. "
                    "Choose the one that was annotated with --series, or by its path."
                )
        raise AssertionError


def uid_of(scan: Scan) -> str:
    """A volume file has no UID, but may be named by one, as LUNA16's are."""
    return scan.series_uid or bare(scan.path.name)


def in_millimetres(structure: Structure, scan: Scan) -> Sequence[Contour]:
    """Its contours in the patient's coordinates. Pixels count in the image as it is stored."""
    if all(contour.image is None for contour in structure.contours):
        return structure.contours
    if not isinstance(source := scan.source, DicomSource):
        raise ScanError(f"{structure.file} counts the pixels of DICOM images. Give those.")
    frames, contours = source.frames, []
    for contour in structure.contours:
        fits = frames["uid"] == frame_uid(str(contour.image).encode(), 0)
        if not (contour.image and fits.any()):
            fits = np.abs(frames["position"][:, 2] - contour.points[0, 2]) <= SAME_Z_MM
        if not fits.any():
            if structure.role != "lesion":
                continue
            raise ScanError(f"{structure.file} marks a slice that it lacks. Copy the scan again.")
        frame = frames[fits.argmax()]
        layout = source.pieces[frame["piece"]].layout
        if structure.reference.size not in ((), (layout.encoding.rows, layout.encoding.columns)):
            raise ScanError(f"{structure.file} was drawn at another size. Give the original scan.")
        steps = np.reshape(layout.orientation, (2, 3)) * np.reshape(layout.spacing_mm[::-1], (2, 1))
        points = frame["position"] + contour.points[:, :2] @ steps
        contours.append(replace(contour, points=points, image=None))
    return contours


def _names_its_slices(scan: Scan) -> bool:
    has_uids = isinstance(scan.source, DicomSource) and bool(scan.source.frames["uid"].all())
    return has_uids and not _is_multiframe(scan)


def _is_multiframe(scan: Scan) -> bool:
    return isinstance(scan.source, DicomSource) and scan.source.multiframe


def _frame_of_reference(scan: Scan) -> str | None:
    """Seldom needed, so the quick walk over the headers does not keep it."""
    assert isinstance(scan.source, DicomSource)
    frame = scan.source.frames[0]
    with open_file(scan.source.pieces[frame["piece"]], frame) as stream:
        return standard_tags(stream)[0].get("FrameOfReferenceUID") or None
