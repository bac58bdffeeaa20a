"""Running ctsel as its users do."""

import csv
import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from typer.testing import CliRunner

from ctsel.cli.app import app
from ctsel.scans.formats.volumes.nifti import write_nifti
from ctsel.synthetic.phantom import phantom

WITH_WORKERS = {"scans", "embed", "compress", "train", "eval", "triage", "benchmark", "report"}
COMMAND = [sys.executable, "-m", "ctsel"]


def ctsel(*arguments, code=0):
    """In this process and without workers, which saves importing torch for each test."""
    words = [str(argument) for argument in arguments]
    if words[0] in WITH_WORKERS and "--workers" not in words:
        words += ["--workers", "0"]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == code, result.stderr[-2000:]
    return result


def ctsel_json(*arguments, code=0):
    return json.loads(ctsel(*arguments, "--json", code=code).stdout)


def refusal(*arguments, code=2):
    return ctsel(*arguments, code=code).stderr


def command_after(prelude):
    """`prelude` is Python that runs first, to make something happen at a fixed moment."""
    return [sys.executable, "-c", f"{prelude}\nfrom ctsel.cli import main\nmain()"]


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes, **options)


def finished(process, code=0):
    stdout, stderr = process.communicate(timeout=300)
    assert process.returncode == code, stderr
    assert "Traceback" not in stderr
    return stdout, stderr


def sql(query, db="ctsel.db"):
    with closing(sqlite3.connect(db, timeout=60)) as connection:
        return connection.execute(query).fetchall()


def wait_for(query, process):
    """Until the query gives a true value, while the process still runs."""
    while process.poll() is None:
        tables = Path("ctsel.db").exists() and sql("select count(*) from sqlite_master")[0][0]
        if tables and sql(query)[0][0]:
            return
        time.sleep(0.02)
    raise AssertionError(process.communicate()[1])


def write_phantom(path, seed, **options):
    made = phantom(seed, **{"size": 96} | options)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_nifti(Path(path), made.scan.pixels(), made.scan.affine)
    return made


def worklist(result):
    with Path(result["worklist"]).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
