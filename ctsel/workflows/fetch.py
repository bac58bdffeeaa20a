"""Download weights ahead of time."""

from collections.abc import Iterator, Sequence

from ctsel.extension.registry import registry
from ctsel.pipeline.embedding import describe
from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import DEFAULT_ENCODER, EncoderChoice, Recipe
from ctsel.screening.network import Network


def fetch(encoders: Sequence[str]) -> Iterator[str]:
    """Load, and so download, the defaults and these encoders; yield what each one is."""
    classifiers = registry().classifiers.values()
    of_classifiers = [plugin.encoder for plugin in classifiers if plugin.input == "features"]
    for name in dict.fromkeys([DEFAULT_ENCODER, *of_classifiers, *encoders]):
        describe(EncoderChoice.of(name), "cpu")
        yield f"encoder {name}"
    for plugin in classifiers:
        Network(plugin, 2, Preparation.of(Recipe.of("ess"), plugin, None).width()).load_pretrained()
        yield f"classifier {plugin.name}"
