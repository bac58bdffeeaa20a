"""Fitting networks to cases, with checkpoints. No database, so it can run on a cluster."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from statistics import median_low
from typing import TypedDict, cast

import numpy as np
import torch

from ctsel.networks.devices import resolve_device
from ctsel.pipeline.cache import Entry, key_of
from ctsel.pipeline.inputs import Preparation
from ctsel.running.jobs import prediction_row
from ctsel.running.progress import progress
from ctsel.screening.calibration import Calibration, calibrate
from ctsel.screening.fitting import Example, Fit
from ctsel.screening.folds import Numbers, split
from ctsel.screening.network import Network
from ctsel.screening.prediction import Judge
from ctsel.screening.schedule import Schedule, Training
from ctsel.screening.thresholds import Band
from ctsel.store.database import Row
from ctsel.store.rows import Details, Prediction
from ctsel.workflows.train.cases import Cases

VALIDATE_ON_ONE_IN = 6


def check_network(
    training: Training, preparation: Preparation, device: str, n_classes: int
) -> None:
    """Meet a missing device, a broken plug-in or missing weights before the long work."""
    resolve_device(device)
    Network(training.plugin, n_classes, preparation.width(device)).load_pretrained()


class Tested(Prediction, total=False):
    scan_id: int


class Fold(TypedDict):
    fold: int
    predictions: list[Tested]
    epochs: list[Row]
    best_epoch: int
    device: str


@dataclass(frozen=True)
class Trainer:
    cases: Cases
    training: Training
    owner: object
    """Names the run: a checkpoint is taken up only by it, and only on the very same data."""
    on_epochs: Callable[[int | None, list[Row]], None] = lambda fold, epochs: None
    """Told the fold and its epochs so far, once a checkpoint or a result holds them."""

    @property
    def schedule(self) -> Schedule:
        cases = self.cases
        m = cases.preparation.recipe.m or median_low(len(p.facts.places) for p in cases.prepared)
        return self.training.schedule(m)

    @property
    def details(self) -> Details:
        encoder = self.cases.preparation.encoder
        return {
            "classes": self.cases.classes,
            "schedule": asdict(self.schedule),
            "features": encoder.name if encoder else None,
        }

    def cross_validate(self) -> list[Fold]:
        results, cache = [], self.cases.cache
        for fold in sorted(set(self.cases.folds.tolist()) - {-1}):
            test = partial(self._test_fold, fold)
            results.append(cache.remember("checkpoints", self._key("result", fold), test).facts)
            self.on_epochs(fold, results[-1]["epochs"])
            cache.forget("checkpoints", self._key("fit", fold))
        return cast(list[Fold], results)

    def fit_fold(self, fold: int) -> tuple[Fit, Judge]:
        """Stop early and calibrate on an inner split, which never holds a scan of the test fold."""
        cases = self.cases
        rest = np.flatnonzero(cases.folds != fold)
        inner = split(cases.labels[rest], cases.groups[rest], VALIDATE_ON_ONE_IN, cases.seed) == 0
        if self.schedule.plain or inner.all():
            inner[:] = False
        fit = self._fit(fold, rest[~inner], rest[inner], self.schedule)
        return fit, self._judge(fit, rest[~inner], rest[inner])

    def fit_final(self, held_out: Numbers, epochs: int) -> tuple[Fit, Judge]:
        """The held-out scans only calibrate, so that they can later bound its error rates."""
        rest = np.setdiff1d(np.arange(len(self.cases.labels)), held_out)
        fit = self._fit(None, rest, rest[:0], replace(self.schedule, epochs=epochs))
        return fit, self._judge(fit, rest, held_out)

    def predictions(
        self, fit: Fit, judge: Judge, indices: Numbers, fold: int | None
    ) -> list[Tested]:
        cases = self.cases
        return [
            {
                "scan_id": cases.scan_ids[i],
                "fold": fold,
                "label": cases.classes[cases.labels[i]],
                **prediction_row(judge(cases.prepared[i].facts, score)),
            }
            for i, score in zip(indices.tolist(), fit.score(self._examples(indices)), strict=True)
        ]

    def forget_checkpoints(self) -> None:
        for fold in {*self.cases.folds.tolist(), None}:
            for kind in ("fit", "result"):
                self.cases.cache.forget("checkpoints", self._key(kind, fold))

    def _test_fold(self, fold: int) -> Entry:
        fit, judge = self.fit_fold(fold)
        rows = self.predictions(fit, judge, np.flatnonzero(self.cases.folds == fold), fold)
        epochs, best, device = fit.history, fit.best_epoch, fit.device.type
        result = Fold(fold=fold, predictions=rows, epochs=epochs, best_epoch=best, device=device)
        return Entry(dict(result))

    def _fit(
        self, fold: int | None, train: Numbers, validation: Numbers, schedule: Schedule
    ) -> Fit:
        cases, key = self.cases, self._key("fit", fold)
        torch.manual_seed(cases.seed)
        network = Network(self.training.plugin, len(cases.classes), cases.load(0).slices.shape[-1])
        network.load_pretrained()
        examples, device = self._examples, resolve_device(cases.device)
        fit = Fit(network, examples(train), examples(validation), schedule, device, cases.seed)
        if checkpoint := cases.cache.read("checkpoints", key):
            fit.restore(checkpoint)
        title = "Training the final model" if fold is None else f"Training fold {fold}"

        def save(checkpoint: memoryview) -> None:
            cases.cache.write("checkpoints", key, checkpoint)
            self.on_epochs(fold, fit.history)

        with progress(title, schedule.epochs - len(fit.history)) as advance:
            fit.finish(save, lambda share: advance(share, f"(epoch {len(fit.history) + 1})"))
        return fit

    def _judge(self, fit: Fit, train: Numbers, held_out: Numbers) -> Judge:
        calibration = Calibration()
        if len(held_out):
            logits = [score.logits for score in fit.score(self._examples(held_out))]
            calibration = calibrate(logits, self.cases.labels[held_out] > 0)
        seen = [self.cases.prepared[i].facts for i in train]
        kinds, fewest = sorted({facts.kind for facts in seen}), min(f.n_slices for f in seen)
        return Judge(self.cases.classes, calibration, Band(), kinds, fewest)

    def _examples(self, indices: Numbers) -> list[Example]:
        cases = self.cases
        return [Example(partial(cases.load, i), int(cases.labels[i])) for i in indices.tolist()]

    def _key(self, *parts: object) -> str:
        return key_of(self.owner, self.cases.identity, *parts)
