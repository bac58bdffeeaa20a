"""A scan as a classifier takes it: compressed, then as small pictures, features or measures."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ctsel.extension.measures import MEASURES, measures
from ctsel.extension.plugin import ClassifierPlugin, Plugin
from ctsel.pipeline.cache import Entry
from ctsel.pipeline.compress import apply
from ctsel.pipeline.compressed import Compressed
from ctsel.pipeline.embedding import describe, embed
from ctsel.pipeline.recipe import EncoderChoice, Recipe
from ctsel.pipeline.workspace import Workspace
from ctsel.scans.imaging import squares
from ctsel.scans.scan import Pixels


@dataclass(frozen=True)
class Input:
    slices: Pixels
    """8-bit squares, (m, size, size), or features or measures, (m, d)."""
    z: NDArray[np.float32]
    """Each slice's place in the range, from 0 at its top to 1 at its bottom."""


@dataclass(frozen=True)
class Preparation:
    recipe: Recipe
    size: int
    encoder: EncoderChoice | None
    """Set for a classifier of features."""
    measured: bool = False
    """Set for a classifier of findings."""

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        classifier: ClassifierPlugin,
        encoder: str | None,
        weights: str | None = None,
    ) -> "Preparation":
        """A named encoder serves the classifier too; otherwise it has a default of its own."""
        features = None
        if classifier.input == "features":
            name = encoder or classifier.encoder
            # An earlier run's file fits only the same network, as `resnet18`'s does `resnet18-224`.
            is_same = recipe.encoder.name in (name, name.rpartition("-")[0])
            features = EncoderChoice.of(
                name, weights or (recipe.encoder.weights if is_same else None)
            )
        return cls(recipe, classifier.size, features, classifier.input == "findings")

    @property
    def plugins(self) -> list[Plugin]:
        return [*self.recipe.plugins, *([self.encoder.plugin] if self.encoder else [])]

    def width(self, device: str = "cpu") -> int:
        """What the classifier is built for: a slice's side, or the number of its features."""
        if self.encoder is None:
            return len(MEASURES) if self.measured else self.size
        size = describe(self.encoder, device).size
        return embed(self.encoder, device, np.zeros((1, size, size), np.uint8)).shape[1]

    def key(self, workspace: Workspace) -> str:
        encoder = self.encoder and self.encoder.identity
        return workspace.key(self.recipe.identity, self.size, encoder, self.measured)

    def __call__(self, workspace: Workspace) -> tuple[Compressed, Input]:
        compressed = apply(self.recipe, workspace)
        if self.measured:
            compressed = replace(compressed, findings=workspace.findings)
        with workspace.stopwatch("prepare"):
            entry = workspace.cache.remember(
                "inputs", self.key(workspace), lambda: self._entry(workspace, compressed)
            )
        if self.encoder:
            workspace.rests_on(self.encoder, entry.facts["weights_hash"])
        return compressed, Input(**entry.arrays)

    def _entry(self, workspace: Workspace, compressed: Compressed) -> Entry:
        indices, span = compressed.indices, compressed.span
        if self.measured:  # a new slice shows about what the nearest old one does
            slices = measures(workspace.findings, [round(place) for place in compressed.places])
        elif self.encoder and indices:
            slices = workspace.features(self.encoder, indices)
        elif self.encoder:
            slices = workspace.embed(self.encoder, compressed.pixels())
        elif indices:
            slices = workspace.squares(indices, self.size)
        else:
            slices = squares(compressed.pixels(), self.size, aspect=workspace.aspect)
        z = (np.array(compressed.places, np.float32) - span.start) / max(len(span) - 1, 1)
        weights_hash = workspace.weights_hashes[self.encoder.name] if self.encoder else None
        return Entry({"weights_hash": weights_hash}, {"slices": slices, "z": z})
