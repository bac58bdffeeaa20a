"""A worker's side of the lesion benchmark: every cell on one scan, which is read once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from ctsel.annotations.download import Placeable
from ctsel.annotations.lesions import KnownLesion
from ctsel.extension.compressor import Context, Selection
from ctsel.pipeline.compress import apply
from ctsel.pipeline.compressed import Compressed
from ctsel.pipeline.recipe import Recipe
from ctsel.pipeline.workspace import Workspace
from ctsel.running.task import Record
from ctsel.scans.coarse import spacing_of
from ctsel.scans.scan import Scan
from ctsel.screening.froc import match
from ctsel.screening.retention import keeps, keeps_centre, surviving_contrast
from ctsel.store.rows import Lesion

RANDOM_DRAWS = 200


def random(scan: Scan, m: int, context: Context) -> Selection:
    """The yardstick that any method should beat."""
    return Selection(context.rng.choice(len(scan), m, replace=False))


def measure_scan(
    cells: Mapping[int, Recipe],
    seeds: int,
    annotations: Sequence[Placeable],
    workspace: Workspace,
    record: Record,
) -> None:
    marks = [mark for annotation in annotations for mark in annotation.place(workspace.scan)]
    lesions = [mark for mark in marks if mark.counts]
    anatomy = workspace.anatomy
    top, bottom = anatomy.holding
    found, false = _scored(workspace, lesions, [mark for mark in marks if not mark.counts])
    for run_id, recipe in cells.items():
        tries = [apply(recipe, workspace)]
        more = range(1, RANDOM_DRAWS if recipe.unregistered else seeds) if tries[0].seeded else ()
        tries += [apply(replace(recipe, seed=recipe.seed + n), workspace) for n in more]
        selections = [one.indices for one in tries if one.indices is not None]
        all_kept = [all(keeps(indices, lesion) for lesion in lesions) for indices in selections]
        outside = [not top - 0.5 <= place <= bottom - 0.5 for one in tries for place in one.places]
        rows = record.cells[run_id]
        rows.compression(tries[0])
        rows.tables["lesions"] = [
            {**_lesion_row(lesion, selections, tries[0]), "found_at": p, "found_diameter_mm": size}
            for lesion, (p, size) in zip(lesions, found, strict=True)
        ]
        astray = _mean(outside) if anatomy.found else None
        rows.tables["coverage"] = [
            {
                "all_kept": _mean(all_kept) if lesions else None,
                "outside_lungs": astray,
                "false_findings": false,
            }
        ]


def _scored(
    workspace: Workspace, lesions: Sequence[KnownLesion], left_out: Sequence[KnownLesion]
) -> tuple[list[tuple[float | None, float | None]], list[float] | None]:
    """The probability and size of the finding on each lesion; the false findings' probabilities."""
    if lesions and not any(lesion.centre for lesion in lesions):
        return [(None, None)] * len(lesions), None
    findings = workspace.findings.findings
    matching = match(findings, [*lesions, *left_out], spacing_of(workspace.scan))
    found: list[tuple[float | None, float | None]] = [
        (hit.probability, None if lesion.ball else hit.diameter_mm)
        if hit
        else (0.0 if lesion.centre else None, None)
        for lesion, hit in zip(lesions, matching.hits, strict=False)
    ]
    return found, [finding.probability for finding in matching.false]


def _lesion_row(lesion: KnownLesion, selections: list[list[int]], first: Compressed) -> Lesion:
    return {
        "lesion": lesion.name,
        "kind": lesion.kind or None,
        "diameter_mm": lesion.diameter_mm,
        "kept": _mean([keeps(indices, lesion) for indices in selections]),
        "centred": _mean([keeps_centre(indices, lesion) for indices in selections]),
        "contrast": surviving_contrast(first, lesion),
    }


def _mean(values: list[bool]) -> float | None:
    return fmean(values) if values else None
