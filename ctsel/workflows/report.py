"""Write a run's page."""

import base64
import io
from functools import partial
from pathlib import Path

from ctsel.errors import ScanError, UsageError
from ctsel.extension.compressor import Mark
from ctsel.files import replacing, unused
from ctsel.pipeline.cache import Cache
from ctsel.pipeline.workspace import Workspace
from ctsel.reports.pictures import coronal, shown, strip, tiles
from ctsel.running.progress import progress
from ctsel.running.revisiting import RecordedScan, recorded_scans
from ctsel.running.session import Session
from ctsel.running.task import Row
from ctsel.store.queries import summary
from ctsel.store.runs import Run

MAX_SLICES_SHOWN = 16
PIXEL_BUDGET = 150e6  # for all pictures together: some 30 MB of page
TILE_PIXELS = (48, 272)
OWN_PAGE = b"<title>ctsel run "


def report(session: Session, run_id: int | None, out: Path | None) -> Path:
    from ctsel.reports.page import page

    run = session.earlier_run(run_id, lambda _: True, "anything to report")
    path = out or Path(f"report-{run.id}.html")
    if path.exists() and not (path.is_file() and OWN_PAGE in path.read_bytes()):
        if out:
            raise UsageError(f"{out} exists and is no report. Choose another --out.")
        path = unused(path)
    scans = list(recorded_scans(session, run)) if run.select("slices") else []
    count = sum(len(_chosen(scan)) + 1 for scan in scans)
    size = min(
        max(int((PIXEL_BUDGET / max(count, 1)) ** 0.5) // 16 * 16, TILE_PIXELS[0]), TILE_PIXELS[1]
    )
    pictures = {}
    with progress("Drawing", len(scans)) as advance:
        for scan, picture in zip(
            scans, session.workers.map(partial(_picture, size), scans), strict=True
        ):
            pictures[scan.row["name"], scan.row["path"]] = (
                picture if isinstance(picture, dict) else f"No picture: {picture}"
            )
            advance()
    epochs = Run(run.database, run.row["source_id"] or run.id).select("epochs")
    with replacing(path) as partial_file:
        partial_file.write_text(page(summary(run), run.row, epochs, pictures), encoding="utf-8")
    return path


def _chosen(scan: RecordedScan) -> list[Row]:
    """The slices that weighed most in a prediction, or else those that were kept."""
    by_index = {round(row["place"]): row for row in scan.slices}
    if key_slices := [
        by_index[index] for index in scan.row["key_slices"] or () if index in by_index
    ]:
        return key_slices
    return [scan.slices[i] for i in shown(len(scan.slices), MAX_SLICES_SHOWN)]


def _picture(size: int, recorded: RecordedScan) -> Row | ScanError:
    chosen, span = _chosen(recorded), range(recorded.row["range_start"], recorded.row["range_stop"])
    marks = [row["mark"] and Mark(*row["mark"]) for row in chosen]
    try:
        workspace = Workspace(recorded.scan(), Cache())
        pixels = workspace.scan.pixels([round(row["place"]) for row in chosen])
        view = coronal(workspace.lungs, [row["place"] for row in recorded.slices], span, size)
    except ScanError as error:
        return error
    strip([view, *tiles(pixels, marks, size, workspace.aspect)], size).save(
        file := io.BytesIO(), "JPEG", quality=70
    )
    captions = [
        f"nearest to {row['place']:.1f}"
        if row["slice_index"] is None
        else f"{row['slice_index']} {row['reason'] or ''}"
        for row in chosen
    ]
    source = "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
    return {
        "strip": source,
        "captions": [f"{len(recorded.slices)} kept, {len(chosen)} shown", *captions],
    }
