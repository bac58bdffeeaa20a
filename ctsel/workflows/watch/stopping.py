"""Stopping between two rounds.

A KeyboardInterrupt can strike any line, and is lost if that is within a finaliser.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event


@contextmanager
def deferred_interrupt() -> Iterator[Event]:
    """The first signal that would interrupt only sets the event. A second interrupts at once."""
    interrupt, stopping = signal.default_int_handler, Event()
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) is interrupt]

    def restore() -> None:
        for number in numbers:
            signal.signal(number, interrupt)

    def defer(*_: object) -> None:
        restore()
        stopping.set()
        with suppress(OSError):  # not `say`: this may have interrupted a write to its buffer
            os.write(2, b"Stopping after the scans in hand. Ctrl-C again does not wait.\n")

    for number in numbers:
        signal.signal(number, defer)
    try:
        yield stopping
    finally:
        restore()
