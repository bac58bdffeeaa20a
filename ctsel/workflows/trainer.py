"""Fitting networks to cases, with checkpoints, progress and the record of each epoch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from statistics import median_low

import numpy as np
import torch

from ctsel.networks.devices import resolve_device
from ctsel.pipeline.cache import Entry, key_of
from ctsel.pipeline.inputs import Preparation
from ctsel.screening.calibration import Calibration, calibrate
from ctsel.screening.fitting import Example, Fit
from ctsel.screening.folds import Numbers, split
from ctsel.screening.network import Network, Score
from ctsel.screening.prediction import Judge
from ctsel.screening.schedule import Schedule
from ctsel.screening.thresholds import Band
from ctsel.store.runs import Run
from ctsel.workflows.cases import Cases
from ctsel.workflows.jobs import prediction_row
from ctsel.workflows.progress import progress
from ctsel.workflows.training import Training

VALIDATE_ON_ONE_IN = 6


def check_network(training: Training, device: str, n_classes: int) -> None:
    """Meet a missing device, a broken plug-in or missing weights before the long work."""
    resolve_device(device)
    Network(training.plugin, n_classes, training.plugin.size).load_pretrained()


class Trainer:
    def __init__(
        self,
        run: Run,
        cases: Cases,
        preparation: Preparation,
        training: Training,
        cell: int | None = None,
    ) -> None:
        self.run, self.cases, self.plugin = run, cases, training.plugin
        self.cache, self.seed = cases.session.cache, preparation.recipe.seed
        self.device, self.prepared = resolve_device(cases.session.device), cases.prepared(cell)
        m = preparation.recipe.m or median_low(len(p.facts.places) for p in self.prepared)
        self.schedule = Schedule.of(
            self.plugin,
            m,
            epochs=training.epochs,
            batch_size=training.batch_size,
            paper=training.paper,
        )
        self._load = partial(cases.load, preparation, cell)
        # A checkpoint is taken up only by this run, and only on the very same data.
        arrays = [array.tolist() for array in (cases.labels, cases.groups, cases.folds)]
        self.identity = key_of(
            run.database.path.resolve(),
            run.id,
            run.row["signature"],
            [p.key for p in self.prepared],
            arrays,
        )
        self._keys: list[str] = []
        run.update(device=self.device.type)
        run.note(
            classes=cases.classes,
            schedule=asdict(self.schedule),
            features=preparation.encoder and preparation.encoder.name,
        )

    @contextmanager
    def checkpoints(self) -> Iterator[None]:
        """They are deleted once the block has succeeded."""
        yield
        for key in self._keys:
            self.cache.forget("checkpoints", key)

    def cross_validate(self, title: str = "Training") -> int:
        """Record out-of-fold predictions. Returns the most epochs that a fold found useful."""
        numbers, rows, best_epochs = np.unique(self.cases.folds).tolist(), [], []
        for fold in (number for number in numbers if number >= 0):
            result = self.cache.remember(
                "checkpoints", self._key("result", fold), partial(self._test_fold, fold, title)
            )
            self.cache.forget("checkpoints", self._key("fit", fold))
            rows += result.facts["rows"]
            best_epochs.append(result.facts["best_epoch"])
        self.run.replace("predictions", rows)
        return max(best_epochs)

    def fit_fold(self, fold: int, title: str) -> tuple[Fit, Judge]:
        """Stop early and calibrate on an inner split, which never holds a scan of the test fold."""
        rest = np.flatnonzero(self.cases.folds != fold)
        inner = (
            split(self.cases.labels[rest], self.cases.groups[rest], VALIDATE_ON_ONE_IN, self.seed)
            == 0
        )
        if self.schedule.paper or inner.all():
            inner[:] = False
        fit = self._fit(fold, rest[~inner], rest[inner], self.schedule, f"{title}, fold {fold}")
        return fit, self._judge(fit, rest[~inner], rest[inner])

    def fit_final(self, held_out: Numbers, epochs: int) -> tuple[Fit, Judge]:
        """The held-out scans only calibrate, so that they can later bound its error rates."""
        rest = np.setdiff1d(np.arange(len(self.prepared)), held_out)
        fit = self._fit(
            None, rest, rest[:0], replace(self.schedule, epochs=epochs), "Training the final model"
        )
        return fit, self._judge(fit, rest, held_out)

    def predictions(self, fit: Fit, judge: Judge, indices: Numbers, fold: int | None) -> list[dict]:
        return [
            {
                "scan_id": self.cases.done[i].scan_id,
                "fold": fold,
                "label": self.cases.classes[self.cases.labels[i]],
                **prediction_row(judge(self.prepared[i].facts, *score)),
            }
            for i, score in zip(indices.tolist(), self._scores(fit, indices), strict=True)
        ]

    def _test_fold(self, fold: int, title: str) -> Entry:
        fit, judge = self.fit_fold(fold, title)
        rows = self.predictions(fit, judge, np.flatnonzero(self.cases.folds == fold), fold)
        return Entry({"rows": rows, "best_epoch": fit.best_epoch})

    def _fit(
        self, fold: int | None, train: Numbers, validation: Numbers, schedule: Schedule, title: str
    ) -> Fit:
        torch.manual_seed(self.seed)
        network = Network(self.plugin, len(self.cases.classes), self._load(0).slices.shape[-1])
        network.load_pretrained()
        examples, key = self._examples, self._key("fit", fold)
        fit = Fit(network, examples(train), examples(validation), schedule, self.device, self.seed)
        if checkpoint := self.cache.read("checkpoints", key):
            fit.restore(checkpoint)
        with progress(title, schedule.epochs - len(fit.history)) as advance:
            while not fit.done:
                fit.run_epoch(
                    partial(
                        advance,
                        status=f"(epoch {len(fit.history) + 1} of at most {schedule.epochs})",
                    )
                )
                self.cache.write("checkpoints", key, fit.checkpoint())
                self.run.replace("epochs", fit.history, fold=fold)
        return fit

    def _judge(self, fit: Fit, train: Numbers, held_out: Numbers) -> Judge:
        calibration = Calibration()
        if len(held_out):
            logits = [score.logits for score in self._scores(fit, held_out)]
            calibration = calibrate(logits, self.cases.labels[held_out] > 0)
        seen = [self.prepared[i].facts for i in train]
        kinds, fewest = (
            sorted({facts.kind for facts in seen}),
            min(facts.n_slices for facts in seen),
        )
        return Judge(self.cases.classes, calibration, Band(), kinds, fewest)

    def _scores(self, fit: Fit, indices: Numbers) -> list[Score]:
        return fit.score(self._examples(indices))

    def _examples(self, indices: Numbers) -> list[Example]:
        return [
            Example(partial(self._load, i), int(self.cases.labels[i])) for i in indices.tolist()
        ]

    def _key(self, *parts: object) -> str:
        self._keys.append(key := key_of(self.identity, *parts))
        return key
