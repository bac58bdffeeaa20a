"""The paper's Tables 1 to 3: every cell cross-validated on the same folds."""

from collections.abc import Sequence
from dataclasses import asdict

from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import Recipe
from ctsel.screening.thresholds import Band
from ctsel.store.runs import Run
from ctsel.workflows.benchmarks.grid import grid_options, grid_plugins
from ctsel.workflows.cases import deal, prepare
from ctsel.workflows.cohort import Cohort
from ctsel.workflows.labelled import Labelling, for_training
from ctsel.workflows.progress import say
from ctsel.workflows.session import Session
from ctsel.workflows.trainer import Trainer, check_network
from ctsel.workflows.training import Training
from ctsel.workflows.triage import decide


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
    check_network(training, session.device, len(labelled.classes))
    shared, plugins = (
        {**labelled.options, **asdict(training)},
        [*grid_plugins(recipes), training.plugin],
    )
    with session.running(
        "benchmark accuracy", shared | grid_options(recipes), plugins, recipes[0].identity
    ) as run:
        cells = {
            run.child(shared | r.arguments()): Preparation.of(r, training.plugin, training.encoder)
            for r in recipes
        }
        cases = prepare(
            session, run, labelled, {cell.id: p for cell, p in cells.items()}, training.folds, seed
        )
        for number, (cell, preparation) in enumerate(cells.items(), 1):
            trainer = Trainer(cell, cases, preparation, training, cell.id)
            if (
                cell.row["status"] == "finished"
                and cell.row["details"].get("data") == trainer.identity
            ):
                continue
            say(
                f"Cell {number} of {len(cells)}: {preparation.recipe.method}, m={preparation.recipe.m or 'all'}"
            )
            with trainer.checkpoints():
                trainer.cross_validate()
                decide(cell, Band())
                cell.note(data=trainer.identity)
                cell.finish()
        run.note(classes=labelled.classes)
    return run
