"""Compress a cohort and write what is kept."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ctsel.digest import digest
from ctsel.exports.output import file_names
from ctsel.pipeline.recipe import Arguments, Recipe, arguments_in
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
    options["out"] = folder
    with session.running("compress", options, recipe.plugins, recipe.identity) as run:
        output = Output(folder, format, preview, folder / f".partial-{run.name}")
        if format != "none" or preview:
            folder.mkdir(parents=True, exist_ok=True)
            run.note(out=str(folder))
        names = dict(zip(found, file_names([scan.id for scan in found]), strict=True))
        session.leftovers.append(output.scratch)
        job = partial(write_scan, recipe, output)
        each_scan(session, run, found, lambda scan: partial(job, names[scan]), "Compressing")
    return run


def as_compressed(
    session: Session, run_id: int | None, series: str | None, changes: Arguments
) -> tuple[Cohort, Arguments]:
    """A compress run's cohort and the arguments of its recipe, with some changed."""
    run = session.earlier_run(
        run_id, lambda run: run.row["command"] == "compress", "compressed scans"
    )
    cohort, recorded = Cohort.recorded(run.row["options"]), arguments_in(run.row["options"])
    if changes.get("method", recorded["method"]) != recorded["method"]:
        del recorded["range"], recorded["options"]
    if recorded["m"] is None:
        del recorded["m"]
    if "encoder" in changes:
        del recorded["weights"]
    return replace(cohort, series=series or cohort.series), recorded | changes


def _default_folder(recipe: Recipe, cohort: Cohort, format: str) -> Path:
    rest = digest([recipe.identity, format, cohort.paths, cohort.read, cohort.series], 6)
    return Path("compressed", f"{recipe.method}-m{recipe.m or 'all'}-{rest}")
