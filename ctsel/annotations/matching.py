"""Which scans a table's row means: by id, by the end of their path, or by patient."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Generic, Protocol, TypeVar

from ctsel.errors import UsageError
from ctsel.scans.formats.extensions import bare

FOLDERS_UP = 3  # a row may name the series' study or patient folder


class Named(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def path(self) -> Path: ...
    @property
    def patient(self) -> str: ...


Item = TypeVar("Item", bound=Named)


class Matcher(Generic[Item]):
    def __init__(self, items: Iterable[Item]) -> None:
        self._items: dict[tuple[int, str], list[Item]] = defaultdict(list)
        for item in items:
            parts = _parts(item.path.as_posix())
            tiers = [{_normal(item.id)}]
            for stop in range(len(parts), max(len(parts) - FOLDERS_UP - 1, 0), -1):
                tiers.append({"/".join(parts[start:stop]) for start in range(stop)})
            tiers.insert(2, {_normal(item.patient)})
            for tier, names in enumerate(tiers):
                for name in names - {""}:
                    self._items[tier, name].append(item)

    def __call__(self, text: str, where: str) -> list[Item]:
        """Those of the closest kind of match; several only if they are one patient's."""
        name = _normal(text)
        found = next(filter(None, (self._items.get((t, name)) for t in range(FOLDERS_UP + 3))), [])
        found = [item for item in found if item.id == text] or found
        if len({item.patient for item in found}) > 1:
            raise UsageError(
                f"{where}: {text!r} could mean {found[0].id} or {found[-1].id}. "
                "Use the ids that `ctsel scans` prints."
            )
        return found


def unmatched(text: str) -> str:
    hint = " A spreadsheet may have dropped its leading zeros." if text.isdecimal() else ""
    return f"no scan that was found is named {text!r}.{hint}"


def _normal(text: str) -> str:
    return "/".join(_parts(text))


def _parts(text: str) -> list[str]:
    parts = PurePath(unicodedata.normalize("NFKC", text).casefold().replace("\\", "/")).parts
    return [bare(part) for part in parts if part not in ("/", "..")]
