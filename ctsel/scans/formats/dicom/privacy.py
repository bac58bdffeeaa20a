"""Keep a patient's name and birth date out of the text that ctsel records."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from functools import lru_cache

import xxhash

LETTERS = re.compile(r"[^\W\d_]+")
DATE = re.compile(r"(19|20)\d\d\D?\d\d\D?\d\d|\d\d?\D?\d\d?\D?(19|20)\d\d")
PLACEHOLDER = re.compile(
    r"anon\w*|unknown|none|null|removed|(de)?identified|name|patient|subject|test|phantom|xx+"
)
TITLE = re.compile("mrs?|ms|dr|de")
UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MIN_LETTERS_ANYWHERE = 5  # in an id; a shorter name counts as a whole word only
DUMMY_YEAR = 1900


def hashed_id(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode())


def person(name: str, born: str) -> str:
    """Differs between people who are named or born differently. It is never recorded."""
    return hashed_id(" ".join([*sorted(re.findall(r"[^\W_]+", _plain(name))), born]))


def safe_id(patient_id: str, name: str, born: str) -> str:
    """The id, or its hash if it shows who the patient is."""
    shows = "^" in patient_id or _shows(patient_id, name, born, inside=True)
    return hashed_id(patient_id) if shows else patient_id


def safe_text(text: str, name: str, born: str) -> str:
    """The text without the words that show who the patient is."""
    if not _shows(text, name, born):
        return text
    rest = " ".join(word for word in text.split() if not _shows(word, name, born))
    return "" if _shows(rest, name, born) else rest


def _shows(text: str, name: str, born: str, *, inside: bool = False) -> bool:
    # Compiling a pattern for each patient costs more than their headers, so plain tests come first.
    plain, (names, year, dates) = _plain(text), _spellings(name, born)
    ways = [
        word
        if not word.isascii() or (inside and len(word) >= MIN_LETTERS_ANYWHERE)
        else f"(?<![a-z]){word}(?![a-z])"
        for word in names
        if word in plain
    ]
    return any(re.search(way, plain) for way in ways + (dates if year in plain else []))


@lru_cache(maxsize=64)
def _spellings(name: str, born: str) -> tuple[set[str], str, list[str]]:
    """The words of the name, the last two digits of the year, and patterns of the date."""
    names = {
        word
        for way in {name.casefold(), name.casefold().translate(UMLAUTS)}
        for word in _names(way)
    }
    return names, re.sub(r"\D", "", born)[2:4], _dates(born)


def _names(name: str) -> list[str]:
    parts = DATE.sub("", _plain(name)).replace("=", "^").split("^")
    names = [word for word in LETTERS.findall(" ".join(parts)) if not TITLE.fullmatch(word)]
    if re.search(r"\d", "".join(parts[:2])) or any(map(PLACEHOLDER.fullmatch, names)):
        return []  # a pseudonym such as LIDC-IDRI-0001 or COVID^ANON
    pairs = [(a, b) for a in names for b in names if a != b]
    joined = [word for a, b in pairs for word in (a + b, a[0] + b) if len(word) > 3]
    return [word for word in names + joined if len(word) > 1]


def _dates(born: str) -> list[str]:
    with suppress(ValueError):
        when = date.fromisoformat(re.sub(r"\D", "", born))
        if when.year > DUMMY_YEAR:
            year = f"(?:{when.year // 100})?{when.year % 100:02}"
            month, day = f"{when.month:02}", f"{when.day:02}"
            loose = year, f"(?:0?{when.month}|{MONTHS[when.month - 1]}[a-z]*)", f"0?{when.day}"
            return [
                gap.join(order)
                for gap, (y, m, d) in (
                    ("", (year, month, day)),
                    (r"(?:\D{1,3}|(?<=[a-z])|(?=[a-z]))", loose),
                )
                for order in ((y, m, d), (d, m, y), (m, d, y))
            ]
    return []


def _plain(text: str) -> str:
    """In lower case, without accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
