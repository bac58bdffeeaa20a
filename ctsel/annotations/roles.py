"""Whether a structure is a lesion, from its name and its codes. Where they differ, ctsel asks."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

Role = Literal["lesion", "neither", "other", "unclear"]
"""A finding on `neither` is neither true nor false. `other` is an organ, a margin or a landmark."""
Hint = Role | Literal["perhaps"] | None
"""`perhaps` speaks of a lesion among unknown words, so it takes a code to confirm it."""


def _any_word(*choices: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(choices)})\b")


LESION = _any_word(
    r"i?gtv[pt]?|tumou?rs?|nodules?|lesions?|mass(es)?|neoplasms?|(adeno)?carcinomas?|cancers?",
    r"n?sclc|metastas[ei]s|mets?|gg[on]s?|ground glass|gross target|opacit(y|ies)|consolidations?",
)
NEAR_LESION = re.compile("gtv|tumou?r|nodul|lesion|carcinom|metasta|target|primary")
NODE = _any_word(r"lns?|lymph\w*|nodes?|nodal|i?gtv ?(lk|n[dsx]?)")
NON_NODULE = _any_word("non ?nodules?")
LUNG = _any_word(r"(total|both|[lr]t?)?lungs?[lr]?|lobes?|lobar")
# These leave a lesion a lesion, and a lung a lung. Any other word may change what is meant.
PLAIN = _any_word(
    r"[a-mo-z]|[lr]t|left|right|upper|middle|lower|[lr][uml]l|lingula\w*|of|in|the|structure",
    r"total|both|whole|all|combined|bilat\w*|ipsi\w*|contra\w*|pulmonary|chest|thora(x|cic)",
    r"(non |part |sub |semi )?solid|(non )?(small|calcified)|large|cell|squamous|spiculated",
    r"peripheral|central|(sub ?)?pleural|perifissural|benign|malignant",
    r"primary|secondary|target|gross|index",
    r"readers?|raters?|observers?|radiologist|expert|annotation|alg\w*|run|manual|(semi)?auto\w*",
    r"vis|seg\w*|outline|contour|mask|volume|cent(re|er)(?! of)|pre|op|no|mm|ct|pet|mip|eval",
)
NO_LESION = _any_word(
    # margins, and what is drawn to plan a dose
    r"i?[cip]tv\w*|pgtv\w*|prv|oars?|rings?|rim|shell|margins?|exp|expan\w+|dilat\w+|plus|opti?",
    r"avoid\w*|(iso)?dose|c?gy|bed|peri(?!pheral|fissural)\w*|minus|sub(?! (solid|pleural))",
    r"excl\w*|without|w ?o|free|no[nt]?(?! (solid|small|calcified)|$)|normal|healthy",
    # landmarks and objects
    r"iso|isocent\w+|markers?|fiducials?|clips?|coils?|landmarks?|ref|reference|poi|origin|laser",
    r"tattoos?|wires?|bbs?|couch\w*|table|bolus|pacemaker|artifacts?|air|background",
    # anatomy
    r"body|external|skin|patient|carina|trachea|bronch(us|i|ial)|airways?|pbt|o?esoph\w*|eso|heart",
    r"atri(um|a)|ventricles?|myocardium|aorta|arter(y|ies)|veins?|vena|[is]vc|\w*vessels?",
    r"spin(e|al\w*)|cord|canal|myelum|vertebra[el]?|ribs?|sternum|clavic\w+|scapula|humerus|bones?",
    r"\w*plexus|brachial\w*|chest ?wall|diaphragm|mediastin\w+|thymus|thyroid|larynx|breasts?",
    r"liver|spleen|stomach|kidneys?|adrenals?|pancreas|gallbladder|bowel|colon|duodenum|brain\w*",
    r"hepat\w+|renal|splenic|pancreatic|prostate|osseous|axilla\w*|abdom\w+|pelvi[sc]|neck",
    r"muscles?|fat|effusion",
)
# As "Lungs-GTV", planners name the lungs without the tumour.
LUNG_WITHOUT = re.compile(r"lung.*(-|minus|sub|not|excl|w/?o)[\W_]*i?[gcip]tv", re.IGNORECASE)
LUNG_THEN_TARGET = re.compile(r"lung.*(gtv|[-+/\\&]\s*[a-z]{3})|lungs", re.IGNORECASE)
GROWN = re.compile(r"\+\s*\d|gtv.*\d\s*[cm]m", re.IGNORECASE)


def role_of(text: str) -> Hint:
    """What a name, or the meaning of a code, says; None if nothing."""
    parted = re.sub("(?<=[a-z])(?=[A-Z])|(?i:(?<=gtv)(?=[a-z]{2}))", " ", text)
    words = " ".join(re.findall(r"[^\W\d_]+", parted.casefold()))
    if LUNG_WITHOUT.search(text):
        return "other"
    if NON_NODULE.search(words):
        return "neither"
    is_lesion = LESION.search(re.sub("i?gtv\\w*", "", words) if NODE.search(words) else words)
    if NO_LESION.search(words) or GROWN.search(text):
        return "unclear" if is_lesion else "other"
    if NODE.search(words):
        return "unclear" if is_lesion or LUNG.search(words) else "neither"
    is_plain = not PLAIN.sub("", LUNG.sub("", LESION.sub("", words))).strip()
    if is_lesion and is_plain and not LUNG_THEN_TARGET.search(text):
        return "lesion"
    if is_lesion or NEAR_LESION.search(words):
        return "perhaps"
    return "other" if is_plain and LUNG.search(words) else None


def agreed(named: Hint, coded: Hint = None) -> Role:
    said = {named, coded} - {None}
    if "unclear" in said:
        return "other" if coded == "other" else "unclear"
    if "neither" in said:
        return "neither"  # a node is coded as a tumour by some, and as an organ by others
    if "lesion" in said and "other" not in said and coded != "perhaps":
        return "lesion"
    return "other" if said == {"other"} else "unclear"


def fitting(names: Sequence[str], wanted: Sequence[str]) -> tuple[str, ...]:
    """Those of --structure that fit one of the names."""
    folded = [name.strip().casefold() for name in names if name]
    return tuple(
        one
        for one in wanted
        if any(name == (w := one.strip().casefold()) or fnmatchcase(name, w) for name in folded)
    )


def chosen(role: Role, picked_by: Sequence[str], wanted: Sequence[str]) -> Role:
    """The role once --structure has had its say."""
    if picked_by or not wanted:
        return "lesion" if picked_by else role
    return "neither" if role in ("lesion", "neither") else "other"
