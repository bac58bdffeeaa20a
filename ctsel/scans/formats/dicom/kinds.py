"""Tell CT slices from the other things that come as DICOM files."""

import re
from functools import lru_cache

from ctsel.scans.formats.dicom.elements import Elements
from ctsel.scans.formats.dicom.file import text
from ctsel.scans.problem import OWN_OUTPUT, Derived, NotAScan, OfAnExam, Settled

STORAGE = "1.2.840.10008.5.1.4.1.1."
CT_CLASSES = {STORAGE + "2", STORAGE + "2.1", STORAGE + "2.2"}
# Damaged values match neither, so that a damaged slice is not taken for something else.
STORAGE_CLASS = re.compile(re.escape(STORAGE) + r"[0-9.]*[0-9]")
MODALITY = re.compile("[A-Z][A-Z0-9_]+")
DICOMDIR = "1.2.840.10008.1.3.10"
MODALITIES = {
    "CR": "an X-ray",
    "DX": "an X-ray",
    "PT": "a PET series",
    "SEG": "a segmentation",
    "SR": "a structured report",
}
DERIVED = ("SR", "SEG", "RT", "KO", "PR", "DOC", "REG", "OT")  # modalities
NOT_SLICES = ("SCREEN SAVE", "DOSE", "PROTOCOL", "VXTL STATE")


def check_kind(found: Elements, *, whole: bool) -> None:
    """Raise `NotAScan` if these elements, `whole` or cut short by damage, are no CT slice's."""
    reason = _other_kind(
        found.get("SOPClassUID") or found.get("MediaStorageSOPClassUID"),
        found.get("Modality"),
        found.get("ImageType"),
        found.get("PhotometricInterpretation"),
        placed=bool(found.get("ImagePositionPatient")),
        whole=whole,
    )
    if reason:
        modality = text(found.get("Modality")).upper()
        if modality.startswith(DERIVED) and text(found.get("Manufacturer")) == "ctsel":
            raise Settled(OWN_OUTPUT)  # as a PACS may hand it back
        if modality.startswith(DERIVED):
            raise Derived(reason)
        raise OfAnExam(reason) if modality in ("CT", "PT") else NotAScan(reason)


@lru_cache(maxsize=64)
def _other_kind(*raw: bytes | None, placed: bool, whole: bool) -> str | None:
    sop_class, modality, image_type, photometric = (text(value).upper() for value in raw)
    ct_class = sop_class in CT_CLASSES
    if sop_class == DICOMDIR:
        return "a DICOMDIR index; the files themselves are read"
    # Anonymisers may blank the modality or make it OT; then the class decides.
    if MODALITY.fullmatch(modality) and modality != "CT" and not (ct_class and modality == "OT"):
        return f"{MODALITIES.get(modality, 'not CT')} (modality {modality})"
    if "LOCALIZER" in image_type:
        return "a scout image"
    if photometric.startswith(("RGB", "YBR", "PALETTE")):
        return "a colour image, such as a fusion or a screenshot"
    if modality != "CT" and not ct_class and STORAGE_CLASS.fullmatch(sop_class):
        return f"not CT (SOP class {sop_class})"
    if ct_class or not sop_class:
        report = whole and not placed and any(word in image_type for word in NOT_SLICES)
    else:
        report = not placed and modality == "CT"
    return "marked as CT but no slice, such as a dose report or a screenshot" if report else None
