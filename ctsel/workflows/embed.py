"""Fill the cache with a cohort's embeddings."""

from functools import partial

from ctsel.extension.plugin import Range
from ctsel.pipeline.recipe import EncoderChoice
from ctsel.running.cohort import Cohort
from ctsel.running.jobs import embed_scan
from ctsel.running.loop import each_scan
from ctsel.running.session import Session
from ctsel.store.runs import Run


def embed(session: Session, cohort: Cohort, encoder: EncoderChoice, slice_range: Range) -> Run:
    found = cohort.require_scans(cohort.choose(cohort.find(session)))
    options = {"encoder": encoder.name, "weights": encoder.weights, "range": slice_range}
    options, job = cohort.options() | options, partial(embed_scan, encoder, slice_range)
    with session.running("embed", options, [encoder.plugin], encoder.identity) as run:
        run.update(encoder=encoder.name)
        each_scan(session, run, found, lambda _: job, "Embedding")
    return run
