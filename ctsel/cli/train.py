from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ctsel.cli import options
from ctsel.cli.command import group
from ctsel.cli.output import finish
from ctsel.running.cohort import Cohort
from ctsel.running.session import Session

if TYPE_CHECKING:
    from ctsel.pipeline.recipe import Arguments
    from ctsel.running.labelled import Labelling
    from ctsel.screening.schedule import Training


def train(
    cohort: Cohort = group(options.cohort),
    run_id: options.RunId = None,
    labelling: "Labelling" = group(options.labelling),
    recipe: "Arguments" = group(options.recipe_arguments),
    training: "Training" = group(options.training),
    out: Annotated[
        Path | None, Option(help="The model's folder; by default one in models/.")
    ] = None,
    session: Session = group(options.session),
    show: options.Show = group(options.show),
) -> None:
    """Cross-validate a classifier by patient, then save one model.

    Labels come from class folders, from paths given as LABEL=GLOB, or from --labels. Without
    paths, the scans and their compression are those of a compress run.
    """
    from ctsel.pipeline.recipe import Recipe
    from ctsel.workflows.compress import as_compressed

    options.refuse_both(cohort, run_id)
    if not cohort.paths:
        cohort, recipe = as_compressed(session, run_id, cohort.series, recipe)
    resolved = Recipe.of(**recipe)
    from ctsel.workflows.train.command import train

    finish(train(session, cohort, labelling, resolved, training, out), show)
