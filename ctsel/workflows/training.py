"""What the user asks of a training."""

from dataclasses import dataclass

from ctsel.extension.plugin import ClassifierPlugin
from ctsel.extension.registry import registry
from ctsel.pipeline.recipe import PAPER_ENCODER


@dataclass(frozen=True)
class Training:
    classifier: str
    folds: int = 5
    epochs: int | None = None
    batch_size: int | None = None
    paper: bool = False
    named_encoder: str | None = None

    @property
    def plugin(self) -> ClassifierPlugin:
        return registry().classifiers[self.classifier]

    @property
    def encoder(self) -> str | None:
        """For a classifier of features; None leaves it its own default."""
        return self.named_encoder or (PAPER_ENCODER if self.paper else None)
