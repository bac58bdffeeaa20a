"""The choices that files leave to the user."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    allow_gaps: bool = False
    """Accept a scan from which slices seem to be missing."""
    stack_direction: Literal["auto", "head-first", "base-first"] = "auto"
    """Which end an image stack's numbering starts at; `auto` infers it from the lungs."""
    stack_offset: int | None = None
    """For 16-bit image stacks and volumes without their intercept: HU = stored value + this."""


DEFAULTS = ReadOptions()
