"""One registered compressor, encoder or classifier."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args

from ctsel.digest import digest
from ctsel.errors import PluginError
from ctsel.extension.options import resolve_options

Range = Literal["lungs", "scan"]


@dataclass(frozen=True, kw_only=True)
class Plugin:
    kind: ClassVar[str]
    name: str
    target: Callable[..., Any] | str
    package: str = "__main__"
    version: str = ""
    revision: str = ""
    """Its author raises it when its results change. Without one, any change counts."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r} of package {self.package}"

    @cached_property
    def function(self) -> Callable[..., Any]:
        if callable(self.target):
            return self.target
        try:
            return pkgutil.resolve_name(self.target)
        except Exception as error:
            raise PluginError(
                f"{self} failed to import ({error!r}). Reinstall or remove the package."
            ) from error

    @cached_property
    def identity(self) -> str:
        """Changes with the version and with the source, so an edit never meets a stale cache."""
        sources = [file.read_bytes().decode("latin-1") for file in self._sources()]
        return digest([self.name, self.package, self.version, sources], 16)

    def _sources(self) -> list[Path]:
        target = self.target
        module = target.partition(":")[0] if isinstance(target, str) else target.__module__
        try:
            spec = find_spec(module)  # without importing it: an encoder's module brings torch
        except (ImportError, ValueError):
            return []
        if spec is None or spec.origin is None or not spec.has_location:
            return []
        file = Path(spec.origin)
        return sorted(file.parent.rglob("*.py")) if spec.parent else [file]


@dataclass(frozen=True, kw_only=True)
class CompressorPlugin(Plugin):
    kind = "compressor"
    range: Range = "scan"
    """The default of `--range`."""
    keeps_all: bool = False
    """Whether m means nothing to it."""

    def __post_init__(self) -> None:
        if self.range not in get_args(Range):
            raise ValueError(f"range must be 'lungs' or 'scan', not {self.range!r}")

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        every = inspect.signature(self.function).parameters
        return {name: p for name, p in every.items() if p.kind is p.KEYWORD_ONLY}

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every option, typed, with the defaults filled in."""
        return resolve_options(self.name, self.function, self.parameters, given)


@dataclass(frozen=True, kw_only=True)
class EncoderPlugin(Plugin):
    kind = "encoder"
    weights_identity: Callable[[str], str] | None = None
    """From the variant to a text that changes with the weights, if they can change on their own."""


@dataclass(frozen=True, kw_only=True)
class ClassifierPlugin(Plugin):
    """Its module maps (slices, z, padding) to logits, or to (logits, a weight for each slice)."""

    kind = "classifier"
    input: Literal["pixels", "features", "findings"] = "pixels"
    size: int = 224
    """The side of a slice, for pixels."""
    encoder: str = "resnet18-224"
    """The default of `--encoder`, for features."""
    epochs: int = 30
    learning_rate: float = 1e-3
    without_torch: Callable[[Mapping[str, Any], Any], tuple[Any, Any]] | None = None
    """The module's output for one scan, from its `state_dict` and the slices as NumPy arrays."""

    def __post_init__(self) -> None:
        if self.without_torch and self.input != "findings":
            raise ValueError("only a classifier of findings can run without torch")
        if self.input not in ("pixels", "features", "findings"):
            raise ValueError(f"input is pixels, features or findings, not {self.input!r}")
