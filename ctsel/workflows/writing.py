"""A worker's side of `compress`: one scan to its files."""

from dataclasses import dataclass
from pathlib import Path

from ctsel.exports.formats import WRITERS, marked_folder
from ctsel.exports.output import PREVIEWS, staged, write_sidecar
from ctsel.pipeline.compress import apply
from ctsel.pipeline.compressed import Compressed
from ctsel.pipeline.recipe import Recipe
from ctsel.pipeline.workspace import Workspace
from ctsel.workflows.record import Record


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
    if output.format != "none":
        with workspace.stopwatch("write"), staged(output.scratch, output.folder) as stage:
            written = WRITERS[output.format](compressed, stage / name)
            write_sidecar(stage / f"{name}.json", compressed, recipe)
        record.result["output"] = str(output.folder / written.name)
    if output.preview:
        with workspace.stopwatch("preview"):
            _preview(compressed, recipe, workspace, output, name)


def _preview(
    compressed: Compressed, recipe: Recipe, workspace: Workspace, output: Output, name: str
) -> None:
    from ctsel.reports.pictures import contact_sheet

    scan, encoder = compressed.scan, f", {compressed.encoder}" if compressed.encoder else ""
    title = (
        f"{scan.id}: {len(compressed)} of {len(scan)} slices by {recipe.method} (range "
        f"{recipe.range}{encoder})"
    )
    sheet = contact_sheet(compressed, workspace.lungs, workspace.aspect, title)
    with staged(output.scratch, output.folder / PREVIEWS) as stage:
        marked_folder(output.folder / PREVIEWS)
        sheet.save(stage / f"{name}.png", compress_level=2)
