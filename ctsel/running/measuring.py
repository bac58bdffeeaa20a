"""A run's predictions against its labels, into the metrics table."""

from collections import Counter

import numpy as np

from ctsel.groups import groups_of
from ctsel.screening.card import Validation
from ctsel.screening.folds import split
from ctsel.screening.metrics import Metrics, intervals, measure, over_folds
from ctsel.screening.shortcut import shortcut_probability
from ctsel.store.queries import measured_rows
from ctsel.store.rows import ScanRow
from ctsel.store.runs import Run

SHORTCUT_FOLDS = 5
SHORTCUT_SCORES = ("accuracy", "recall", "specificity", "auc")


def measure_run(run: Run, more: Metrics | None = None) -> None:
    rows, classes = measured_rows(run), run.details["classes"]
    left_out = Counter(row["left_out"] for row in run.select("predictions") if row["left_out"])
    run.note(left_out=left_out)
    if not rows:
        return
    ill = np.array([row["label"] != classes[0] for row in rows])
    probability = np.array([row["probability"] for row in rows])
    groups, folds = patients_of(rows), np.array([row["fold"] or 0 for row in rows])
    by_fold = {int(f): measure(ill[folds == f], probability[folds == f]) for f in np.unique(folds)}
    metrics = {
        **measure(ill, probability),
        **intervals(ill, probability, groups.tolist()),
        **over_folds(list(by_fold.values())),
        "class_accuracy": float(np.mean([row["label"] == row["predicted"] for row in rows])),
        "n_scans": len(rows),
        "n_patients": len(set(groups)),
    }
    if len(by_fold) == 1:
        folds = split(ill.astype(np.intp), groups, SHORTCUT_FOLDS, seed=0)
    if len(set(folds)) > 1 and len(set(ill)) > 1:
        shortcut = measure(ill, shortcut_probability(rows, ill, folds))
        metrics |= {f"shortcut_{name}": shortcut[name] for name in SHORTCUT_SCORES}
    pairs = Counter((row["label"], row["predicted"]) for row in rows)
    with run.database.writing():
        run.measure(metrics | (more or {}))
        for fold, values in by_fold.items() if rows[0]["fold"] is not None else ():
            run.measure(values, fold)
        run.note(confusion=[[pairs[truth, called] for called in classes] for truth in classes])


def validation_of(run: Run) -> Validation | None:
    """A training's own figures."""
    if (metrics := run.metrics()).get("auc") is None:
        return None
    patients, shortcut = int(metrics["n_patients"] or 0), metrics.get("shortcut_auc")
    auc, low, high = (metrics[name] or 0 for name in ("auc", "auc_low", "auc_high"))
    return Validation(auc=auc, auc_low=low, auc_high=high, shortcut_auc=shortcut, patients=patients)


def patients_of(rows: list[ScanRow]) -> np.ndarray:
    """A number for each patient, with copies of one scan counted as one patient's."""
    return groups_of(*([row.get(n) for row in rows] for n in ("patient", "person", "likeness")))
