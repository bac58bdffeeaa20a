"""What each command does to one scan, in a worker. It imports no database code."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ctsel.exports.formats import WRITERS, marked_folder
from ctsel.exports.output import PREVIEWS, Origin, staged, write_sidecar
from ctsel.extension.plugin import Range
from ctsel.pipeline.compress import apply
from ctsel.pipeline.compressed import Compressed
from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import EncoderChoice, Recipe
from ctsel.pipeline.workspace import Workspace
from ctsel.running.task import Record
from ctsel.screening.model import Model, facts_of
from ctsel.screening.prediction import Facts, Prediction
from ctsel.store import rows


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
    record.result |= {"kind": workspace.kind, "likeness": workspace.likeness}
    record.result["lungs_found"] = workspace.anatomy.found
    if prediction.doubt == model.judge.caution:  # whether that bites depends on the run's band
        prediction = replace(prediction, doubt=None)
    record.tables["predictions"] = [prediction_row(prediction)]


def prediction_row(one: Prediction) -> rows.Prediction:
    return rows.Prediction(
        probability=one.probability,
        predicted=one.predicted,
        key_slices=one.key_slices,
        doubt=one.doubt,
    )


@dataclass(frozen=True)
class Output:
    folder: Path
    format: str
    preview: bool
    scratch: Path
    """The run's own hidden folder in `folder`, so that a killed run's leftovers are known."""


def write_scan(
    recipe: Recipe, output: Output, name: str, workspace: Workspace, record: Record
) -> None:
    compressed = apply(recipe, workspace)
    record.compression(compressed)
    if output.format == "none" and not output.preview:
        return
    origin = Origin.of(compressed.scan, name, recipe)
    with workspace.stopwatch("write"), staged(output.scratch, output.folder, origin) as stage:
        if output.format != "none":
            written = WRITERS[output.format](compressed, stage / name)
            write_sidecar(stage / f"{name}.json", compressed, recipe)
            record.result["output"] = str(output.folder / written.name)
        if output.preview:
            with workspace.stopwatch("preview"):
                marked_folder(output.folder / PREVIEWS)
                (stage / PREVIEWS).mkdir(exist_ok=True)
                _preview(compressed, recipe, workspace, stage / PREVIEWS / f"{name}.png")


def _preview(compressed: Compressed, recipe: Recipe, workspace: Workspace, path: Path) -> None:
    from ctsel.reports.pictures import Evidence
    from ctsel.reports.sheet import contact_sheet

    scan, encoder = compressed.scan, f", {compressed.encoder}" if compressed.encoder else ""
    title = (
        f"{scan.id}: {len(compressed)} of {len(scan)} slices by {recipe.method} (range "
        f"{recipe.range}{encoder})"
    )
    seen = Record()  # the rows that a report would draw from
    seen.compression(compressed)
    if compressed.findings:
        seen.detection(scan, compressed.findings)
    evidence = Evidence.of(seen.result, seen.tables["slices"], seen.tables.get("findings", []))
    contact_sheet(compressed, evidence, workspace.lungs, title).save(path, compress_level=1)
