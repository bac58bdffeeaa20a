"""Sort predictions into negative, review and positive, and write the worklist."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ctsel.errors import UsageError
from ctsel.exports.worklist import write_worklist
from ctsel.files import unused
from ctsel.running.measuring import measure_run
from ctsel.running.predicting import Screening, is_original, predicting
from ctsel.running.session import Session
from ctsel.screening.card import Card, read_card
from ctsel.screening.metrics import review_metrics
from ctsel.screening.thresholds import Band, Rates
from ctsel.store.queries import measured_rows, newest, scan_rows
from ctsel.store.rows import Details, picked
from ctsel.store.runs import Run
from ctsel.workflows.triage.promise import bound, check_bound, note_promise
from ctsel.workflows.triage.reads import match_answers, read_answers

URGENCY = ("positive", "review", "negative")


@dataclass(frozen=True)
class Request:
    low: float | None = None
    high: float | None = None
    rates: Rates = field(default_factory=Rates)
    reads: Path | None = None
    out: Path | None = None

    def __post_init__(self) -> None:
        Band(0 if self.low is None else self.low, 1 if self.high is None else self.high)
        if (self.low is not None and self.rates.max_miss) or (
            self.high is not None and self.rates.max_false_alarm
        ):
            raise UsageError(
                "--max-miss sets --low, and --max-false-alarm sets --high. Give one of each pair."
            )
        if self.out and self.out.exists():
            raise UsageError(
                f"{self.out} exists, and may hold a reader's answers. Choose another --out."
            )

    def band(self, otherwise: Band) -> Band:
        low = otherwise.low if self.low is None else self.low
        high = otherwise.high if self.high is None else self.high
        # A side that a rate will set must not stand in the way of the other.
        return Band(
            min(low, high) if self.rates.max_miss else low,
            max(low, high) if self.rates.max_false_alarm else high,
        )


def triage(
    session: Session,
    request: Request,
    screening: Screening | None = None,
    run_id: int | None = None,
) -> Run:
    source = screening or _earlier(session, run_id, reading=request.reads is not None)
    if isinstance(source, Screening):
        card: Card | None = source.card
        details: Details = {"classes": source.labelled.classes}
        labels: list[str | None] = [label.name for label in source.labelled.labels.values()]
    else:
        card, details = _card_of(source), source.details
        labels = [row["label"] for row in measured_rows(source) if row["fold"] is None]
    stored = details.get("band") or (card and card["judge"]["band"])
    band = request.band(Band.of(stored) if stored else Band())
    if request.rates:
        check_bound(card, request.rates, labels)
    answers = read_answers(request.reads, details["classes"]) if request.reads else []
    with predicting(session, "triage", source, asdict(request)) as run:
        if card and request.rates:
            card = bound(run, card, request.rates, band)
            band = Band.of(card["judge"]["band"])
        if card and "promise" in card and band.stored() == card["judge"]["band"]:
            note_promise(run, card)
        by_scan, strays = match_answers(answers, scan_rows(run))
        by_scan = _earlier_reads(source) | by_scan
        with run.database.writing():
            run.replace(
                "reads", [{"scan_id": scan, "answer": answer} for scan, answer in by_scan.items()]
            )
            run.database.insert(
                "skipped", [{"reason": s} for s in strays], run_id=run.id, path=request.reads
            )
        decide(run, band)
        worklist = (request.out or unused(Path(f"worklist-{run.id}.csv"))).absolute()
        write_worklist(worklist, scan_rows(run, "predictions", "decisions", "reads"))
        run.note(worklist=str(worklist))
    return run


def decide(run: Run, band: Band) -> None:
    """Record a decision for every scan of the run, the failed ones too, and measure the outcome."""
    # With one split, the scans that were only trained on have neither a prediction nor a fault.
    rows = [r for r in scan_rows(run, "predictions") if r["probability"] is not None or r["reason"]]
    for row in rows:
        row["reason"] = row["reason"] or row["doubt"]
        row["decision"] = band.decide(row["probability"], row["reason"])
    rows.sort(
        key=lambda r: (
            URGENCY.index(r["decision"] or ""),
            not r["reason"],
            -(r["probability"] or 0),
        )
    )
    names = ("scan_id", "decision", "reason")
    run.replace(
        "decisions", [{"rank": rank, **picked(r, *names)} for rank, r in enumerate(rows, 1)]
    )
    counts = Counter(row["decision"] for row in rows)
    referred = counts["review"] / len(rows)
    run.note(
        band=band.stored(), decisions={name: counts[name] for name in URGENCY}, referred=referred
    )
    review = review_metrics(measured_rows(run, "decisions", "reads"), run.details["classes"][0])
    measure_run(run, {"referred": referred, **review})


def _earlier(session: Session, run_id: int | None, *, reading: bool) -> Run:
    """Reads answer the newest worklist, so they keep its band; otherwise the newest predictions."""

    def fits(run: Run) -> bool:
        if run_id is not None or (reading and run.row["command"] == "triage"):
            return bool(run.select("predictions") or run.select("decisions"))
        return is_original(run)

    return session.earlier_run(run_id, fits, "predictions")


def _card_of(run: Run) -> Card | None:
    """The model behind a run's predictions, if it is still where it was."""
    details = run.details
    if details.get("model") and Path(details["model"]).exists():
        card = read_card(Path(details["model"]))
        return card if card["sha256"] == details["model_sha256"] else None
    return None


def _earlier_reads(source: Screening | Run) -> dict[int, str]:
    """Answers once given for these predictions stand, whatever the band."""
    if not isinstance(source, Run):
        return {}
    origin = _origin(source)
    last = newest(source.database, lambda run: run.select("reads") and _origin(run) == origin)
    return {row["scan_id"]: row["answer"] for row in last.select("reads")} if last else {}


def _origin(run: Run) -> int:
    source_id = run.row["source_id"]
    return run.id if source_id is None else _origin(Run(run.database, source_id))
