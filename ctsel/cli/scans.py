from typing import Any

from ctsel.cli import options
from ctsel.cli.command import group
from ctsel.cli.output import exit_if_failed, print_json, print_tables, report_problems
from ctsel.reports.tables import Table, problem_tables
from ctsel.running.cohort import Cohort
from ctsel.running.session import Session


def scans(
    cohort: Cohort = group(options.cohort),
    session: Session = group(options.workers_only),
    as_json: options.Json = False,
) -> None:
    """List the scans in some folders, and what is skipped and why. Reads headers only."""
    found = cohort.choose(cohort.find(session))
    names = ("id", "path", "format", "shape", "spacing_mm", "windowed", "patient", "series")
    summary: Any = {
        "run": None,
        "scans": [{name: getattr(s, name) for name in names} | {"n_slices": len(s)} for s in found],
        "skipped": [{"path": p.path, "reason": p.reason} for p in found.skipped],
        "failed": [{"id": p.id, "path": p.path, "reason": p.reason} for p in found.failed],
    }
    if as_json:
        print_json(summary)
    cohort.require_scans(found)
    if as_json:
        report_problems(summary | {"skipped": []})
    else:
        header = ["scan", "format", "slices", "size", "spacing, mm", "patient", "path"]
        rows = [
            [
                s.id,
                s.format,
                len(s),
                f"{s.shape[2]}×{s.shape[1]}",
                _spacing(s.spacing_mm, s.windowed),
                s.patient,
                s.path,
            ]
            for s in found
        ]
        print_tables([Table(f"Scans: {len(found)}", header, rows), *problem_tables(summary)])
    exit_if_failed(summary)


def _spacing(spacing_mm: tuple[float, ...] | None, windowed: bool) -> str:
    if spacing_mm is None:
        return "none: 8-bit, already windowed" if windowed else "none"
    return " × ".join(f"{value:.3g}" for value in spacing_mm)
