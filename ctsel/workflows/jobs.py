"""A worker's side of embed, train, eval and triage. It imports no database code."""

from collections.abc import Mapping
from dataclasses import dataclass

from ctsel.extension.plugin import Range
from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import EncoderChoice
from ctsel.pipeline.workspace import Workspace
from ctsel.screening.model import Model, facts_of
from ctsel.screening.prediction import Facts, Prediction
from ctsel.workflows.record import Record, Row


@dataclass(frozen=True)
class Prepared:
    """A scan whose classifier input lies in the cache."""

    key: str
    facts: Facts
    scan_key: str
    likeness: str
    encoder_hashes: dict[str, str]


def read_scan(workspace: Workspace, record: Record) -> None:
    record.result["lungs_found"] = workspace.lungs.found


def embed_scan(
    encoder: EncoderChoice, slice_range: Range, workspace: Workspace, record: Record
) -> None:
    span = range(*workspace.anatomy.span) if slice_range == "lungs" else range(len(workspace.scan))
    workspace.features(encoder, span)
    record.result |= {"range_start": span.start, "range_stop": span.stop}


def prepare_scan(
    preparations: Mapping[int | None, Preparation], workspace: Workspace, record: Record
) -> dict[int | None, Prepared]:
    """For each cell's run id, or None for the command's own run. The scan is read once for all."""
    prepared = {}
    record.result |= {"kind": workspace.kind, "likeness": workspace.likeness}
    for run_id, preparation in preparations.items():
        compressed, _ = preparation(workspace)
        (record if run_id is None else record.cells[run_id]).compression(compressed)
        prepared[run_id] = Prepared(
            preparation.key(workspace),
            facts_of(workspace, compressed),
            workspace.scan.key,
            workspace.likeness,
            workspace.weights_hashes,
        )
    return prepared


def screen_scan(model: Model, workspace: Workspace, record: Record) -> None:
    compressed, prediction = model.assess(workspace)
    record.compression(compressed)
    record.result |= {
        "kind": workspace.kind,
        "likeness": workspace.likeness,
        "lungs_found": workspace.anatomy.found,
    }
    record.tables["predictions"] = [prediction_row(prediction)]


def prediction_row(prediction: Prediction) -> Row:
    return {
        name: getattr(prediction, name)
        for name in ("probability", "predicted", "key_slices", "doubt")
    }
