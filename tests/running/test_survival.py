"""What a cohort lives through. These run real processes."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest

from ctsel.running.workers.local import LocalWorkers
from tests.commands import ctsel, ctsel_json, finished, sql, start, wait_for, write_phantom

TROUBLE = """
    import os, pathlib, time
    import ctsel

    def trouble(scan, m, context):
        print("chatter")
        with open("calls", "a") as calls:
            print(scan.id, file=calls)
        if pathlib.Path(f"crash-{scan.id}").exists():
            os.abort()
        while pathlib.Path(f"hang-{scan.id}").exists():
            time.sleep(0.02)
        return ctsel.Selection(context.rng.choice(len(scan), m, replace=False))

    @ctsel.hookimpl
    def ctsel_register_compressors(register):
        register("trouble", trouble)
"""
COMPRESS = ("compress", "scans", "--method", "trouble", "-m", 2, "--json")
UNWRITTEN = ("--format", "none")


@pytest.fixture
def scans(workdir, install):
    install("trouble", TROUBLE)
    for seed in range(6):
        write_phantom(f"scans/{seed}.nii", seed, n_slices=12 + seed, size=48)


def test_a_crash_costs_that_scan_only(scans):
    Path("crash-2").touch()
    result = json.loads(finished(start(*COMPRESS, "--workers", 2), code=1)[0])
    assert [scan["id"] for scan in result["scans"]] == ["0", "1", "3", "4", "5"]
    assert "died" in result["failed"][0]["reason"]


@pytest.mark.parametrize(
    ("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_stopped_run_is_continued_with_what_is_left(scans, stop, code):
    Path("hang-3").touch()
    process = start(
        *COMPRESS,
        *UNWRITTEN,
        "--workers",
        1,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for("select count(*) = 3 from results", process)
    workers = psutil.Process(process.pid).children()
    process.send_signal(stop)
    process.wait()
    Path("hang-3").unlink()
    finished(process, code)
    assert all(
        not worker.is_running() or worker.status() == "zombie"
        for worker in psutil.wait_procs(workers, 2)[1]
    )
    assert sql("pragma integrity_check") == [("ok",)]
    assert [run["status"] for run in ctsel_json("runs", "list")] == ["interrupted"]

    Path("calls").unlink()
    write_phantom("scans/1.nii", 9, n_slices=30, size=48)
    result = json.loads(finished(start(*COMPRESS, *UNWRITTEN, "--cache", "empty"))[0])
    assert sorted(Path("calls").read_text().split()) == ["1", "3", "4", "5"]
    assert (result["run"], result["status"], len(result["scans"])) == (1, "finished", 6)
    assert sql("select count(*) from slices") == [(12,)]


def test_a_full_disk_stops_the_run_and_loses_nothing(scans):
    write_phantom("scans/4.nii", 4, n_slices=12, size=512)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    _, stderr = finished(start(*COMPRESS, "--workers", 1, preexec_fn=limit), code=1)
    assert "free space" in stderr
    assert sql("select status, (select count(*) from results) from runs") == [("interrupted", 4)]
    assert not list(Path().glob("compressed/*/4.*"))
    assert json.loads(finished(start(*COMPRESS))[0])["run"] == 1


def test_eight_processes_share_a_new_database_and_cache(scans):
    for process in [start(*COMPRESS, "--workers", 1) for _ in range(8)]:
        finished(process)
    assert sql("select status, count(*) from runs group by 1") == [("finished", 8)]
    assert sql("select (select count(*) from scans), count(*) from slices") == [(6, 8 * 6 * 2)]


@pytest.fixture
def cluster(scans):
    """A real scheduler's address, and its two worker processes."""
    from distributed import Client

    def dask(*arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [
            Path(sys.executable).with_name("dask"),
            *arguments,
            "--scheduler-file",
            "s.json",
            *local,
        ]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL)

    processes = [dask("scheduler", "--port", "0")]
    processes += [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        with Client(scheduler_file="s.json", timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        yield ("--scheduler", address, "--cache", "shared"), processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_results_also_when_a_worker_is_killed(cluster):
    options, workers = cluster
    for name in "012345":
        Path(f"hang-{name}").touch()
    run = start(*COMPRESS, *UNWRITTEN, *options)
    while not Path("calls").exists() or len(Path("calls").read_text().split()) < 2:
        assert run.poll() is None
        time.sleep(0.02)
    workers[0].kill()
    for name in "012345":
        Path(f"hang-{name}").unlink()
    on_cluster = json.loads(finished(run)[0])
    assert len(Path("calls").read_text().split()) == 7
    assert on_cluster["scans"] == json.loads(finished(start(*COMPRESS, *UNWRITTEN))[0])["scans"]


def test_a_cluster_trains_the_grids_cells(cluster, cohort, monkeypatch):
    grid = (
        "benchmark",
        "accuracy",
        *(f"{name}={cohort}/{name}/0[01]*.nii" for name in ("normal", "ill")),
        "--method",
        "ess",
        "-m",
        1,
        "-m",
        2,
    )
    grid += ("--classifier", "frozen-attention", "--epochs", 3, "--folds", 2)
    ctsel(*grid)
    monkeypatch.delattr("ctsel.screening.fitting.Fit.run_epoch")  # so the client cannot
    ctsel(*grid, *cluster[0])
    here, there = (
        sql(f"select probability from predictions where run_id in ({ids})")
        for ids in ("2, 3", "5, 6")
    )
    assert len(here) == 40
    assert [p for (p,) in there] == pytest.approx([p for (p,) in here], abs=1e-3)


def imported(*arguments):
    """The packages that a command and its workers import."""
    _, log = finished(start(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}))
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}


