"""What a DICOM header means: its series, and the layout and place of each frame."""

import math
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from ctsel.errors import ScanError
from ctsel.scans.formats.dicom import privacy
from ctsel.scans.formats.dicom.codecs import Encoding
from ctsel.scans.formats.dicom.elements import Elements
from ctsel.scans.formats.dicom.file import DicomFile, text
from ctsel.scans.limits import check_shape

UNIT_TOLERANCE = 0.02  # how far direction cosines may be from orthonormal
# The standard leaves RescaleType open, so only the other quantities are listed (PS3.3, C.11.1.1.2).
OTHER_UNITS = re.compile(
    r"OD|EDW?|PCT|HUMOD|Z?EFF(ECTIVE)?Z?|\d*[MU]?GI?([MD]?L|CM3|CC)"
    r"|(?!N/A$).*([/%]|PERCENT|IODINE|DENSITY).*"
)

Frames = NDArray[np.void]
FRAME_FIELDS = [
    ("stamp", "i8", 3),
    ("uid", "u8"),
    ("position", "f8", 3),
    ("slope", "f8"),
    ("intercept", "f8"),  # NaN if absent, until the volume is assembled
    ("instance", "f8"),
    ("acquisition", "f8"),
    ("span", "i8", 2),
    ("piece", "i4"),
]


class Series(NamedTuple):
    uid: str
    study: str
    patient: str
    number: str
    description: str
    scanner: str
    person: str


class Layout(NamedTuple):
    """What the frames of a series usually share."""

    orientation: tuple[float, ...]
    spacing_mm: tuple[float, ...]
    thickness_mm: float
    kernel: str
    variant: str
    """Tells apart reconstructions, stacks and time points that share a series."""
    encoding: Encoding


def series_of(found: Elements) -> Series:
    return _series(*map(found.get, _SERIES_NAMES))


_SERIES_NAMES = (
    *("SpecificCharacterSet", "PatientName", "PatientBirthDate"),
    *("SeriesInstanceUID", "StudyInstanceUID"),
    *("PatientID", "SeriesNumber", "SeriesDescription", "Manufacturer", "ManufacturerModelName"),
)


@lru_cache(maxsize=64)
def _series(charset: bytes | None, *raw: bytes | None) -> Series:
    name, born, uid, study, patient, number, description, *made = (_words(r, charset) for r in raw)
    number, description, scanner = (
        privacy.safe_text(words, name, born)
        for words in (number, description, " ".join(made).strip())
    )
    patient = privacy.safe_id(patient, name, born)
    return Series(uid, study, patient, number, description, scanner, privacy.person(name, born))


def _words(raw: bytes | None, charset: bytes | None) -> str:
    words = text(raw)
    if raw and not (words.isascii() and words.isprintable()):
        from pydicom.charset import convert_encodings, decode_bytes

        words = decode_bytes(raw, convert_encodings(text(charset).split("\\")), set())
    return "".join(filter(str.isprintable, words)).strip()


def frames_of(file: DicomFile, name: str, stamp: tuple[int, ...]) -> Iterator[tuple[Layout, Any]]:
    """Each frame's layout, and its row of a `Frames` array."""
    found = file.found
    n = int(_number(found.get("NumberOfFrames"), 1)) or 1
    encoding = _encoding(file.parser.order, *map(found.get, _ENCODING_NAMES))
    check_shape((n, encoding.rows, encoding.columns))
    spans, encapsulated = file.frame_spans(n, encoding)
    encoding.check(encapsulated=encapsulated)
    uid = found.get("SOPInstanceUID", b"").strip(b"\0 ")
    shared = (found.get("SharedFunctionalGroupsSequence") or [{}])[0]
    groups = found.get("PerFrameFunctionalGroupsSequence") or [{}]
    if len(groups) != n:
        raise ScanError(f"{name} gives no position for each of its frames. Export it again.")
    for i, (group, span) in enumerate(zip(groups, spans, strict=True)):
        frame = found | shared | group if group or shared else found
        position = _numbers(frame.get("ImagePositionPatient"), 3, "ImagePositionPatient")
        row = (
            os.fsencode(name),
            stamp,
            frame_uid(uid, i),
            position,
            _slope(frame),
            _number(frame.get("RescaleIntercept"), math.nan),
            i if n > 1 else _label(frame.get("InstanceNumber")),
            _label(frame.get("AcquisitionNumber")) + _unsigned(frame.get("FrameAcquisitionNumber")),
            span,
            0,
        )
        yield _layout(encoding, *map(frame.get, _LAYOUT_NAMES)), row


