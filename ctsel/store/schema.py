"""The tables, as docs/database.md describes them. A change here needs a migration."""

from types import UnionType
from typing import Any, get_args, get_type_hints

import sqlalchemy as sa

from ctsel.store import rows

REVISION = "0003"
APPLICATION_ID = 0x6374736C  # "ctsl"


class Text(sa.TypeDecorator[str]):
    """Also takes paths, and file names whose bytes are not UTF-8."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: object, dialect: object) -> str | None:
        return None if value is None else str(value).encode(errors="backslashreplace").decode()


metadata = sa.MetaData()
SQL_TYPES = {str: Text, int: sa.Integer, float: sa.Float, bool: sa.Boolean}


def _table(name: str, keys: list[Any], columns: dict[str, Any]) -> sa.Table:
    """Lists and dictionaries are stored as JSON."""
    plain = {n: get_args(t)[0] if isinstance(t, UnionType) else t for n, t in columns.items()}
    typed = (sa.Column(n, SQL_TYPES.get(t, sa.JSON(none_as_null=True))) for n, t in plain.items())
    return sa.Table(name, metadata, *keys, *typed)


def _link(name: str, table: str, **options: Any) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id"), **options)


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.Integer, primary_key=True)


def _of_run(name: str, /, **columns: Any) -> sa.Table:
    return _table(name, [_link("run_id", "runs", nullable=False, index=True)], columns)


def _of_scan(name: str, /, **columns: Any) -> sa.Table:
    run = _link("run_id", "runs", nullable=False)
    scan = _link("scan_id", "scans", nullable=name == "timings")
    return _table(name, [run, scan, sa.Index(f"ix_{name}_run_scan", run, scan)], columns)


_links = [_link("parent_id", "runs"), _link("source_id", "runs")]
runs = _table("runs", [_id(), *_links], rows.RunColumns.__annotations__)
scans = _table("scans", [_id()], rows.Scan.__annotations__)
sa.Index("ix_scans_name_path", scans.c.name, scans.c.path)
_of_run("skipped", path=str, reason=str)
_of_run("metrics", fold=int, name=str, value=float)
_of_run("epochs", fold=int, epoch=int, loss=float, validation_loss=float, seconds=float)
results = _of_scan("results", **rows.Result.__annotations__)
_of_scan("decisions", rank=int, decision=str, reason=str)
_of_scan("reads", answer=str)
for _name, _list in rows.Tables.__annotations__.items():
    _of_scan(_name, **get_type_hints(get_args(_list)[0]))

PER_SCAN = [name for name, table in metadata.tables.items() if "scan_id" in table.c]
