"""When a model may call nothing negative."""

from collections.abc import Iterable

from ctsel.extension.plugin import Plugin
from ctsel.extension.registry import FIRST_REVISION
from ctsel.screening.card import Card, Validation

CHANCE = 0.5


def revisions_of(plugins: Iterable[Plugin]) -> dict[str, str]:
    return {f"{p.kind} {p.name}": p.revision or p.identity for p in plugins}


def what_changed(card: Card, plugins: Iterable[Plugin]) -> str | None:
    for plugin in plugins:
        ((name, now),) = revisions_of([plugin]).items()
        if card["revisions"]:
            same = card["revisions"].get(name) == now
        elif plugin.package == "ctsel":  # a card of format 1
            same = now == FIRST_REVISION
        else:
            same = card["packages"].get(plugin.package) == plugin.version
        if not same:
            return f"the {name} has changed since the model was trained, so train it again"
    return None


def weakness(validation: Validation | None) -> str | None:
    if validation is None:
        return "the model was never validated, so train it again"
    if validation["auc_low"] > CHANCE:
        return None
    auc = "AUC {auc:.2f}, {auc_low:.2f} to {auc_high:.2f}".format_map(validation)
    return f"the model cannot be told from chance ({auc}), so train it on more patients"
