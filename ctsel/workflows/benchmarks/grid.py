"""The cells of a benchmark."""

from collections.abc import Sequence
from typing import Any

from ctsel.errors import UsageError
from ctsel.extension.plugin import Plugin
from ctsel.extension.registry import registry
from ctsel.pipeline.recipe import Recipe, Settings


def grid(methods: Sequence[str], ms: Sequence[int], settings: Settings) -> list[Recipe]:
    """One range for all, so that rows differ by method alone. No methods means every one."""
    options, known = settings.get("options", {}), registry().compressors
    plugins = [known[name] for name in dict.fromkeys(methods or known)]
    if unknown := options.keys() - {name for plugin in plugins for name in plugin.parameters}:
        raise UsageError(
            f"None of these methods has the option {min(unknown)!r}. `ctsel plugins` lists theirs."
        )
    recipes = []
    for plugin in plugins:
        own = {name: value for name, value in options.items() if name in plugin.parameters}
        shared: Settings = {"range": "lungs", **settings, "options": own}
        sizes = ms[:1] if plugin.keeps_all else sorted(set(ms))
        recipes += [Recipe.of(plugin.name, m, **shared) for m in sizes]
    return recipes


def grid_options(recipes: Sequence[Recipe]) -> dict[str, Any]:
    cells = [recipe.arguments() for recipe in recipes]
    return {"range": recipes[0].range, "seed": recipes[0].seed, "grid": cells}


def grid_plugins(recipes: Sequence[Recipe]) -> list[Plugin]:
    return [plugin for recipe in recipes for plugin in recipe.plugins]
