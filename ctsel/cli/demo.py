from contextlib import chdir, closing
from pathlib import Path
from typing import Annotated

from typer import Argument

from ctsel.cli import options
from ctsel.cli.output import finish
from ctsel.running.cohort import Cohort
from ctsel.running.session import Session

NEXT_STEPS = """
Every scan above is synthetic, so the figures say nothing about patients.
Look at the contact sheets in {previews} and the page {page}

On your own scans:
  ctsel scans SCANS/
  ctsel compress --method css -m 16 --preview SCANS/
  ctsel train COHORT/ --classifier frozen-attention --out model/    (one folder a class)
  ctsel triage NEW_SCANS/ --model model/"""


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to put everything.")] = Path(
        "ctsel-demo"
    ),
    workers: options.WorkerCount = None,
) -> None:
    """Make a synthetic cohort and run the whole workflow on it."""
    from ctsel.pipeline.recipe import Recipe
    from ctsel.running.labelled import Labelling
    from ctsel.screening.schedule import Training
    from ctsel.workflows import compress, evaluate, report
    from ctsel.workflows.demo import write_phantoms
    from ctsel.workflows.train.command import train
    from ctsel.workflows.triage.command import Request, triage

    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    nodules, cohort = Cohort([str(folder / "nodules")]), Cohort([str(folder / "cohort")])
    with (
        chdir(folder),
        closing(Session(folder / "ctsel.db", folder / "cache", worker_count=workers)) as session,
    ):
        print(f"Drawing synthetic chest phantoms in {folder}. None is a patient.")
        write_phantoms(session, folder)
        _step("compress nodules --method focus -m 4 --preview")
        finish(
            sought := compress.compress(session, nodules, Recipe.of("focus", 4), preview=True),
            options.Show(),
        )
        _step("compress cohort --method css -m 16")
        typical = compress.compress(session, cohort, Recipe.of("css", 16))
        print(f"Output: {typical.details['out']}")
        _step("train cohort --method css -m 16 --classifier frozen-attention")
        trained = train(
            session, cohort, Labelling(), Recipe.of("css", 16), Training("frozen-attention")
        )
        print(f"Model: {trained.details['model']}")
        _step("eval")
        finish(evaluate.evaluate(session, run_id=trained.id), options.Show())
        _step("triage --low 0.4 --high 0.6")
        finish(sorted_ := triage(session, Request(0.4, 0.6), run_id=trained.id), options.Show())
        page = report.report(session, sorted_.id, None).absolute()
        print(NEXT_STEPS.format(previews=Path(sought.details["out"], "previews"), page=page))


def _step(arguments: str) -> None:
    print(f"\n$ ctsel {arguments}", flush=True)
