"""The cells of a benchmark."""

from collections.abc import Mapping, Sequence
from typing import Any

from ctsel.errors import UsageError
from ctsel.extension.plugin import Plugin, Range
from ctsel.extension.registry import registry
from ctsel.pipeline.recipe import Recipe


def grid(
    methods: Sequence[str],
    ms: Sequence[int],
    *,
    range: Range | None = None,
    options: Mapping[str, str] | None = None,
    paper: bool = False,
    **shared: Any,
) -> list[Recipe]:
    """One range for all, so that rows differ by method alone. No methods means every one."""
    options = options or {}
    plugins = [
        registry().compressors[name] for name in dict.fromkeys(methods or registry().compressors)
    ]
    if unknown := options.keys() - {name for plugin in plugins for name in plugin.parameters}:
        raise UsageError(
            f"None of these methods has the option {min(unknown)!r}. `ctsel plugins` lists theirs."
        )
    return [
        Recipe.of(
            plugin.name,
            m,
            range=range or ("scan" if paper else "lungs"),
            options={name: value for name, value in options.items() if name in plugin.parameters},
            paper=paper,
            **shared,
        )
        for plugin in plugins
        for m in (ms[:1] if plugin.keeps_all else sorted(set(ms)))
    ]


def grid_options(recipes: Sequence[Recipe]) -> dict[str, Any]:
    return {
        "range": recipes[0].range,
        "seed": recipes[0].seed,
        "grid": [r.arguments() for r in recipes],
    }


def grid_plugins(recipes: Sequence[Recipe]) -> list[Plugin]:
    return [plugin for recipe in recipes for plugin in recipe.plugins]
