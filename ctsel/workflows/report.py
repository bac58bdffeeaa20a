"""Write a run's page."""

import base64
import io
from functools import partial
from pathlib import Path

import numpy as np

from ctsel.errors import ScanError, UsageError
from ctsel.extension.compressor import Mark
from ctsel.files import replacing, unused
from ctsel.pipeline.cache import Cache
from ctsel.pipeline.workspace import Workspace
from ctsel.reports.pictures import coronal, shown, strip, tiles
from ctsel.running.progress import progress
from ctsel.running.revisiting import RecordedScan, recorded_scans
from ctsel.running.session import Session
from ctsel.store.rows import Slice
from ctsel.store.runs import Run
from ctsel.store.summary import summary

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
    size = int(np.clip((PIXEL_BUDGET / max(count, 1)) ** 0.5 // 16 * 16, *TILE_PIXELS))
    pictures, drawn = {}, session.workers.map(partial(_picture, size), scans)
    with progress("Drawing", len(scans)) as advance:
        for scan, picture in zip(scans, drawn, strict=True):
            pictures[scan.row["name"], scan.row["path"]] = (
                picture if isinstance(picture, dict) else f"No picture: {picture}"
            )
            advance()
    epochs = Run(run.database, run.row["source_id"] or run.id).select("epochs")
    with replacing(path) as partial_file:
        partial_file.write_text(page(summary(run), run.row, epochs, pictures), encoding="utf-8")
    return path


def _chosen(scan: RecordedScan) -> list[Slice]:
    """The slices that weighed most in a prediction, or else those that were kept."""
    by_index = {round(row["place"]): row for row in scan.slices}
    heaviest = [by_index[index] for index in scan.row["key_slices"] or () if index in by_index]
    return heaviest or [scan.slices[i] for i in shown(len(scan.slices), MAX_SLICES_SHOWN)]


def _picture(size: int, recorded: RecordedScan) -> dict[str, object] | ScanError:
    chosen, span = _chosen(recorded), range(recorded.row["range_start"], recorded.row["range_stop"])
    marks = [Mark(*row["mark"]) if row["mark"] else None for row in chosen]
    try:
        workspace = Workspace(recorded.scan(), Cache())
        pixels = workspace.scan.pixels([round(row["place"]) for row in chosen])
        view = coronal(workspace.lungs, [row["place"] for row in recorded.slices], span, size)
    except ScanError as error:
        return error
    joined = strip([view, *tiles(pixels, marks, size, workspace.aspect)], size)
    joined.save(file := io.BytesIO(), "JPEG", quality=70)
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
