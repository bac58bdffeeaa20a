"""Opening the database safely, and reading and writing its rows."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ctsel.errors import CtselError, UsageError
from ctsel.store import schema

Row = dict[str, Any]

LOCK_WAIT_S = 600
MIGRATIONS = Path(__file__).with_name("migrations")


class Database:
    """One connection. It keeps SQLite's rollback journal, since WAL breaks on network disks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.NullPool)
        sa.event.listen(engine, "handle_error", _keep_connection)
        with self._explaining():
            self._connection = engine.connect()
            if self._revision() != schema.REVISION:
                with self.writing():
                    self._upgrade()

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, which holds the write lock from its start. Nested ones join it."""
        driver: Any = self._connection.connection.driver_connection
        if driver.in_transaction:
            yield
            return
        with self._explaining():
            try:
                self._connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield
                self._connection.commit()
            except BaseException:
                self._connection.rollback()
                raise

    def select(self, table: str, **where: Any) -> list[Row]:
        query = schema.metadata.tables[table].select().filter_by(**where)
        return self.rows(query.order_by(sa.text("rowid")))

    def rows(self, query: sa.Executable) -> list[Row]:
        with self._explaining():
            return [dict(row) for row in self._connection.execute(query).mappings()]

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]], **shared: Any) -> None:
        target = schema.metadata.tables[table]
        if rows:
            blank = dict.fromkeys(target.c.keys())
            self._write(target.insert(), [{**blank, **row, **shared} for row in rows])

    def create(self, table: str, **values: Any) -> int:
        """Insert one row and return its id."""
        return self._write(schema.metadata.tables[table].insert(), values).inserted_primary_key[0]

    def update(self, table: str, values: Mapping[str, Any], *tests: Any, **where: Any) -> None:
        target = schema.metadata.tables[table]
        self._write(target.update().where(*tests).filter_by(**where).values(values))

    def delete(self, table: str, **where: Any) -> None:
        self._write(schema.metadata.tables[table].delete().filter_by(**where))

    def replace(self, table: str, rows: Sequence[Mapping[str, Any]], **where: Any) -> None:
        with self.writing():
            self.delete(table, **where)
            self.insert(table, rows, **where)

    def ask(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """A user's own query, on a connection that can write neither this file nor another."""
        uri = f"{self.path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_S)) as connection:
            connection.execute("PRAGMA query_only = ON")
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            try:
                cursor = connection.execute(sql)
                return [column[0] for column in cursor.description or ()], cursor.fetchall()
            except sqlite3.Error as error:
                raise UsageError(
                    f"The query failed: {error}. Queries are read-only, one at a time, "
                    f"over the tables {', '.join(schema.metadata.tables)}."
                ) from error

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=LOCK_WAIT_S, isolation_level=None)
        connection.execute("PRAGMA foreign_keys = ON")
        return connection

    def _write(self, statement: sa.Executable, parameters: Any = None) -> Any:
        with self.writing():
            return self._connection.execute(statement, parameters)

    def _revision(self) -> str | None:
        """None for an empty file. Anything that this release cannot own is refused untouched."""
        ask = self._connection.exec_driver_sql
        if not ask("SELECT count(*) FROM sqlite_master").scalar():
            return None
        if ask("PRAGMA application_id").scalar() != schema.APPLICATION_ID:
            raise CtselError(f"{self.path} is another program's database. Name another with --db.")
        revision = ask("SELECT version_num FROM alembic_version").scalar_one()
        if revision > schema.REVISION:
            raise CtselError(f"{self.path} was written by a newer ctsel. Upgrade ctsel to open it.")
        return revision

    def _upgrade(self) -> None:
        revision = self._revision()  # again: another process may have been first
        if revision is None:
            # Equal to running every migration, which the tests check, without importing Alembic.
            schema.metadata.create_all(self._connection)
            run = self._connection.exec_driver_sql
            run(f"PRAGMA application_id = {schema.APPLICATION_ID}")
            run("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
            run("INSERT INTO alembic_version VALUES (?)", (schema.REVISION,))
        elif revision < schema.REVISION:
            migrate(self._connection)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.IntegrityError, sa.exc.ProgrammingError):
            raise
        except sa.exc.DBAPIError as error:
            raise CtselError(
                f"Cannot use the database {self.path}: {error.orig}. "
                "Check the file and the disk's free space, or name another with --db."
            ) from error


def _keep_connection(context: sa.engine.ExceptionContext) -> None:
    """SQLAlchemy takes Ctrl-C within a query for a lost server, and refuses all that follows."""
    context.is_disconnect = False


def migrate(connection: sa.Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")
