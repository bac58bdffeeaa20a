"""Cross-validate a classifier, then make one model to use."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from ctsel.files import unused
from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import Recipe
from ctsel.running.cohort import Cohort
from ctsel.running.labelled import Labelling, for_training
from ctsel.running.measuring import measure_run
from ctsel.running.session import Session
from ctsel.running.task import Row
from ctsel.screening.folds import Numbers, one_each
from ctsel.screening.model import card_of
from ctsel.screening.model_file import Card, read_card, require_free, write_model
from ctsel.screening.scoring import weights_bytes
from ctsel.screening.thresholds import Sample
from ctsel.store.runs import Run
from ctsel.workflows.train.cases import Cases, Training, deal, is_held_out, prepare
from ctsel.workflows.train.cross_validation import Trainer, check_network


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
        (cases,) = prepare(session, run, labelled, {None: preparation}, training.folds, recipe.seed)
        trainer = Trainer(
            cases, training, run.name, lambda fold, epochs: run.replace("epochs", epochs, fold=fold)
        )
        run.note(**trainer.details)
        _train(run, trainer, folder)
        run.note(model=str(folder), model_sha256=read_card(folder)["sha256"])
        trainer.forget_checkpoints()
    return run


def record_folds(run: Run, folds: list[Row]) -> None:
    with run.database.writing():
        run.replace("predictions", [row for fold in folds for row in fold["predictions"]])
        for fold in folds:
            run.replace("epochs", fold["epochs"], fold=fold["fold"])
        run.update(device=folds[0]["device"])


def _train(run: Run, trainer: Trainer, folder: Path) -> None:
    cases = trainer.cases
    if cases.folds.min() < 0:  # one split, whose network is the model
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
    card = card_of(cases.preparation, network.plugin, len(network.mean), judge, hashes)
    write_model(folder, card | _history(cases, held_out, rows), weights_bytes(network))


def _history(cases: Cases, held_out: Numbers, rows: list[Row]) -> Card:
    """Which scans made the model, and the held-out probabilities to set a band from."""
    ill = (cases.labels[held_out] > 0).tolist()
    chosen = one_each(cases.groups[held_out].tolist(), ill)
    keys = [cases.prepared[i].scan_key for i in held_out]
    sample = Sample.of([rows[i]["probability"] for i in chosen], [ill[i] for i in chosen], keys)
    scans = [[scan.scan_key, scan.likeness] for scan in cases.prepared]
    return {"training_scans": scans, "held_out": asdict(sample)}
