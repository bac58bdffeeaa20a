"""What files turn out to be: a scan, or the reason why they are none."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ctsel.errors import ScanError
from ctsel.scans.scan import Scan

OWN_OUTPUT = "ctsel's own output"


@dataclass(frozen=True, slots=True)
class Entry:
    """A scan that has no id yet, or the reason why these files are none."""

    path: Path
    format: str
    outcome: Scan | ScanError
    patient: str = ""
    study: str = ""
    series: str = ""
    person: str = ""
    """Differs with the name and birth date in a DICOM header."""
    one_file: bool = False
    """Whether `path` is a file."""
    doubt: str = ""
    """Why these images are skipped if they turn out to go with another scan."""

    @property
    def skipped(self) -> bool:
        return isinstance(self.outcome, NotAScan)

    @property
    def scan(self) -> Scan | None:
        return self.outcome if isinstance(self.outcome, Scan) else None


@dataclass(frozen=True)
class Problem:
    """Why something was skipped or refused. A refused scan has the names that it would have had."""

    path: Path
    reason: str
    id: str = ""
    patient: str = ""
    study: str = ""


class NotAScan(ScanError):
    """Sound files that hold something other than a CT volume."""


class Settled(NotAScan):
    """What stands for no patient wherever it lies, such as a copy or ctsel's own output."""


class Derived(NotAScan):
    """What is made from a scan: a mask, a preview, a report."""


class Paperwork(NotAScan):
    """Tables, text and programs, which any folder may hold."""


class OfAnExam(NotAScan):
    """What shows that a CT was taken: a scout, a dose report, a PET."""


class Unknown(NotAScan):
    """A file that shows nothing, but is named as a scan's could be."""


class Unopened(NotAScan):
    """An archive, link or folder that was not looked into."""


def cause(error: Exception) -> str:
    """An error's own words, without the path that an OSError repeats."""
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")


def unreadable(name: str, why: str) -> ScanError:
    return ScanError(f"{name} cannot be read: {why}. Copy it again from its source.")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report any failure as this file's: parsers and codecs raise every kind on bad bytes."""
    try:
        yield
    except ScanError:
        raise
    except Exception as error:
        raise unreadable(name, cause(error)) from error
