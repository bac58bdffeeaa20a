"""The scans that a command was pointed at."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from ctsel.errors import CtselError, UsageError
from ctsel.running.session import Session
from ctsel.scans.options import ReadOptions

if TYPE_CHECKING:
    from ctsel.scans.discovery.search import Found

REASONS_SHOWN = 5


@dataclass(frozen=True)
class Cohort:
    paths: Sequence[str] = ()
    """Absolute."""
    classes: Sequence[str] = ()
    """One for each path, where they were given as LABEL=GLOB."""
    read: ReadOptions = field(default_factory=ReadOptions)
    series: str | None = None

    @classmethod
    def of(cls, arguments: Sequence[str], read: ReadOptions, series: str | None) -> Cohort:
        paths, classes = [], []
        for argument in arguments:
            label, _, pattern = argument.partition("=")
            if os.path.lexists(argument):  # a dangling link is a patient to report
                paths.append(argument)
            elif label and pattern and (matches := _expand(pattern)):
                paths += matches
                classes += [label] * len(matches)
            else:
                raise UsageError(f"Nothing lies at {pattern or argument}. Check the path.")
        if classes and len(classes) != len(paths):
            raise UsageError("Give every path as LABEL=GLOB, or none.")
        # Not resolved: a link's own folder may be its class.
        return cls([os.path.abspath(path) for path in paths], classes, read, series)  # noqa: PTH100

    @classmethod
    def recorded(cls, options: Mapping[str, Any]) -> Cohort:
        read = ReadOptions(**options["read"])
        return cls(options["paths"], options["path_classes"], read, options["series"])

    @property
    def roots(self) -> list[Path]:
        return [Path(path) for path in self.paths]

    def existing(self) -> Cohort:
        return replace(self, paths=[path for path in self.paths if Path(path).exists()], classes=())

    def options(self) -> dict[str, Any]:
        choices = {"read": asdict(self.read), "series": self.series}
        return {"paths": self.paths, "path_classes": self.classes, **choices}

    def find(self, session: Session) -> Found:
        """Every CT series there, whatever `series` says."""
        if not self.paths:
            raise UsageError("Give the path of a scan, or of a folder of scans.")
        from ctsel.scans.discovery.search import find_scans

        start = perf_counter()
        found = find_scans(*self.roots, options=self.read, map=session.workers.map)
        session.headers_s = perf_counter() - start
        return found

    def choose(self, found: Found, screening: Session | None = None) -> Found:
        """Narrow `found` to the series to work on: for screening, one of each study."""
        from ctsel.scans.discovery.series import choose

        found[:], others = choose(found, self.series, screening.workers.map if screening else None)
        found.skipped += others
        return found

    def require_scans(self, found: Found) -> Found:
        from ctsel.scans.discovery.search import LOOKED_FOR

        if not found and not found.failed:
            where = ", ".join(self.paths[:3])
            lines = [f"No scans to work on in {where}. ctsel looks for {LOOKED_FOR}."]
            lines += [f"Skipped {p.path}: {p.reason}" for p in found.skipped[-REASONS_SHOWN:]]
            raise CtselError("\n".join(lines))
        return found


def _expand(pattern: str) -> list[str]:
    pattern = str(Path(pattern).expanduser())
    return [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
