"""A run's life: started or continued, written scan by scan, and ended."""

from __future__ import annotations

import json
import platform
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any, Unpack, cast

import psutil

from ctsel.digest import digest
from ctsel.errors import CtselError
from ctsel.store import schema
from ctsel.store.database import Database, Row
from ctsel.store.rows import ENDLESS, Details, RunRow

LIBRARIES = (  # those that can change a result
    *("ctsel", "numpy", "scipy", "scikit-learn", "opencv-python-headless", "onnxruntime", "pillow"),
    *("torch", "timm", "open-clip-torch", "pydicom", "highdicom", "nibabel", "imagecodecs"),
)
OPTION_COLUMNS = ("method", "m", "seed", "range", "classifier")


@dataclass(frozen=True)
class Run:
    database: Database
    id: int
    continued: bool = False

    @property
    def row(self) -> RunRow:
        return cast(RunRow, self.database.select("runs", id=self.id)[0])

    @property
    def details(self) -> Details:
        return self.row["details"]

    @property
    def name(self) -> str:
        """Sets it apart from every other run, also of other databases."""
        return digest([self.database.path.resolve(), self.id, self.row["signature"]], 24)

    def select(self, table: str, **where: Any) -> list[Row]:
        return self.database.select(table, run_id=self.id, **where)

    def replace(self, table: str, rows: Sequence[Mapping[str, Any]], **where: Any) -> None:
        self.database.replace(table, rows, run_id=self.id, **where)

    def update(self, **columns: Unpack[RunRow]) -> None:
        self.database.update("runs", columns, id=self.id)

    def note(self, **details: Unpack[Details]) -> None:
        self.update(details=self.details | details)

    def measure(self, metrics: Mapping[str, float | None], fold: int | None = None) -> None:
        rows = [{"name": name, "value": value} for name, value in metrics.items()]
        self.replace("metrics", rows, fold=fold)

    def metrics(self, fold: int | None = None) -> dict[str, float | None]:
        return {row["name"]: row["value"] for row in self.select("metrics", fold=fold)}

    def children(self) -> list[Run]:
        rows = self.database.select("runs", parent_id=self.id)
        return [Run(self.database, row["id"]) for row in rows]

    def child(self, options: Mapping[str, Any]) -> Run:
        """The run for one cell of a benchmark. A continued benchmark finds the same ones."""
        parent = self.row
        signature = digest(options, 24)
        for row in self.database.select("runs", parent_id=self.id, signature=signature):
            return Run(self.database, row["id"], continued=True)
        command, versions = parent["command"], parent["versions"]
        return _create(self.database, command, options, signature, versions, parent_id=self.id)

    def shift_ranks(self, start: int, by: int) -> None:
        """Open or close a gap among the decisions."""
        rank = schema.metadata.tables["decisions"].c.rank
        self.database.update("decisions", {"rank": rank + by}, rank >= start, run_id=self.id)

    def finish(self) -> None:
        self.update(status="finished", finished_at=_now())

    def forget_scan(self, scan_id: int, tables: Iterable[str] = schema.PER_SCAN) -> None:
        for run in (self, *self.children()):
            for table in tables:
                self.database.delete(table, run_id=run.id, scan_id=scan_id)


@contextmanager
def running(
    database: Database,
    command: str,
    options: Mapping[str, Any],
    *,
    plugins: Mapping[str, str] | None = None,
    identity: object = None,
) -> Iterator[Run]:
    """A new run, or the unfinished one with the same command, options and `identity`."""
    open_ = ("interrupted", "failed", *(["finished"] if command == ENDLESS else []))
    versions = {**_versions(), **(plugins or {})}
    signature = digest([command, options, versions, identity], 24)
    with database.writing():
        notice_deaths(database)
        same = database.select("runs", signature=signature, parent_id=None)
        if stopped := [row for row in same if row["status"] in open_]:
            run = Run(database, stopped[-1]["id"], continued=True)
            for part in (run, *run.children()):
                if part is run or part.row["status"] != "finished":
                    part.update(status="running", error=None, process=_process(), finished_at=None)
        else:
            run = _create(database, command, options, signature, versions)
    try:
        yield run
    except BaseException as error:
        # Should even this write fail, as on a full disk, the dead process gives the run away.
        with suppress(CtselError):
            _stop(run, "interrupted" if _is_interruption(error) else "failed", str(error) or None)
        raise
    run.finish()


def notice_deaths(database: Database) -> None:
    """Mark runs as interrupted whose process, on this computer, is gone."""
    for row in database.select("runs", status="running", parent_id=None):
        if _is_dead(row["process"]):
            _stop(Run(database, row["id"]), "interrupted", None)


def _create(
    database: Database,
    command: str,
    options: Mapping[str, Any],
    signature: str,
    versions: Mapping[str, str],
    parent_id: int | None = None,
) -> Run:
    run_id = database.create(
        "runs",
        parent_id=parent_id,
        command=command,
        status="running",
        started_at=_now(),
        device="cpu",
        options=json.loads(json.dumps(options, default=str)),
        versions=versions,
        details={},
        signature=signature,
        process=_process(),
        **{name: options.get(name) for name in OPTION_COLUMNS},
    )
    return Run(database, run_id)


def _stop(run: Run, status: str, error: str | None) -> None:
    values = {"status": status, "error": error}
    with run.database.writing():
        for which in ({"id": run.id}, {"parent_id": run.id}):
            run.database.update("runs", values, status="running", **which)


def _is_interruption(error: BaseException) -> bool:
    """Whether the run was stopped from outside: by a signal, or by its disk."""
    return is_from_disk(error) or not isinstance(error, Exception)


def is_from_disk(error: BaseException) -> bool:
    return isinstance(error, OSError | sqlite3.OperationalError) or hasattr(error.__cause__, "orig")


def _process() -> Row:
    process = psutil.Process()
    return {"host": platform.node(), "pid": process.pid, "started": _start_after_boot(process)}


def _is_dead(recorded: Row) -> bool:
    if recorded["host"] != platform.node():
        return False
    try:
        process = psutil.Process(recorded["pid"])
        reused = abs(_start_after_boot(process) - recorded["started"]) > 2
        return reused or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _start_after_boot(process: psutil.Process) -> float:
    """Seconds from boot to the process's start, which setting the clock does not change."""
    return process.create_time() - psutil.boot_time()


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
