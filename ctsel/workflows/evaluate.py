"""Measure a model on new scans, or an earlier run's predictions."""

from ctsel.running.measuring import measure_run
from ctsel.running.predicting import Screening, is_original, predicting
from ctsel.running.session import Session
from ctsel.screening.caution import weakness
from ctsel.store.queries import measured_rows
from ctsel.store.runs import Run


def evaluate(
    session: Session, screening: Screening | None = None, run_id: int | None = None
) -> Run:
    def fits(run: Run) -> bool:
        return bool(measured_rows(run)) and (run_id is not None or is_original(run))

    source = screening or session.earlier_run(run_id, fits, "predictions with labels")
    with predicting(session, "eval", source, {}) as run:
        measure_run(run)
        if validation := run.details.get("validation"):
            run.note(caution=run.details.get("changed") or weakness(validation))
    return run
