"""What the name of a file or folder says about its contents."""

import re

from ctsel.scans.discovery.naming import MACHINE_NAME
from ctsel.scans.discovery.patients import DATE, PATIENT, WHEN
from ctsel.scans.formats.extensions import stem

COMPANION = re.compile(
    r"(mask|label|seg|segmentation|annotation|contour|roi|gt|truth|rtstruct|struct|structure|sr"
    r"|preview|thumb|thumbnail|overlay|screenshot|figure|fig|plot|report|doc|documentation|note"
    r"|readme|licen[cs]e|meta|metadata|table|csv|xml|json|split|code|script|src|notebook|pycache"
    r"|viewer|model|checkpoint|result|out|output|log|cache|tmp|temp|trash|recycle|git|svn|venv"
    r"|ctsel|ipynb|compressed|phenotype|derivative)(s|s?t[rs])?"  # labelsTr, as nnU-Net has it
)
SERIES = re.compile(
    r"(dicom|dcm|ct|pet|image|img|im|slice|png|jpe?g|nifti|nii|raw|scan|volume|vol|serie|ser|se"
    r"|study|st|chest|thorax|lung|soft|tissue|mediastinum|bone|axial|coronal|sagittal|thin|thick"
    r"|scout|topogram|localizer|dose|mm)(s|s?t[rs])?"
)
VERSION = re.compile(r"(?<!\d)v?\d$")
WORDS = re.compile(r"[^\W\d_]+")
NUMBERS = re.compile(r"\d+")
TOKENS = re.compile(r"[^\W_]+")


def tokens(name: str) -> tuple[str, ...]:
    """`P6_seg.nii` gives `p6` and `seg`."""
    return tuple(TOKENS.findall(stem(name).casefold()))


def is_companion(name: str, *, strict: bool = False) -> bool:
    """Whether it says what goes with scans: `masks_v2`, not `p6_mask`.

    If `strict`, no other word or number may stand in it: `lung_masks`, not `Roi_Cohen`.
    """
    plain = VERSION.sub("", stem(name).casefold())
    words = WORDS.findall(plain)
    if not any(map(COMPANION.fullmatch, words)) or PATIENT.match(name.replace("_", " ")):
        return False
    if strict:
        return not is_numbered(plain) and all(
            COMPANION.fullmatch(w) or SERIES.fullmatch(w) for w in words
        )
    return bool(COMPANION.fullmatch(words[0]) and not name[0].isdigit()) or not is_numbered(name)


def ends_as_companion(name: str) -> bool:
    return any(map(COMPANION.fullmatch, TOKENS.findall(name.casefold())[-1:]))


def is_patient(name: str) -> bool:
    return bool(PATIENT.fullmatch(stem(name).replace("_", " ")))


def is_visit(name: str) -> bool:
    return bool(DATE.match(name) or WHEN.fullmatch(name))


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
