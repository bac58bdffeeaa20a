"""Time ctsel beside its peers, from files on disk to the answer.

    python benchmarks/compare.py [DICOM_SERIES...] [--device cuda] [--only TEXT]...

Without series it draws phantoms. It needs no network: weights are random, which changes no timing.
Each side is warmed up first. The cache is empty for every pass of ctsel, and its run is recorded.
"""

import argparse
import itertools
import statistics
from contextlib import chdir, closing
from tempfile import TemporaryDirectory

from paths import Bench

import ctsel
from ctsel.cores import cores
from ctsel.networks.devices import resolve_device
from ctsel.running.session import Session


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("series", nargs="*", help="DICOM series of 512×512 to copy")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--scans", type=int, default=12, help="in each cohort")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", action="append", help="time only the paths with this text")
    options = parser.parse_args()
    resolve_device(options.device)  # before minutes go into writing the cohorts
    sources = ctsel.find_scans(*options.series) or [
        ctsel.phantom(seed, size=512).scan for seed in range(3)
    ]
    with (
        TemporaryDirectory() as scratch,
        chdir(scratch),
        closing(Session(device=options.device)) as session,
    ):
        print(
            f"{cores()} cores, {options.device}; ms a scan, "
            f"the median of {options.repeats} alternating passes"
        )
        for path, timers_of in Bench(sources, options.scans, session).rows():
            if any(text in path for text in options.only or [""]):
                timers = timers_of()
                passes = [
                    {name: run() for name, run in timers.items()}
                    for _ in range(options.repeats + 1)
                ]
                ms = {
                    name: 1000 * statistics.median(one[name] for one in passes[1:])
                    for name in timers
                }
                print(f"{path}: " + ", ".join(f"{name} {value:.1f}" for name, value in ms.items()))
                for ours, peer in itertools.product(ms, ms):
                    if ours.startswith("ctsel") and not peer.startswith("ctsel"):
                        print(
                            f"    {ours} against {peer}: {ms[peer] / ms[ours]:.1f}×, "
                            f"{ms[ours] / ms[peer]:.1%}",
                            flush=True,
                        )


if __name__ == "__main__":
    main()
