"""What the quick walk over a header does not settle, from pydicom."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from ctsel.scans.formats.dicom.elements import MACROS, NAMES


def rewritten(head: bytes) -> tuple[bytes, int]:
    """The elements that ctsel uses, written plainly (implicit VR), and where the header ends."""
    from pydicom import dcmread
    from pydicom.dataset import Dataset
    from pydicom.filebase import DicomBytesIO
    from pydicom.filewriter import write_dataset

    stream, plain, used = io.BytesIO(head), DicomBytesIO(), Dataset()
    plain.is_implicit_VR = plain.is_little_endian = True
    with quietly():
        dataset = dcmread(stream, stop_before_pixels=True, force=True)
        for tag in dataset.keys() & {*NAMES, *MACROS}:
            used.add(dataset[tag])
        write_dataset(plain, used)
    return plain.getvalue(), stream.tell()


def standard_tags(stream: IO[bytes]) -> list[dict[str, str]]:
    """Each frame's standard tags by keyword, with those in its functional groups."""
    from pydicom import dcmread

    with quietly():
        dataset = dcmread(stream, stop_before_pixels=True, force=True)
        groups = dataset.get("PerFrameFunctionalGroupsSequence")
        dataset.PerFrameFunctionalGroupsSequence = []
        shared = _flat(dataset)
        return [shared | _flat(group) for group in groups] if groups else [shared]


def _flat(dataset: Any) -> dict[str, str]:
    return {e.keyword: str(e.value) for e in dataset.iterall() if e.keyword and e.VR != "SQ"}


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom's and highdicom's warnings quote values, which may be a patient's."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
