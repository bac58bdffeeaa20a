"""What the name of a file or folder says about its contents."""

import re

from ctsel.scans.discovery.naming import MACHINE_NAME
from ctsel.scans.formats.extensions import stem

COMPANION = re.compile(
    r"(mask|label|seg|segmentation|annotation|contour|roi|gt|truth|rtstruct|struct|structure|sr"
    r"|preview|thumb|thumbnail|overlay|screenshot|figure|fig|plot|report|doc|documentation|note"
    r"|readme|licen[cs]e|meta|metadata|table|csv|xml|json|split|code|script|src|notebook|pycache"
    r"|viewer|model|checkpoint|result|out|output|log|cache|tmp|temp|trash|recycle|git|svn|venv"
    r"|ctsel)(s|s?t[rs])?"  # labelsTr, as nnU-Net has it
)
SERIES = re.compile(
    r"(dicom|dcm|ct|pet|image|img|im|slice|png|jpe?g|nifti|nii|raw|scan|volume|vol|serie|ser|se"
    r"|study|st|chest|thorax|lung|soft|tissue|mediastinum|bone|axial|coronal|sagittal|thin|thick"
    r"|scout|topogram|localizer|dose|mm)(s|s?t[rs])?"
)
NUMBERED_PATIENT = re.compile(r"(sub|subj|subject|patient|pat|case|p)[-_ ]?\d+", re.I)
WORDS = re.compile(r"[^\W\d_]+")
NUMBERS = re.compile(r"\d+")
TOKENS = re.compile(r"[^\W_]+")


def tokens(name: str) -> tuple[str, ...]:
    """`P6_seg.nii` gives `p6` and `seg`."""
    return tuple(TOKENS.findall(stem(name).casefold()))


def is_companion(name: str, *, strict: bool = False) -> bool:
    """Whether it says what goes with scans, and names no patient: `masks_v2`, not `p6_mask`."""
    words = WORDS.findall(stem(name).casefold())
    if not any(map(COMPANION.fullmatch, words)) or NUMBERED_PATIENT.match(name):
        return False
    if COMPANION.fullmatch(words[0]) and not name[0].isdigit():
        return True
    return not is_numbered(name) and (not strict or bool(SERIES.fullmatch(words[0])))


def is_series(name: str) -> bool:
    """Whether it says what kind of images these are, not whose: `DICOM`, `lung 5mm`, a UID."""
    words = WORDS.findall(stem(name).casefold())
    return is_machine(name) or bool(words and all(map(SERIES.fullmatch, words)))


def is_machine(name: str) -> bool:
    return bool(MACHINE_NAME.fullmatch(name))


def is_numbered(name: str) -> bool:
    return any(character.isdigit() for character in stem(name))


def pattern(name: str) -> str:
    """The same for names that differ in their numbers only."""
    return NUMBERS.sub("#", "_".join(tokens(name)))
