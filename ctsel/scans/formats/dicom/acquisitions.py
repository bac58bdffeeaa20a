"""Take apart acquisitions that share a series and overlap along the body."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsel.errors import ScanError
from ctsel.scans.geometry import Matrix
from ctsel.scans.scan import Indices

SAME_PLACE_MM = 0.01
EVEN_TOLERANCE = 0.1  # of the usual step
MAX_SLAB_OVERLAP = 0.3  # of the shorter slab
MIN_PASS_SLICES = 4
MIN_EVEN_SHARE = 0.75  # of a pass: it allows a missing slice, but not shuffled numbers

Labels = NDArray[Any]
More = Callable[[Indices], Iterable[Labels]]
"""Further labels for the slices at these indices, which cost reading their headers again."""


def even_share(steps: Matrix) -> float:
    """The share of steps that are close to the usual one."""
    usual = np.sort(steps)[len(steps) // 2]
    return np.count_nonzero(np.abs(steps - usual) < EVEN_TOLERANCE * abs(usual)) / len(steps)


def is_a_volume(steps: Matrix) -> bool:
    """Whether slices with these steps between them are enough, and evenly spaced."""
    if len(steps) + 1 < MIN_PASS_SLICES:
        return False
    return bool(steps.min() >= SAME_PLACE_MM and even_share(steps) > MIN_EVEN_SHARE)


def separate(
    depth: Matrix, instance: Labels, tags: list[Labels], hints: list[Labels], more: More
) -> list[Indices]:
    """Indices into ascending `depth` for each volume; nearly always there is one.

    Slices that differ in one of `tags` are never interleaved. `hints` may vary within one
    acquisition, so they are tried only on slices that plainly are several; so is `more`.
    """
    repeats = _repeats(depth)
    mixed = repeats or _zigzags(instance)
    last = chain(hints, more(np.arange(len(depth)))) if mixed else ()
    for labels in chain(tags, [passes(depth, instance)], last):
        volumes = list(_chains(depth, labels)) if (labels != labels[0]).any() else []
        if 1 < len(volumes) <= len(depth) // 2:
            return [
                v[part]
                for v in volumes
                for part in separate(
                    depth[v],
                    instance[v],
                    [t[v] for t in tags],
                    [h[v] for h in hints],
                    _within(more, v),
                )
            ]
    if not mixed:
        return [np.arange(len(depth))]
    sign = f"{repeats} of its slices repeat a position" if repeats else "its slices interleave"
    raise ScanError(
        f"it holds overlapping acquisitions that no tag tells apart: {sign}. "
        "Put each acquisition in a folder of its own."
    )


def stitched(depth: Matrix, volumes: list[Indices]) -> list[Indices]:
    """One volume if these are slabs in a row that overlap a little; else the same volumes."""
    slabs = sorted(volumes, key=lambda volume: depth[volume[0]])
    kept = slabs[:1]
    for below, above in pairwise(depth[slab] for slab in slabs):
        overlap = below[-1] - above[0]
        if min(len(below), len(above)) < 2 or overlap > MAX_SLAB_OVERLAP * min(
            np.ptp(below), np.ptp(above)
        ):
            return volumes
        kept.append(slabs[len(kept)][above >= below[-1] + (below[-1] - below[-2]) / 2])
    return [np.concatenate(kept)]


def _within(more: More, subset: Indices) -> More:
    return lambda indices: more(subset[indices])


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


def passes(depth: Matrix, instance: Labels) -> Labels:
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
