"""Every installed plug-in, by name. One that is broken is reported and the others keep working."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.metadata import entry_points, version
from typing import Any, Generic, TypeVar

import pluggy

from ctsel.errors import UsageError
from ctsel.extension import hooks
from ctsel.extension.plugin import ClassifierPlugin, CompressorPlugin, EncoderPlugin, Plugin

BUILT_IN = ("ctsel.compressors", "ctsel.encoders", "ctsel.classifiers")
FIRST_REVISION = "1"

P = TypeVar("P", bound=Plugin)


class Shelf(dict[str, P], Generic[P]):
    """The plug-ins of one kind."""

    def __init__(self, plugin_type: type[P], word: str, problems: list[str]) -> None:
        self.plugin_type, self.word, self.problems = plugin_type, word, problems

    def __missing__(self, name: str) -> P:
        known = f"Unknown {self.word} {name!r}. Known: {', '.join(self)}."
        raise UsageError(" ".join([known, *self.problems]))

    def register(self, package: str, version: str, name: str, target: Any, **traits: Any) -> None:
        if not isinstance(name, str) or not (callable(target) or isinstance(target, str)):
            raise TypeError("register takes a name, then a function or 'package.module:name'")
        if package == "ctsel":
            traits.setdefault("revision", FIRST_REVISION)
        traits["revision"] = str(traits.get("revision", ""))
        plugin = self.plugin_type(
            name=name, target=target, package=package, version=version, **traits
        )
        if name in self:
            self.problems.append(f"{plugin} is ignored: {self[name].package} has that name.")
        else:
            self[name] = plugin


class Registry:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self.compressors = Shelf(CompressorPlugin, "method", self.problems)
        self.encoders = Shelf(EncoderPlugin, "encoder", self.problems)
        self.classifiers = Shelf(ClassifierPlugin, "classifier", self.problems)

    @property
    def shelves(self) -> tuple[Shelf[Any], ...]:
        return self.compressors, self.encoders, self.classifiers

    def add(self, package: str, version: str, load: Callable[[], object]) -> None:
        # A manager for each package, so that its names and its failures are known to be its own.
        manager = pluggy.PluginManager("ctsel")
        manager.add_hookspecs(hooks)
        try:
            manager.register(load())
            manager.check_pending()
            for shelf in self.shelves:
                hook = getattr(manager.hook, f"ctsel_register_{shelf.plugin_type.kind}s")
                hook(register=partial(shelf.register, package, version))
        except (Exception, SystemExit) as error:
            self.problems.append(f"The plug-in package {package} failed to load: {error!r}.")


@cache
def registry() -> Registry:
    plugins = Registry()
    own_version = version("ctsel")
    for module in BUILT_IN:
        plugins.add("ctsel", own_version, partial(import_module, module))
    for entry in sorted(entry_points(group="ctsel"), key=lambda entry: entry.name):
        if entry.dist is not None:
            plugins.add(entry.dist.name, entry.dist.version, entry.load)
    return plugins
