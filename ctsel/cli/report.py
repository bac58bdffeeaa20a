from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from ctsel.cli import options
from ctsel.running.session import Session


def report(
    run_id: options.RunId = None,
    out: Annotated[
        Path | None, Option(help="The page to write; by default report-RUN.html.")
    ] = None,
    db: options.Db = Path("ctsel.db"),
    workers: options.WorkerCount = None,
) -> None:
    """Write a run as one self-contained HTML page."""
    from ctsel.workflows.report import report

    with closing(Session(db, worker_count=workers)) as session:
        print(f"Report: {report(session, run_id, out)}")
