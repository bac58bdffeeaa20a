"""How many known lesions each method keeps."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ctsel.annotations.download import Placeable, read_annotations
from ctsel.errors import UsageError
from ctsel.extension.plugin import CompressorPlugin
from ctsel.files import replacing, unused
from ctsel.pipeline.recipe import Recipe
from ctsel.running.cohort import REASONS_SHOWN, Cohort
from ctsel.running.comparing import compare_cells
from ctsel.running.loop import each_scan
from ctsel.running.session import Session
from ctsel.scans.discovery.search import Found
from ctsel.scans.problem import Problem
from ctsel.scans.scan import Scan
from ctsel.store.runs import Run
from ctsel.store.summary import summary
from ctsel.workflows.benchmarks.grid import grid_options, grid_plugins
from ctsel.workflows.benchmarks.lesion_job import measure_scan, random
from ctsel.workflows.benchmarks.lesion_metrics import found_metrics, kept_metrics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OUTLINES = re.compile("modality (SEG|RTSTRUCT)")


def benchmark_lesions(
    session: Session,
    cohort: Cohort,
    path: Path,
    structures: Sequence[str],
    recipes: Sequence[Recipe],
    seeds: int,
) -> Run:
    found, annotations = _annotated(session, cohort, path, structures)
    is_taken = any(recipe.method == "random" for recipe in recipes)
    chance = CompressorPlugin(name="random (yardstick)" if is_taken else "random", target=random)
    yardsticks = [
        replace(recipes[0], method=chance.name, m=m, options={}, unregistered=chance)
        for m in sorted({recipe.m for recipe in recipes if recipe.m})
    ]
    shared = {**cohort.options(), "lesions": path.absolute(), "seeds": seeds}
    shared |= {"structures": list(structures)} if structures else {}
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
            patients = {r["scan_id"]: r["patient"] or r["scan_id"] for r in cell.select("results")}
            lesions, scans = (
                [{**row, "patient": str(patients[row["scan_id"]])} for row in cell.select(name)]
                for name in ("lesions", "coverage")
            )
            cell.measure(kept_metrics(lesions, scans) | found_metrics(lesions, scans))
            cell.finish()
        compare_cells(run)
        _plot(run)
    return run


def _annotated(
    session: Session, cohort: Cohort, path: Path, structures: Sequence[str]
) -> tuple[Found, dict[Scan, Sequence[Placeable]]]:
    """The scans that have annotations, and those."""
    found = cohort.find(session)
    every = list(found)
    cohort.require_scans(cohort.choose(found))
    read = read_annotations(path, found, structures, others=every, map=session.workers.map)
    if not read.scans and found:
        problems = (*read.failed, *read.skipped)[:REASONS_SHOWN]
        why = "".join(f"\n{'' if p.path == path else f'{p.path}: '}{p.reason}" for p in problems)
        raise UsageError(
            f"{path} names none of the {len(found)} scans, such as {found[0].id!r}."
            + (why or " It holds no lesion.")
        )
    homes = read.files | {file.parent for file in read.files}  # no scans, but not skipped either
    found.skipped = [
        p for p in found.skipped if not (p.path in homes and OUTLINES.search(p.reason))
    ]
    refused = {problem.id for problem in read.failed}
    found.skipped += [
        Problem(scan.path, f"{path.name} gives no lesion for it")
        for scan in found
        if scan not in read.scans and scan.id not in refused
    ]
    found.skipped += read.skipped
    found.failed += read.failed
    found[:] = [scan for scan in found if scan in read.scans]
    return cohort.require_scans(found), read.scans


def _plot(run: Run) -> None:
    from ctsel.reports.plots import froc, lesions_against_m

    def saved(name: str, figure: "Figure") -> str:
        path = unused(Path(f"{name}-{run.id}.png")).absolute()
        with replacing(path) as partial_file:
            figure.savefig(partial_file, dpi=130)
        return str(path)

    cells = summary(run)["cells"]
    run.note(plot=saved("lesions", lesions_against_m(cells)))
    if "n_placed" in cells[0]["metrics"]:
        run.note(froc_plot=saved("froc", froc(cells[0])))
