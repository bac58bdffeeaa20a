"""`ctsel watch`: how long a decision takes, and what many senders or a full inbox do to it.

    python benchmarks/watch.py delay [--old 10000] [--series FOLDER]
    python benchmarks/watch.py load [--count 200] [--senders 4] [--series FOLDER]

Each series is a copy, with UIDs of its own, of the DICOM series in FOLDER, or else of a phantom of
128 slices of 512 × 512. DCMTK's storescu sends them, on loopback.
"""

import argparse
import os
import re
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pydicom

sys.path.insert(0, str(Path(__file__).parents[1]))

from ctsel.scans.discovery.search import find_scans
from ctsel.synthetic.phantom import phantom
from tests.pacs import Watching, acknowledged, storescu
from tests.writers import chest, dicom_slices, save_dicom

QUIET_S = 2
MARK = b"7777777"  # in each UID and the PatientID, for a copy's number
DECISION = re.compile(r": (positive|negative|review)\b")


def template(folder: Path | None, small: bool = False) -> list[bytes]:
    if folder:
        slices = list(map(pydicom.dcmread, sorted(find_scans(folder)[0].path.glob("*.dcm"))))
    elif small:
        slices = dicom_slices(chest(8, 16, 16))
    else:
        scan = phantom(2, lesions="nodule", n_slices=128, size=512).scan
        slices = dicom_slices(scan.pixels(), spacing_mm=scan.spacing_mm)
    root = f"2.25.{MARK.decode()}"
    for n, one in enumerate(slices):
        one.StudyInstanceUID, one.SeriesInstanceUID = f"{root}.1", f"{root}.2"
        one.SOPInstanceUID, one.PatientID = f"{root}.3.{n}", f"P{MARK.decode()}"
    with TemporaryDirectory() as name:
        return [path.read_bytes() for path in sorted(save_dicom(name, slices).iterdir())]


def copy(files: list[bytes], number: int, folder: Path) -> Path:
    folder.mkdir(parents=True)
    for n, content in enumerate(files):
        for start in (b"2.25.", b"P"):
            content = content.replace(start + MARK, start + b"%d" % (10**6 + number))
        (folder / f"{n}.dcm").write_bytes(content)
    return folder


def send(files: list[bytes], number: int, port: int) -> None:
    sender = storescu(port, folder := copy(files, number, Path(f"out-{number}")))
    assert len(acknowledged(sender)) == len(files)
    shutil.rmtree(folder)


@contextmanager
def watching() -> Iterator[Watching]:
    places = "--cache", "cache", "--workers", os.cpu_count()
    watcher = Watching("--listen", 0, *places, quiet=QUIET_S)
    try:
        watcher.says("Watching")
        yield watcher
    finally:
        watcher.stop()


def decided(watcher: Watching) -> int:
    """A decision is logged once it is in the database and on the worklist."""
    assert watcher.process.poll() is None, watcher.log
    return len(DECISION.findall(watcher.log))


def wait(condition: Callable[[], object], every_s: float) -> None:
    while not condition():
        time.sleep(every_s)


def delay(files: list[bytes], old: int, count: int) -> None:
    small = template(None, small=True)
    for number in range(old):
        copy(small, count + number, Path(f"inbox/old/{number}/series"))
    with watching() as watcher:
        wait(lambda: decided(watcher) == old, 5)
        process, port = psutil.Process(watcher.process.pid), watcher.port
        time.sleep(QUIET_S + 1)
        print(f"With {old} series in the inbox, idle: {process.cpu_percent(5):.0f}% of a core")
        delays: dict[str, list[float]] = {"C-STORE": [], "copied": []}
        for number in range(count):
            size = watcher.log_path.stat().st_size
            if number % 2:
                copy(files, number, Path(f"inbox/copied/{number}"))
            else:
                assert acknowledged(storescu(port, copy(files, number, Path(f"out-{number}"))))
            quiet_ends = time.monotonic() + QUIET_S
            wait(lambda: watcher.log_path.stat().st_size > size, 0.005)  # noqa: B023
            delays["copied" if number % 2 else "C-STORE"].append(time.monotonic() - quiet_ends)
            assert decided(watcher) == old + number + 1
    for how, seconds in delays.items():
        print(
            f"{how}: decided {statistics.median(seconds):.2f} s after the quiet time's end "
            f"(median of {len(seconds)}; at most {max(seconds):.2f} s)"
        )


def load(files: list[bytes], count: int, senders: int) -> None:
    with watching() as watcher, ThreadPoolExecutor(senders) as pool:
        process, port, start = psutil.Process(watcher.process.pid), watcher.port, time.monotonic()
        sends = [pool.submit(send, files, number, port) for number in range(count)]
        peaks = [(0, 0)] * 5
        while (done := decided(watcher)) < count:
            for one in filter(lambda one: one.done(), sends):
                one.result()
            with suppress(psutil.NoSuchProcess):
                workers = sum(child.memory_info().rss for child in process.children())
                own, others = peaks[fifth := 5 * done // count]
                peaks[fifth] = max(own, process.memory_info().rss), max(others, workers)
            time.sleep(0.2)
        seconds, cpu_s = time.monotonic() - start, sum(process.cpu_times()[:2])
        assert len(watcher.worklist(count)) == decided(watcher) == count
    size_gb = count * sum(map(len, files)) / 1e9
    print(f"{count} series of {len(files)} files, {size_gb:.1f} GB, from {senders} senders")
    print(f"{seconds:.0f} s; the watcher's own process used {cpu_s:.0f} s of CPU")
    for name, column in (("watcher", 0), ("workers", 1)):
        print(f"Peak MB of the {name}, by fifth:", *(peak[column] >> 20 for peak in peaks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["delay", "load"])
    parser.add_argument("--series", type=lambda text: Path(text).absolute())
    parser.add_argument("--count", type=int, help="Series to send; 20 for delay, 200 for load.")
    parser.add_argument("--old", type=int, default=0, help="Small series to screen beforehand.")
    parser.add_argument("--senders", type=int, default=4)
    asked = parser.parse_args()
    files = template(asked.series)
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if asked.what == "delay":
            delay(files, asked.old, asked.count or 20)
        else:
            load(files, asked.count or 200, asked.senders)


if __name__ == "__main__":
    main()
