"""Reduce a chest CT to the slices that matter. Research software, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctsel.compressors.css import css
    from ctsel.errors import CtselError, PluginError, ScanError, UsageError
    from ctsel.extension.compressor import Context, Mark, Resampled, Selection
    from ctsel.extension.encoder import Encoder
    from ctsel.extension.hooks import hookimpl
    from ctsel.integrations.dataset import RunDataset
    from ctsel.integrations.transform import Compress
    from ctsel.pipeline.compress import compress
    from ctsel.pipeline.compressed import Compressed
    from ctsel.scans.discovery.search import find_scans, read
    from ctsel.scans.formats.array import from_array
    from ctsel.scans.options import ReadOptions
    from ctsel.scans.scan import Scan
    from ctsel.screening.model import load_model
    from ctsel.synthetic.phantom import phantom

# Imported on use, so that `import ctsel` and `ctsel --help` cost next to nothing.
_HOMES = {
    "Compress": "integrations.transform",
    "RunDataset": "integrations.dataset",
    "Compressed": "pipeline.compressed",
    "Context": "extension.compressor",
    "CtselError": "errors",
    "Encoder": "extension.encoder",
    "Mark": "extension.compressor",
    "PluginError": "errors",
    "ReadOptions": "scans.options",
    "Resampled": "extension.compressor",
    "Scan": "scans.scan",
    "ScanError": "errors",
    "Selection": "extension.compressor",
    "UsageError": "errors",
    "compress": "pipeline.compress",
    "css": "compressors.css",
    "find_scans": "scans.discovery.search",
    "from_array": "scans.formats.array",
    "hookimpl": "extension.hooks",
    "load_model": "screening.model",
    "phantom": "synthetic.phantom",
    "read": "scans.discovery.search",
}

__all__ = [
    "Compress",
    "Compressed",
    "Context",
    "CtselError",
    "Encoder",
    "Mark",
    "PluginError",
    "ReadOptions",
    "Resampled",
    "RunDataset",
    "Scan",
    "ScanError",
    "Selection",
    "UsageError",
    "compress",
    "css",
    "find_scans",
    "from_array",
    "hookimpl",
    "load_model",
    "phantom",
    "read",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("ctsel")
    if name not in _HOMES:
        raise AttributeError(f"module 'ctsel' has no attribute {name!r}")
    return getattr(import_module(f"ctsel.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
