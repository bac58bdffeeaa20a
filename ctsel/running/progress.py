"""Messages and progress, on stderr."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

LOG_EVERY_S = 20
CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")

Advance = Callable[..., None]


def printable(text: object) -> str:
    """Without the characters that a terminal would obey."""
    return CONTROL_CHARACTERS.sub("?", str(text))


def say(message: object) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def progress(title: str, total: float) -> Iterator[Advance]:
    """Yields `advance(amount=1, status="")`: a bar on a terminal, a line now and then in a log."""
    if not sys.stderr.isatty():
        yield _Log(title, total).advance
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, speed_estimate_period=600
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount=1, status="": bar.update(
            task, advance=amount, description=f"{title} {status}"
        )


class _Log:
    def __init__(self, title: str, total: float) -> None:
        self.title, self.total, self.done = title, total, 0.0
        self.start = self.last = time.monotonic()

    def advance(self, amount: float = 1, status: str = "") -> None:
        self.done, now = self.done + amount, time.monotonic()
        if now - self.last >= LOG_EVERY_S and self.done:
            self.last = now
            left = timedelta(seconds=round((now - self.start) * (self.total / self.done - 1)))
            say(
                f"{self.title} {status}".strip()
                + f": {self.done / self.total:.0%}, about {left} left"
            )
