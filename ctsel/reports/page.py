"""One self-contained HTML page for a run."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import jinja2

from ctsel.reports.benchmark_tables import benchmark_tables
from ctsel.reports.figures import Figures
from ctsel.reports.tables import model_notes, problem_tables, screening_tables, settings
from ctsel.store.database import Row
from ctsel.store.rows import Summary, is_measured

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ctsel.reports"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Entry(TypedDict, total=False):
    """A scan, as worklist.js takes it."""

    rank: int | None
    id: str
    path: str
    patient: str | None
    n_slices: int | None
    decision: str | None
    probability: float | None
    finding: str | None
    reason: str | None
    label: str | None
    fold: int | None
    recorded: str | None
    """The read in the database."""
    ticket: str
    line: str
    """Its line in a table of reads, up to the read."""
    figures: Figures
    notes: list[str]


def page(
    summary: Summary, record: Mapping[str, Any], epochs: Sequence[Row], entries: Sequence[Entry]
) -> str:
    return TEMPLATES.get_template("report.html").render(
        summary=summary,
        record=record,
        settings=settings(summary),
        notes=list(model_notes(summary)),
        tables=[*screening_tables(summary), *benchmark_tables(summary)],
        problems=list(problem_tables(summary)),
        plots=_plots(summary, epochs),
        scans=entries,
        takes_reads=any("ticket" in entry for entry in entries),
    )


def _plots(summary: Summary, epochs: Sequence[Row]) -> list[tuple[str, str]]:
    """Each one's title and source."""
    if not (epochs or "cells" in summary or any(map(is_measured, summary["scans"]))):
        return []  # matplotlib takes longer to import than a small cohort to draw
    from ctsel.reports.plots import run_plots

    plots = []
    for figure in run_plots(summary, epochs):
        figure.savefig(file := io.BytesIO(), format="svg")
        source = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
        plots.append((figure.axes[0].get_title(), source))
    return plots
