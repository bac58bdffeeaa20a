"""A run, read back for display."""

from ctsel.store.queries import by_scan, scan_rows
from ctsel.store.rows import (
    FINDING_FACTS,
    Cell,
    Finding,
    ScanRow,
    ScanSummary,
    Slice,
    Summary,
    picked,
)
from ctsel.store.runs import Run

SETTINGS = ("command", "status", "method", "m", "range", "encoder", "classifier", "seed", "device")
PREDICTED = ("patient", "fold", "label", "probability", "predicted", "key_slices", "left_out")
OF_SLICES = {"indices": "slice_index", "positions_mm": "position_mm", "reasons": "reason"}


def summary(run: Run) -> Summary:
    kept, scans = by_scan(run, "slices"), scan_rows(run, "predictions", "decisions", "reads")
    scans.sort(key=lambda scan: scan["rank"] or 0)
    shown = [scan for scan in scans if scan["status"] == "done" or scan["decision"]]
    whole: Summary = {"run": run.id} | picked(run.row, *SETTINGS) | run.details
    found = by_scan(run, "findings")
    whole["scans"] = [_scan(s, kept[s["scan_id"]], found[s["scan_id"]]) for s in shown]
    whole["skipped"] = [picked(row, "path", "reason") for row in run.select("skipped")]
    failed = [scan for scan in scans if scan["status"] == "failed"]
    whole["failed"] = [{"id": scan["name"], **picked(scan, "path", "reason")} for scan in failed]
    if metrics := run.metrics():
        whole["metrics"] = metrics
    if cells := run.children():
        whole["cells"] = [_cell(cell) for cell in cells]
    return whole


def _cell(run: Run) -> Cell:
    return {"run": run.id} | picked(run.row, *SETTINGS) | {"metrics": run.metrics()}


def _scan(row: ScanRow, kept: list[Slice], found: list[Finding]) -> ScanSummary:
    scan = {"id": row["name"]} | picked(row, "path", "n_slices", "format", "kind")
    if kept:
        for name, column in OF_SLICES.items():
            values = [one.get(column) for one in kept]
            scan[name] = None if values[0] is None else values
        scan |= picked(row, "lungs_found", "output")
    if row["probability"] is not None or row["decision"]:
        scan |= picked(row, *PREDICTED)
    if row["decision"]:
        scan |= picked(row, "decision", "reason") | {"read": row["answer"]}
    if row["opacity"] is not None:
        scan |= {"opacity": row["opacity"], "findings": [picked(f, *FINDING_FACTS) for f in found]}
    return scan | (row["findings"] or {})
