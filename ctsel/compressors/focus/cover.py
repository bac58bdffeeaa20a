"""Choosing slices as facility location. A row of `worth` is a thing to keep, a column a slice."""

import numpy as np

from ctsel.detection.chest import Floats

SHARES = 64  # how many rows stand for something that extends along the scan


def worth_along(amount: Floats, m: int) -> Floats:
    """How well a slice stands for each equal share of an `amount` that m slices have to cover."""
    shares = (np.arange(SHARES) + 0.5) / SHARES
    position = (np.cumsum(amount) - amount / 2) / (amount.sum() + 1e-9)
    return 1 / (1 + (2 * m * (position - shares[:, None])) ** 2) / SHARES


def best_cover(worth: Floats, m: int) -> list[int]:
    """The m columns, sorted, whose rows' maxima sum highest: greedily, then each chosen anew."""
    chosen: list[int] = []
    for _ in range(3 * m):
        if len(chosen) == m:
            chosen.pop(0)  # it was chosen blind to those after it
        covered = worth[:, chosen].max(axis=1, initial=0, keepdims=True)
        total = np.maximum(worth, covered).sum(axis=0)
        total[chosen] = -1
        chosen.append(int(total.argmax()))
    return sorted(chosen)


def served(worth: Floats) -> Floats:
    """`worth`, with each row's value left only in the column that serves it best."""
    return worth * (worth == worth.max(axis=1, keepdims=True))
