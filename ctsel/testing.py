"""The plug-in contracts, as checks for a plug-in's own tests. A breach raises `PluginError`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ctsel.errors import PluginError
from ctsel.extension.compressor import Compressor
from ctsel.extension.measures import MEASURES
from ctsel.extension.plugin import ClassifierPlugin
from ctsel.extension.registry import registry
from ctsel.pipeline.cache import Cache
from ctsel.pipeline.compress import apply
from ctsel.pipeline.inputs import Input
from ctsel.pipeline.recipe import Recipe
from ctsel.pipeline.workspace import Features, Workspace
from ctsel.scans.formats.array import from_array
from ctsel.scans.imaging import lung_window, squares
from ctsel.scans.scan import Scan
from ctsel.synthetic.phantom import phantom

FEATURE_WIDTH, PIXEL_WIDTH = 32, 64
TOLERANCE = 1e-3


def check_compressor(method: str | Compressor, **options: Any) -> None:
    """Try a registered name or a function on ordinary and awkward scans. It needs no weights."""
    for case, scan in _scans():
        for m in (1, 4, len(scan) - 1, len(scan)):
            recipe = Recipe.of(method, m, options=options)
            try:
                first, second = (apply(recipe, _Offline(scan, Cache(), "cpu")) for _ in range(2))
            except PluginError as error:
                raise PluginError(f"On {case} with m={m}: {error}") from error
            if first.places != second.places or not np.array_equal(first.pixels(), second.pixels()):
                raise PluginError(
                    f"On {case} with m={m}: {recipe.plugin} gave two results for one seed. "
                    "Draw random numbers from context.rng alone."
                )


def check_classifier(classifier: str | Callable[..., Any], **traits: Any) -> None:
    """Try a registered name, or a builder with the traits that `register` would be given."""
    import safetensors.torch
    import torch

    from ctsel.screening.network import Batch, Network

    if isinstance(classifier, str):
        plugin = registry().classifiers[classifier]
    else:
        plugin = ClassifierPlugin(name=classifier.__name__, target=classifier, **traits)

    def require(condition: object, breach: str) -> None:
        if not condition:
            raise PluginError(f"{plugin} {breach}.")

    rng, pixels = np.random.default_rng(0), plugin.input == "pixels"
    width = {"pixels": plugin.size, "features": FEATURE_WIDTH, "findings": len(MEASURES)}[
        plugin.input
    ]
    short, long = (
        Input(
            rng.integers(0, 256, (m, width, width), np.uint8)
            if pixels
            else rng.random((m, width), np.float32),
            np.linspace(0, 1, m, dtype=np.float32),
        )
        for m in (1, 3)
    )
    for n_classes in (2, 3):
        network = Network(plugin, n_classes, width)
        logits, _ = network(network.scaled(Batch.of([short, long], torch.device("cpu"))))
        require(logits.requires_grad, "has nothing to train")
        logits[:, 0].sum().backward()
        gradients = [p.grad for p in network.parameters() if p.grad is not None]
        require(all(g.isfinite().all() for g in gradients), "has gradients that are not finite")

        (alone,), (padded, other) = network.eval().score([short]), network.score([short, long])
        require(
            np.allclose(alone.logits, padded.logits, atol=TOLERANCE),
            "lets padding or other scans change a scan's logits",
        )
        require(
            other.weights is None or np.isfinite(other.weights).all(),
            "gives weights that are not finite",
        )

        if plugin.without_torch:
            state = {name: t.numpy() for name, t in network.module.state_dict().items()}
            same = np.allclose(
                plugin.without_torch(state, short.slices)[0], alone.logits, atol=TOLERANCE
            )
            require(same, "gives other logits without torch")

        restored = Network(plugin, n_classes, width).eval()
        restored.load_state_dict(safetensors.torch.load(network.weights_bytes()))
        same = np.allclose(restored.score([short])[0].logits, alone.logits, atol=TOLERANCE)
        require(same, "depends on something that is not in its state_dict")


class _Offline(Workspace):
    """Features are thumbnails, so that a check neither downloads weights nor imports torch."""

    def features(self, encoder: Any, indices: Any) -> Features:
        self.weights_hashes[encoder.name] = "thumbnails"
        return (
            squares(self.scan.pixels(indices), 8).reshape(len(indices), -1).astype(np.float32) + 1
        )


def _scans() -> Iterator[tuple[str, Scan]]:
    chest = phantom(0, lesions="nodule", n_slices=30, size=PIXEL_WIDTH).scan
    pixels = chest.pixels()
    yield "a chest phantom", chest
    yield "an 8-bit stack, which has no positions", from_array(lung_window(pixels))
    yield "slices that are not square", from_array(pixels[:, 8:-8], chest.spacing_mm)
    yield "identical slices", from_array(pixels[[15] * 12], chest.spacing_mm)
    yield "a scan without lungs", from_array(np.zeros_like(pixels[:12]), chest.spacing_mm)
    yield "a scan of three slices", from_array(pixels[14:17], chest.spacing_mm)
