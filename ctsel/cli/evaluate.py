from ctsel.cli import options
from ctsel.cli.command import group
from ctsel.cli.output import finish
from ctsel.running.cohort import Cohort
from ctsel.running.session import Session


def eval_(
    cohort: Cohort = group(options.cohort),
    model: options.ModelFolder = None,
    labels: options.Labels = None,
    patient: options.Patient = None,
    weights: options.Weights = None,
    run_id: options.RunId = None,
    session: Session = group(options.session),
    show: options.Show = group(options.show),
) -> None:
    """Measure a model on labelled scans, or a run's out-of-fold predictions."""
    if cohort.paths and not model:
        session.expect_detection()
    from ctsel.running.predicting import Screening
    from ctsel.workflows.evaluate import evaluate

    options.refuse_both(cohort, run_id)
    screening = Screening.of(
        session, cohort, model, labels, weights, need_labels=True, patient=patient
    )
    finish(evaluate(session, screening, run_id), show)
