"""A walk over DICOM data elements (PS3.5, section 7) that keeps a few raw values.

Selecting slices needs every file's header and few files' pixels, so this loop sets the pace.
It takes a fraction of pydicom's time; the tests hold it to pydicom's results.
"""

from struct import Struct
from struct import error as StructError
from typing import Any

Elements = dict[str, Any]  # a name to its bytes or, for a sequence, to a list of `Elements`

NAMES = {
    0x0002_0002: "MediaStorageSOPClassUID",
    0x0002_0010: "TransferSyntaxUID",
    0x0008_0005: "SpecificCharacterSet",
    0x0008_0008: "ImageType",
    0x0008_0016: "SOPClassUID",
    0x0008_0018: "SOPInstanceUID",
    0x0008_0060: "Modality",
    0x0008_0070: "Manufacturer",
    0x0008_103E: "SeriesDescription",
    0x0008_1090: "ManufacturerModelName",
    0x0010_0010: "PatientName",
    0x0010_0020: "PatientID",
    0x0010_0030: "PatientBirthDate",
    0x0018_0010: "ContrastBolusAgent",
    0x0018_0050: "SliceThickness",
    0x0018_0060: "KVP",
    0x0018_1210: "ConvolutionKernel",
    0x0018_937C: "MonoenergeticEnergyEquivalent",
    0x0020_000D: "StudyInstanceUID",
    0x0020_000E: "SeriesInstanceUID",
    0x0020_0011: "SeriesNumber",
    0x0020_0012: "AcquisitionNumber",
    0x0020_0013: "InstanceNumber",
    0x0020_0032: "ImagePositionPatient",
    0x0020_0037: "ImageOrientationPatient",
    0x0020_0100: "TemporalPositionIdentifier",
    0x0020_9056: "StackID",
    0x0020_9128: "TemporalPositionIndex",
    0x0020_9156: "FrameAcquisitionNumber",
    0x0020_9241: "NominalPercentageOfCardiacPhase",
    0x0020_9245: "NominalPercentageOfRespiratoryPhase",
    0x0028_0004: "PhotometricInterpretation",
    0x0028_0008: "NumberOfFrames",
    0x0028_0010: "Rows",
    0x0028_0011: "Columns",
    0x0028_0030: "PixelSpacing",
    0x0028_0100: "BitsAllocated",
    0x0028_0101: "BitsStored",
    0x0028_0102: "HighBit",
    0x0028_0103: "PixelRepresentation",
    0x0028_0120: "PixelPaddingValue",
    0x0028_0121: "PixelPaddingRangeLimit",
    0x0028_1052: "RescaleIntercept",
    0x0028_1053: "RescaleSlope",
    0x0028_1054: "RescaleType",
    0x0028_3000: "ModalityLUTSequence",
    0x5200_9229: "SharedFunctionalGroupsSequence",
    0x5200_9230: "PerFrameFunctionalGroupsSequence",
}
FUNCTIONAL_GROUPS = {0x5200_9229, 0x5200_9230}
# Reconstruction, content, position, orientation, measures, rescale, the unassigned attributes of
# converted images, cardiac and respiratory phase, energy. The one item is merged into its frame's.
MACROS = {
    *(0x0018_9314, 0x0020_9111, 0x0020_9113, 0x0020_9116, 0x0028_9110),
    *(0x0028_9145, 0x0020_9170, 0x0020_9171, 0x0018_9118, 0x0020_9253, 0x0018_9364),
}
AFTER_FILE_META, PIXEL_DATA = 0x0003_0000, 0x7FE0_0010
ITEM, SEQUENCE_END = 0xFFFE_E000, 0xFFFE_E0DD
UNDEFINED = 0xFFFF_FFFF

_TO_ENTER = FUNCTIONAL_GROUPS | MACROS
_LONG_VRS = set(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_SHORT_VRS = set(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
VRS = _LONG_VRS | _SHORT_VRS


class Incomplete(ValueError):
    """The bytes end inside an element."""


class Parser:
    def __init__(self, *, explicit: bool, order: str) -> None:
        self.explicit, self.order = explicit, order
        self.with_vr = Struct(order + "HH2sH").unpack_from
        self.without_vr = Struct(order + "HHI").unpack_from
        self.long_length = Struct(order + "I").unpack_from

    def dataset(self, data: bytes, found: Elements, at: int, end: int, stop: int = ITEM) -> int:
        """Collect from `at` until `end`, or until a tag of `stop` or above; return that place."""
        explicit, with_vr, without_vr = self.explicit, self.with_vr, self.without_vr
        vr, size = b"", len(data)
        try:
            while at < end:
                if explicit:
                    group, element, vr, length = with_vr(data, at)
                else:
                    group, element, length = without_vr(data, at)
                tag = group * 0x1_0000 + element  # faster than a shift
                if tag >= stop:
                    break
                at += 8
                if vr not in _SHORT_VRS:  # Most are, and those hold no sequence.
                    if explicit:
                        if vr not in _LONG_VRS:
                            raise ValueError(f"its header is corrupt at byte {at - 8}")
                        (length,) = self.long_length(data, at)
                        at += 4
                    elif not (tag or length):
                        raise ValueError(f"its header is blank from byte {at - 8}")
                    if length == UNDEFINED or tag in _TO_ENTER:
                        at = self._collect_sequence(data, found, at, tag, vr, length)
                        continue
                if tag in NAMES and at + length <= size:
                    found[NAMES[tag]] = data[at : at + length]
                at += length
        except StructError:
            raise Incomplete("it is truncated inside its header") from None
        return at

    def _collect_sequence(
        self, data: bytes, found: Elements, at: int, tag: int, vr: bytes, length: int
    ) -> int:
        # Inside an unknown sequence, elements are implicit (PS3.5, 6.2.2).
        parser = IMPLICIT if vr == b"UN" else self
        items, at = parser.sequence(data, at, length, enter=tag in _TO_ENTER)
        if tag in MACROS and items:
            found.update(items[0])
        elif tag in NAMES:
            found[NAMES[tag]] = items
        return at

    def sequence(
        self, data: bytes, at: int, length: int, *, enter: bool
    ) -> tuple[list[Elements], int]:
        """The items and their end. Unless `enter`, an item of known size is jumped over."""
        items: list[Elements] = []
        end = at + length
        while at < end:
            group, element, size = self.without_vr(data, at)
            tag, at = group << 16 | element, at + 8
            if tag == SEQUENCE_END:
                break
            if tag != ITEM:
                raise ValueError(f"its header is corrupt at byte {at - 8}")
            items.append({})
            if size == UNDEFINED:
                at = self.dataset(data, items[-1], at, at + size) + 8
                continue
            if enter:
                self.dataset(data, items[-1], at, at + size)
            at += size
        return items, at


IMPLICIT = Parser(explicit=False, order="<")
EXPLICIT = Parser(explicit=True, order="<")
BIG_ENDIAN = Parser(explicit=True, order=">")
