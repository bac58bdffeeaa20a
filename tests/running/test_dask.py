"""A real scheduler that has no workers, goes away, or lacks a module."""

import importlib
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ctsel.errors import CtselError
from ctsel.running.workers.dask import ClusterWorkers
from tests.commands import finished, start, write_phantom

COMPRESS = ("compress", "a.nii", "--method", "ess", "-m", 2, "--json", "--scheduler")


@pytest.fixture
def dask(workdir):
    processes = []

    def run(*arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [Path(sys.executable).with_name("dask"), *arguments, *local]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        return processes[-1]

    yield run
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def scheduler(dask):
    """Its process and its address."""
    process, file = dask("scheduler", "--port", "0", "--scheduler-file", "s.json"), Path("s.json")
    while not (file.exists() and file.read_text().endswith("}")):
        assert process.poll() is None
        time.sleep(0.05)
    return process, json.loads(file.read_text())["address"]


def waiting(address):
    """A command, once it has said that it has no workers."""
    write_phantom("a.nii", 0, n_slices=20)
    run = start(*COMPRESS, address)
    assert any("has no workers" in line for line in run.stderr)
    return run


def test_it_says_that_it_waits_for_workers_and_goes_on_when_one_comes(dask, scheduler):
    run = waiting(scheduler[1])
    dask("worker", scheduler[1], "--nthreads", "1", "--no-nanny")
    assert json.loads(finished(run)[0])["scans"][0]["indices"] == [5, 15]


def test_a_lost_scheduler_is_one_message(scheduler):
    run = waiting(scheduler[1])
    scheduler[0].kill()
    assert f"{scheduler[1]} was lost" in finished(run, code=1)[1]


def test_so_is_one_that_is_lost_between_two_steps(scheduler):
    workers = ClusterWorkers(scheduler[1])
    scheduler[0].kill()
    scheduler[0].wait()
    with pytest.raises(CtselError, match="was lost"):
        list(workers.map(abs, [1]))
    workers.close()


def test_a_module_that_the_cluster_lacks_is_named(scheduler, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/only_here.py").write_text("def job(x): return x")
    monkeypatch.syspath_prepend(tmp_path / "site")
    workers = ClusterWorkers(scheduler[1])
    with pytest.raises(CtselError, match="No module named 'only_here'"):
        list(workers.map(importlib.import_module("only_here").job, [1]))
    workers.close()
