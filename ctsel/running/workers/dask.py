"""The workers of a Dask scheduler."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from ctsel.cores import ahead, share
from ctsel.errors import CtselError, UsageError
from ctsel.running.progress import say
from ctsel.running.workers.local import Workers, crash

JOBS_AHEAD = 2000  # enough to keep a cluster busy that is still growing
CONNECT_TIMEOUT_S = 20
LOOK_EVERY_S = 2


class ClusterWorkers(Workers):
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise UsageError(
                '--scheduler needs Dask: pip install ".[cluster]" in ctsel\'s folder.'
            ) from error
        # The client logs the tracebacks of its failed attempts to send and to reconnect.
        for name in ("distributed.batched", "distributed.client"):
            logging.getLogger(name).addFilter(lambda record: not record.exc_info)
        self._address = address
        try:
            self._client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise CtselError(
                f"No Dask scheduler answers at {address}. Check the address."
            ) from error

    def map(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        def submit(job: Any) -> Any:
            # Bound into one callable, or Dask would search the job for tasks of its own.
            return self._client.submit(partial(_on_one_core, function, job), pure=False)

        try:
            for future in ahead(submit, jobs, JOBS_AHEAD):
                yield self._result(future)
        except Exception as error:  # what a lost scheduler raises depends on the call that met it
            if isinstance(error, CancelledError) or self._client.status != "running":
                raise CtselError(
                    f"The Dask scheduler at {self._address} was lost, or dropped the work. "
                    "Finished work is kept: start it again, and the same command does what is left."
                ) from error
            if missing := _missing_module(error):
                raise CtselError(
                    f"The Dask cluster at {self._address} lacks what ctsel sent it ({missing}). "
                    "Install the same ctsel and plug-ins for its scheduler and its workers."
                ) from error
            raise

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker, wait

        had_workers = True
        while not future.done():
            try:
                wait(future, LOOK_EVERY_S)
            except TimeoutError:
                if self._client.status != "running":
                    raise
                has_workers = bool(self._client.nthreads())
                if had_workers and not has_workers:  # no error: they may be in a batch queue
                    say(f"The cluster has no workers. Waiting for `dask worker {self._address}`.")
                had_workers = has_workers
        try:
            return future.result()
        except KilledWorker:
            return crash("on several workers in turn")

    def close(self) -> None:
        self._client.close()


def _missing_module(error: BaseException) -> ImportError | None:
    """The scheduler wraps it, and a worker does not."""
    return next((e for e in (error, error.__cause__) if isinstance(e, ImportError)), None)


def _on_one_core(function: Callable[[Any], Any], job: Any) -> Any:
    share.set(1)  # Dask counts a task as one thread
    return function(job)
