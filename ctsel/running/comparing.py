"""Two runs' figures, compared on the scans that both measured."""

import numpy as np

from ctsel.running.measuring import patients_of
from ctsel.screening.metrics import Metrics
from ctsel.screening.paired import score_gains, share_gain
from ctsel.store.queries import by_scan, measured_rows, scan_rows
from ctsel.store.runs import Run


def gains(run: Run, against: Run) -> Metrics:
    """How much better `run` is, by patient. Empty if they measured no scan in common."""
    return _of_predictions(run, against) | _of_lesions(run, against)


def compare_cells(benchmark: Run) -> None:
    """Each cell against the first method's at the same m, or at its largest for all slices."""
    cells = benchmark.children()
    method = cells[0].row["method"]
    first = {cell.row["m"]: cell for cell in cells if cell.row["method"] == method}
    for cell in cells:
        if cell.row["method"] != method:
            against = first.get(cell.row["m"]) or list(first.values())[-1]
            cell.measure(cell.metrics() | gains(cell, against))


def _of_predictions(run: Run, against: Run) -> Metrics:
    def is_ill(of: Run, label: str | None) -> bool:
        return label != of.details["classes"][0]

    others = {
        (r["key"], is_ill(against, r["label"])): r["probability"] for r in measured_rows(against)
    }
    pairs = [(r, is_ill(run, r["label"])) for r in measured_rows(run)]
    if not (pairs := [(row, ill) for row, ill in pairs if (row["key"], ill) in others]):
        return {}
    rows, ill = [row for row, _ in pairs], np.array([ill for _, ill in pairs])
    own = np.array([row["probability"] for row in rows])
    other = np.array([others[row["key"], ill] for row, ill in pairs])
    patients = patients_of(rows).tolist()
    return {"n_paired": len(set(patients)), **score_gains(ill, own, other, patients)}


def _of_lesions(run: Run, against: Run) -> Metrics:
    own, other = by_scan(run, "lesions"), by_scan(against, "lesions")
    pairs = [
        (scan["patient"], a["kept"], b["kept"])
        for scan in (scan_rows(run) if own and other else ())
        for a, b in zip(own[scan["scan_id"]], other[scan["scan_id"]], strict=False)
        if a["lesion"] == b["lesion"] and None not in (a["kept"], b["kept"])
    ]
    if not pairs:
        return {}
    patients, kept, others = zip(*pairs, strict=True)
    gain = share_gain("kept", np.array(kept), np.array(others), patients)
    return {"n_paired": len(set(patients)), **gain}
