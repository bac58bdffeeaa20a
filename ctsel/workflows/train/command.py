"""Cross-validate a classifier, then make one model to use."""

from pathlib import Path

import numpy as np

from ctsel.files import unused
from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import Recipe
from ctsel.running.cohort import Cohort
from ctsel.running.labelled import Labelling, for_training
from ctsel.running.measuring import measure_run, validation_of
from ctsel.running.session import Session
from ctsel.screening.card import Card, require_free, write_model
from ctsel.screening.caution import weakness
from ctsel.screening.folds import one_each
from ctsel.screening.model import card_of
from ctsel.screening.schedule import Training
from ctsel.screening.thresholds import sample_of
from ctsel.store.runs import Run
from ctsel.workflows.train.cases import deal, is_held_out, prepare
from ctsel.workflows.train.cross_validation import Fold, Trainer, check_network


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
    preparation = Preparation.of(recipe, training.plugin, training.encoder, training.weights)
    labelled = for_training(session, cohort, labelling, recipe.seed)
    deal(labelled, labelled.found, training.folds, recipe.seed)
    check_network(training, preparation, session.device, len(labelled.classes))
    options = labelled.options | training.options() | recipe.arguments()
    options["out"], plugins = out and out.absolute(), [*preparation.plugins, training.plugin]
    with session.running("train", options, plugins, recipe.identity) as run:
        folder = (out or unused(Path("models", f"run-{run.id}"))).absolute()
        folder.parent.mkdir(parents=True, exist_ok=True)
        (cases,) = prepare(session, run, labelled, {None: preparation}, training.folds, recipe.seed)
        trainer = Trainer(
            cases, training, run.name, lambda fold, epochs: run.replace("epochs", epochs, fold=fold)
        )
        run.note(**trainer.details | {"labels_from": labelled.source})
        run.note(model_sha256=_train(run, trainer, folder)["sha256"], model=str(folder))
    trainer.forget_checkpoints()  # only now, or a kill before the run's end would cost them all
    return run


def record_folds(run: Run, folds: list[Fold]) -> None:
    with run.database.writing():
        run.replace("predictions", [row for fold in folds for row in fold["predictions"]])
        run.update(device=folds[0]["device"])


def _train(run: Run, trainer: Trainer, folder: Path) -> Card:
    cases = trainer.cases
    one_split = cases.folds.min() < 0  # whose network is the model
    if one_split:
        held_out = np.flatnonzero(cases.folds == 0)
        fit, judge = trainer.fit_fold(0)
        run.replace("predictions", rows := trainer.predictions(fit, judge, held_out, 0))
    else:
        record_folds(run, folds := trainer.cross_validate())
        held_out = np.flatnonzero(is_held_out(cases.labels, cases.groups, cases.seed))
        fit, judge = trainer.fit_final(held_out, max(fold["best_epoch"] for fold in folds))
        rows = trainer.predictions(fit, judge, held_out, None)
    run.update(device=fit.device.type)
    measure_run(run)
    network = fit.best_network()
    hashes = {name: value for scan in cases.prepared for name, value in scan.encoder_hashes.items()}
    card = card_of(cases.preparation, network, judge, hashes)
    card["training_scans"] = [[scan.scan_key, scan.likeness] for scan in cases.prepared]
    ill = (cases.labels[held_out] > 0).tolist()
    chosen = one_each(cases.groups[held_out].tolist(), ill)
    keys = [cases.prepared[i].scan_key for i in held_out]
    card["held_out"] = sample_of([rows[i] for i in chosen], [ill[i] for i in chosen], keys)
    card["validation"] = validation_of(run)
    run.note(validation=card["validation"], caution=weakness(card["validation"]))
    write_model(folder, card, network.weights_bytes())
    trainer.on_epochs(0 if one_split else None, fit.history)
    return card
