"""What SEG and RTSTRUCT files share."""

from collections.abc import Iterable
from typing import Any

from pydicom.dataset import Dataset

from ctsel.annotations.structures import Image
from ctsel.scans.formats.dicom.elements import UNDEFINED
from ctsel.scans.formats.dicom.privacy import safe_text


def items(dataset: Dataset, *keywords: str) -> list[Dataset]:
    """The items at the end of a path of sequences, any of which may be absent."""
    found = [dataset]
    for keyword in keywords:
        found = [item for parent in found for item in parent.get(keyword) or ()]
    return found


def words(datasets: Iterable[Dataset], keyword: str) -> list[str]:
    return [str(value).strip() for dataset in datasets if (value := dataset.get(keyword))]


def images(references: Iterable[Dataset]) -> frozenset[Image]:
    def frames(numbers: Any) -> Any:
        return [numbers or 0] if isinstance(numbers, int | None) else numbers

    return frozenset(
        (str(uid), int(frame))
        for item in references
        if (uid := item.get("ReferencedSOPInstanceUID"))
        for frame in frames(item.get("ReferencedFrameNumber"))
    )


def shown(text: str, dataset: Dataset) -> str:
    """The text as it may be printed and recorded."""
    name, born = (str(dataset.get(key) or "") for key in ("PatientName", "PatientBirthDate"))
    return safe_text("".join(filter(str.isprintable, text)), name, born)


def check_whole(dataset: Dataset) -> None:
    """pydicom takes whatever is left of a file's last element."""
    last: Any = dataset.get_item(max(dataset.keys()))
    if last.is_raw and last.length != UNDEFINED and len(last.value or b"") < last.length:
        raise ValueError("it is truncated")
