"""Holding a compressor to its contract. Each check raises ValueError with the breach."""

from typing import Any

import numpy as np

from ctsel.extension.compressor import Mark, Resampled, Selection
from ctsel.scans.scan import Scan


def checked(result: object, scan: Scan, m: int) -> dict[str, Any]:
    """The result as fields of `Compressed`, head first."""
    if isinstance(result, Selection):
        return _selection(result, len(scan), m)
    if isinstance(result, Resampled):
        return _resampled(result, scan, m)
    raise ValueError(f"it returned {type(result).__name__}, not a Selection or a Resampled")


def _selection(selection: Selection, n: int, m: int) -> dict[str, Any]:
    indices = np.array(list(selection.indices))
    if indices.shape != (m,):
        raise ValueError(f"it selected {indices.size} slices where {m} were asked for")
    if indices.dtype.kind not in "iu":
        raise ValueError(f"its indices are {indices.dtype}, not integers")
    if indices.min() < 0 or indices.max() >= n:
        raise ValueError(f"its indices run from {indices.min()} to {indices.max()} in {n} slices")
    if len(set(indices.tolist())) < m:
        raise ValueError("it selected a slice twice")
    reasons, marks, order = selection.reasons, selection.marks, np.argsort(indices)
    if any(notes is not None and len(notes) != m for notes in (reasons, marks)):
        raise ValueError("its reasons or marks are not one for each slice")
    return {
        "places": indices[order].tolist(),
        "reasons": None if reasons is None else [str(reasons[i]) for i in order],
        "marks": None if marks is None else [_mark(marks[i]) for i in order],
    }


def _mark(mark: Mark | None) -> Mark | None:
    return None if mark is None else Mark(*map(float, mark))


def _resampled(resampled: Resampled, scan: Scan, m: int) -> dict[str, Any]:
    pixels, places = np.asarray(resampled.pixels), np.asarray(resampled.positions, float)
    if pixels.shape != (m, *scan.shape[1:]):
        raise ValueError(f"its pixels have the shape {pixels.shape}, not {(m, *scan.shape[1:])}")
    ends = np.concatenate([[0], places.ravel(), [len(scan) - 1]])
    if places.shape != (m,) or not (np.diff(ends) >= 0).all():
        raise ValueError(f"its positions are not {m} ascending numbers from 0 to {len(scan) - 1}")
    if not np.isfinite(pixels).all():
        raise ValueError("its pixels are not all finite")
    limits = np.iinfo(np.uint8 if scan.windowed else np.int16)
    if pixels.dtype != limits.dtype:
        pixels = np.rint(pixels).clip(limits.min, limits.max).astype(limits.dtype)
    return {"places": places.tolist(), "resampled": pixels}
