"""What lies in the inbox, in bundles: files that can only be understood together.

A bundle is a study, joined with whatever shares a small folder with it. An arrival costs a look at
its own bundle, however much else there is.
"""

import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ctsel.errors import UsageError
from ctsel.workflows.watch.arrivals import Arrival, Group, Stamp

SMALL_FILES, SMALL_KINDS = 5000, 32  # a folder with more is a collection of patients
TABLES = """
PRAGMA locking_mode = EXCLUSIVE;  -- which keeps a second watcher out, and ends with the process
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;  -- what a power cut undoes is found again
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS notes (name PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS files (folder, name, stamp, key, PRIMARY KEY (folder, name))
    WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS groups (key PRIMARY KEY, series_uid, study, kind, bundle);
CREATE TABLE IF NOT EXISTS scans (bundle, name, PRIMARY KEY (bundle, name));
CREATE TABLE IF NOT EXISTS results (name, result, PRIMARY KEY (name, result));
CREATE TABLE IF NOT EXISTS owed (bundle UNIQUE);
CREATE INDEX IF NOT EXISTS files_key ON files (key);
CREATE INDEX IF NOT EXISTS groups_study ON groups (study);
CREATE INDEX IF NOT EXISTS groups_bundle ON groups (bundle);
COMMIT;
"""
FILES = "files JOIN groups USING (key)"
GROUP = "key, series_uid, study, kind"


class Ledger:
    def __init__(self, path: Path, inbox: Path, received: Path) -> None:
        self.inbox, self.received = inbox, received
        self._connection = sqlite3.connect(path, timeout=0.5)
        try:
            self._connection.executescript(TABLES)
        except sqlite3.Error as error:
            self.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise UsageError(
                    f"Another ctsel is watching {inbox}. Stop that one first."
                ) from None
            raise OSError(f"Cannot use {path}: {error}") from error

    def close(self) -> None:
        self._connection.close()

    def serve(self, run: str) -> None:
        """To another run than the last, every file is new."""
        if self.recall("run") != run:
            with self._connection:
                for table in ("files", "groups", "scans", "owed"):
                    self._ask(f"DELETE FROM {table}")
                self.remember("run", run)

    def recall(self, name: str) -> str | None:
        return next(iter(self._values("SELECT value FROM notes WHERE name = ?", name)), None)

    def remember(self, name: str, value: str) -> None:
        self._write("REPLACE INTO notes VALUES (?, ?)", [(name, value)])

    def folders(self) -> list[Path]:
        return list(map(_path, self._values("SELECT DISTINCT folder FROM files")))

    def stamps(self, folder: Path) -> dict[str, Stamp]:
        rows = self._ask("SELECT name, stamp FROM files WHERE folder = ?", _folder(folder))
        return {os.fsdecode(name): stamp for name, stamp in rows}

    def group(self, path: Path) -> Group | None:
        rows = self._ask(
            f"SELECT {GROUP} FROM {FILES} WHERE folder = ? AND name = ?", *_place(path)
        )
        return Group(*rows[0]) if rows else None

    def settle(self, arrival: Arrival) -> None:
        """Take in files that have become quiet. Their bundle is then owed a screening."""
        group, places = arrival.group, {path: _place(path) for path in arrival.files}
        with self._connection:
            self._ask("INSERT OR IGNORE INTO groups VALUES (?, ?, ?, ?, ?)", *group, group.key)
            query = "SELECT bundle FROM groups WHERE key = ? OR study = ?"
            bundles = set(self._values(query, group.key, group.study or None))
            for path, stamp in arrival.files.items():
                where = "WHERE folder = ? AND name = ?"
                bundles.update(self._values(f"SELECT bundle FROM {FILES} {where}", *places[path]))
                self._ask(f"DELETE FROM files {where}", *places[path])
                if stamp:
                    self._ask(
                        "INSERT INTO files VALUES (?, ?, ?, ?)", *places[path], stamp, group.key
                    )
            for folder in {path.parent for path in places}:
                bundles |= self._neighbours(folder)
            first, *others = sorted(bundles)
            for table in ("groups", "scans", "owed"):
                query = f"UPDATE OR REPLACE {table} SET bundle = ? WHERE bundle = ?"
                self._connection.executemany(query, [(first, other) for other in others])
            self._ask("INSERT OR IGNORE INTO owed VALUES (?)", first)

    def owed(self) -> list[str]:
        return self._values("SELECT bundle FROM owed ORDER BY rowid")

    def files(self, bundle: str) -> dict[Path, str]:
        """Each with its series' UID, if it has one."""
        rows = self._ask(f"SELECT folder, name, series_uid FROM {FILES} WHERE bundle = ?", bundle)
        return {_path(folder + name): uid for folder, name, uid in rows}

    def claim(self, bundle: str, names: Iterable[str]) -> list[str]:
        """These names of scans, and all others that the bundle has ever given."""
        self._write("INSERT OR IGNORE INTO scans VALUES (?, ?)", [(bundle, n) for n in names])
        return self._values("SELECT name FROM scans WHERE bundle = ?", bundle)

    def results(self, name: str, *new: str) -> list[str]:
        """These results of a scan, and all others that it has had."""
        self._write("INSERT OR IGNORE INTO results VALUES (?, ?)", [(name, one) for one in new])
        return self._values("SELECT result FROM results WHERE name = ?", name)

    def finish(self, bundles: Iterable[str]) -> None:
        self._write("DELETE FROM owed WHERE bundle = ?", [(bundle,) for bundle in bundles])

    def _neighbours(self, folder: Path) -> set[str]:
        """The bundles under the highest small folder: a mask or a preview is known by them."""
        bundles: set[str] = set()
        if folder.is_relative_to(self.received):
            return bundles
        for above in [f for f in (folder, *folder.parents) if self.inbox in f.parents] or [folder]:
            first = _folder(above)
            last = first if above == self.inbox else first + b"\xff"
            query = f"SELECT kind, key, bundle FROM {FILES} WHERE folder BETWEEN ? AND ? LIMIT ?"
            rows = self._ask(query, first, last, SMALL_FILES + 1)
            if len(rows) > SMALL_FILES or len({kind or key for kind, key, _ in rows}) > SMALL_KINDS:
                break
            bundles = {bundle for *_, bundle in rows}
        return bundles

    def _ask(self, query: str, *values: object) -> list[Any]:
        return self._connection.execute(query, values).fetchall()

    def _values(self, query: str, *values: object) -> list[Any]:
        return [value for (value,) in self._ask(query, *values)]

    def _write(self, query: str, rows: list[Any]) -> None:
        with self._connection:
            self._connection.executemany(query, rows)


def _folder(path: Path) -> bytes:
    """As bytes, since a name need not be text."""
    return os.fsencode(f"{path}{os.sep}")


def _place(path: Path) -> tuple[bytes, bytes]:
    return _folder(path.parent), os.fsencode(path.name)


def _path(raw: bytes) -> Path:
    return Path(os.fsdecode(raw))
