"""Sort predictions into negative, review and positive, and write the worklist."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from ctsel.errors import UsageError
from ctsel.exports.worklist import write_worklist
from ctsel.files import unused
from ctsel.running.exporting import screen_and_export
from ctsel.running.jobs import screen_scan
from ctsel.running.predicting import Screening, ScreeningJob, is_original, predicting
from ctsel.running.progress import say
from ctsel.running.session import Session
from ctsel.screening import built_in
from ctsel.screening.card import Card, read_card
from ctsel.screening.caution import weakness
from ctsel.screening.thresholds import Band, Rates
from ctsel.store.queries import by_scan, measured_rows, newest, scan_rows
from ctsel.store.rows import Details
from ctsel.store.runs import Run
from ctsel.workflows.triage.deciding import decide
from ctsel.workflows.triage.exporting import export_rest, exporter_of
from ctsel.workflows.triage.promise import bound, check_bound, note_promise
from ctsel.workflows.triage.reads import Reads


@dataclass(frozen=True)
class Request:
    low: float | None = None
    high: float | None = None
    rates: Rates = field(default_factory=Rates)
    reads: Path | None = None
    out: Path | None = None
    export: Sequence[str] = ()
    export_to: Path | None = None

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
        if self.export_to and not self.export:
            raise UsageError("Say what goes to --export-to with --export nifti, slicer or dicom.")
        if self.export_to and self.export_to.exists() and not self.export_to.is_dir():
            raise UsageError(f"{self.export_to} is a file. Give --export-to a folder.")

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
    reads = Reads(request.reads) if request.reads else None
    source = screening or _earlier(session, run_id, reads)
    if isinstance(source, Screening):
        card: Card | None = source.card
        details = Details(classes=source.labelled.classes, changed=source.model.changed)
        details["model"] = str(source.folder or built_in.NAME)
        labels: list[str | None] = [label.name for label in source.labelled.labels.values()]
    else:
        card, details = _card_of(source), source.details
        labels = [row["label"] for row in measured_rows(source) if row["fold"] is None]
    stored = details.get("band") or (card and card["judge"]["band"])
    band = request.band(Band.of(stored) if stored else Band())
    if request.rates:
        check_bound(card, request.rates, labels, details)
    if reads:  # refuse before any work what can be refused
        _ = reads.by_scan(source) if isinstance(source, Run) else reads.answers(details["classes"])
    note = built_in.SCOPE if details.get("model") == built_in.NAME else None
    exporter = partial(exporter_of, session, request.export, request.export_to, note)

    def job_of(run: Run) -> ScreeningJob:
        """Under a stated rate, no decision is known until every scan is scored."""
        at_once = request.export and not request.rates
        return partial(screen_and_export, exporter(run), band) if at_once else screen_scan

    # Exports hold their decision, so a run that has made some goes on only under the same band.
    options = asdict(request) | {"export_band": band.stored() if request.export else None}
    with predicting(session, "triage", source, options, job_of) as run:
        if card and request.rates:
            card = bound(run, card, request.rates, band)
            band = Band.of(card["judge"]["band"])
        if card and "promise" in card and band.stored() == card["judge"]["band"]:
            note_promise(run, card)
        answers = _earlier_reads(source) | (reads.by_scan(run) if reads else {})
        run.replace("reads", [{"scan_id": scan, "answer": a} for scan, a in answers.items()])
        if card and "validation" not in run.details:
            run.note(validation=card["validation"])
        decide(run, band, details.get("changed") or weakness(run.details.get("validation")))
        worklist = (request.out or unused(Path(f"worklist-{run.id}.csv"))).absolute()
        scans = scan_rows(run, "predictions", "decisions", "reads")
        write_worklist(worklist, scans, by_scan(run, "findings"), note)
        run.note(worklist=str(worklist))
        if request.export:
            export_rest(
                session, run, exporter(run), screening.labelled.found if screening else None
            )
    return run


def _earlier(session: Session, run_id: int | None, reads: Reads | None) -> Run:
    """The run that the reads answer, whose band they keep; otherwise the newest predictions."""
    if reads and run_id is None:
        run = reads.answered_run(session.history)
        say(f"Using run {run.id} ({run.row['command']}), which these answers belong to.")
        return run

    def fits(run: Run) -> bool:
        has_any = bool(run.select("predictions") or run.select("decisions"))
        return is_original(run) if run_id is None else has_any

    return session.earlier_run(run_id, fits, "predictions")


def _card_of(run: Run) -> Card | None:
    """The model behind a run's predictions, if it is still where it was."""
    details = run.details
    if details.get("model") == built_in.NAME:
        return built_in.built_in_card()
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
