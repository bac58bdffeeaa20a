"""Results in order, with only a few jobs under way, so that memory stays flat."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

Job = TypeVar("Job")
Handle = TypeVar("Handle")


def ahead(submit: Callable[[Job], Handle], jobs: Iterable[Job], count: int) -> Iterator[Handle]:
    """Yield each job's future, with up to `count` later ones already submitted."""
    submitted = map(submit, jobs)
    waiting = deque(islice(submitted, count))
    while waiting:
        waiting.extend(islice(submitted, 1))
        yield waiting.popleft()
