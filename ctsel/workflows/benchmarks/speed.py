"""The paper's Table 4, and beside it the time from files to answer."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import psutil
import torch

from ctsel.cores import cores
from ctsel.errors import CtselError
from ctsel.extension.registry import registry
from ctsel.pipeline.cache import Cache
from ctsel.pipeline.recipe import Recipe
from ctsel.pipeline.workspace import Workspace
from ctsel.running.cohort import Cohort
from ctsel.running.jobs import read_scan, screen_scan
from ctsel.running.loop import each_scan
from ctsel.running.progress import say
from ctsel.running.session import Session
from ctsel.running.task import Task, work
from ctsel.scans.scan import Scan
from ctsel.screening import scoring
from ctsel.screening.metrics import Metrics
from ctsel.screening.model import Model
from ctsel.store.queries import stage_seconds
from ctsel.store.runs import Run
from ctsel.store.schema import PER_SCAN
from ctsel.workflows.benchmarks.grid import grid_options, grid_plugins

MEMORY_SAMPLE_S = 0.05


def benchmark_speed(
    session: Session, cohort: Cohort, model: Model, recipes: Sequence[Recipe]
) -> Run:
    found = cohort.require_scans(cohort.choose(cohort.find(session), session))
    shared = {**cohort.options(), "classifier": model.network.classifier}
    if all(recipe.m for recipe in recipes):  # the paper's figure is a share of every slice's time
        whole = next(name for name, plugin in registry().compressors.items() if plugin.keeps_all)
        recipes = [*recipes, Recipe.of(whole, range=recipes[0].range)]
    options, plugins = shared | grid_options(recipes), grid_plugins(recipes)
    with session.running("benchmark speed", options, plugins, model.network.sha256) as run:
        # Read once, so that no cell pays for a cold disk.
        readable = each_scan(session, run, found, lambda _: read_scan, "Reading", redo=True)
        if not readable:
            raise CtselError("No scan could be read, so there is nothing to time.")
        for recipe in recipes:
            if (cell := run.child(shared | recipe.arguments())).row["status"] != "finished":
                say(f"Timing {recipe.method}, m={recipe.m or 'all'}")
                timed = replace(model, preparation=replace(model.preparation, recipe=recipe))
                cell.measure(_time(session, cell, cohort, timed, readable[0].scan))
                cell.finish()
        run.note(cores=cores())
    return run


def _time(session: Session, cell: Run, cohort: Cohort, model: Model, sample: Scan) -> Metrics:
    job, start = partial(screen_scan, model), perf_counter()
    one_each = [Task(sample, job, Cache(), session.device)] * (session.worker_count or cores())
    list(session.workers.map(work, one_each))
    metrics: Metrics = {"warm_up_s": perf_counter() - start}
    with _empty_cache(session), _peak_memory(metrics):
        for phase in ("cold", "cached"):
            for table in PER_SCAN:
                cell.replace(table, [])
            start = perf_counter()
            found = cohort.choose(cohort.find(session), session)
            done = each_scan(session, cell, found, lambda _: job, "Timing")
            seconds, count = perf_counter() - start, max(len(done), 1)
            stages = stage_seconds(cell)
            metrics[f"{phase}_s"] = seconds / count
            metrics |= {f"{phase}_s[{stage}]": total / count for stage, total in stages.items()}
        scans = [case.scan for case in done]
        metrics["classifier_s"] = _classifier_seconds(session, model, scans) / count
    return metrics | {"n_scans": len(done)}


def _classifier_seconds(session: Session, model: Model, scans: Sequence[Scan]) -> float:
    """As the paper times it: slices ready in memory, one scan after another, on every core."""
    torch.set_num_threads(cores())
    seconds = 0.0
    for number, scan in enumerate([*scans[:1], *scans]):  # the first only warms up
        _, prepared = model.preparation(Workspace(scan, session.cache, session.device))
        start = perf_counter()
        scoring.score(model.network, session.device, prepared)
        seconds += perf_counter() - start if number else 0
    return seconds


@contextmanager
def _empty_cache(session: Session) -> Iterator[None]:
    usual = session.cache
    with TemporaryDirectory() as folder:
        session.cache = Cache(Path(folder))
        try:
            yield
        finally:
            session.cache = usual


@contextmanager
def _peak_memory(metrics: Metrics) -> Iterator[None]:
    """Sample the resident memory of this process and its workers."""
    processes, samples, stop = [me := psutil.Process(), *me.children()], [], threading.Event()

    def watch() -> None:
        while True:
            with suppress(psutil.Error):
                samples.append(sum(process.memory_info().rss for process in processes))
            if stop.wait(MEMORY_SAMPLE_S):
                return

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
    metrics["peak_memory_mb"] = max(samples) / 2**20 if samples else None
