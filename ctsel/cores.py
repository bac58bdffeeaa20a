"""Sharing out work: how many cores a job may take, and how many jobs are under way."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from contextvars import ContextVar
from itertools import islice
from typing import Any, TypeVar

Job = TypeVar("Job")
Handle = TypeVar("Handle")
Value = TypeVar("Value")

share: ContextVar[int | None] = ContextVar("share", default=None)
"""Set for each job of a cohort, since the cores are first shared out by scan."""


class cached_property(functools.cached_property[Value]):
    """Python 3.11's has one lock for all instances, so threads would work on one scan at a time."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads() -> int:
    return share.get() or cores()


def ahead(submit: Callable[[Job], Handle], jobs: Iterable[Job], count: int) -> Iterator[Handle]:
    """Yield each job's future, with up to `count` later ones already submitted."""
    submitted = map(submit, jobs)
    waiting = deque(islice(submitted, count))
    while waiting:
        waiting.extend(islice(submitted, 1))
        yield waiting.popleft()
