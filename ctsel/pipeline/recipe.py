"""How a scan is to be compressed, with every default resolved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import file_digest
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict, cast, get_args

from ctsel.errors import UsageError
from ctsel.extension.compressor import Compressor
from ctsel.extension.plugin import CompressorPlugin, EncoderPlugin, Plugin, Range
from ctsel.extension.registry import registry

DEFAULT_METHOD, DEFAULT_M, DEFAULT_ENCODER = "focus", 16, "resnet18"
JSON_SCALARS = (str, int, float, bool, type(None))


class Settings(TypedDict, total=False):
    """What the cells of a benchmark share."""

    range: Range
    encoder: str
    weights: str | None
    options: dict[str, Any]
    seed: int


class Arguments(Settings, total=False):
    """Of `Recipe.of`. Runs and model cards store them under these names."""

    method: str
    m: int | None


def compressor_of(method: str | Compressor) -> CompressorPlugin:
    if isinstance(method, str):
        return registry().compressors[method]
    return CompressorPlugin(name=getattr(method, "__name__", type(method).__name__), target=method)


def arguments_in(options: Mapping[str, Any]) -> Arguments:
    return cast(Arguments, {name: options[name] for name in Arguments.__annotations__})


@dataclass(frozen=True)
class EncoderChoice:
    name: str
    weights: Path | None
    identity: str
    """Changes whenever the features may, and is known without loading the network."""
    required_hash: str | None = None
    """Set by a trained model, which must not be fed from other weights."""

    @classmethod
    def of(
        cls, name: str, weights: Path | str | None = None, required_hash: str | None = None
    ) -> EncoderChoice:
        family, _, variant = name.partition(":")
        plugin = registry().encoders[family]
        identity = [name, plugin.identity]
        if plugin.weights_identity:
            identity.append(plugin.weights_identity(variant))
        path = Path(weights).resolve() if weights else None
        if path:
            if not path.is_file():
                raise UsageError(f"There is no weights file {path}. Give its place with --weights.")
            with path.open("rb") as file:
                identity.append(file_digest(file, "sha256").hexdigest())
        return cls(name, path, " ".join(identity), required_hash)

    @property
    def plugin(self) -> EncoderPlugin:
        return registry().encoders[self.name.partition(":")[0]]


@dataclass(frozen=True)
class Recipe:
    method: str
    m: int | None
    """None for a method that keeps every slice."""
    range: Range
    encoder: EncoderChoice
    options: dict[str, Any]
    seed: int
    unregistered: CompressorPlugin | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        method: str | Compressor = DEFAULT_METHOD,
        m: int | None = DEFAULT_M,
        *,
        range: Range | None = None,
        encoder: str | None = None,
        weights: Path | str | None = None,
        options: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> Recipe:
        plugin = compressor_of(method)
        if not plugin.keeps_all and (not isinstance(m, Integral) or m < 1):
            raise UsageError(f"m must be a whole number of 1 or more, not {m!r}.")
        if range not in (None, *get_args(Range)):
            raise UsageError(f"range is 'lungs' or 'scan', not {range!r}.")
        if seed < 0:
            raise UsageError(f"seed must be 0 or more, not {seed}.")
        return cls(
            plugin.name,
            None if plugin.keeps_all or m is None else int(m),
            range or plugin.range,
            EncoderChoice.of(encoder or DEFAULT_ENCODER, weights),
            plugin.options(options or {}),
            seed,
            None if isinstance(method, str) else plugin,
        )

    @property
    def plugin(self) -> CompressorPlugin:
        return self.unregistered or registry().compressors[self.method]

    @property
    def plugins(self) -> list[Plugin]:
        return [self.plugin, self.encoder.plugin]

    @property
    def identity(self) -> tuple[object, ...]:
        """All that the result depends on, beside the scan."""
        encoder = self.encoder.identity
        return self.plugin.identity, self.m, self.range, encoder, self.options, self.seed

    def arguments(self) -> Arguments:
        """JSON from which `of` makes this recipe again. Any other option has its default."""
        return {
            "method": self.method,
            "m": self.m,
            "range": self.range,
            "encoder": self.encoder.name,
            "weights": str(self.encoder.weights) if self.encoder.weights else None,
            "options": {name: v for name, v in self.options.items() if type(v) in JSON_SCALARS},
            "seed": self.seed,
        }
