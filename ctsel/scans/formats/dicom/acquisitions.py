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
MIN_EVEN_SHARE = 0.75  # of a pass: it allows a missing slice, but not shuffled numbers

Labels = NDArray[Any]


def even_share(steps: Matrix) -> float:
    """The share of steps that are close to the usual one."""
    usual = np.sort(steps)[len(steps) // 2]
    return np.count_nonzero(np.abs(steps - usual) < EVEN_TOLERANCE * abs(usual)) / len(steps)


def separate(
    depth: Matrix, instance: Labels, tags: list[Labels], hints: list[Labels]
) -> list[Indices]:
    """Indices into ascending `depth` for each volume; nearly always there is one.

    Slices that differ in one of `tags` are never interleaved. `hints` may vary within one
    acquisition, so they are tried only on slices that plainly are several.
    """
    repeats = _repeats(depth)
    mixed = repeats or _zigzags(instance)
    for labels in (*tags, _passes(depth, instance), *(hints if mixed else ())):
        volumes = list(_chains(depth, labels))
        if 1 < len(volumes) <= len(depth) // 2:
            return [
                v[part]
                for v in volumes
                for part in separate(
                    depth[v], instance[v], [t[v] for t in tags], [h[v] for h in hints]
                )
            ]
    if not mixed:
        return [np.arange(len(depth))]
    sign = f"{repeats} of its slices repeat a position" if repeats else "its slices interleave"
    raise ScanError(
        f"it holds overlapping acquisitions that no tag tells apart: {sign}. "
        "Put each acquisition in a folder of its own."
    )


def _repeats(depth: Matrix) -> int:
    return int(np.count_nonzero(np.diff(depth) < SAME_PLACE_MM))


def _chains(depth: Matrix, labels: Labels) -> Iterator[Indices]:
    """Join the groups of equal label, in order, for as long as they do not overlap."""
    order = np.argsort(labels, kind="stable")
    cuts = [0, *(np.flatnonzero(np.diff(labels[order])) + 1).tolist(), len(order)]
    start = 0
    for begin, end in pairwise(cuts[1:]):
        low, high = depth[order[begin]] - SAME_PLACE_MM, depth[order[end - 1]] + SAME_PLACE_MM
        before = depth[order[start:begin]]
        if ((before > low) & (before < high)).any():
            yield np.sort(order[start:begin])
            start = begin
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
        if end - start < MIN_PASS_SLICES or even_share(steps[start : end - 1]) <= MIN_EVEN_SHARE:
            return np.zeros_like(labels)
        labels[order[start:end]] = start
        start = end
    return labels


def _zigzags(instance: Labels) -> bool:
    """Whether numbers that start again for each acquisition alternate along the body."""
    numbers, counts = np.unique(instance, return_counts=True)
    if len(numbers) < MIN_PASS_SLICES or counts.max() == 1:
        return False
    steps = np.diff(instance)
    against = min(np.count_nonzero(steps <= 0), np.count_nonzero(steps >= 0))
    return bool(against >= max(counts.max(), MIN_PASS_SLICES))
