"""Facility location: keep the slices that leave no other slice far from a kept one."""

from collections.abc import Callable

import numpy as np

import ctsel


def facility(
    scan: "ctsel.Scan", m: int, context: ctsel.Context, *, power: float = 1.0
) -> ctsel.Selection:
    """Greedy facility location over the embeddings; a higher power favours unusual slices."""
    features = context.features().astype(np.float64)
    unit = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
    cost = np.maximum(2 - 2 * unit @ unit.T, 0) ** (power / 2)
    nearest = np.full(len(scan), cost.max())
    kept: list[int] = []
    for _ in range(m):
        totals = np.minimum(cost, nearest).sum(axis=1)
        totals[kept] = np.inf
        kept.append(int(totals.argmin()))
        nearest = np.minimum(nearest, cost[kept[-1]])
    served = np.bincount(cost[kept].argmin(axis=0), minlength=m)
    return ctsel.Selection(kept, [f"stands for {count} slices" for count in served])


@ctsel.hookimpl
def ctsel_register_compressors(register: Callable[..., None]) -> None:
    register("facility", facility, range="lungs")
