import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from ctsel.store import schema
from ctsel.store.database import Database, migrate
from tests.commands import ctsel, ctsel_json, refusal, sql, write_phantom


@pytest.fixture
def two_runs(workdir):
    write_phantom("=a.nii", 0, n_slices=20)
    for m in (2, 4):
        ctsel("compress", "./=a.nii", "--method", "ess", "-m", m, "--format", "none")


def test_the_migrations_build_todays_schema():
    with sa.create_engine("sqlite://").connect() as connection:
        migrate(connection)
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("update alembic_version set version_num = '9999'", "newer ctsel"),
        ("pragma application_id = 0", "another program's"),
        (None, "not a database"),
    ],
)
def test_a_foreign_or_newer_database_is_refused_untouched(two_runs, script, message):
    if script:
        with closing(sqlite3.connect("ctsel.db")) as connection:
            connection.executescript(script)
    else:
        Path("ctsel.db").write_text("my notes " * 100)
    before = Path("ctsel.db").read_bytes()
    assert message in refusal("compress", "./=a.nii", "--method", "ess", code=1)
    assert Path("ctsel.db").read_bytes() == before


@pytest.mark.parametrize(
    "statement",
    [
        "delete from runs",
        "drop table slices",
        "attach 'other.db' as o",
        "vacuum into 'other.db'",
        "pragma user_version = 5",
    ],
)
def test_sql_is_read_only(two_runs, statement):
    before = Path("ctsel.db").read_bytes()
    assert "read-only" in refusal("runs", "sql", statement)
    assert Path("ctsel.db").read_bytes() == before
    assert not Path("other.db").exists()


def test_runs_are_listed_shown_and_compared(two_runs):
    assert [(run["id"], run["m"], run["scans"]) for run in ctsel_json("runs", "list")] == [
        (1, 2, 1),
        (2, 4, 1),
    ]
    shown = ctsel_json("runs", "show", 1)
    assert shown["scans"][0]["indices"] == [5, 15]
    assert shown["versions"]["numpy"]
    assert shown["seconds"]["select"] > 0
    differences = ctsel_json("runs", "compare", 1, 2)["differences"]
    assert differences["m"] == [2, 4]
    assert "method" not in differences
    assert "no run 7" in refusal("runs", "show", 7)
    assert sql("pragma journal_mode") == [("delete",)]


def test_exported_text_is_no_formula(two_runs):
    ctsel("runs", "export", 1, "--format", "csv", "--out", "exported")
    assert ",'=a," in Path("exported/scans.csv").read_text()
    assert ",5,-75.0," in Path("exported/slices.csv").read_text()
    assert ctsel("runs", "sql", "--csv", "select name from scans").stdout.split() == ["name", "'=a"]
    assert "exists" in refusal("runs", "export", "--out", "exported")


def test_looking_at_runs_creates_no_database(workdir):
    assert ctsel_json("runs", "list") == []
    assert "no runs yet" in refusal("runs", "show")
    assert not Path("ctsel.db").exists()


def test_ctrl_c_within_a_query_leaves_the_database_usable(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    database = Database(tmp_path / "a.db")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("sqlalchemy.engine.default.DefaultDialect.do_execute", interrupted)
        database.select("runs")
    assert database.select("runs") == []
    database.close()
