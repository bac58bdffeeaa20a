"""Comprehensive subset selection (Shao et al. 2024, section 3.1.2)."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsel.errors import UsageError
from ctsel.extension.compressor import Context, Selection
from ctsel.scans.scan import Indices, Scan

Matrix = NDArray[np.float64]
Vector = NDArray[np.float64]

LOBE_SHARES = np.array([25, 15, 60])  # upper, middle and lower, from the head
MIN_DISTANCE = 1e-6  # keeps 1 / distance finite between identical slices
MAX_KMEANS_STEPS = 100


def compress(
    scan: Scan,
    m: int,
    context: Context,
    *,
    k: int = 10,
    alpha: float = 0.5,
    diversity: float = 0.5,
    momentum: float = 0.9,
    iterations: int = 10,
) -> Selection:
    """Comprehensive subset selection: typical, mutually distant slices in an embedding."""
    _check(k, alpha, diversity, momentum, iterations)
    features = np.asarray(context.features(), dtype=np.float64)
    return Selection(_select(features, m, context.rng, k, alpha, diversity, momentum, iterations))


def css(features: ArrayLike, m: int = 16, seed: int = 0, **options: Any) -> Indices:
    """The sorted indices of min(m, n) rows of an (n, d) array, which runs from head to base."""
    matrix = np.asarray(features, dtype=np.float64)
    if matrix.ndim != 2 or not np.isfinite(matrix).all():
        raise UsageError("css takes an (n, d) array of finite features.")
    if not (_is_whole(m, 1) and _is_whole(seed, 0)):
        raise UsageError("css needs a whole m of 1 or more, and a whole seed of 0 or more.")
    defaults = compress.__kwdefaults__ or {}
    if unknown := sorted(options.keys() - defaults.keys()):
        raise UsageError(f"css has no option {unknown[0]!r}. Its options: {', '.join(defaults)}.")
    _check(**defaults | options)
    if len(matrix) <= m:
        return np.arange(len(matrix))
    return _select(matrix, m, np.random.default_rng(seed), **defaults | options)


def _check(k: int, alpha: float, diversity: float, momentum: float, iterations: int) -> None:
    weights = all(isinstance(w, Real) and 0 <= w < np.inf for w in (alpha, diversity, momentum))
    if not (weights and momentum <= 1 and _is_whole(k, 1) and _is_whole(iterations, 0)):
        raise UsageError(
            "css needs k ≥ 1 and iterations ≥ 0 as whole numbers, momentum from 0 to 1, "
            "and a finite alpha and diversity of 0 or more."
        )


def _is_whole(value: object, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least


def _select(
    features: Matrix,
    m: int,
    rng: np.random.Generator,
    k: int,
    alpha: float,
    diversity: float,
    momentum: float,
    iterations: int,
) -> Indices:
    unit = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-300)
    sizes = apportion(len(unit))
    parts = np.split(np.arange(len(unit)), np.cumsum(sizes)[:-1])
    kept = []
    for part, budget in zip(parts, budgets(m, sizes), strict=True):
        if budget == 0:
            continue
        clusters = kmeans(unit[part], budget, rng)
        distances = np.maximum(np.sqrt(_squared_distances(unit[part], unit[part])), MIN_DISTANCE)
        member = clusters[:, None] == np.arange(budget)
        typical = density(distances, k=k)
        picks = _best_of_each(typical, member)
        crowding = np.zeros(len(part))
        for _ in range(iterations):
            regulariser = (~member / distances[:, picks] ** alpha).sum(axis=1)  # Eq. 4
            crowding = momentum * crowding + (1 - momentum) * regulariser  # Eq. 5
            picks = _best_of_each(typical - diversity * crowding, member)  # Eq. 6
        kept.append(part[picks])
    return np.sort(np.concatenate(kept))


def apportion(total: int) -> Indices:
    """Share `total` between the three parts by largest remainder."""
    whole, remainder = np.divmod(total * LOBE_SHARES, LOBE_SHARES.sum())
    whole[np.argsort(-remainder, kind="stable")[: total - whole.sum()]] += 1
    return whole


def budgets(m: int, sizes: Indices) -> Indices:
    """How many slices each part gives. One that is too small passes its surplus on."""
    budget = np.minimum(apportion(m), sizes)
    for _ in range(m - budget.sum()):
        budget[np.argmax(sizes - budget)] += 1
    return budget


def density(distances: Matrix, *, k: int) -> Vector:
    """How typical each slice is: 1 over its mean distance to k neighbours (Eq. 3)."""
    nearest = np.sort(distances, axis=1)[:, 1 : k + 1]  # column 0 is the slice itself
    return 1 / nearest.mean(axis=1) if nearest.size else np.ones(1)


def kmeans(points: Matrix, count: int, rng: np.random.Generator) -> Indices:
    """Lloyd's algorithm from random points (Eq. 1). No cluster is left empty."""
    centres = points[rng.choice(len(points), count, replace=False)]
    clusters = np.full(len(points), -1)
    for _ in range(MAX_KMEANS_STEPS):
        squared = _squared_distances(points, centres)
        previous, clusters = clusters, squared.argmin(axis=1)
        for empty in np.flatnonzero(np.bincount(clusters, minlength=count) == 0):
            spare = np.bincount(clusters)[clusters] > 1
            clusters[np.where(spare, squared.min(axis=1), -1).argmax()] = empty
        if np.array_equal(clusters, previous):
            break
        member = clusters == np.arange(count)[:, None]
        centres = (member / member.sum(axis=1, keepdims=True)) @ points
    return clusters


def _squared_distances(a: Matrix, b: Matrix) -> Matrix:
    return np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T, 0)


def _best_of_each(score: Vector, member: NDArray[np.bool_]) -> Indices:
    return np.where(member, score[:, None], -np.inf).argmax(axis=0)
