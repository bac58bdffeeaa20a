"""Tell annotations from the other files of a download, by what they hold."""

import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any
from xml.etree import ElementTree

from ctsel.annotations.formats.boxes import read_boxes
from ctsel.annotations.formats.lidc import read_lidc
from ctsel.annotations.structures import UID, Damaged, Structure
from ctsel.errors import ScanError
from ctsel.scans.formats.dicom.file import has_magic, starts_with_element
from ctsel.scans.formats.dicom.kinds import STORAGE
from ctsel.scans.formats.dicom.tolerant import quietly
from ctsel.scans.formats.folder import Folder
from ctsel.scans.problem import reading

HEAD_BYTES = 1024  # holds a DICOM file's class, or an XML file's root
META_BYTES = 256  # any DICOM file is longer
UIDS_WITHIN_BYTES = 2**18  # a file names its series before its contours or pixels
MAX_XML_BYTES = 2**26
MAX_DICOM_BYTES = 2**31
RTSTRUCT = STORAGE + "481.3"
SEGS = (STORAGE + "66.4", STORAGE + "66.7")
XML_READERS = {"LidcReadMessage": read_lidc, "annotation": read_boxes}


def read_files(job: tuple[Folder, list[str], Sequence[str]]) -> list[Structure | Damaged]:
    """The structures in some files of a folder, and the annotations that cannot be read."""
    folder, names, wanted = job
    found: list[Structure | Damaged] = []
    for name in names:
        try:
            with reading(name), folder.open(name) as stream:
                if structures := list(_structures(name, stream, wanted)):
                    file, stamp = folder.path / name, folder.stamp(name)[:2]
                    found += [replace(one, file=file, stamp=stamp) for one in structures]
        except ScanError as error:
            found.append(Damaged(folder.path / name, str(error), _uids(folder, name)))
    return found


def _uids(folder: Folder, name: str) -> frozenset[str]:
    left = ""
    with suppress(ScanError), reading(name), folder.open(name) as stream:
        left = stream.read(UIDS_WITHIN_BYTES).decode("latin-1")
    return frozenset(UID.findall(f"{name} {left}"))


def _structures(name: str, stream: IO[bytes], wanted: Sequence[str]) -> Iterable[Structure]:
    head = stream.read(HEAD_BYTES)
    if _broke_off(name.lower(), head):
        raise ValueError("it is truncated")
    if has_magic(head) or starts_with_element(head):
        is_annotation = any(uid.encode() in head for uid in (RTSTRUCT, *SEGS))
        return _dicom(_whole(name, stream, MAX_DICOM_BYTES), wanted) if is_annotation else ()
    if name.lower().endswith(".xml") and (read := XML_READERS.get(_root(head))):
        root = ElementTree.fromstring(_whole(name, stream, MAX_XML_BYTES).lstrip())
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        return read(root, name[:-4], wanted)
    return ()


def _dicom(content: bytes, wanted: Sequence[str]) -> list[Structure]:
    from pydicom import dcmread

    from ctsel.annotations.formats.dicom import check_whole
    from ctsel.annotations.formats.rtstruct import read_rtstruct
    from ctsel.annotations.formats.seg import read_seg

    with quietly():
        dataset = dcmread(io.BytesIO(content), force=True)
        sop_class = dataset.get("SOPClassUID") or dataset.file_meta.MediaStorageSOPClassUID
        if sop_class not in (RTSTRUCT, *SEGS):  # a report or a plan, which refers to one
            return []
        check_whole(dataset)
        return list((read_rtstruct if sop_class == RTSTRUCT else read_seg)(dataset, wanted))


def _root(head: bytes) -> str:
    parser: Any = ElementTree.XMLPullParser(["start"])
    parser.feed(head.lstrip())
    with suppress(ElementTree.ParseError):
        for _, element in parser.read_events():
            return str(element.tag).rpartition("}")[2]
    return ""


def _broke_off(name: str, head: bytes) -> bool:
    """Before it could say what it holds."""
    left = head.rstrip(b"\0")
    if name.endswith(".xml"):
        return left.lstrip()[:1] in (b"", b"<") and len(left) < HEAD_BYTES and not _root(left)
    return name.endswith(".dcm") and (not left or (has_magic(head) and len(left) < META_BYTES))


def _whole(name: str, stream: IO[bytes], limit: int) -> bytes:
    if stream.seek(0, io.SEEK_END) > limit:
        raise ScanError(f"{name} is past the limit of {limit >> 20} MB for such a file.")
    stream.seek(0)
    return stream.read()