def test_commands_import_only_what_they_use(scans):
    assert not imported("--help") & {"torch", "numpy", "sqlalchemy", "rich"}
    assert not imported("compress", "scans", "--method", "ess", "-m", 2) & {
        "torch",
        "alembic",
        "sklearn",
    }
    write_phantom(Path("one.nii.gz"), 0)
    assert not imported("triage", "one.nii.gz") & {"torch", "nibabel", "pydicom", "scipy"}
    assert not imported("runs", "list") & {"torch", "numpy", "alembic"}
    ctsel("embed", "scans")
    cached = imported("compress", "scans", "-m", 3, "--seed", 5)
    assert "numpy" in cached
    assert "torch" not in cached


def test_a_warm_ups_answer_is_dropped_and_it_may_fail(tmp_path):
    with closing(LocalWorkers(1)) as workers:
        workers.warm_up((tmp_path / "loaded").touch)
        workers.warm_up((tmp_path / "absent").unlink)
        assert list(workers.map(abs, [-1, -2])) == [1, 2]
    assert (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    "load",
    [partial(os._exit, 9), partial(exec, "from ctsel.pipeline import host; host.forward(int)", {})],
    ids=["dies", "calls the parent"],
)
def test_a_warm_up_costs_the_next_job_nothing(load):
    with closing(LocalWorkers(1)) as workers:
        workers.warm_up(load)
        assert list(workers.map(abs, [-1, -2])) == [1, 2]


def test_closing_during_a_warm_up_does_not_start_the_job_that_waits(tmp_path):
    with ThreadPoolExecutor(1) as thread, closing(LocalWorkers(1)) as workers:
        started = tmp_path / "started"
        workers.warm_up(partial(exec, f"open({str(started)!r}, 'w'); __import__('time').sleep(60)"))
        thread.submit(list, workers.map(Path.touch, [tmp_path / "done"]))
        while not started.exists():
            time.sleep(0.02)
    assert not (tmp_path / "done").exists()


def test_a_worker_leaves_sigterm_to_its_parent():
    """Slurm and systemd send it to every process, and a worker's death would fail its scan."""
    with closing(LocalWorkers(1)) as workers:
        assert list(workers.map(signal.raise_signal, [signal.SIGTERM])) == [None]


def test_a_worker_keeps_the_users_glibc_tunables(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", own := "glibc.malloc.hugetlb=0")
    with closing(LocalWorkers(1)) as workers:
        (seen,) = workers.map(os.getenv, ["GLIBC_TUNABLES"])
    assert "arena_max=1" in seen
    assert seen.endswith(f":{own}")


def test_the_first_worker_starts_before_numpy_is_imported():
    code = "import sys, ctsel.running.workers.dask; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
