"""A run's summary as tables of text, for the terminal and for the page alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Summary = Mapping[str, Any]

SCORE_NAMES = {
    "accuracy": "accuracy",
    "recall": "recall",
    "specificity": "specificity",
    "precision": "precision",
    "f1": "F1",
    "auc": "AUC",
    "brier": "Brier score",
    "ece": "calibration error",
}
SHORTCUT_AUC = 0.75


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    notes: Sequence[str] = ()


def number(value: float | None, spec: str = ".3f") -> str:
    return "n/a" if value is None else format(value, spec)


def settings(summary: Summary) -> str:
    """What a result must be labelled with, so that ours is never taken for the paper's."""
    names = ("method", "m", "range", "encoder", "classifier", "features")
    return ", ".join(f"{name} {summary[name]}" for name in names if summary.get(name) is not None)


def screening_tables(summary: Summary) -> Iterator[Table]:
    if "band" in summary:
        yield from _triage_tables(summary)
    elif "accuracy" in summary.get("metrics", {}):
        yield from _score_tables(summary)
    if left_out := summary.get("left_out"):
        yield Table(
            "Left out of the figures",
            ["scans", "because"],
            [[n, why] for why, n in left_out.items()],
        )


def _score_tables(summary: Summary) -> Iterator[Table]:
    metrics, classes = summary["metrics"], summary["classes"]
    by_fold = "accuracy_mean" in metrics
    rows = [
        [
            title,
            number(metrics[name]),
            " to ".join(
                number(metrics[key]) for key in (f"{name}_low", f"{name}_high") if key in metrics
            ),
            *[
                " ± ".join(
                    number(metrics[key]) for key in (f"{name}_mean", f"{name}_sd") if key in metrics
                )
            ]
            * by_fold,
            number(metrics[f"shortcut_{name}"]) if f"shortcut_{name}" in metrics else "",
        ]
        for name, title in SCORE_NAMES.items()
    ]
    notes = ["The shortcut sees only slice count, image size, format, scanner and masking."]
    if (metrics.get("shortcut_auc") or 0) >= SHORTCUT_AUC:
        notes.append(
            "The shortcut tells these classes apart, so the model's score may not be about disease."
        )
    title = (
        f"{metrics['n_scans']:.0f} scans of {metrics['n_patients']:.0f} patients: "
        f"{classes[0]} against {', '.join(classes[1:])}"
    )
    yield Table(
        title, ["", "model", "95% interval", *["over folds"] * by_fold, "shortcut"], rows, notes
    )
    confusion = [[name, *row] for name, row in zip(classes, summary["confusion"], strict=True)]
    yield Table("Confusion", ["label", *(f"called {name}" for name in classes)], confusion)


def _triage_tables(summary: Summary) -> Iterator[Table]:
    band, counts, metrics = summary["band"], summary["decisions"], summary.get("metrics", {})
    notes = [f"{summary['referred']:.1%} referred to a radiologist.", *_promise(summary)]
    title = f"Review from {band['low']:.3g} to {band['high']:.3g}"
    yield Table(title, ["decision", "scans"], list(counts.items()), notes)
    if "accuracy_after" not in metrics:
        return
    rows = [
        [name, *(number(metrics[f"{name}_{when}"], ".1%") for when in ("before", "after"))]
        for name in ("accuracy", "recall")
    ]
    read, assumed = metrics["n_read"], metrics["n_assumed_right"]
    basis = [f"uses {read:.0f} recorded reads"] * bool(read)
    if assumed or not read:
        basis.append(f"assumes that the reader is always right on {assumed:.0f} unread scans")
    notes = [
        f"'After' {' and '.join(basis)}.",
        f"Of the ill, {number(metrics['miss_rate'], '.1%')} were called negative; "
        f"of the healthy, {number(metrics['false_alarm_rate'], '.1%')} positive.",
    ]
    yield Table(
        f"{metrics['n_scans']:.0f} labelled scans",
        ["", "before review", "after review"],
        rows,
        notes,
    )


def _promise(summary: Summary) -> Iterator[str]:
    if not (promise := summary.get("promise")):
        return
    for rate, cases, words in (
        ("max_miss", "ill", "ill are called negative"),
        ("max_false_alarm", "well", "healthy are called positive"),
    ):
        if promise[rate]:
            yield (
                f"With 95% confidence at most {100 * promise[rate]:g}% of the {words}, "
                f"from {promise[cases]} such patients that the model never trained on."
            )
    yield f"The band is saved in the model {summary['model']}."
    if len({scan.get("fold") for scan in summary["scans"]} - {None}) > 1:
        yield (
            "These predictions are the cross-validation models', "
            "so their figures only approximate that model's."
        )


def problem_tables(summary: Summary) -> Iterator[Table]:
    for kind in ("failed", "skipped"):
        if problems := summary[kind]:
            yield Table(
                kind.capitalize(), ["path", "reason"], [[p["path"], p["reason"]] for p in problems]
            )
