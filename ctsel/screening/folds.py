"""Splits that keep each patient, and each set of identical scans, on one side."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from ctsel.errors import UsageError

Numbers = NDArray[np.intp]

MIN_PATIENTS = 4  # of a class, so that training, validation and test each have one


def patients_by_class(labels: Sequence[Hashable] | Numbers, groups: Numbers) -> dict[Hashable, int]:
    pairs = set(zip(labels, groups.tolist(), strict=True))
    return {label: sum(owner == label for owner, _ in pairs) for label in set(labels)}


def require_patients(
    labels: Sequence[str], groups: Numbers, classes: Sequence[str], folds: int
) -> None:
    needed, counts = max(folds, MIN_PATIENTS), patients_by_class(labels, groups)
    for label in classes:
        if (count := counts.get(label, 0)) < needed:
            raise UsageError(
                f"The class {label!r} has {count} distinct patients, "
                f"and {folds} folds need {needed}. "
                "Add patients, lower --folds, or leave the class out with --classes. "
                "If `ctsel scans` shows the wrong patients, give --patient REGEX."
            )


def split(labels: Numbers, groups: Numbers, count: int, seed: int) -> Numbers:
    """Each scan's fold, stratified by label. Fewer than `count` if a class has fewer patients."""
    from sklearn.model_selection import StratifiedGroupKFold

    count = min(count, *patients_by_class(labels, groups).values())
    fold = np.zeros(len(labels), np.intp)
    if count > 1:
        # Its own shuffling loses the stratification before scikit-learn 1.8.
        shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
        for number, (_, test) in enumerate(
            StratifiedGroupKFold(count).split(labels, labels, shuffled)
        ):
            fold[test] = number
    return fold


def given_folds(
    names: Sequence[str], ids: Sequence[str], labels: Numbers, groups: Numbers
) -> Numbers:
    """The label table's own folds, once they are known to be usable and not to leak."""
    if "" in names:
        raise UsageError(
            f"The label table gives no fold for {ids[names.index('')]}. Give all or none."
        )
    first: dict[int, int] = {}
    for scan, group in enumerate(groups.tolist()):
        if names[other := first.setdefault(group, scan)] != names[scan]:
            raise UsageError(
                f"The label table puts {ids[other]} and {ids[scan]} in different folds, "
                "but they are of one patient or identical. "
                "Give them one fold, or remove the fold column."
            )
    numbered = all(name.isdecimal() for name in names)
    fold = np.array(names, np.intp) if numbered else np.unique(names, return_inverse=True)[1]
    for number in np.unique(fold):
        rest = patients_by_class(labels[fold != number], groups[fold != number])
        if len(rest) < len(set(labels)) or min(rest.values()) < 2:
            raise UsageError(
                f"Outside the label table's fold {names[int(np.argmax(fold == number))]}, "
                "a class has under 2 patients to train on. "
                "Spread each class over the folds, or remove the column."
            )
    return fold


def one_each(groups: Sequence[Hashable], ill: Sequence[bool], seed: int = 0) -> list[int]:
    """One scan at random for each patient: an ill one, if the patient has any."""
    order = sorted(
        np.random.default_rng(seed).permutation(len(groups)).tolist(), key=ill.__getitem__
    )
    return sorted({groups[scan]: scan for scan in order}.values())
