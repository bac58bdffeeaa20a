"""Where a command works: its database, cache, device and workers, each opened on first use."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from ctsel.cores import cores
from ctsel.errors import UsageError
from ctsel.running.progress import say
from ctsel.store.rows import ENDLESS

if TYPE_CHECKING:
    from ctsel.extension.plugin import Plugin
    from ctsel.pipeline.cache import Cache
    from ctsel.running.workers.local import Workers
    from ctsel.store.database import Database
    from ctsel.store.runs import Run


@dataclass
class Session:
    db: Path = Path("ctsel.db")
    cache_folder: Path | None = None
    device: str = "auto"
    worker_count: int | None = None
    scheduler: str | None = None
    headers_s: float = field(default=0.0, init=False)
    """How long the last search for scans took."""
    leftovers: list[Path] = field(default_factory=list, init=False)
    """Folders to delete once no worker can write there any more."""
    _resources: ExitStack = field(default_factory=ExitStack, init=False)

    def close(self) -> None:
        self._resources.close()
        for folder in self.leftovers:
            shutil.rmtree(folder, ignore_errors=True)

    @cached_property
    def database(self) -> Database:
        from ctsel.store.database import Database
        from ctsel.store.runs import notice_deaths

        database = self._resources.enter_context(closing(Database(self.db)))
        notice_deaths(database)
        return database

    @property
    def history(self) -> Database:
        """The database, for a command that has nothing to do without earlier runs."""
        if not self.db.is_file():
            raise UsageError(
                f"There are no runs yet: {self.db} does not exist. "
                "Start from a folder of scans, or name another database with --db."
            )
        return self.database

    @cached_property
    def cache(self) -> Cache:
        from ctsel.pipeline.cache import Cache

        return Cache((self.cache_folder or platformdirs.user_cache_path("ctsel")).resolve())

    @cached_property
    def workers(self) -> Workers:
        from ctsel.running.workers.dask import ClusterWorkers
        from ctsel.running.workers.local import LocalWorkers, NoWorkers

        workers: Workers
        if self.scheduler:
            workers = ClusterWorkers(self.scheduler)
        elif self.worker_count == 0:
            workers = NoWorkers()
        else:
            workers = LocalWorkers(self.worker_count or cores())
        return self._resources.enter_context(closing(workers))

    def expect_detection(self) -> None:
        """Let a worker load the detector, while this process is busy with its own imports."""
        if not self.scheduler:
            self.workers.warm_up(_load_detector)

    @contextmanager
    def running(
        self,
        command: str,
        options: Mapping[str, Any],
        plugins: Sequence[Plugin] = (),
        identity: object = None,
    ) -> Iterator[Run]:
        from ctsel.extension.registry import registry
        from ctsel.store.runs import running

        for problem in registry().problems:
            say(problem)
        versions = {plugin.package: plugin.version for plugin in plugins}
        identity = [identity, [plugin.identity for plugin in plugins]]
        with running(self.database, command, options, plugins=versions, identity=identity) as run:
            if run.continued:
                why = "" if command == ENDLESS else ", which did not finish"
                say(f"Continuing run {run.id}{why}.")
            run.note(cache=str(self.cache.folder), workers=self.scheduler or self.worker_count)
            yield run

    def earlier_run(self, run_id: int | None, fits: Callable[[Run], object], needs: str) -> Run:
        """The run asked for, or else the newest finished one that fits."""
        from ctsel.store.queries import get_run, newest

        if run_id is not None:
            if not fits(run := get_run(self.history, run_id)):
                raise UsageError(
                    f"Run {run_id} has no {needs}. `ctsel runs list` shows the others."
                )
            return run
        if (found := newest(self.history, fits)) is None:
            raise UsageError(
                f"No finished run in {self.db} has {needs}. See --help for what to give."
            )
        say(f"Using run {found.id} ({found.row['command']}), the newest that fits.")
        return found


def _load_detector() -> None:
    from ctsel.detection.detector import load_weights
    from ctsel.extension.registry import registry

    for module in ("ctsel.running.jobs", "ctsel.compressors.focus"):
        import_module(module)
    registry()
    load_weights().open()
