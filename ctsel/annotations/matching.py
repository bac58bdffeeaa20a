"""Which scans a table's row means. A name that can be read in two ways is an error."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Generic, Protocol, TypeVar

from ctsel.annotations.tables import NAMING_COLUMNS, TableRow
from ctsel.errors import UsageError
from ctsel.scans.discovery.patients import VISIT
from ctsel.scans.formats.extensions import bare

FOLDERS_UP = 3  # a row may name the series' study or patient folder

Parts = tuple[str, ...]


class Named(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def path(self) -> Path: ...
    @property
    def patient(self) -> str: ...


Item = TypeVar("Item", bound=Named)


class Matcher(Generic[Item]):
    """A name is a scan's id, the end of its path or of a folder above, its patient or its UID."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._ids: dict[Parts, list[Item]] = defaultdict(list)
        self._patients: dict[Parts, list[Item]] = defaultdict(list)
        self._uids: dict[str, list[Item]] = defaultdict(list)
        self._places: dict[Parts, dict[Item, Parts]] = defaultdict(dict)
        for item in items:
            self._ids[_parts(item.id)].append(item)
            self._patients[_parts(item.patient)].append(item)
            self._uids[getattr(item, "series_uid", "")].append(item)
            path = _parts(item.path.as_posix())
            for stop in range(len(path), max(len(path) - FOLDERS_UP - 1, 0), -1):
                for start in range(stop):
                    self._places[path[start:stop]][item] = path[:stop]

    def __call__(self, text: str, where: str) -> list[Item]:
        """Several only if they are one patient's, or one folder's series."""
        if not (name := _parts(text)):
            return []
        of_patient, places = self._patients.get(name, []), self._places.get(name, {})
        if by_id := self._ids.get(name):
            found = [item for item in by_id if item.id == text] or by_id
            others = [] if set(found) & set(of_patient) else of_patient
            doubtful = [*found, *others] if others or found[1:] else []
        else:
            found = self._uids.get(text) or list(places) or of_patient
            several = len({item.patient for item in found}) > 1 or len(set(places.values())) > 1
            is_clear = set(of_patient) == set(found) if of_patient else not several
            doubtful = [] if is_clear else list(dict.fromkeys([*found, *of_patient]))
        if doubtful:
            raise UsageError(
                f"{where}: {text!r} could mean {_shown(doubtful[0])} or {_shown(doubtful[-1])}. "
                "Give more of the scan's path."
            )
        return found

    def row(self, row: TableRow) -> list[Item]:
        """What all of a row's columns agree on. Its path may be another computer's."""
        texts = dict.fromkeys(filter(None, (row[column] for column in ("scan", *NAMING_COLUMNS))))
        matches = {text: self(text, row.where) or self._moved(text, row.where) for text in texts}
        if row["path"] and not matches[row["path"]] and _lies_here(row["path"]):
            return []  # a scan of another cohort, whatever its other names
        named = [items for items in matches.values() if items]
        agreed = [item for items in named[:1] for item in items if all(item in n for n in named)]
        if named and not agreed:
            names = " and ".join(repr(text) for text, items in matches.items() if items)
            raise UsageError(f"{row.where}: {names} are different scans. Correct one.")
        return agreed

    def _moved(self, text: str, where: str) -> list[Item]:
        """For a full path that leads nowhere here: the scans whose whole id ends it."""
        if not PureWindowsPath(text).root or _lies_here(str(Path(text).parent)):
            return []
        path = _parts(text)
        for end in (path[start:] for start in range(1, len(path))):
            places = self._places.get(end, {})
            if places and not all(map(VISIT.fullmatch, end)):
                item, place = next(iter(places.items()))
                below = len(_parts(item.path.as_posix())) - len(place)
                is_whole = len(end) + below >= len(_parts(item.id))
                return self("/".join(end), where) if is_whole else []
        return []


def unmatched(text: str) -> str:
    hint = " A spreadsheet may have dropped its leading zeros." if text.isdecimal() else ""
    return f"no scan that was found is named {text!r}.{hint}"


def _shown(item: Named) -> str:
    return f"{item.path} (patient {item.patient})" if item.patient else str(item.path)


def _lies_here(text: str) -> bool:
    return Path(text).is_absolute() and os.path.exists(text)  # noqa: PTH110 (no error if too long)


def _parts(text: str) -> Parts:
    names = unicodedata.normalize("NFKC", text).casefold().replace("\\", "/").split("/")
    return tuple(bare(name) for name in names if name not in ("", ".", ".."))
