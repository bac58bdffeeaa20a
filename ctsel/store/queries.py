"""Finding runs, and reading back what they recorded."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, cast

import sqlalchemy as sa

from ctsel.errors import UsageError
from ctsel.store import schema
from ctsel.store.database import Database, Row
from ctsel.store.rows import ScanRow, is_measured, picked
from ctsel.store.runs import Run


def get_run(database: Database, run_id: int) -> Run:
    if not (0 < run_id < 2**63 and database.select("runs", id=run_id)):
        raise UsageError(f"{database.path} has no run {run_id}. `ctsel runs list` shows its runs.")
    return Run(database, run_id)


def newest(database: Database, fits: Callable[[Run], object]) -> Run | None:
    """The newest finished top-level run that fits."""
    rows = database.select("runs", status="finished", parent_id=None)
    return next(filter(fits, (Run(database, row["id"]) for row in reversed(rows))), None)


def scan_rows(run: Run, *tables: str, name: str | None = None) -> list[ScanRow]:
    """One row for each scan of a run, or of this name: with its result, and its row in `tables`."""
    scans, results = schema.scans, schema.results
    query = sa.select(scans, results).join_from(results, scans).where(results.c.run_id == run.id)
    if name is not None:  # in this form, both tables' indexes are used
        named = scans.alias()
        query = query.where(results.c.scan_id.in_(sa.select(named.c.id).filter_by(name=name)))
    query = query.order_by(sa.text("results.rowid"))
    rows = {row["scan_id"]: row for row in run.database.rows(query)}
    for table in tables:
        blank = dict.fromkeys(schema.metadata.tables[table].c.keys())
        wheres = [{}] if name is None else [{"scan_id": scan_id} for scan_id in rows]
        extra = {row["scan_id"]: row for where in wheres for row in run.select(table, **where)}
        rows = {scan_id: blank | row | extra.get(scan_id, {}) for scan_id, row in rows.items()}
    return cast(list[ScanRow], list(rows.values()))


def by_scan(run: Run, table: str) -> dict[int, list[Any]]:
    grouped = defaultdict(list)
    for row in run.select(table):
        grouped[row["scan_id"]].append(row)
    return grouped


def stage_seconds(run: Run) -> dict[str, float]:
    timings = schema.metadata.tables["timings"]
    query = sa.select(timings.c.stage, sa.func.sum(timings.c.seconds).label("seconds"))
    query = query.where(timings.c.run_id == run.id).group_by(timings.c.stage)
    rows = run.database.rows(query.order_by(sa.func.min(sa.text("rowid"))))
    return {row["stage"]: row["seconds"] for row in rows}


def measured_rows(run: Run, *tables: str) -> list[ScanRow]:
    """The scans that count in a run's figures."""
    return [row for row in scan_rows(run, "predictions", *tables) if is_measured(row)]


def provenance(run: Run) -> dict[str, Row]:
    row = run.row
    names = ("started_at", "finished_at", "device", "weights_hash", "source_id", "error")
    return {
        "record": picked(row, *names),
        "options": row["options"],
        "versions": row["versions"],
        "seconds": stage_seconds(run),
    }


def differences(runs: Sequence[Run]) -> dict[str, list[object]]:
    """By name, each run's value, wherever they are not all the same."""
    kept, columns = [_places(run) for run in runs], []
    for run, own in zip(runs, kept, strict=True):
        facts = provenance(run)
        seconds = {f"seconds to {stage}": value for stage, value in facts.pop("seconds").items()}
        overlap = (
            {"share of slices also in the first run": len(own & kept[0]) / len(own)} if own else {}
        )
        flat = {name: value for part in facts.values() for name, value in part.items()}
        columns.append(
            {"command": run.row["command"], **flat, **run.metrics(), **seconds, **overlap}
        )
    rows = {name: [column.get(name) for column in columns] for column in columns for name in column}
    return {name: values for name, values in rows.items() if values.count(values[0]) < len(values)}


def every_row(run: Run) -> dict[str, list[Any]]:
    """The rows of a run and its cells, by table; empty tables are left out."""
    parts = [run, *run.children()]
    tables: dict[str, list[Any]] = {"runs": [part.row for part in parts]}
    columns = schema.scans.c.keys()
    tables["scans"] = [picked(row, *columns) for row in scan_rows(run)]
    for name in schema.metadata.tables.keys() - tables.keys():
        tables[name] = [row for part in parts for row in part.select(name)]
    return {name: rows for name, rows in sorted(tables.items()) if rows}


def _places(run: Run) -> set[tuple[str, float]]:
    kept = by_scan(run, "slices")
    return {
        (scan["name"], row["place"]) for scan in scan_rows(run) for row in kept[scan["scan_id"]]
    }
