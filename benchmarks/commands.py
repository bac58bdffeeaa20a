"""Time whole commands on one scan, imports included, and give the peak memory of their worker.

    python benchmarks/commands.py SCAN

Each pass has an empty cache and no database.
"""

import statistics
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import psutil

REPEATS = 5
SAMPLE_S = 0.005
READ = """import sys, SimpleITK as sitk
files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(sys.argv[1])
sitk.ReadImage(files or sys.argv[1])"""


def commands(scan: str) -> dict[str, list[str]]:
    ctsel, work = ["-m", "ctsel"], [scan, "--cache", "cache"]
    compress = [*ctsel, "compress", *work, "--format", "npy", "--method"]
    return {
        "import torch": ["-c", "import torch"],
        "SimpleITK, only reading": ["-c", READ, scan],
        "ctsel --help": [*ctsel, "--help"],
        "ctsel scans": [*ctsel, "scans", scan],
        "ctsel triage": [*ctsel, "triage", *work],
        **{f"ctsel compress, {method}": [*compress, method] for method in ("ess", "focus", "css")},
    }


def run(arguments: list[str], *, sampling: bool = False) -> tuple[float, int]:
    """Seconds and, if `sampling`, the most bytes that a child process held."""
    with TemporaryDirectory() as folder:
        start, peak = perf_counter(), 0
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL
        )
        while sampling and process.poll() is None:
            with suppress(psutil.Error):
                children = psutil.Process(process.pid).children()
                peak = max([peak, *(child.memory_info().rss for child in children)])
            sleep(SAMPLE_S)
        if process.wait():
            raise SystemExit(f"{arguments} failed.")
        return perf_counter() - start, peak


def main(scan: str) -> None:
    named = commands(str(Path(scan).absolute()))
    peaks = {name: run(arguments, sampling=True)[1] for name, arguments in named.items()}
    passes = [{name: run(one)[0] for name, one in named.items()} for _ in range(REPEATS)]
    seconds = {name: statistics.median(one[name] for one in passes) for name in named}
    for name, value in seconds.items():
        memory = f"; worker {peaks[name] / 1e6:.0f} MB" if peaks[name] else ""
        print(
            f"{name}: {value:.2f} s, {seconds['import torch'] / value:.1f}× torch's speed{memory}"
        )


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
