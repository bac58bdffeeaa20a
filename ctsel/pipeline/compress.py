"""The host's part of a compression: the range, the context, the checks and the cache."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsel.detection.findings import Findings
from ctsel.errors import PluginError, UsageError, is_expected
from ctsel.extension.compressor import Compressor, Mark
from ctsel.extension.plugin import Range
from ctsel.pipeline.cache import Cache, Entry
from ctsel.pipeline.compressed import Compressed
from ctsel.pipeline.embedding import device_name
from ctsel.pipeline.recipe import DEFAULT_M, DEFAULT_METHOD, Recipe, compressor_of
from ctsel.pipeline.validation import checked
from ctsel.pipeline.workspace import Features, Workspace
from ctsel.scans.lungs import Lungs
from ctsel.scans.scan import Scan


@dataclass
class HostContext:
    workspace: Workspace
    recipe: Recipe
    span: range
    rng: np.random.Generator
    used_encoder: bool = False
    used_lungs: bool = False
    used_findings: bool = False

    @property
    def device(self) -> str:
        return device_name(self.workspace.device)

    def features(self) -> Features:
        self.used_encoder = True
        return self.workspace.features(self.recipe.encoder, self.span)

    def lungs(self) -> Lungs:
        self.used_lungs = True
        return self.workspace.lungs.part(self.span)

    def findings(self) -> Findings:
        self.used_lungs = self.used_findings = True
        return self.workspace.findings.part(self.span)


def compress(
    scan: Scan,
    method: str | Compressor = DEFAULT_METHOD,
    m: int = DEFAULT_M,
    *,
    range: Range | None = None,
    encoder: str | None = None,
    weights: Path | str | None = None,
    seed: int | None = None,
    device: str | None = None,
    cache: Path | str | None = None,
    **options: Any,
) -> Compressed:
    """Reduce a scan to min(m, n) slices. Nothing is recorded, and cached only under `cache`.

    An argument that the method also has an option for is the method's; a seed serves both.
    """
    if not isinstance(scan, Scan):
        raise UsageError(
            "compress takes a Scan, from ctsel.read(path) or ctsel.from_array(pixels)."
        )
    host: dict[str, Any] = {"range": range, "encoder": encoder, "weights": weights}
    host |= {"seed": seed, "device": device, "cache": cache}
    for name in host.keys() & compressor_of(method).parameters.keys():
        if (value := host.pop(name)) is not None:
            options[name] = value
    folder, where = host.pop("cache", None), host.pop("device", None) or "auto"
    host["seed"] = seed or 0
    recipe = Recipe.of(method, m, options=options, **host)
    workspace = Workspace(scan, Cache(Path(folder) if folder else None), where)
    return replace(apply(recipe, workspace), scan=scan)


def apply(recipe: Recipe, workspace: Workspace) -> Compressed:
    # An unregistered function has no version that the cache could go by.
    cache = Cache() if recipe.unregistered else workspace.cache
    key = workspace.key(recipe.identity)
    if entry := cache.get("selections", key):
        fields = entry.facts
    else:
        fields = _run(recipe, workspace)
        if "resampled" not in fields:
            cache.put("selections", key, Entry(fields))
    if weights_hash := fields.pop("weights_hash"):
        workspace.rests_on(recipe.encoder, weights_hash)
    findings = workspace.findings if fields.pop("used_findings") else None
    fields["span"] = range(*fields["span"])
    fields["marks"] = [mark and Mark(*mark) for mark in fields.get("marks") or ()] or None
    encoder = weights_hash and recipe.encoder.name
    return Compressed(workspace.scan, encoder=encoder, findings=findings, **fields)


def _run(recipe: Recipe, workspace: Workspace) -> dict[str, Any]:
    span = _span(recipe, workspace)
    context = HostContext(workspace, recipe, span, np.random.default_rng(recipe.seed))
    unused = context.rng.bit_generator.state
    if recipe.m is not None and len(span) <= recipe.m:
        fields: dict[str, Any] = {"places": range(len(span))}
    else:
        with workspace.stopwatch("select"):
            fields = _call(recipe, workspace.scan.part(span), context)
    looked = context.used_lungs or recipe.range == "lungs"
    return fields | {
        "places": [span.start + place for place in fields["places"]],
        "span": [span.start, span.stop],
        "seeded": context.rng.bit_generator.state != unused,
        "used_findings": context.used_findings,
        "lungs_found": workspace.anatomy.found if looked else None,
        "weights_hash": workspace.weights_hashes[recipe.encoder.name]
        if context.used_encoder
        else None,
    }


def _span(recipe: Recipe, workspace: Workspace) -> range:
    """The range to choose from, widened where it holds fewer than m slices."""
    n = len(workspace.scan)
    if recipe.range == "scan":
        return range(n)
    start, stop = workspace.anatomy.span
    length = min(max(stop - start, recipe.m or 0), n)
    start = min(max((start + stop - length) // 2, 0), n - length)
    return range(start, start + length)


def _call(recipe: Recipe, part: Scan, context: HostContext) -> dict[str, Any]:
    plugin, m = recipe.plugin, recipe.m or len(part)
    try:
        result = plugin.function(part, m, context, **recipe.options)
    except (Exception, SystemExit) as error:
        if is_expected(error):
            raise
        raise PluginError(f"{plugin} raised {error!r}.") from error
    try:
        return checked(result, part, m)
    except (TypeError, ValueError) as error:
        raise PluginError(f"{plugin} broke its contract: {error}.") from error
