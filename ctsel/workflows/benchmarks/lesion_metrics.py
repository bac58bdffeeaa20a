"""The lesion benchmark's figures, from a cell's rows."""

from bisect import bisect
from collections import defaultdict

import numpy as np

from ctsel.screening.froc import LUNA16_RATES, SIZE_TOLERANCE, threshold
from ctsel.screening.metrics import Metrics, exact_interval, percentiles, resamples
from ctsel.store.database import Row

SIZE_LIMITS_MM = (8, 20)
SIZES = ("under 8 mm", "8 to 20 mm", "20 mm and more")


def kept_metrics(lesions: list[Row], scans: list[Row]) -> Metrics:
    metrics: Metrics = {"n_lesions": len(lesions), "n_scans": len(scans)}
    for rows, names in (
        (lesions, ("kept", "centred", "contrast")),
        (scans, ("all_kept", "outside_lungs")),
    ):
        for name in names:
            metrics |= _estimate(rows, name, name)
    groups = defaultdict(list)
    for lesion in lesions:
        if lesion["diameter_mm"] is not None:
            groups[SIZES[bisect(SIZE_LIMITS_MM, lesion["diameter_mm"])]].append(lesion)
        if lesion["kind"]:
            groups[lesion["kind"]].append(lesion)
    for group in dict.fromkeys([*SIZES, *sorted(groups)]):
        if rows := groups[group]:
            metrics |= {
                f"n_lesions[{group}]": len(rows),
                **_estimate(rows, "kept", f"kept[{group}]"),
            }
    return metrics


def found_metrics(lesions: list[Row], scans: list[Row]) -> Metrics:
    """Of the lesions that have a place in the plane. They are the same in every cell."""
    placed = [lesion for lesion in lesions if lesion["found_at"] is not None]
    if not placed:
        return {}
    searched = [scan["false_findings"] for scan in scans if scan["false_findings"] is not None]
    metrics: Metrics = {"n_placed": len(placed)}
    for rate in LUNA16_RATES:
        least = threshold([p for false in searched for p in false], len(searched), rate)
        rows = [{**lesion, "found": lesion["found_at"] > least} for lesion in placed]
        metrics |= {f"found_above[{rate}]": least, **_estimate(rows, "found", f"found[{rate}]")}
    metrics["found_mean"] = float(np.mean([metrics[f"found[{r}]"] or 0 for r in LUNA16_RATES]))
    sizes = [(row["found_diameter_mm"], row["diameter_mm"]) for row in placed]
    if sized := [pair for pair in sizes if all(pair)]:
        measured, marked = np.transpose(sized)
        metrics |= {
            "n_sized": len(sized),
            "size_error_mm": float(np.median(np.abs(measured - marked))),
            "size_bias_mm": float(np.median(measured - marked)),
            "size_close": float(np.mean(np.abs(measured / marked - 1) <= SIZE_TOLERANCE)),
        }
    return metrics


def _estimate(rows: list[Row], column: str, name: str) -> Metrics:
    """The mean, with a 95% interval from resampling patients, whose lesions go together."""
    rows = [row for row in rows if row[column] is not None]
    if not rows:
        return {name: None}
    patient = np.unique([row["patient"] for row in rows], return_inverse=True)[1]
    totals, counts = np.bincount(patient, [row[column] for row in rows]), np.bincount(patient)
    draws, mean = np.array(resamples(len(counts))), float(totals.sum() / counts.sum())
    ends = percentiles(draws @ totals / (draws @ counts))
    # With few scans resampling falls short, and at 0 or 1 it would claim certainty.
    if column != "outside_lungs":
        ends += exact_interval(mean, len(counts) if mean in (0, 1) else len(rows))
    return {name: mean, f"{name}_low": min(ends), f"{name}_high": max(ends)}
