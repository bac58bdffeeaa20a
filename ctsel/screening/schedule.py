"""How a classifier is trained: our default, or as the paper did."""

import math
from dataclasses import dataclass

from ctsel.extension.plugin import ClassifierPlugin

PAPER_BATCH_BY_M = {64: 1, 32: 4, 16: 8, 8: 16, 4: 16}
PAPER_EPOCHS, PAPER_LEARNING_RATE = 400, 1e-3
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
    paper: bool = False
    """Without warm-up, decay, clipping, augmentation, class weights or early stopping."""

    @classmethod
    def of(
        cls,
        plugin: ClassifierPlugin,
        m: int,
        *,
        epochs: int | None,
        batch_size: int | None,
        paper: bool,
    ) -> "Schedule":
        published = PAPER_BATCH_BY_M[min(PAPER_BATCH_BY_M, key=lambda known: abs(known - m))]
        if paper:
            return cls(epochs or PAPER_EPOCHS, PAPER_LEARNING_RATE, batch_size or published, True)
        usual = FEATURE_BATCH if plugin.input == "features" else min(published, MAX_PIXEL_BATCH)
        return cls(epochs or plugin.epochs, plugin.learning_rate, batch_size or usual)

    def rate(self, done: float) -> float:
        """The learning rate once this share of the training is done."""
        if self.paper:
            return self.learning_rate
        return self.learning_rate * min(done / WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2)

    @property
    def patience(self) -> int:
        """Epochs without a better validation loss, after which training stops."""
        return max(MIN_PATIENCE, round(PATIENCE_SHARE * self.epochs))
