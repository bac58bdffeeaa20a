from typing import TYPE_CHECKING, Any

from ctsel.cli import options
from ctsel.cli.command import group
from ctsel.cli.output import exit_if_failed, print_json, print_tables, report_problems
from ctsel.reports.tables import Table
from ctsel.running.cohort import Cohort
from ctsel.running.session import Session

if TYPE_CHECKING:
    from ctsel.scans.scan import Scan


def scans(
    cohort: Cohort = group(options.cohort),
    session: Session = group(options.workers_only),
    show: options.Show = group(options.show),
) -> None:
    """List the scans in some folders, and what is skipped and why. Reads headers only."""
    found = cohort.choose(cohort.find(session))
    names = ("id", "path", "format", "shape", "spacing_mm", "windowed", "patient", "series")
    summary: Any = {
        "run": None,
        "scans": [{name: getattr(s, name) for name in names} | {"n_slices": len(s)} for s in found],
        "skipped": [{"path": str(p.path), "reason": p.reason} for p in found.skipped],
        "failed": [{"id": p.id, "path": p.path, "reason": p.reason} for p in found.failed],
    }
    if show.as_json:
        print_json(summary)
    cohort.require_scans(found)
    if not show.as_json:
        header = ["scan", "format", "z×y×x", "mm, z × xy", "patient"]
        rows = [
            [s.id, s.format, "×".join(map(str, s.shape)), _spacing(s), s.patient] for s in found
        ]
        print_tables([Table(f"Scans: {len(found)}", header, rows)])
    report_problems(summary | {"skipped": []} if show.as_json else summary, show)
    exit_if_failed(summary)


def _spacing(scan: "Scan") -> str:
    """Between slices, and between pixels."""
    if scan.spacing_mm is None:
        return "none (8-bit)" if scan.windowed else "none"
    return f"{scan.spacing_mm[0]:.3g} × {scan.spacing_mm[2]:.3g}"
