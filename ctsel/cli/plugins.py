import inspect
from typing import TYPE_CHECKING, Any

import typer

from ctsel.cli import options
from ctsel.cli.output import print_json, print_tables
from ctsel.errors import PluginError
from ctsel.reports.tables import Table
from ctsel.running.progress import say

if TYPE_CHECKING:
    from ctsel.extension.plugin import Plugin


def plugins(as_json: options.Json = False) -> None:
    """List the compressors with their options, the encoders and the classifiers."""
    from ctsel.extension.registry import registry

    problems = list(registry().problems)
    listed: dict[str, list[dict[str, Any]]] = {}
    for shelf in registry().shelves:
        listed[f"{shelf.plugin_type.kind}s"] = rows = []
        for plugin in shelf.values():
            try:
                rows.append(_describe(plugin))
            except PluginError as error:
                problems.append(str(error))
    if as_json:
        print_json(listed | {"problems": problems})
    else:
        for kind, rows in listed.items():
            cells = [list(map(_cell, row.values())) for row in rows]
            print_tables([Table(kind.capitalize(), list(rows[0]), cells)])
    for problem in problems:
        say(problem)
    if problems:
        raise typer.Exit(1)


def _describe(plugin: "Plugin") -> dict[str, Any]:
    from ctsel.extension.plugin import ClassifierPlugin, CompressorPlugin

    row: dict[str, Any] = {"name": plugin.name, "package": f"{plugin.package} {plugin.version}"}
    if isinstance(plugin, ClassifierPlugin):
        return row | {"input": plugin.input}
    if isinstance(plugin, CompressorPlugin):  # the other kinds would import torch
        defaults = {
            name: "VALUE" if p.default is p.empty else p.default
            for name, p in plugin.parameters.items()
        }
        summary = (inspect.getdoc(plugin.function) or "").partition("\n")[0]
        return row | {"range": plugin.range, "options": defaults, "summary": summary}
    return row


def _cell(value: object) -> object:
    return " ".join(f"{k}={v}" for k, v in value.items()) if isinstance(value, dict) else value
