"""How many known lesions each method keeps."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ctsel.annotations.lesions import read_annotations
from ctsel.errors import UsageError
from ctsel.extension.plugin import CompressorPlugin
from ctsel.files import replacing, unused
from ctsel.pipeline.recipe import Recipe
from ctsel.running.cohort import Cohort
from ctsel.running.comparing import compare_cells
from ctsel.running.loop import each_scan
from ctsel.running.session import Session
from ctsel.scans.problem import Problem
from ctsel.screening.metrics import Metrics, exact_interval, percentiles, resamples
from ctsel.store.database import Row
from ctsel.store.runs import Run
from ctsel.store.summary import summary
from ctsel.workflows.benchmarks.grid import grid_options, grid_plugins
from ctsel.workflows.benchmarks.lesion_job import measure_scan, random

SIZE_LIMITS_MM = (8, 20)
SIZES = ("under 8 mm", "8 to 20 mm", "20 mm and more")


def benchmark_lesions(
    session: Session, cohort: Cohort, table: Path, recipes: Sequence[Recipe], seeds: int
) -> Run:
    found = cohort.require_scans(cohort.choose(cohort.find(session)))
    annotations, unmatched = read_annotations(table, found)
    if not annotations and found:
        why = unmatched[0].reason if unmatched else "It holds no lesion."
        raise UsageError(
            f"{table} names none of the {len(found)} scans, such as {found[0].id!r}. {why}"
        )
    found.skipped += [
        Problem(s.path, f"{table.name} gives no lesion for it")
        for s in found
        if s not in annotations
    ]
    found.skipped += unmatched
    found[:] = [scan for scan in found if scan in annotations]
    cohort.require_scans(found)
    is_taken = any(recipe.method == "random" for recipe in recipes)
    chance = CompressorPlugin(name="random (yardstick)" if is_taken else "random", target=random)
    yardsticks = [
        replace(recipes[0], method=chance.name, m=m, options={}, unregistered=chance)
        for m in sorted({recipe.m for recipe in recipes if recipe.m})
    ]
    shared = {**cohort.options(), "lesions": table.absolute(), "seeds": seeds}
    identity = [recipes[0].identity, list(annotations.values())]
    with session.running(
        "benchmark lesions", shared | grid_options(recipes), grid_plugins(recipes), identity
    ) as run:
        cells = {
            run.child(shared | recipe.arguments()).id: recipe for recipe in (*recipes, *yardsticks)
        }
        each_scan(
            session,
            run,
            found,
            lambda s: partial(measure_scan, cells, seeds, annotations[s]),
            "Measuring",
        )
        for cell in run.children():
            cell.measure(_metrics(cell.select("lesions"), cell.select("coverage")))
            cell.finish()
        compare_cells(run)
        _plot(run)
    return run


def _metrics(lesions: list[Row], scans: list[Row]) -> Metrics:
    metrics: Metrics = {"n_lesions": len(lesions), "n_scans": len(scans)}
    for rows, names in (
        (lesions, ("kept", "centred", "contrast")),
        (scans, ("all_kept", "outside_lungs")),
    ):
        for name in names:
            metrics |= _estimate(rows, name, name)
    groups = defaultdict(list)
    for lesion in lesions:
        if lesion["diameter_mm"] is not None:
            groups[SIZES[bisect(SIZE_LIMITS_MM, lesion["diameter_mm"])]].append(lesion)
        if lesion["kind"]:
            groups[lesion["kind"]].append(lesion)
    for group in dict.fromkeys([*SIZES, *sorted(groups)]):
        if rows := groups[group]:
            metrics |= {
                f"n_lesions[{group}]": len(rows),
                **_estimate(rows, "kept", f"kept[{group}]"),
            }
    return metrics


def _estimate(rows: list[Row], column: str, name: str) -> Metrics:
    """The mean, with a 95% interval from resampling scans, since a scan's lesions go together."""
    rows = [row for row in rows if row[column] is not None]
    if not rows:
        return {name: None}
    scan = np.unique([row["scan_id"] for row in rows], return_inverse=True)[1]
    totals, counts = np.bincount(scan, [row[column] for row in rows]), np.bincount(scan)
    draws, mean = np.array(resamples(len(counts))), float(totals.sum() / counts.sum())
    ends = percentiles(draws @ totals / (draws @ counts))
    # With few scans resampling falls short, and at 0 or 1 it would claim certainty.
    if column != "outside_lungs":
        ends += exact_interval(mean, len(counts) if mean in (0, 1) else len(rows))
    return {name: mean, f"{name}_low": min(ends), f"{name}_high": max(ends)}


def _plot(run: Run) -> None:
    from ctsel.reports.plots import lesions_against_m

    path = unused(Path(f"lesions-{run.id}.png")).absolute()
    with replacing(path) as partial_file:
        lesions_against_m(summary(run)["cells"]).savefig(partial_file, dpi=130)
    run.note(plot=str(path))
