"""A trivial model that never sees the anatomy. If it scores well, the cohort has a shortcut."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ctsel.screening.folds import Numbers
from ctsel.screening.metrics import Flags, Vector

TRAITS = ("n_slices", "n_rows", "n_columns", "format", "scanner", "kind")


def shortcut_probability(scans: Sequence[Mapping[str, Any]], ill: Flags, fold: Numbers) -> Vector:
    """Out-of-fold probabilities from slice count, size, format, scanner and masking alone."""
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.tree import DecisionTreeRegressor

    traits = DictVectorizer(sparse=False).fit_transform(
        [{name: scan[name] or "" for name in TRAITS} for scan in scans]
    )
    probability = np.zeros(len(scans))
    for number in np.unique(fold):
        test = fold == number
        tree = DecisionTreeRegressor(max_depth=4, min_samples_leaf=3, random_state=0)
        probability[test] = tree.fit(traits[~test], ill[~test]).predict(traits[test])
    return probability
