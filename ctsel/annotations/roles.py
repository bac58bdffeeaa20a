"""Whether a structure is a lesion, from its name and its codes. Where they differ, ctsel asks."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

Role = Literal["lesion", "neither", "other", "unclear"]
"""A finding on `neither` is neither true nor false. `other` is an organ, a margin or a landmark."""


def _any_word(*choices: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(choices)})\b")


LESION = _any_word(
    r"i?gtv\w*|tumou?rs?|nodules?|lesions?|mass(es)?|neoplasms?|\w*carcinomas?|cancers?|n?sclc",
    r"metastas[ei]s|mets?|gg[on]s?|ground glass|opacit(y|ies)|consolidations?",
)
NODE = _any_word(r"lns?|lymph\w*|nodes?|nodal|i?gtv ?l?nd?s?")
NON_NODULE = _any_word("non ?nodules?")
LUNG = _any_word(r"(total|both|[lr]t?)?lungs?[lr]?|lobes?")
NO_LESION = _any_word(
    # margins, and what is drawn to plan a dose
    r"i?[cip]tv\w*|prv|oars?|rings?|shell|margins?|exp|expan\w+|opti?|avoid\w*|dose|c?gy|bed",
    r"peri\w*|minus|sub(?! solid)|excl\w*|without|wo|no[nt]?(?! (solid|small|calcified))|normal",
    # landmarks and objects
    r"iso|isocent\w+|markers?|fiducials?|clips?|coils?|landmarks?|ref|reference|poi|origin|laser",
    r"tattoos?|wires?|bbs?|couch\w*|table|bolus|pacemaker|artifacts?|air|background",
    # anatomy
    r"body|external|skin|patient|carina|trachea|bronch(us|i|ial)|airways?|pbt|o?esoph\w*|eso|heart",
    r"atri(um|a)|ventricles?|myocardium|aorta|arter(y|ies)|veins?|vena|[is]vc|\w*vessels?",
    r"spin(e|al\w*)|cord|canal|myelum|vertebra[el]?|ribs?|sternum|clavic\w+|scapula|humerus|bones?",
    r"\w*plexus|brachial\w*|chest ?wall|diaphragm|mediastinum|thymus|thyroid|larynx|breasts?",
    r"liver|spleen|stomach|kidneys?|adrenals?|pancreas|gallbladder|bowel|colon|duodenum|brain\w*",
    r"muscles?|fat|effusion|cavity",
)
# As "Lungs-GTV", planners name the lungs without the tumour.
LUNG_WITHOUT = re.compile(r"lung.*(-|minus|sub|not|excl)[\W_]*i?[gcip]tv", re.IGNORECASE)
LUNG_THEN_TARGET = re.compile(r"lung.*(gtv|-\s*tumou?r)", re.IGNORECASE)
GROWN = re.compile(r"\+\s*\d|gtv.*\d\s*[cm]m", re.IGNORECASE)


def role_of(text: str) -> Role | None:
    """What a name, or the meaning of a code, says; None if nothing."""
    words = " ".join(re.findall(r"[^\W\d_]+", re.sub("([a-z])([A-Z])", r"\1 \2", text).casefold()))
    if LUNG_WITHOUT.search(text):
        return "other"
    if NON_NODULE.search(words):
        return "neither"
    is_lesion = LESION.search(re.sub("i?gtv\\w*", "", words) if NODE.search(words) else words)
    if NO_LESION.search(words) or GROWN.search(text):
        return "unclear" if is_lesion else "other"
    if NODE.search(words):
        return "unclear" if is_lesion or LUNG.search(words) else "neither"
    if is_lesion:
        return None if LUNG_THEN_TARGET.search(text) else "lesion"
    return "other" if LUNG.search(words) else None


def agreed(named: Role | None, coded: Role | None) -> Role:
    if not (named and coded) or named == coded:
        return named or coded or "unclear"
    if "neither" in (named, coded) and "unclear" not in (named, coded):
        return "neither"  # a node is coded as a tumour by some, and as an organ by others
    return "other" if (named, coded) == ("unclear", "other") else "unclear"


def chosen(role: Role, names: Sequence[str], wanted: Sequence[str]) -> tuple[Role, tuple[str, ...]]:
    """The role once --structure has had its say, and those of `wanted` that fit a name."""
    folded = [name.strip().casefold() for name in names if name]
    fitting = tuple(
        one
        for one in wanted
        if any(name == (w := one.strip().casefold()) or fnmatchcase(name, w) for name in folded)
    )
    if fitting or not wanted:
        return "lesion" if fitting else role, fitting
    return "neither" if role in ("lesion", "neither") else "other", ()
