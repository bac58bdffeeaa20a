"""Which scans a table's row means. A name that can be read in two ways is an error."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Generic, Protocol, TypeVar

from ctsel.annotations.tables import NAMING_COLUMNS, TableRow
from ctsel.errors import UsageError
from ctsel.scans.discovery.patients import VISIT
from ctsel.scans.formats.dicom.privacy import hashed_id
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
        return self._settled(self.candidates(text), [text], where)

    def candidates(self, text: str) -> list[Item]:
        """Every scan that the name may mean."""
        if not (name := _parts(text)):
            return []
        of_patient = self._patients.get(name) or self._patients.get((hashed_id(text),), [])
        if by_id := self._ids.get(name):
            found = [item for item in by_id if item.id == text] or by_id
            return found if set(found) & set(of_patient) else [*found, *of_patient]
        found = self._uids.get(text) or list(self._places.get(name, ()))
        return list(dict.fromkeys([*found, *of_patient]))

    def rows(self, rows: Sequence[TableRow]) -> list[list[Item]]:
        """For each row, what all of its columns agree on."""
        texts = {row[column] for row in rows for column in ("scan", *NAMING_COLUMNS)}
        moved = self._moved([text for text in texts if not self.candidates(text)])
        return [self._row(row, moved) for row in rows]

    def _row(self, row: TableRow, moved: Mapping[str, str]) -> list[Item]:
        cells = {column: row[column] for column in ("scan", *NAMING_COLUMNS) if row[column]}
        if uid := cells.get("series_uid"):
            if uid in self._uids:  # it says more than any name that fits nothing
                cells = {column: text for column, text in cells.items() if self.candidates(text)}
            elif uid != row["scan"] and not any(self._uids):
                del cells["series_uid"]
        texts = [moved.get(text, text) for text in dict.fromkeys(cells.values())]
        named = [self.candidates(text) for text in texts]
        if row.named_by == "scanid" and row["patient"] and named:  # so it is no patient's name
            own = _parts(row["scan"])
            named[0] = [i for i in named[0] if _parts(i.id) == own or _ends_with(i, own)]
        if not (named and all(named)):
            return []
        if row.named_by == "id":  # which may be only the row's number
            files = [cell for cell in row.others if bare(cell) != cell]
            texts += [text for text in (row["patient"], *files) if self.candidates(text)]
            named = [self.candidates(text) for text in texts]
        agreed = [item for item in named[0] if all(item in items for items in named[1:])]
        if not agreed:
            raise UsageError(
                f"{row.where}: {' and '.join(map(repr, texts))} are different scans. "
                "Keep one column that names the scan, and call it scan."
            )
        if len(set(map(_whose, agreed))) > 1:
            of_patient = self._patients.get(_parts(row["patient"]), ())
            under = self._places.get(_parts(row["patient"]), {})
            agreed = [i for i in agreed if i in of_patient or i in under] or agreed
        return self._settled(agreed, texts, row.where)

    def _settled(self, found: list[Item], texts: Sequence[str], where: str) -> list[Item]:
        def is_one_thing(text: str) -> bool:
            name = _parts(text)
            if of_patient := self._patients.get(name) or self._patients.get((hashed_id(text),)):
                return set(found) <= set(of_patient) and not self._is_also_a_scan(name, found)
            places = self._places.get(name, {})
            return len({places.get(item) for item in found}) == 1 and not self._ids.get(name)

        one_patient = len(set(map(_whose, found))) == 1
        if found[1:] and not (one_patient and all(map(is_one_thing, texts))):
            raise UsageError(
                f"{where}: {texts[0]!r} could mean {_shown(found[0])} or {_shown(found[-1])}. "
                "Give more of the scan's path."
            )
        return found

    def _is_also_a_scan(self, name: Parts, found: list[Item]) -> bool:
        """Whether a patient's name is also that of only some of their scans."""
        return 0 < sum(item in self._places.get(name, ()) for item in found) < len(found)

    def _moved(self, texts: Sequence[str]) -> dict[str, str]:
        """Another computer's paths, as they are here. All must have moved from one folder."""
        moves: dict[tuple[int, Parts], dict[str, str]] = defaultdict(dict)
        for text in texts:
            if not PureWindowsPath(text).root or _lies_here(str(Path(text).parent)):
                continue
            path = _parts(text)
            end = next((path[i:] for i in range(1, len(path)) if path[i:] in self._places), ())
            if end and not all(map(VISIT.fullmatch, end)):
                item, place = next(iter(self._places[end].items()))
                kept = len(end) + len(_parts(item.path.as_posix())) - len(place)
                if kept >= len(_parts(item.id)):
                    moves[len(place) - len(end), path[: -len(end)]][text] = "/".join(end)
        # Paths that agree with ours further up leave the others out.
        best = sorted(move for move in moves if move[0] == min(moves)[0])
        if best[1:]:
            one, other = (min(moves[move]) for move in best[:2])
            raise UsageError(
                f"The table's paths lead nowhere here, and lie in several folders, as {one} and "
                f"{other} do. Keep the rows of one, or name the scans by their ids."
            )
        return moves[best[0]] if best else {}


def unmatched(text: str) -> str:
    hint = " A spreadsheet may have dropped its leading zeros." if text.isdecimal() else ""
    return f"no scan that was found is named {text!r}.{hint}"


def _whose(item: Named) -> str:
    return item.patient


def _ends_with(item: Named, name: Parts) -> bool:
    return _parts(item.path.as_posix())[-len(name) :] == name


def _shown(item: Named) -> str:
    return f"{item.path} (patient {item.patient})" if item.patient else str(item.path)


def _lies_here(text: str) -> bool:
    return Path(text).is_absolute() and os.path.exists(text)  # noqa: PTH110 (no error if too long)


def _parts(text: str) -> Parts:
    names = unicodedata.normalize("NFKC", text).casefold().replace("\\", "/").split("/")
    return tuple(bare(name) for name in names if name not in ("", ".", ".."))
