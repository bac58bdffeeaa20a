"""Worker processes on this computer. One that dies costs its own job and no other."""

import operator
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import LifoQueue
from typing import Any, Protocol

from ctsel.cores import ahead, cores, share
from ctsel.errors import ScanError
from ctsel.running.workers.process import send

JOBS_AHEAD = 4  # for each worker
# The cores are shared out by scan, so threads within a scan would only compete.
THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
MALLOC = (
    # glibc would hand each freed array back to the system and fault the next one in afresh.
    *(f"mmap_threshold={32 << 20}", f"trim_threshold={256 << 20}"),
    # Its caches of small blocks, and a heap for each thread, would keep freed blocks from merging.
    *("tcache_count=0", "mxfast=0", "arena_max=1"),
    "hugetlb=1",  # makes fresh memory cheap
)


class Workers(Protocol):
    def map(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        """Results in order, with a ScanError in place of each job that killed its worker."""

    def close(self) -> None: ...

    def warm_up(self, load: Callable[[], object]) -> None:
        """Have a worker that waits load what its jobs will need. It reports no error."""
        return


def crash(detail: str) -> ScanError:
    return ScanError(
        f"the process working on it died ({detail}), from a decoder's or a plug-in's crash "
        "or for lack of memory. Check its files, or lower --workers."
    )


class Worker:
    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.warming = False

    def start(self) -> subprocess.Popen[bytes]:
        if self.process is None:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "ctsel.running.workers.process"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=_environment(),
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        return self.process

    def run(self, function: Callable[[Any], Any], job: Any) -> Any:
        self._give(function, job)
        return self._result()

    def warm_up(self, load: Callable[[], object]) -> None:
        self.finish_warming()
        self._give(operator.call, load)
        self.warming = True

    def finish_warming(self) -> None:
        """Drop the warm-up's answer. If the worker died of it, the next job gets a new one."""
        if self.warming:
            self.warming = False
            with suppress(Exception):  # the job that needs it will say so
                self._result()

    def _give(self, function: Callable[[Any], Any], job: Any) -> None:
        process: Any = self.start()
        with suppress(BrokenPipeError):  # its answer will be missing too
            send(process.stdin, share.get(), function, job)

    def _result(self) -> Any:
        process: Any = self.process
        try:
            kind, value = pickle.load(process.stdout)
            while kind == "call":
                send(process.stdin, *_answer(value))
                kind, value = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            return crash(f"status {self.stop()}")
        if kind == "error":
            raise value
        return value

    def stop(self) -> int | None:
        process, self.process = self.process, None
        if process is None:
            return None
        with suppress(BrokenPipeError), process:
            process.kill()
        return process.returncode


class LocalWorkers(Workers):
    def __init__(self, count: int) -> None:
        self._workers = [Worker() for _ in range(count)]
        self._threads, self._closed = ThreadPoolExecutor(count), False
        self._idle: LifoQueue[Worker] = LifoQueue()  # so that few jobs start few processes
        for worker in self._workers:
            self._idle.put(worker)
        self._workers[-1].start()

    def map(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        jobs = list(jobs)
        threads = max(1, cores() // max(1, min(len(jobs), len(self._workers))))

        def submit(job: Any) -> Future[Any]:
            return self._threads.submit(self._run, threads, function, job)

        for future in ahead(submit, jobs, JOBS_AHEAD * len(self._workers)):
            yield future.result()

    def warm_up(self, load: Callable[[], object]) -> None:
        self._workers[-1].warm_up(load)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            if process := worker.process:
                process.kill()
        self._threads.shutdown()
        for worker in self._workers:
            worker.stop()

    def _run(self, threads: int, function: Callable[[Any], Any], job: Any) -> Any:
        share.set(threads)
        worker = self._idle.get()
        try:
            worker.finish_warming()
            return None if self._closed else worker.run(function, job)
        finally:
            self._idle.put(worker)


class NoWorkers(Workers):
    """Everything in this process, for debuggers and profilers."""

    def map(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        return map(function, jobs)

    def close(self) -> None:
        pass


def _environment() -> dict[str, str]:
    """Of two settings of a tunable glibc takes the later, so the user's own stand."""
    tunables = [*(f"glibc.malloc.{one}" for one in MALLOC), os.environ.get("GLIBC_TUNABLES", "")]
    return {
        **os.environ,
        **dict.fromkeys(THREAD_COUNTS, "1"),
        "GLIBC_TUNABLES": ":".join(filter(None, tunables)),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }


def _answer(call: Callable[[], Any]) -> tuple[str, Any]:
    try:
        return "result", call()
    except Exception as error:
        return "error", error
