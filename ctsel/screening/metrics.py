"""How well probabilities of disease match the truth. A figure that has no meaning is None."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Metrics = dict[str, float | None]
Flags = NDArray[np.bool_]
Vector = NDArray[np.float64]

THRESHOLD = 0.5
CALIBRATION_BINS = 10
RESAMPLES = 1000
Z_95 = 1.959964
SCORES = ("accuracy", "recall", "specificity", "precision", "f1", "auc", "brier", "ece")


def measure(ill: Flags, probability: Vector, weight: ArrayLike = 1.0) -> Metrics:
    weight = np.broadcast_to(weight, ill.shape)
    tn, fp, fn, tp = np.bincount(2 * ill + (probability >= THRESHOLD), weight, 4).tolist()
    n = tn + fp + fn + tp
    gaps = np.bincount(calibration_bins(probability), weight * (probability - ill))
    return {
        "accuracy": (tp + tn) / n,
        "recall": share(tp, tp + fn),
        "specificity": share(tn, tn + fp),
        "precision": share(tp, tp + fp),
        "f1": share(2 * tp, 2 * tp + fp + fn),
        "auc": _auc(ill, probability, weight),
        "brier": float(weight @ (probability - ill) ** 2) / n,
        "ece": float(np.abs(gaps).sum()) / n,
        **{"true_negative": tn, "false_positive": fp, "false_negative": fn, "true_positive": tp},
    }


def intervals(ill: Flags, probability: Vector, patients: Sequence[Hashable]) -> Metrics:
    """95% intervals, as `name_low` and `name_high`, from resampling patients.

    The Brier score and the calibration error have none, since none covers with few patients.
    """
    numbers = {patient: number for number, patient in enumerate(dict.fromkeys(patients))}
    patient = np.array([numbers[name] for name in patients])
    resampled = [measure(ill, probability, counts[patient]) for counts in resamples(len(numbers))]
    observed, called = measure(ill, probability), probability >= THRESHOLD
    among = {"accuracy": ill | ~ill, "recall": ill, "specificity": ~ill, "precision": called}
    n = {name: len(set(patient[chosen])) for name, chosen in among.items()}
    bounds: Metrics = {}
    for name in (*among, "f1", "auc"):
        if (value := observed[name]) is None:
            continue
        # Resampling alone falls short with few patients, and calls 10 right out of 10 a certainty.
        ends = percentiles([v for sample in resampled if (v := sample[name]) is not None])
        if name == "auc":
            ends += auc_interval(value, n["recall"], n["specificity"])
        elif name == "f1":  # 2j / (1 + j), where j is the share of hits among the ill or called
            hits = exact_interval(value / (2 - value), len(set(patient[ill | called])))
            ends += [2 * j / (1 + j) for j in hits]
        else:
            ends += exact_interval(value, n[name])
        bounds |= {f"{name}_low": min(ends), f"{name}_high": max(ends)}
    return bounds


def over_folds(folds: Sequence[Metrics]) -> Metrics:
    """`name_mean` and `name_sd`, over the folds in which the figure has a meaning."""
    spread: Metrics = {}
    for name in SCORES:
        if len(values := [v for fold in folds if (v := fold[name]) is not None]) > 1:
            spread[f"{name}_mean"] = float(np.mean(values))
            spread[f"{name}_sd"] = float(np.std(values, ddof=1))
    return spread


def resamples(count: int) -> list[NDArray[np.int16]]:
    """How often each of `count` cases is drawn, in each bootstrap sample."""
    rng = np.random.default_rng(0)
    draws = (rng.integers(count, size=count) for _ in range(RESAMPLES))
    return [np.bincount(draw, minlength=count).astype(np.int16) for draw in draws]


def percentiles(values: ArrayLike) -> list[float]:
    return np.percentile(np.asarray(values), [2.5, 97.5]).tolist()


def exact_interval(proportion: float, n: int) -> list[float]:
    """Clopper and Pearson's."""
    from scipy.special import betaincinv

    hits, misses = proportion * n, (1 - proportion) * n
    low = betaincinv(hits, misses + 1, 0.025) if hits > 0 else 0
    return [float(low), float(betaincinv(hits + 1, misses, 0.975) if misses > 0 else 1)]


def auc_interval(auc: float, n_ill: int, n_well: int) -> list[float]:
    """The true AUCs that this one lies within 1.96 sd of, by Hanley and McNeil's variance."""
    true = np.linspace(0, 1, 2001)
    spread = ((n_ill + n_well) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
    variance = true * (1 - true) * (1 + spread) / (n_ill * n_well)
    plausible = [auc, *true[(true - auc) ** 2 <= Z_95**2 * variance].tolist()]
    return [min(plausible), max(plausible)]


def calibration_bins(probability: Vector) -> NDArray[np.intp]:
    return np.minimum((probability * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _auc(ill: Flags, probability: Vector, weight: Vector) -> float | None:
    rank = np.unique(probability, return_inverse=True)[1]
    of_ill, of_well = np.bincount(rank, weight * ill), np.bincount(rank, weight * ~ill)
    return share(np.dot(of_ill, np.cumsum(of_well) - of_well / 2), of_ill.sum() * of_well.sum())


def review_metrics(scans: Sequence[Mapping[str, Any]], negative: str) -> Metrics:
    """What a radiologist's review adds to a model. An unread review counts as right."""
    if not scans:
        return {}
    ill = np.array([scan["label"] != negative for scan in scans])
    decision = np.array([scan["decision"] for scan in scans])
    answer = np.array([scan["answer"] or "" for scan in scans])
    before = np.array([scan["probability"] >= THRESHOLD for scan in scans])
    assumed = (decision == "review") & (answer == "")
    after = np.where(assumed, ill, np.where(answer == "", decision, answer) == "positive")
    return {
        "accuracy_before": float(np.mean(before == ill)),
        "recall_before": share((before & ill).sum(), ill.sum()),
        "accuracy_after": float(np.mean(after == ill)),
        "recall_after": share((after & ill).sum(), ill.sum()),
        "miss_rate": share((ill & (decision == "negative")).sum(), ill.sum()),
        "false_alarm_rate": share((~ill & (decision == "positive")).sum(), (~ill).sum()),
        "n_read": int((answer != "").sum()),
        "n_assumed_right": int(assumed.sum()),
    }
