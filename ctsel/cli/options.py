"""Options that several commands take, and the groups that they come in."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, cast

from typer import Argument, Option

from ctsel.cli.command import group
from ctsel.cli.preset import Preset, preset
from ctsel.errors import UsageError
from ctsel.scans.options import ReadOptions

if TYPE_CHECKING:
    from ctsel.pipeline.recipe import Arguments, Settings
    from ctsel.running.cohort import Cohort
    from ctsel.running.labelled import Labelling
    from ctsel.running.session import Session
    from ctsel.screening.schedule import Training


def _names(shelf: str) -> Any:
    def complete(incomplete: str) -> Iterator[str]:
        from ctsel.extension.registry import registry

        return (name for name in getattr(registry(), shelf) if name.startswith(incomplete))

    return complete


Paths = Annotated[
    list[str] | None, Argument(metavar="PATH...", help="Scans, or folders or ZIP archives of them.")
]
Db = Annotated[Path, Option(envvar="CTSEL_DB", help="The run database.")]
CacheFolder = Annotated[
    Path | None,
    Option("--cache", envvar="CTSEL_CACHE", help="The cache folder; by default the user's."),
]
WorkerCount = Annotated[
    int | None, Option(min=0, help="Worker processes; by default one a core, and 0 for none.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
RunId = Annotated[
    int | None,
    Option("--run", metavar="ID", help="An earlier run; by default the newest that fits."),
]
Method = Annotated[
    str | None,
    Option(help="The compressor; focus by default.", autocompletion=_names("compressors")),
]
Methods = Annotated[
    list[str] | None,
    Option("--method", help="A compressor; repeat for more.", autocompletion=_names("compressors")),
]
M = Annotated[int | None, Option("-m", min=1, help="Slices to keep; 16 by default.")]
Ms = Annotated[list[int] | None, Option("-m", min=1, help="Slices to keep; repeat for more.")]
Encoder = Annotated[
    str | None,
    Option(
        help="resnet18 (the default), medclip, biomedclip, timm:NAME, open_clip:NAME or a plug-in.",
        autocompletion=_names("encoders"),
    ),
]
Classifier = Annotated[str, Option(help="The classifier.", autocompletion=_names("classifiers"))]
Weights = Annotated[Path | None, Option(help="The encoder's weights, in place of a download.")]
Range = Annotated[
    Literal["lungs", "scan"] | None, Option(help="Choose among the slices with lung, or among all.")
]
Labels = Annotated[
    Path | None, Option(help="A table with scan and label, and optionally patient and fold.")
]
Patient = Annotated[
    str | None,
    Option(metavar="REGEX", help="Finds the patient in a scan's path: its groups, or its match."),
]
ModelFolder = Annotated[
    Path | None, Option(help="The folder that train wrote; by default the built-in model.")
]


def session(
    db: Db = Path("ctsel.db"),
    cache: CacheFolder = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda", "mps"], Option(help="Where networks run.")
    ] = "auto",
    workers: WorkerCount = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Work on this Dask scheduler's workers.")
    ] = None,
) -> "Session":
    from ctsel.running.session import Session

    made = Session(db, cache, device, workers, scheduler)
    if workers != 0 and not scheduler:
        _ = made.workers  # the first one starts up while the command is being imported
    return made


class Show(NamedTuple):
    as_json: bool = False
    all_skipped: bool = False


def show(
    as_json: Json = False,
    all_skipped: Annotated[
        bool, Option("--all-skipped", help="List each skipped path, not a line for each reason.")
    ] = False,
) -> Show:
    return Show(as_json, all_skipped)


def history(db: Db = Path("ctsel.db")) -> "Session":
    return session(db, workers=0)


def workers_only(workers: WorkerCount = None) -> "Session":
    return session(workers=workers)


def reading(
    allow_gaps: Annotated[
        bool, Option("--allow-gaps", help="Accept scans from which slices are missing.")
    ] = False,
    stack_direction: Annotated[
        Literal["auto", "head-first", "base-first"], Option(help="Where image stacks start.")
    ] = "auto",
    stack_offset: Annotated[
        int | None,
        Option(help="Add this to 16-bit images, or a volume without its intercept, to get HU."),
    ] = None,
) -> ReadOptions:
    return ReadOptions(allow_gaps, stack_direction, stack_offset)


def cohort(
    paths: Paths = None,
    series: Annotated[
        str | None, Option(help="A series' number, UID or part of its description, or all.")
    ] = None,
    read: ReadOptions = group(reading),
) -> "Cohort":
    from ctsel.running.cohort import Cohort

    return Cohort.of(paths or (), read, series)


def settings(
    encoder: Encoder = None,
    weights: Weights = None,
    range: Range = None,
    option: Annotated[
        list[str] | None,
        Option("--option", "-O", metavar="KEY=VALUE", help="An option of the method."),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, max=2**32 - 1, help="The random seed; 0 by default.")
    ] = None,
    defaults: Preset = group(preset),
) -> "Settings":
    """Only those that were given."""
    if wrong := [text for text in option or () if "=" not in text]:
        raise UsageError(f"-O takes KEY=VALUE, not {wrong[0]!r}.")
    given = _given(
        encoder=encoder or defaults.encoder,
        weights=weights and str(weights),
        range=range or defaults.range,
        options=dict(text.split("=", 1) for text in option or ()) or None,
        seed=seed,
    )
    return cast("Settings", given)


def recipe_arguments(
    paths: Paths = None,
    method: Method = None,
    m: M = None,
    rest: "Settings" = group(settings),
    defaults: Preset = group(preset),
) -> "Arguments":
    method = method or (defaults.method if paths else None)  # else an earlier run's stands
    return cast("Arguments", _given(method=method, m=m, **rest))


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def labelling(
    labels: Labels = None,
    classes: Annotated[str | None, Option(metavar="A,B", help="Use only these classes.")] = None,
    negative: Annotated[str | None, Option(help="The class that means no disease.")] = None,
    balance: Annotated[
        bool, Option("--balance", help="Draw equally many scans of each class.")
    ] = False,
    min_slices: Annotated[int, Option(min=0, help="Leave out scans with fewer slices.")] = 0,
    patient: Patient = None,
) -> "Labelling":
    from ctsel.running.labelled import Labelling

    names = [name.strip() for name in (classes or "").split(",") if name.strip()]
    return Labelling(labels, names, negative, balance, min_slices, patient)


def training(
    classifier: Classifier = "resnet34-transformer",
    folds: Annotated[
        int, Option(min=1, help="Cross-validation folds; 1 makes one 80:20 split.")
    ] = 5,
    epochs: Annotated[
        int | None, Option(min=1, help="The most epochs; by default the classifier's own.")
    ] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Scans a step.")] = None,
    encoder: Encoder = None,
    weights: Weights = None,
    defaults: Preset = group(preset),
) -> "Training":
    from ctsel.screening.schedule import Training

    epochs, encoder = epochs or defaults.epochs, encoder or defaults.encoder
    return Training(
        classifier,
        folds,
        epochs,
        batch_size,
        encoder,
        defaults.learning_rate,
        defaults.plain,
        str(weights) if weights else None,
    )


def refuse_both(cohort: "Cohort", run_id: int | None) -> None:
    if cohort.paths and run_id is not None:
        raise UsageError("Give either paths or --run, not both.")
