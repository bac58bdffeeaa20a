"""The workers of a Dask scheduler."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from ctsel.cores import ahead, share
from ctsel.errors import CtselError, UsageError
from ctsel.running.workers.local import crash

JOBS_AHEAD = 2000  # enough to keep a cluster busy that is still growing
CONNECT_TIMEOUT_S = 20


class ClusterWorkers:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise UsageError(
                '--scheduler needs Dask: pip install ".[cluster]" in ctsel\'s folder.'
            ) from error
        try:
            self._client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise CtselError(
                f"No Dask scheduler answers at {address}. Check the address."
            ) from error

    def map(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        from distributed import KilledWorker

        def submit(job: Any) -> Any:
            # Bound into one callable, or Dask would search the job for tasks of its own.
            return self._client.submit(partial(_on_one_core, function, job), pure=False)

        for future in ahead(submit, jobs, JOBS_AHEAD):
            try:
                yield future.result()
            except KilledWorker:
                yield crash("on several workers in turn")

    def close(self) -> None:
        self._client.close()


def _on_one_core(function: Callable[[Any], Any], job: Any) -> Any:
    share.set(1)  # Dask counts a task as one thread
    return function(job)
