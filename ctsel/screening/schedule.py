"""What the user asks of a training, and the schedule that follows from it."""

import math
from dataclasses import asdict, dataclass

from ctsel.extension.plugin import ClassifierPlugin
from ctsel.extension.registry import registry

BATCH_BY_M = {64: 1, 32: 4, 16: 8, 8: 16, 4: 16}  # as published
MAX_PIXEL_BATCH = 8  # small, so that a small cohort still gets many steps
FEATURE_BATCH = 16
WARM_UP_SHARE = 0.1
PATIENCE_SHARE = 0.25
MIN_PATIENCE = 5


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    batch_size: int
    plain: bool = False
    """Without warm-up, decay, clipping, augmentation, class weights or early stopping."""

    def rate(self, done: float) -> float:
        """The learning rate once this share of the training is done."""
        if self.plain:
            return self.learning_rate
        return self.learning_rate * min(done / WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2)

    @property
    def patience(self) -> int:
        """Epochs without a better validation loss, after which training stops."""
        return max(MIN_PATIENCE, round(PATIENCE_SHARE * self.epochs))


@dataclass(frozen=True)
class Training:
    """None leaves the classifier its own default."""

    classifier: str
    folds: int = 5
    epochs: int | None = None
    batch_size: int | None = None
    encoder: str | None = None
    learning_rate: float | None = None
    plain: bool = False
    weights: str | None = None

    @property
    def plugin(self) -> ClassifierPlugin:
        return registry().classifiers[self.classifier]

    def options(self) -> dict[str, object]:
        """For the record, where `encoder` and `weights` are the compressor's."""
        options = asdict(self)
        return {
            "named_encoder": options.pop("encoder"),
            "named_weights": options.pop("weights"),
            **options,
        }

    def schedule(self, m: int) -> Schedule:
        plugin, batch = self.plugin, BATCH_BY_M[min(BATCH_BY_M, key=lambda known: abs(known - m))]
        if not self.plain:
            batch = min(batch, MAX_PIXEL_BATCH) if plugin.input == "pixels" else FEATURE_BATCH
        rate = self.learning_rate or plugin.learning_rate
        return Schedule(self.epochs or plugin.epochs, rate, self.batch_size or batch, self.plain)
