"""A run's predictions to its decisions, in the order of their urgency."""

from collections import Counter

from ctsel.running.measuring import measure_run
from ctsel.screening.metrics import review_metrics
from ctsel.screening.thresholds import Band
from ctsel.store.queries import measured_rows, scan_rows
from ctsel.store.rows import ScanRow, picked
from ctsel.store.runs import Run

URGENCY = ("positive", "review", "negative")


def decide(run: Run, band: Band, caution: str | None = None) -> None:
    """Record a decision for every scan of the run, the failed ones too, and measure the outcome."""
    # With one split, the scans that were only trained on have neither a prediction nor a fault.
    rows = [r for r in scan_rows(run, "predictions") if r["probability"] is not None or r["reason"]]
    for row in rows:
        doubt = row["reason"] or row["doubt"]
        row["decision"], row["reason"] = band.verdict(row["probability"], doubt, caution)

    def urgency(row: ScanRow) -> tuple[int, bool, float, bool]:
        """What could not be scored comes after the likely ill, and what is no chest after that."""
        probability = band.low if row["probability"] is None else row["probability"]
        no_chest, unscored = row["lungs_found"] is False, row["probability"] is None
        return URGENCY.index(str(row["decision"])), no_chest, -probability, unscored

    rows.sort(key=urgency)
    ranked = (
        picked(r, "scan_id", "decision", "reason") | {"rank": n} for n, r in enumerate(rows, 1)
    )
    run.replace("decisions", list(ranked))
    counts = Counter(row["decision"] for row in rows)
    decisions, referred = {name: counts[name] for name in URGENCY}, counts["review"] / len(rows)
    run.note(band=band.stored(), decisions=decisions, referred=referred, caution=caution)
    review = review_metrics(measured_rows(run, "decisions", "reads"), run.details["classes"][0])
    measure_run(run, {"referred": referred, **review})
