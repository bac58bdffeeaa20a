"""Seconds by stage. A stage within another counts once, for the inner one."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._outer: str | None = None

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        outer, self._outer, start = self._outer, stage, perf_counter()
        try:
            yield
        finally:
            spent, self._outer = perf_counter() - start, outer
            self.seconds[stage] += spent
            if outer is not None:
                self.seconds[outer] -= spent
