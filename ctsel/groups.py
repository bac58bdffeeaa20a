"""Joining things that are linked, directly or through others."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

Nodes = NDArray[np.intp]


def connected(first: Nodes, second: Nodes, count: int) -> Nodes:
    """For each of `count` nodes, the lowest node that the edges (first, second) join it to."""
    new = (np.diff(first, prepend=0) | np.diff(second, prepend=0)) != 0  # edges may come in runs
    first, second, group = first[new], second[new], np.arange(count)
    while (group[first] != group[second]).any():
        ends = group[first], group[second]
        np.minimum.at(group, np.maximum(*ends), np.minimum(*ends))
        while (group != group[group]).any():
            group = group[group]
    return group


def groups_of(*traits: Sequence[Hashable]) -> Nodes:
    """Number the groups that form when things that share any trait belong together."""
    count, first = len(traits[0]), dict[Hashable, int]()
    earliest = [
        thing if value is None else first.setdefault((trait, value), thing)
        for trait, values in enumerate(traits)
        for thing, value in enumerate(values)
    ]
    things = np.tile(np.arange(count), len(traits))
    return np.unique(connected(things, np.array(earliest, np.intp), count), return_inverse=True)[1]
