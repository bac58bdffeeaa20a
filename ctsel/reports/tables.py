"""A run's summary as tables of text, for the terminal and for the page alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ctsel.store.rows import Summary, is_triage

Metrics = Mapping[str, float | None]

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
GAIN_NAMES = {"auc": "AUC", "accuracy": "accuracy", "recall": "recall", "kept": "lesions kept"}
SHORTCUT_AUC = 0.75


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    notes: Sequence[str] = ()


def number(value: float | None, spec: str = ".3f") -> str:
    return "n/a" if value is None else format(value, spec)


def settings(summary: Summary) -> str:
    """What a result must be labelled with, so that ours is never taken for the paper's."""
    names = ("method", "m", "range", "encoder", "classifier", "features")
    return ", ".join(
        f"{name} {summary.get(name)}" for name in names if summary.get(name) is not None
    )


def sorts_scans(summary: Summary) -> bool:
    """Whether it is a triage, or a finished cell of the accuracy benchmark."""
    cell = summary["command"] == "benchmark accuracy" and summary["method"] is not None
    return is_triage(summary) or (cell and summary["status"] == "finished")


def screening_tables(summary: Summary) -> Iterator[Table]:
    if sorts_scans(summary):
        yield from _triage_tables(summary)
    elif summary["command"] in ("train", "eval") and summary.get("metrics"):
        yield from _score_tables(summary)
    if left_out := summary.get("left_out"):
        rows = [[n, why] for why, n in left_out.items()]
        yield Table("Left out of the figures", ["scans", "because"], rows)


def model_notes(summary: Summary) -> Iterator[str]:
    """What every report of a model says: where the labels came from, and how good it is."""
    if source := summary.get("labels_from"):
        yield f"Labels came from {source}."
    basis = "its validation on"
    if summary.get("model_sha256"):  # so that `--help` does not pay for the import
        from ctsel.screening import built_in

        if summary.get("model") == built_in.NAME:
            basis = "telling transplanted nodules from none in"
            yield built_in.SCOPE
    if validation := summary.get("validation"):
        shortcut = validation["shortcut_auc"]
        yield (
            f"In {basis} {validation['patients']} patients, the model's AUC was "
            f"{validation['auc']:.2f} (95% interval {validation['auc_low']:.2f} to "
            f"{validation['auc_high']:.2f}), and the shortcut's "
            f"{'is not recorded' if shortcut is None else f'{shortcut:.2f}'}."
        )
        if shortcut is not None and validation["auc"] <= shortcut:
            yield "That is no better than the shortcut, so it may not be about disease."
    if caution := summary.get("caution") or summary.get("changed"):
        yield f"It calls nothing negative: {caution}."


def _score_tables(summary: Summary) -> Iterator[Table]:
    metrics, classes = summary["metrics"], summary["classes"]
    # Each column's heading, the metrics in it, and what stands between them.
    columns = {
        "model": (["{}"], ""),
        "95% interval": (["{}_low", "{}_high"], " to "),
        "over folds": (["{}_mean", "{}_sd"], " ± "),
        "shortcut": (["shortcut_{}"], ""),
    }
    if len({scan.get("fold") for scan in summary["scans"]} - {None}) < 2:
        del columns["over folds"]

    def cell(name: str, forms: list[str], between: str) -> str:
        keys = [form.format(name) for form in forms]
        return between.join(number(metrics[key]) for key in keys if key in metrics)

    rows = [[t, *(cell(name, *c) for c in columns.values())] for name, t in SCORE_NAMES.items()]
    notes = ["The shortcut sees only slice count, image size, format, scanner and masking."]
    if (metrics.get("shortcut_auc") or 0) >= SHORTCUT_AUC:
        notes.append(
            "The shortcut tells these classes apart, so the model's score may not be about disease."
        )
    title = (
        f"{metrics['n_scans']:.0f} scans of {metrics['n_patients']:.0f} patients: "
        f"{classes[0]} against {', '.join(classes[1:])}"
    )
    yield Table(title, ["", *columns], rows, notes)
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
    basis = [f"uses {read:.0f} recorded reads"] if read else []
    if assumed or not read:
        basis.append(f"assumes that the reader is always right on {assumed:.0f} unread scans")
    notes = [
        f"'After' {' and '.join(basis)}.",
        f"Of the ill, {number(metrics['miss_rate'], '.1%')} were called negative; "
        f"of the healthy, {number(metrics['false_alarm_rate'], '.1%')} positive.",
    ]
    if metrics["auc"] is not None:
        auc, low, high = (number(metrics[f"auc{end}"], ".2f") for end in ("", "_low", "_high"))
        shortcut = number(metrics.get("shortcut_auc"), ".2f")
        notes.append(
            f"On these, the AUC is {auc} ({low} to {high}), and the shortcut's {shortcut}."
        )
    title = f"{metrics['n_scans']:.0f} labelled scans"
    yield Table(title, ["", "before review", "after review"], rows, notes)


def _promise(summary: Summary) -> Iterator[str]:
    if not (promise := summary.get("promise")):
        return
    for rate, cases, words in (
        (promise["max_miss"], promise["ill"], "ill are called negative"),
        (promise["max_false_alarm"], promise["well"], "healthy are called positive"),
    ):
        if rate:
            yield (
                f"With 95% confidence at most {100 * rate:g}% of the {words}, "
                f"from {cases} such patients that the model never trained on."
            )
    yield f"The band is saved in the model {summary['model']}."
    if len({scan.get("fold") for scan in summary["scans"]} - {None}) > 1:
        yield (
            "These predictions are the cross-validation models', "
            "so their figures only approximate that model's."
        )


def gain_table(
    against: str, header: Sequence[str], rows: Sequence[tuple[list[object], Metrics]]
) -> Table:
    """`rows` are each run's names, and its paired differences."""
    names = [name for name in GAIN_NAMES if any(f"{name}_gain" in gains for _, gains in rows)]

    def cell(gains: Metrics, name: str) -> str:
        values = [gains.get(f"{name}_gain{end}") for end in ("", "_low", "_high")]
        return "{} ({} to {})".format(*(number(v and 100 * v, "+.1f") for v in values))

    return Table(
        f"Difference from {against}",
        [*header, "patients", *(GAIN_NAMES[name] for name in names)],
        [[*row, number(g["n_paired"], ".0f"), *(cell(g, n) for n in names)] for row, g in rows],
        ["Points, with 95% intervals, on the same patients. One that holds 0 shows no difference."],
    )


def problem_tables(summary: Summary) -> Iterator[Table]:
    for title, problems in ("Failed", summary["failed"]), ("Skipped", summary["skipped"]):
        if problems:
            yield Table(title, ["path", "reason"], [[p["path"], p["reason"]] for p in problems])
