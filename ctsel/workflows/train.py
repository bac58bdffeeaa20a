"""Cross-validate a classifier, then make one model to use."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from ctsel.files import unused
from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import Recipe
from ctsel.screening.folds import Numbers, one_each, split
from ctsel.screening.model import card_of
from ctsel.screening.model_file import Card, read_card, require_free, write_model
from ctsel.screening.scoring import weights_bytes
from ctsel.screening.thresholds import Sample
from ctsel.store.runs import Run
from ctsel.workflows.cases import HOLD_OUT_ONE_IN, deal, prepare
from ctsel.workflows.cohort import Cohort
from ctsel.workflows.labelled import Labelling, for_training
from ctsel.workflows.measuring import measure_run
from ctsel.workflows.record import Row
from ctsel.workflows.session import Session
from ctsel.workflows.trainer import Trainer, check_network
from ctsel.workflows.training import Training


def train(
    session: Session,
    cohort: Cohort,
    labelling: Labelling,
    recipe: Recipe,
    training: Training,
    out: Path | None = None,
) -> Run:
    if out:
        require_free(out)
    preparation = Preparation.of(recipe, training.plugin, training.encoder)
    labelled = for_training(session, cohort, labelling, recipe.seed)
    deal(labelled, labelled.found, training.folds, recipe.seed)
    check_network(training, session.device, len(labelled.classes))
    options = {
        **labelled.options,
        **asdict(training),
        **recipe.arguments(),
        "out": out and out.absolute(),
    }
    with session.running(
        "train", options, [*preparation.plugins, training.plugin], recipe.identity
    ) as run:
        folder = (out or unused(Path("models", f"run-{run.id}"))).absolute()
        folder.parent.mkdir(parents=True, exist_ok=True)
        cases = prepare(session, run, labelled, {None: preparation}, training.folds, recipe.seed)
        trainer = Trainer(run, cases, preparation, training)
        with trainer.checkpoints():
            if cases.folds.min() < 0:  # one split, whose network is the model
                held_out = np.flatnonzero(cases.folds == 0)
                fit, judge = trainer.fit_fold(0, "Training")
                run.replace("predictions", rows := trainer.predictions(fit, judge, held_out, 0))
            else:
                held_out = np.flatnonzero(
                    split(cases.labels, cases.groups, HOLD_OUT_ONE_IN, recipe.seed) == 0
                )
                fit, judge = trainer.fit_final(held_out, epochs=trainer.cross_validate())
                rows = trainer.predictions(fit, judge, held_out, None)
            measure_run(run)
            network = fit.best_network()
            card = card_of(preparation, training.plugin, len(network.mean), judge, _hashes(trainer))
            write_model(folder, card | _history(trainer, held_out, rows), weights_bytes(network))
        run.note(model=str(folder), model_sha256=read_card(folder)["sha256"])
    return run


def _hashes(trainer: Trainer) -> dict[str, str]:
    return {name: value for scan in trainer.prepared for name, value in scan.encoder_hashes.items()}


def _history(trainer: Trainer, held_out: Numbers, rows: list[Row]) -> Card:
    """Which scans made the model, and one held-out probability for each patient to set a band from."""
    ill = (trainer.cases.labels[held_out] > 0).tolist()
    chosen = one_each(trainer.cases.groups[held_out].tolist(), ill)
    keys = [trainer.prepared[i].scan_key for i in held_out]
    sample = Sample.of([rows[i]["probability"] for i in chosen], [ill[i] for i in chosen], keys)
    scans = [[scan.scan_key, scan.likeness] for scan in trainer.prepared]
    return {"training_scans": scans, "held_out": asdict(sample)}
