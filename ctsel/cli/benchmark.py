from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ctsel.cli import options
from ctsel.cli.command import group
from ctsel.cli.output import finish
from ctsel.running.cohort import Cohort
from ctsel.running.session import Session

if TYPE_CHECKING:
    from ctsel.pipeline.recipe import Settings
    from ctsel.running.labelled import Labelling
    from ctsel.screening.schedule import Training


def lesions(
    cohort: Cohort = group(options.cohort),
    *,
    lesions: Annotated[
        Path,
        Option(
            help="A table; or a file, folder or ZIP of DICOM SEG, RTSTRUCT, LIDC-IDRI's XML, "
            "Lung-PET-CT-Dx's boxes or LUNA16's tables; or a folder of NIfTI masks."
        ),
    ],
    structures: Annotated[
        list[str] | None,
        Option(
            "--structure",
            metavar="NAME",
            help="A segment or ROI that is a lesion; * stands for any text. Repeat for more.",
        ),
    ] = None,
    methods: options.Methods = None,
    ms: options.Ms = None,
    seeds: Annotated[
        int, Option(min=1, help="Seeds to average over, for methods that use one.")
    ] = 10,
    settings: "Settings" = group(options.settings),
    session: Session = group(options.session),
    show: options.Show = group(options.show),
) -> None:
    """How many known lesions each method keeps. By default every method, at m = 4, 8, 16 and 32."""
    from ctsel.workflows.benchmarks.grid import grid
    from ctsel.workflows.benchmarks.lesions import benchmark_lesions

    recipes = grid(methods or (), ms or (4, 8, 16, 32), settings)
    finish(benchmark_lesions(session, cohort, lesions, structures or (), recipes, seeds), show)


def accuracy(
    cohort: Cohort = group(options.cohort),
    labelling: "Labelling" = group(options.labelling),
    methods: options.Methods = None,
    ms: options.Ms = None,
    settings: "Settings" = group(options.settings),
    training: "Training" = group(options.training),
    session: Session = group(options.session),
    show: options.Show = group(options.show),
) -> None:
    """The paper's Tables 1 to 3, on the same folds. By default every method, at m = 4, 8 and 16."""
    from ctsel.workflows.benchmarks.accuracy import benchmark_accuracy
    from ctsel.workflows.benchmarks.grid import grid

    recipes = grid(methods or (), ms or (4, 8, 16), settings)
    finish(benchmark_accuracy(session, cohort, labelling, recipes, training), show)


def speed(
    cohort: Cohort = group(options.cohort),
    model: Annotated[
        Path | None, Option(help="The model to time; by default an untrained --classifier.")
    ] = None,
    classifier: options.Classifier = "resnet34-transformer",
    methods: options.Methods = None,
    ms: options.Ms = None,
    settings: "Settings" = group(options.settings),
    session: Session = group(options.session),
    show: options.Show = group(options.show),
) -> None:
    """The paper's Table 4, and files to answer. By default every method, at m = 4 and 16."""
    from ctsel.workflows.benchmarks.grid import grid
    from ctsel.workflows.benchmarks.speed import benchmark_speed
    from ctsel.workflows.benchmarks.untrained import model_to_time

    recipes = grid(methods or (), ms or (4, 16), settings)
    with model_to_time(model, classifier, recipes[0], settings.get("encoder")) as timed:
        finish(benchmark_speed(session, cohort, timed, recipes), show)