def frame_uid(uid: bytes, index: int) -> int:
    """What stands in `Frames` for a SOP Instance UID and a frame of it, from 0."""
    return xxhash.xxh3_64_intdigest(uid, index) if uid else 0


def as_frames(rows: list[Any]) -> Frames:
    return np.array(rows, [("name", f"S{max(len(row[0]) for row in rows)}"), *FRAME_FIELDS])


_ENCODING_NAMES = (
    *("TransferSyntaxUID", "Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit"),
    *("PixelRepresentation", "PixelPaddingValue", "PixelPaddingRangeLimit"),
)


@lru_cache(maxsize=64)
def _encoding(order: str, syntax: bytes | None, *raw: bytes | None) -> Encoding:
    rows, columns, allocated, stored, high, signed, padding, limit = (
        int.from_bytes(value[:2], "little" if order == "<" else "big") if value else None
        for value in raw
    )
    if not (rows and columns and allocated in (8, 16, 32)) or signed is None:
        raise ValueError("its header gives no usable size or type of pixels")
    stored = min(stored or allocated, allocated)
    top = high + 1 if high is not None and stored <= high + 1 <= allocated else stored
    dtype = f"{order}{'i' if signed else 'u'}{allocated // 8}"
    # Read as the pixels' own type, whatever sign the padding was stored with.
    ends = np.array([end for end in (padding, limit) if end is not None], np.uint16)
    ends = np.sort(ends.view(np.int16) if signed else ends).tolist()
    padded = (ends[0], ends[-1]) if padding is not None else None
    return Encoding(text(syntax), rows, columns, dtype, stored, top, padded)


_LAYOUT_NAMES = (
    *("ImageOrientationPatient", "PixelSpacing", "SliceThickness", "RescaleType"),
    *("ConvolutionKernel", "StackID", "TemporalPositionIndex", "TemporalPositionIdentifier"),
    *("NominalPercentageOfCardiacPhase", "NominalPercentageOfRespiratoryPhase"),
    *("MonoenergeticEnergyEquivalent", "KVP", "ContrastBolusAgent"),
)


@lru_cache(maxsize=64)
def _layout(encoding: Encoding, *raw: bytes | None) -> Layout:
    orientation, spacing, thickness, units, *variant = raw
    if OTHER_UNITS.fullmatch(re.sub("[^A-Z0-9/%]", "", text(units).upper())):
        raise ScanError(
            f"its values are in {text(units)!r}, not Hounsfield units. Use a conventional series."
        )
    spacing_mm = _numbers(spacing, 2, "PixelSpacing")
    if min(spacing_mm) <= 0:
        raise ScanError("its PixelSpacing is not positive. Export the series again.")
    directions = _numbers(orientation, 6, "ImageOrientationPatient")
    axes = np.reshape(directions, (2, 3))
    if np.abs(axes @ axes.T - np.eye(2)).max() > UNIT_TOLERANCE:
        raise ScanError("its ImageOrientationPatient is no orientation. Export the series again.")
    return Layout(
        directions, spacing_mm, abs(_label(thickness)), text(variant[0]), repr(variant), encoding
    )


def _slope(frame: Elements) -> float:
    slope = _number(frame.get("RescaleSlope"), 1)
    if not slope or frame.get("ModalityLUTSequence"):
        raise ScanError("it gives no linear scale to Hounsfield units. Export the series again.")
    return slope


def _number(raw: bytes | None, default: float) -> float:
    if not (raw and (raw := raw.strip(b"\0 "))):
        return default
    if not math.isfinite(value := float(raw)):
        raise ValueError("its header holds a number that is not finite")
    return value


def _unsigned(raw: bytes | None) -> int:
    return int.from_bytes(raw[:2], "little") if raw else 0


def _label(raw: bytes | None) -> float:
    """A number that the pixels do not depend on, so that nonsense may count as blank."""
    try:
        return _number(raw, 0)
    except ValueError:
        return 0


def _numbers(raw: bytes | None, n: int, name: str) -> tuple[float, ...]:
    parts = (raw or b"").strip(b"\0 ").split(b"\\")
    if len(parts) != n or not math.isfinite(sum(values := tuple(map(float, parts)))):
        raise ScanError(
            f"{name} is missing or blank, so the geometry of its slices is unknown. "
            "Export the series with that tag kept."
        )
    return values
