from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from ctsel.cli import options
from ctsel.cli.command import group
from ctsel.cli.output import finish
from ctsel.running.cohort import Cohort
from ctsel.running.session import Session

if TYPE_CHECKING:
    from ctsel.pipeline.recipe import Arguments

FORMAT_HELP = (
    "dicom copies the original files and adds a key-image document: "
    "it is the only format that carries the files' patient tags."
)


def compress(
    cohort: Cohort = group(options.cohort),
    recipe: "Arguments" = group(options.recipe_arguments),
    out: Annotated[
        Path | None, Option(help="The output folder; by default one in compressed/.")
    ] = None,
    format: Annotated[
        Literal["nifti", "npy", "png", "dicom", "none"], Option(help=FORMAT_HELP)
    ] = "nifti",
    preview: Annotated[
        bool, Option("--preview", help="Add a contact sheet for each scan.")
    ] = False,
    session: Session = group(options.session),
    show: options.Show = group(options.show),
) -> None:
    """Reduce each scan to m slices."""
    if recipe.get("method") == "focus":
        session.expect_detection()
    from ctsel.pipeline.recipe import Recipe
    from ctsel.workflows.compress import compress

    run = compress(session, cohort, Recipe.of(**recipe), out=out, format=format, preview=preview)
    finish(run, show)
