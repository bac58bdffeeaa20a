"""How many cores a piece of work may take."""

import os
from contextvars import ContextVar

share: ContextVar[int | None] = ContextVar("share", default=None)
"""Set for each job of a cohort, since the cores are first shared out by scan."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads() -> int:
    return share.get() or cores()
