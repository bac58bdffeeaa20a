from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from ctsel.cli import options
from ctsel.cli.command import group
from ctsel.cli.output import finish
from ctsel.running.cohort import Cohort
from ctsel.running.session import Session

EXPORT_HELP = (
    "Also write each scan's findings: as a label map, as 3D Slicer markups, or as a DICOM "
    "segmentation, report and key images, which carry the patient's tags. May be repeated."
)


class Export(StrEnum):
    nifti = "nifti"
    slicer = "slicer"
    dicom = "dicom"


def triage(
    cohort: Cohort = group(options.cohort),
    model: options.ModelFolder = None,
    labels: options.Labels = None,
    patient: options.Patient = None,
    weights: options.Weights = None,
    run_id: options.RunId = None,
    low: Annotated[
        float | None, Option(help="Below this is negative; by default the model's.")
    ] = None,
    high: Annotated[
        float | None, Option(help="Above this is positive; by default the model's.")
    ] = None,
    max_miss: Annotated[
        float | None,
        Option(
            help="Set the model's --low so that at most this share of the ill is called negative."
        ),
    ] = None,
    max_false_alarm: Annotated[
        float | None,
        Option(help="Set its --high so that at most this share of the healthy is called positive."),
    ] = None,
    reads: Annotated[
        Path | None, Option(help="The worklist, with a radiologist's answers in its read column.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="The worklist to write; by default worklist-RUN.csv.")
    ] = None,
    export: Annotated[list[Export] | None, Option(help=EXPORT_HELP)] = None,
    export_to: Annotated[
        Path | None, Option(help="The folder for the exports; by default exports-RUN.")
    ] = None,
    session: Session = group(options.session),
    show: options.Show = group(options.show),
) -> None:
    """Sort scans into negative, review and positive, and write a worklist."""
    if cohort.paths and not model:
        session.expect_detection()
    from ctsel.running.predicting import Screening
    from ctsel.screening.thresholds import Rates
    from ctsel.workflows.triage.command import Request, triage

    options.refuse_both(cohort, run_id)
    rates = Rates(max_miss, max_false_alarm)
    reads, out, export_to = (path and path.absolute() for path in (reads, out, export_to))
    formats = [format.value for format in Export if format in (export or ())]
    request = Request(low, high, rates, reads, out, formats, export_to)
    screening = Screening.of(
        session, cohort, model, labels, weights, need_labels=False, patient=patient
    )
    finish(triage(session, request, screening, run_id), show)
