"""Tell apart people whom an anonymiser has given one StudyInstanceUID."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ctsel.scans.discovery import words
from ctsel.scans.discovery.patients import is_placeholder
from ctsel.scans.problem import Entry


def one_person_a_study(entries: list[Entry]) -> Iterator[Entry]:
    """Series stay one study only where nothing suggests two people, since one is screened."""
    people: dict[tuple[str, str], dict[object, int]] = defaultdict(dict)
    for entry in sorted(entries, key=lambda entry: entry.scan is None):
        if not entry.study:
            yield entry
            continue
        home = _home(entry) if is_placeholder(entry.patient) else None
        known = people[entry.study, entry.patient]
        number = known.setdefault((entry.person, home), len(known) + 1)
        yield entry if number == 1 else replace(entry, study=f"{entry.study}/{number}")


def _home(entry: Entry) -> Path:
    """The nearest folder that is not named for a series."""
    start = entry.path.parent if entry.one_file else entry.path
    for folder in (start, *start.parents):
        name = folder.name
        by_number = folder == start and name.lstrip("0") == entry.series.lstrip("0")
        # `scan1` and `scan2` may be two people; their series then have the same number.
        numbers = {number.lstrip("0") for number in words.NUMBERS.findall(name)}
        by_word = words.is_series(name) and (not numbers or entry.series in numbers)
        if not (by_number or by_word or words.is_companion(name) or words.is_machine(name)):
            return folder
    return start
