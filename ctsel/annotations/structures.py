"""What the formats that name their scans by UID are read into."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ctsel.annotations.contours import Contour
from ctsel.annotations.frames import Frame
from ctsel.annotations.roles import Role

UID = re.compile(r"\d{1,64}(?:\.\d+){3,}")

Image = tuple[str, int]
"""A SOP Instance UID, and a frame's number from 1; 0 if none is given."""


class Reference(NamedTuple):
    """What a file says of the scan that was annotated."""

    images: frozenset[Image] = frozenset()
    series: frozenset[str] = frozenset()
    frame_of_reference: str = ""
    study: str = ""
    size: tuple[int, ...] = ()
    """The images' rows and columns."""
    has_z: bool = False
    """Whether it is of a series without phases, in which a height can stand for an image."""


class Damaged(NamedTuple):
    """An annotation that cannot be read."""

    file: Path
    reason: str
    uids: frozenset[str] = frozenset()
    """Whatever looks like one, in its name and in what is left of it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Structure:
    """One thing that one reader or algorithm marked."""

    name: str
    """Without the patient's own."""
    role: Role
    reference: Reference = field(repr=False)
    contours: Sequence[Contour] = field(default=(), repr=False)
    frames: Sequence[Frame] = field(default=(), repr=False)
    kind: str = ""
    picked_by: tuple[str, ...] = ()
    """The names given with --structure that fit it."""
    reader: int = 0
    """Which of its file's."""
    quorum: int = 0
    """How many of its file's readers make a lesion; 0 unless they sought every lesion there is."""
    is_one_lesion: bool = False
    """Even if it lies in pieces."""
    is_one_slice: bool = False
    """Whether other files hold its other slices."""
    is_ctsels: bool = False
    file: Path = Path()
    stamp: tuple[int, ...] = ()
    """Changes with the file, so that no run is continued with other lesions."""

    @property
    def is_drawn(self) -> bool:
        return bool(self.contours or self.frames)
