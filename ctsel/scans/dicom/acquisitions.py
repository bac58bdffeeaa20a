"""Take apart acquisitions that share a series and overlap along the body."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsel.errors import ScanError
from ctsel.scans.geometry import Matrix
from ctsel.scans.scan import Indices

SAME_PLACE_MM = 0.01
EVEN_TOLERANCE = 0.1  # of the usual step
MIN_PASS_SLICES = 4

Labels = NDArray[Any]


def is_even(steps: Matrix) -> bool:
    usual = np.median(steps)
    return bool((np.abs(steps - usual) < EVEN_TOLERANCE * abs(usual)).all())


def separate(depth: Matrix, instance: Labels, tags: list[Labels], folder: Labels) -> list[Indices]:
    """Indices into ascending `depth` for each volume; nearly always there is one."""
    for labels in (*tags, _passes(depth, instance)):
        volumes = list(_chains(depth, labels))
        if len(volumes) > 1 and 2 * len(volumes) <= len(depth):
            return [
                volume[part]
                for volume in volumes
                for part in separate(
                    depth[volume], instance[volume], [t[volume] for t in tags], folder[volume]
                )
            ]
    repeated = np.count_nonzero(np.diff(depth) < SAME_PLACE_MM)
    if not (repeated or _zigzags(instance)):
        return [np.arange(len(depth))]
    # Folders come last: one acquisition may be dealt out over several.
    volumes = list(_chains(depth, folder))
    if len(volumes) > 1 and all((np.diff(depth[v]) >= SAME_PLACE_MM).all() for v in volumes):
        return volumes
    sign = f"{repeated} of its slices repeat a position" if repeated else "its slices interleave"
    raise ScanError(
        f"it holds overlapping acquisitions that no tag tells apart: {sign}. "
        "Put each acquisition in a folder of its own."
    )


def _chains(depth: Matrix, labels: Labels) -> Iterator[Indices]:
    """Join the groups of equal label, in order, for as long as they do not overlap."""
    order = np.argsort(labels, kind="stable")
    cuts = [0, *(np.flatnonzero(np.diff(labels[order])) + 1).tolist(), len(order)]
    start, low, high = 0, np.inf, -np.inf
    for begin, end in pairwise(cuts):
        first, last = depth[order[begin]], depth[order[end - 1]]
        if first < high + SAME_PLACE_MM and last > low - SAME_PLACE_MM:
            inside = depth[order[start:begin]]
            if ((inside > first - SAME_PLACE_MM) & (inside < last + SAME_PLACE_MM)).any() or (
                end - begin > 1
            ):
                yield np.sort(order[start:begin])
                start, low, high = begin, np.inf, -np.inf
        low, high = min(low, first), max(high, last)
    yield np.sort(order[start:])


def _passes(depth: Matrix, instance: Labels) -> Labels:
    """Label each sweep of the table, if the instance numbers show a few steady ones."""
    labels = np.zeros(len(depth), int)
    order = np.argsort(instance, kind="stable")
    steps = np.diff(depth[order])
    if not len(steps) or not np.diff(instance[order]).all():
        return labels
    start, n = 0, len(order)
    while start < n:
        onward = steps[start:] * np.sign(steps[min(start, n - 2)]) >= SAME_PLACE_MM
        end = n if onward.all() else start + int(onward.argmin()) + 1
        if end - start < MIN_PASS_SLICES or not _mostly_even(steps[start : end - 1]):
            return np.zeros_like(labels)
        labels[order[start:end]] = start
        start = end
    return labels


def _mostly_even(steps: Matrix) -> bool:
    """Tolerates a missing slice, which is reported later, but not shuffled numbers."""
    usual = np.median(steps)
    return bool(np.mean(np.abs(steps - usual) < EVEN_TOLERANCE * abs(usual)) > 3 / 4)


def _zigzags(instance: Labels) -> bool:
    """Whether numbers that start again for each acquisition alternate along the body."""
    numbers, counts = np.unique(instance, return_counts=True)
    if len(numbers) < MIN_PASS_SLICES or counts.max() == 1:
        return False
    steps = np.diff(instance)
    against = min(np.count_nonzero(steps <= 0), np.count_nonzero(steps >= 0))
    return against >= max(counts.max(), MIN_PASS_SLICES)
