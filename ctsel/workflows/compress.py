"""Compress a cohort and write what is kept."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ctsel.digest import digest
from ctsel.exports.output import file_names
from ctsel.pipeline.recipe import ARGUMENTS, Recipe
from ctsel.running.cohort import Cohort
from ctsel.running.jobs import Output, write_scan
from ctsel.running.loop import each_scan
from ctsel.running.session import Session
from ctsel.store.runs import Run


def compress(
    session: Session,
    cohort: Cohort,
    recipe: Recipe,
    *,
    out: Path | None = None,
    format: str = "nifti",
    preview: bool = False,
) -> Run:
    found = cohort.require_scans(cohort.choose(cohort.find(session)))
    options = {**cohort.options(), **recipe.arguments(), "format": format, "preview": preview}
    folder = (out or _default_folder(recipe, cohort, format)).absolute()
    with session.running(
        "compress", options | {"out": folder}, recipe.plugins, recipe.identity
    ) as run:
        output = Output(folder, format, preview, folder / f".partial-{run.name}")
        if format != "none" or preview:
            folder.mkdir(parents=True, exist_ok=True)
            run.note(out=str(folder))
        names = dict(zip(found, file_names([scan.id for scan in found]), strict=True))
        session.leftovers.append(output.scratch)
        each_scan(
            session,
            run,
            found,
            lambda s: partial(write_scan, recipe, output, names[s]),
            "Compressing",
        )
    return run


def as_compressed(
    session: Session, run_id: int | None, series: str | None, changes: dict[str, Any]
) -> tuple[Cohort, dict[str, Any]]:
    """A compress run's cohort and the arguments of its recipe, with some changed."""
    run = session.earlier_run(
        run_id, lambda run: run.row["command"] == "compress", "compressed scans"
    )
    options = run.row["options"]
    names = list(ARGUMENTS)
    if changes.get("method", options["method"]) != options["method"]:
        names = [name for name in names if name not in ("range", "options")]
    if "encoder" in changes or "paper" in changes:
        names = [name for name in names if name not in ("encoder", "weights")]
    if "paper" in changes and "range" in names:
        names.remove("range")
    cohort = Cohort.recorded(options)
    recorded = {name: options[name] for name in names if options[name] is not None}
    return replace(cohort, series=series or cohort.series), recorded | changes


def _default_folder(recipe: Recipe, cohort: Cohort, format: str) -> Path:
    rest = digest([recipe.identity, format, cohort.paths, cohort.read, cohort.series], 6)
    return Path("compressed", f"{recipe.method}-m{recipe.m or 'all'}-{rest}")
