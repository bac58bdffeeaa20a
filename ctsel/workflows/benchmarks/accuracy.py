"""The paper's Tables 1 to 3: every cell cross-validated on the same folds."""

from collections.abc import Sequence

from ctsel.errors import CtselError, ScanError
from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import Recipe
from ctsel.running.cohort import Cohort
from ctsel.running.comparing import compare_cells
from ctsel.running.labelled import Labelling, for_training
from ctsel.running.progress import say
from ctsel.running.session import Session
from ctsel.screening.schedule import Training
from ctsel.screening.thresholds import Band
from ctsel.store.runs import Run
from ctsel.workflows.benchmarks.grid import grid_options, grid_plugins
from ctsel.workflows.train.cases import deal, prepare
from ctsel.workflows.train.command import record_folds
from ctsel.workflows.train.cross_validation import Fold, Trainer, check_network
from ctsel.workflows.triage.deciding import decide


def benchmark_accuracy(
    session: Session,
    cohort: Cohort,
    labelling: Labelling,
    recipes: Sequence[Recipe],
    training: Training,
) -> Run:
    seed = recipes[0].seed
    labelled = for_training(session, cohort, labelling, seed)
    deal(labelled, labelled.found, training.folds, seed)
    first = Preparation.of(recipes[0], training.plugin, training.encoder, training.weights)
    check_network(
        training, first, "cpu" if session.scheduler else session.device, len(labelled.classes)
    )
    shared = labelled.options | training.options()
    options, plugins = shared | grid_options(recipes), [*grid_plugins(recipes), training.plugin]
    with session.running("benchmark accuracy", options, plugins, recipes[0].identity) as run:
        cells = [run.child(shared | recipe.arguments()) for recipe in recipes]
        preparations: dict[int | None, Preparation] = {
            cell.id: Preparation.of(recipe, training.plugin, training.encoder, training.weights)
            for cell, recipe in zip(cells, recipes, strict=True)
        }
        prepared = prepare(session, run, labelled, preparations, training.folds, seed)
        left = {
            cell: Trainer(cases, training, cell.name)
            for cell, cases in zip(cells, prepared, strict=True)
            if cell.details.get("data") != cases.identity
        }
        # On one computer a training takes every core, so the cells go one after another.
        each = session.workers.map if session.scheduler else map
        results = each(Trainer.cross_validate, left.values())
        for number, (cell, trainer) in enumerate(left.items(), len(cells) - len(left) + 1):
            say(f"Cell {number} of {len(cells)}: {cell.row['method']}, m={cell.row['m'] or 'all'}")
            _record(cell, trainer, next(results))
        compare_cells(run)
        run.note(classes=labelled.classes, labels_from=labelled.source)
    return run


def _record(cell: Run, trainer: Trainer, folds: list[Fold] | ScanError) -> None:
    if isinstance(folds, ScanError):
        raise CtselError(f"Training {cell.row['method']} failed: {folds}")
    cell.note(**trainer.details)
    record_folds(cell, folds)
    decide(cell, Band())
    with cell.database.writing():
        for fold in folds:
            cell.replace("epochs", fold["epochs"], fold=fold["fold"])
        cell.note(data=trainer.cases.identity)
        cell.finish()
    trainer.forget_checkpoints()
