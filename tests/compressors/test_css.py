import math

import numpy as np
import pytest
from sklearn.cluster import KMeans

import ctsel
from ctsel.compressors.css import apportion, budgets, kmeans


def transcription(features, m, seed, k=10, alpha=0.5, momentum=0.9, weight=0.5, steps=10):
    """Section 3.1.2 of the paper, line by line. scikit-learn clusters, from the same centres."""
    rng = np.random.default_rng(seed)
    unit = [np.array(f) / math.hypot(*f) for f in features]
    sizes = {100: (25, 15, 60), 60: (15, 9, 36)}[len(unit)]
    shares = {4: (1, 1, 2), 8: (2, 1, 5), 16: (4, 2, 10)}[m]
    kept, start = [], 0
    for size, count in zip(sizes, shares, strict=True):
        f = unit[start : start + size]
        centres = np.array(f)[rng.choice(size, count, replace=False)]
        cluster = KMeans(count, init=centres, n_init=1, tol=0).fit(np.array(f)).labels_  # Eq. 1
        members = [[i for i in range(size) if cluster[i] == c] for c in range(count)]
        mean_distance = []
        for i in range(size):
            nearest = sorted(math.dist(f[i], f[j]) for j in range(size) if j != i)[:k]
            mean_distance.append(sum(nearest) / len(nearest))  # Eq. 3
        picks = [min(group, key=mean_distance.__getitem__) for group in members]
        average = [0.0] * size
        for _ in range(steps):
            for i in range(size):
                others = [picks[c] for c in range(count) if c != cluster[i]]
                reg = sum(1 / math.dist(f[i], f[j]) ** alpha for j in others)  # Eq. 4
                average[i] = momentum * average[i] + (1 - momentum) * reg  # Eq. 5
            score = [1 / mean_distance[i] - weight * average[i] for i in range(size)]  # Eq. 6
            picks = [max(group, key=score.__getitem__) for group in members]
        kept += [start + pick for pick in picks]
        start += size
    return sorted(kept)


def drifting(n, seed):
    """Features that change slowly from slice to slice, as a scan's do."""
    return 3 + np.random.default_rng(seed).normal(size=(n, 12)).cumsum(axis=0)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("n", "m"), [(100, 4), (60, 8), (100, 16)])
def test_agrees_with_the_papers_equations(n, m, seed):
    features = drifting(n, seed)
    assert ctsel.css(features, m, seed).tolist() == transcription(features, m, seed)


def test_the_regulariser_changes_a_pick():
    features = np.random.default_rng(1).normal(size=(100, 4))
    plain = ctsel.css(features, 16, diversity=0).tolist()
    assert plain == transcription(features, 16, 0, weight=0)
    assert ctsel.css(features, 16).tolist() == transcription(features, 16, 0) != plain


@pytest.mark.parametrize(
    ("m", "shares"),
    [(4, [1, 1, 2]), (8, [2, 1, 5]), (16, [4, 2, 10]), (32, [8, 5, 19]), (64, [16, 10, 38])],
)
def test_m_is_split_by_largest_remainder(m, shares):
    assert apportion(m).tolist() == shares


def test_a_small_part_passes_its_surplus_on():
    assert budgets(16, np.array([2, 5, 20])).tolist() == [2, 2, 12]


def test_identical_points_still_fill_every_cluster():
    assert set(kmeans(np.ones((9, 3)), 5, np.random.default_rng(0))) == set(range(5))


@pytest.mark.parametrize("features", [np.zeros((30, 4)), np.ones((30, 4)), drifting(30, 0)])
def test_gives_m_distinct_indices_for_every_n_and_m(features):
    for n in range(1, 31, 3):
        for m in range(1, 20):
            kept = ctsel.css(features[:n], m).tolist()
            assert kept == sorted(set(kept))
            assert len(kept) == min(m, n)


def test_refuses_features_that_are_not_finite():
    with pytest.raises(ctsel.UsageError, match="finite"):
        ctsel.css(np.full((20, 3), np.nan), 4)


@pytest.mark.parametrize("n", [3, 20])
@pytest.mark.parametrize(
    "wrong",
    [
        *({"k": 0}, {"k": 2.5}, {"momentum": 7}, {"alpha": np.nan}, {"diversity": np.inf}),
        *({"diversity": "high"}, {"iterations": -1}, {"kk": 3}, {"m": 2.5}, {"seed": -1}),
    ],
    ids=str,
)
def test_the_bare_algorithm_refuses_what_the_command_would(n, wrong):
    with pytest.raises(ctsel.UsageError):
        ctsel.css(np.eye(n), **{"m": 4} | wrong)
