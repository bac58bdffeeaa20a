"""A run's predictions to its decisions, in the order of their urgency."""

from collections import Counter

from ctsel.running.measuring import measure_run
from ctsel.screening.metrics import review_metrics
from ctsel.screening.thresholds import Band
from ctsel.store.queries import measured_rows, scan_rows
from ctsel.store.rows import ScanRow, picked
from ctsel.store.runs import Run

URGENCY = ("positive", "review", "negative")

Urgency = tuple[int, bool, float, bool]


def decide(run: Run, band: Band, caution: str | None = None) -> None:
    """Record a decision for every scan of the run, the failed ones too, and measure the outcome."""
    # With one split, the scans that were only trained on have neither a prediction nor a fault.
    rows = [r for r in scan_rows(run, "predictions") if r["probability"] is not None or r["reason"]]
    for row in rows:
        judge(row, band, caution)
    rows.sort(key=lambda row: urgency(row, band))
    ranked = (
        picked(r, "scan_id", "decision", "reason") | {"rank": n} for n, r in enumerate(rows, 1)
    )
    run.replace("decisions", list(ranked))
    run.note(band=band.stored(), caution=caution)
    referred = note_counts(run, Counter(str(row["decision"]) for row in rows))
    review = review_metrics(measured_rows(run, "decisions", "reads"), run.details["classes"][0])
    measure_run(run, {"referred": referred, **review})


def judge(row: ScanRow, band: Band, caution: str | None) -> None:
    """Give the row its decision, and the reason for that."""
    doubt = row["reason"] or row["doubt"]
    row["decision"], row["reason"] = band.verdict(row["probability"], doubt, caution)


def urgency(row: ScanRow, band: Band) -> Urgency:
    """What could not be scored comes after the likely ill, and what is no chest after that."""
    probability = band.low if row["probability"] is None else row["probability"]
    no_chest, unscored = row["lungs_found"] is False, row["probability"] is None
    return URGENCY.index(str(row["decision"])), no_chest, -probability, unscored


def note_counts(run: Run, counts: Counter[str]) -> float:
    """Returns the share that is referred."""
    referred = counts["review"] / max(1, counts.total())
    run.note(decisions={name: counts[name] for name in URGENCY}, referred=referred)
    return referred
