"""Sharing out work: how many cores a job may take, and how many jobs are under way."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, TypeVar

Job = TypeVar("Job")
Handle = TypeVar("Handle")
Value = TypeVar("Value")

MAX_THREADS = 8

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


def in_threads(work: Callable[[Job], Value], jobs: Sequence[Job]) -> list[Value]:
    """For work that releases the GIL. Each thread takes a run of jobs: a task each costs more."""
    count = min(MAX_THREADS, threads(), len(jobs))
    if count <= 1:
        return list(map(work, jobs))
    runs = (jobs[i * len(jobs) // count : (i + 1) * len(jobs) // count] for i in range(count))
    with ThreadPoolExecutor(count, initializer=share.set, initargs=(1,)) as pool:
        return list(chain.from_iterable(pool.map(lambda run: list(map(work, run)), runs)))


def ahead(submit: Callable[[Job], Handle], jobs: Iterable[Job], count: int) -> Iterator[Handle]:
    """Yield each job's future, with up to `count` later ones already submitted."""
    submitted = map(submit, jobs)
    waiting = deque(islice(submitted, count))
    while waiting:
        waiting.extend(islice(submitted, 1))
        yield waiting.popleft()
