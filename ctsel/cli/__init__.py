"""The command line. Each command parses, calls a workflow and prints, and imports on use."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Threads that spin while they wait make torch many times slower once a core is shared.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as from Slurm: stop as on Ctrl-C
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # nor is there any point in collecting on the way out
    from ctsel.cli.app import app

    app(prog_name="ctsel")
