from contextlib import chdir, closing
from pathlib import Path
from typing import Annotated

from typer import Argument

from ctsel.cli import options
from ctsel.cli.output import finish
from ctsel.running.cohort import Cohort
from ctsel.running.session import Session

FOLDER = Path("ctsel-demo")
NEXT_STEPS = """
Every scan above is synthetic, so the figures say nothing about patients.
Look at the page {page} and the contact sheets in {previews}

On your own scans:
  ctsel triage SCANS/
  ctsel report
  ctsel train COHORT/ --classifier findings --out model/    (one folder a class)"""


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to put everything.")] = FOLDER,
    workers: options.WorkerCount = None,
) -> None:
    """Screen synthetic scans, then try the paper's method on them."""
    from ctsel.pipeline.recipe import Recipe
    from ctsel.running.labelled import Labelling
    from ctsel.running.predicting import Screening
    from ctsel.screening.schedule import Training
    from ctsel.workflows.compress import compress
    from ctsel.workflows.demo import write_phantoms
    from ctsel.workflows.report import report
    from ctsel.workflows.train.command import train
    from ctsel.workflows.triage.command import Request, triage

    folder, show = folder.absolute(), options.Show()
    folder.mkdir(parents=True, exist_ok=True)
    scans, cohort = Cohort([str(folder / "scans")]), Cohort([str(folder / "cohort")])
    session = Session(folder / "ctsel.db", folder / "cache", worker_count=workers)
    with chdir(folder), closing(session):
        print(f"Drawing synthetic chest phantoms in {folder}. None is a patient.")
        write_phantoms(session, folder)
        _step("triage scans")
        screening = Screening.of(session, scans, None, None, None, need_labels=False)
        finish(screened := triage(session, Request(), screening), show)
        _step("report")
        print(f"Report: {(page := report(session, screened.id, None).absolute())}")
        _step("compress scans -m 4 --preview")
        finish(kept := compress(session, scans, Recipe.of(m=4), preview=True), show)
        _step("train cohort --method css -m 16 --classifier frozen-attention")
        paper, training = Recipe.of("css", 16), Training("frozen-attention")
        finish(train(session, cohort, Labelling(), paper, training), show)
        print(NEXT_STEPS.format(previews=Path(kept.details["out"], "previews"), page=page))


def _step(arguments: str) -> None:
    print(f"\n$ ctsel {arguments}", flush=True)
