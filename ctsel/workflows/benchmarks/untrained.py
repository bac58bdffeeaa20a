"""A model to time when the user has trained none."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from ctsel.extension.plugin import ClassifierPlugin
from ctsel.extension.registry import registry
from ctsel.pipeline.cache import Cache
from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import Recipe
from ctsel.pipeline.workspace import Workspace
from ctsel.screening.calibration import Calibration
from ctsel.screening.card import write_model
from ctsel.screening.model import Model, card_of, load_model
from ctsel.screening.network import Network
from ctsel.screening.prediction import Judge
from ctsel.screening.thresholds import Band
from ctsel.synthetic.phantom import phantom


@contextmanager
def model_to_time(
    folder: Path | None, classifier: str, recipe: Recipe, encoder: str | None
) -> Iterator[Model]:
    with TemporaryDirectory() as scratch:
        if folder is None:
            folder = Path(scratch, "model")
            write_untrained(folder, registry().classifiers[classifier], recipe, encoder)
        yield load_model(folder, weights=recipe.encoder.weights)


def write_untrained(
    folder: Path, plugin: ClassifierPlugin, recipe: Recipe, encoder: str | None
) -> None:
    """A model with random weights: as fast as a trained one, and good for nothing else."""
    preparation = Preparation.of(recipe, plugin, encoder, recipe.arguments()["weights"])
    workspace = Workspace(phantom(0).scan, Cache())
    width = preparation(workspace)[1].slices.shape[-1]
    torch.manual_seed(0)
    judge = Judge(["negative", "positive"], Calibration(), Band(), [workspace.kind], 1)
    network = Network(plugin, 2, width)
    card = card_of(preparation, network, judge, workspace.weights_hashes)
    write_model(folder, card, network.weights_bytes())
