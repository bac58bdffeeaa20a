"""A source image's header, made fit to derive DICOM objects from.

Scanners and anonymisers write values that the standard forbids, and highdicom refuses them. Here
an old form is rewritten and a meaningless value is emptied. What a PACS matches by, the UIDs and
the patient's and study's identifiers, is kept as it is, valid or not.
"""

import io
import re
import uuid
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import pydicom
from pydicom import DataElement, Dataset
from pydicom.uid import CTImageStorage
from pydicom.valuerep import DA, TM, validate_value

from ctsel.scans.formats.dicom.file import DicomFile, text
from ctsel.scans.limits import MAX_HEADER_BYTES

UIDS = ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
UTF_8 = "ISO_IR 192"
TEXT_VRS = {"SH", "LO", "ST", "LT", "UC", "UT", "PN"}
# Type 2 in the Patient and General Study modules: they may be empty, and anonymisers drop them.
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
# An id means a patient only together with its issuer. highdicom leaves these out of some objects.
QUALIFIERS = (
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence"),
    *("IssuerOfAccessionNumberSequence", "StudyDescription"),
)
HEAD_BYTES = 8192
# highdicom would copy every optional attribute of the patient and the study, with its faults.
INHERITED: Any = [*MAY_BE_EMPTY, *QUALIFIERS, "FrameOfReferenceUID", "LossyImageCompression"]
SEXES = {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O", "OTHER": "O"}


def uid_of(identity: str) -> str:
    """The same thing gets the same UID, so that a PACS that is sent it twice keeps one."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, f'ctsel {identity}').int}"


def made_by_ctsel(what: str, series_number: int, identity: str) -> dict[str, Any]:
    """highdicom's arguments for an object that is a series of its own."""
    return {
        "series_instance_uid": uid_of(f"series {series_number} {identity}"),
        "sop_instance_uid": uid_of(f"instance {series_number} {identity}"),
        "series_number": series_number,
        "instance_number": 1,
        "series_description": f"ctsel {what} (research only)",
        "content_qualification": "RESEARCH",
        "manufacturer": "ctsel",
        "manufacturer_model_name": "ctsel (research software)",
        "device_serial_number": "0",
        "software_versions": version("ctsel"),
    }


def save(derived: Dataset, source: Dataset, path: Path) -> None:
    """Write an object that highdicom has made, with the rest of its patient and a character set."""
    for keyword in filter(source.get, QUALIFIERS):
        derived.add(source[keyword])
    if not all(str(e.value).isascii() for e in derived.iterall() if e.VR in TEXT_VRS):
        derived.SpecificCharacterSet = UTF_8
    derived.save_as(content := io.BytesIO())  # pydicom would hide that a disk is full
    path.write_bytes(content.getbuffer())


def reference_header(stream: IO[bytes]) -> Dataset:
    """What a reference to the image needs, by ctsel's own walk, which is ten times as quick."""
    file, header = DicomFile(stream, stream.read(HEAD_BYTES), 0), Dataset()
    try:
        file.read_header()
    except Exception:  # discovery has read it, so this is how
        stream.seek(0)
        file = DicomFile(stream, stream.read(MAX_HEADER_BYTES), 0)
        file.read_header_tolerantly()
    found = {name: text(raw) for name, raw in file.found.items() if isinstance(raw, bytes)}
    for name in UIDS:
        setattr(header, name, found.get(name))
    header.SOPClassUID = (
        found.get("SOPClassUID") or found.get("MediaStorageSOPClassUID") or CTImageStorage
    )
    header.NumberOfFrames = int(float(found.get("NumberOfFrames") or 1))
    header.Rows = header.Columns = None  # by which highdicom knows an image
    return header


def source_header(stream: IO[bytes]) -> Dataset:
    """What a derived object inherits, with its text decoded."""
    read = pydicom.dcmread(stream, stop_before_pixels=True, force=True, specific_tags=INHERITED)
    header = _repaired(read)
    header.file_meta = read.file_meta
    for keyword in MAY_BE_EMPTY:
        header.setdefault(keyword, None)
    header.PatientSex = SEXES.get(str(read.get("PatientSex")).upper())
    return header


def _repaired(dataset: Dataset) -> Dataset:
    repaired = Dataset()
    for tag in dataset.keys():  # noqa: SIM118 (iterating would decode private elements too)
        if tag.is_private or tag == "SpecificCharacterSet":
            continue
        try:
            element = dataset[tag]
            repaired.add_new(tag, element.VR, _value(element))
        except Exception:  # pydicom has no one type for a value that it cannot parse
            continue
    return repaired


def _value(element: DataElement) -> object:
    """Raises for a value without meaning."""
    value = element.value
    if element.is_empty:
        return value
    if element.VR == "SQ":
        return [_repaired(item) for item in value]
    if element.VR == "PN":  # as text, or pydicom would write the bytes that it has read
        return " ".join(map(str, value if element.VM > 1 else [value]))
    if element.VR == "DA":  # before DICOM 3.0: 1954.03.21
        value = re.sub(r"^(\d{4})[./-](\d\d)[./-](\d\d)$", r"\1\2\3", value.strip())
        DA(value)
    if element.VR == "TM":  # and 12:00:00
        value = re.sub(r"(\.\d{6})\d+$", r"\1", value.strip().replace(":", ""))
        TM(value)
    if element.VR in ("AS", "DA", "DT", "TM"):
        validate_value(element.VR, value, pydicom.config.RAISE)
    return value
