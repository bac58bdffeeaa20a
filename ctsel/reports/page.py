"""One self-contained HTML page for a run."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from matplotlib.figure import Figure

from ctsel.reports.benchmark_tables import benchmark_tables
from ctsel.reports.plots import run_plots
from ctsel.reports.tables import model_notes, problem_tables, screening_tables, settings
from ctsel.store.database import Row
from ctsel.store.rows import Summary

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ctsel.reports"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


def page(
    summary: Summary,
    record: Mapping[str, Any],
    epochs: Sequence[Row],
    pictures: Mapping[tuple[str, str], Any],
) -> str:
    """`pictures` has, by a scan's id and path, its strip of slices or why there is none."""
    scans = [
        {**scan, "picture": pictures.get((scan["id"], scan["path"]))} for scan in summary["scans"]
    ]
    return TEMPLATES.get_template("report.html").render(
        summary=summary,
        record=record,
        settings=settings(summary),
        notes=list(model_notes(summary)),
        tables=[*screening_tables(summary), *benchmark_tables(summary)],
        problems=list(problem_tables(summary)),
        plots=[(figure.axes[0].get_title(), _svg(figure)) for figure in run_plots(summary, epochs)],
        scans=[] if "cells" in summary else scans,
    )


def _svg(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
