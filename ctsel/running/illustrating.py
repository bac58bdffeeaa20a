"""A worker's side of a report: one recorded scan to its figures. It imports no database code."""

from typing import NamedTuple

from ctsel.errors import ScanError
from ctsel.reports.figures import Figures, figures_of
from ctsel.reports.pictures import Evidence, Room, pictures_of
from ctsel.scans.scan import Scan


class Subject(NamedTuple):
    found: list[Scan]
    """What lies at its path today."""
    key: str | None
    evidence: Evidence


def illustrate(room: Room, subject: Subject) -> tuple[Figures, list[str]] | ScanError:
    """The figures and their notes."""
    try:
        if (scan := next((s for s in subject.found if s.key == subject.key), None)) is None:
            return ScanError("it has moved or changed since this run.")
        pictures = pictures_of(scan, subject.evidence, room)
        return figures_of(pictures), pictures.notes
    except ScanError as error:
        return error
    except Exception as error:  # one scan must not cost the others their page
        return ScanError(f"it met an unexpected {type(error).__name__}: {error}")
