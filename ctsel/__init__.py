"""Reduce a chest CT to the slices that matter. Research software, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctsel.compressors.css import css as css
    from ctsel.detection.detector import detect as detect
    from ctsel.detection.findings import Finding as Finding
    from ctsel.detection.findings import Findings as Findings
    from ctsel.errors import CtselError as CtselError
    from ctsel.errors import PluginError as PluginError
    from ctsel.errors import ScanError as ScanError
    from ctsel.errors import UsageError as UsageError
    from ctsel.extension.compressor import Context as Context
    from ctsel.extension.compressor import Mark as Mark
    from ctsel.extension.compressor import Resampled as Resampled
    from ctsel.extension.compressor import Selection as Selection
    from ctsel.extension.encoder import Encoder as Encoder
    from ctsel.extension.hooks import hookimpl as hookimpl
    from ctsel.integrations.dataset import RunDataset as RunDataset
    from ctsel.integrations.transform import Compress as Compress
    from ctsel.pipeline.compress import compress as compress
    from ctsel.pipeline.compressed import Compressed as Compressed
    from ctsel.scans.discovery.search import find_scans as find_scans
    from ctsel.scans.discovery.search import read as read
    from ctsel.scans.formats.array import from_array as from_array
    from ctsel.scans.options import ReadOptions as ReadOptions
    from ctsel.scans.scan import Scan as Scan
    from ctsel.screening.model import load_model as load_model
    from ctsel.synthetic.phantom import phantom as phantom

# Imported on use, so that `import ctsel` and `ctsel --help` cost next to nothing.
_HOMES = {
    "Compress": "integrations.transform",
    "RunDataset": "integrations.dataset",
    "Compressed": "pipeline.compressed",
    "Context": "extension.compressor",
    "CtselError": "errors",
    "Encoder": "extension.encoder",
    "Finding": "detection.findings",
    "Findings": "detection.findings",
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
    "detect": "detection.detector",
    "find_scans": "scans.discovery.search",
    "from_array": "scans.formats.array",
    "hookimpl": "extension.hooks",
    "load_model": "screening.model",
    "phantom": "synthetic.phantom",
    "read": "scans.discovery.search",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("ctsel")
    if name not in _HOMES:
        raise AttributeError(f"module 'ctsel' has no attribute {name!r}")
    return getattr(import_module(f"ctsel.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
