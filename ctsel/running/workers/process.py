"""A worker process: it answers pickled jobs on its standard streams until they close."""

import gc
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import IO, Any

from ctsel.cores import share
from ctsel.pipeline import host


def send(stream: IO[bytes], *message: Any) -> None:
    stream.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    stream.flush()


def serve() -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # Slurm sends it to all; the parent handles it
    from ctsel.detection import weights  # with NumPy, which the parent must not wait for

    inbox, outbox = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a plug-in prints must not end up among the answers

    def ask_parent(call: Callable[[], Any]) -> Any:
        send(outbox, "call", call)
        kind, value = pickle.load(inbox)
        if kind == "error":
            raise value
        return value

    host.forward, weights.own_arenas = ask_parent, False
    gc.set_threshold(100_000)
    import_module("ctsel.running.task")  # while the parent is busy with its own imports
    import_module("ctsel.scans.discovery.survey")
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the parent is gone
        while True:
            threads, function, job = pickle.load(inbox)
            share.set(threads)
            try:
                send(outbox, "result", function(job))
            except Exception as error:
                error.add_note(traceback.format_exc())
                send(outbox, "error", error)
    os._exit(0)


if __name__ == "__main__":
    serve()
