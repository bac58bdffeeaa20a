"""Results, on stdout."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import typer

from ctsel.cli.options import Show
from ctsel.reports.benchmark_tables import benchmark_tables
from ctsel.reports.tables import Table, model_notes, number, screening_tables, settings
from ctsel.running.progress import printable, say
from ctsel.store.rows import ScanSummary, Summary, is_triage
from ctsel.store.wording import leading

if TYPE_CHECKING:
    from ctsel.store.runs import Run

MAX_ROWS = 40  # of scans; --json has them all
FILES = {
    "out": "Output",
    "model": "Model",
    "worklist": "Worklist",
    "exports": "Exports",
    "plot": "Plot",
    "froc_plot": "FROC",
}
LUNGS = {False: "no lungs found", True: "", None: ""}
FILE_COUNT = re.compile(r" \(\d+ files?\)$")
# What differs between reasons of one kind: counts, names, descriptions and suffixes.
PARTICULARS = re.compile(r"\d+|'.*'| \((?!modality).*\)|: \..*|s\b")
MAX_PATH_SHOWN = 48
UNWRAPPED_WIDTH = 10_000


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, default=str))


def print_tables(tables: Iterable[Table]) -> None:
    from rich import box, console, table, text

    screen = console.Console(
        width=None if sys.stdout.isatty() else UNWRAPPED_WIDTH, highlight=False, emoji=False
    )

    def plain(value: object, style: str = "") -> text.Text:
        return text.Text("" if value is None else printable(value), style)  # never read as markup

    for title, header, rows, notes in tables:
        columns = (table.Column(plain(name), overflow="fold") for name in header)
        grid = table.Table(
            *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
        )
        for row in rows:
            grid.add_row(*map(plain, row))
        heading = [plain(title, "bold")] if title else []
        for part in (*heading, grid, *(plain(note, "dim") for note in notes), ""):
            with screen.capture() as captured:
                screen.print(part)
            print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_summary(summary: Summary, show: Show) -> None:
    report_problems(summary, show)
    if show.as_json:
        return print_json(summary)
    heading = f"Run {summary['run']} ({summary['command']}, {summary['status']})"
    print(printable(f"{heading}: {settings(summary)}\n"))
    print_tables([*_scan_tables(summary), *screening_tables(summary), *benchmark_tables(summary)])
    for note in model_notes(summary):
        print(printable(note))
    for name, title in FILES.items():
        if path := summary.get(name):
            print(printable(f"{title}: {path}"))
    return None


def finish(run: "Run", show: Show) -> None:
    from ctsel.store.summary import summary

    print_summary(result := summary(run), show)
    exit_if_failed(result)


def exit_if_failed(summary: Summary) -> None:
    if summary["failed"] or any(one["failed"] for one in summary.get("not_exported", ())):
        raise typer.Exit(1)


def report_problems(summary: Summary, show: Show) -> None:
    alike = defaultdict(list)
    for n, problem in enumerate(summary["skipped"]):
        alike[n if show.all_skipped else PARTICULARS.sub("", problem["reason"])].append(problem)
    for first, *others in alike.values():
        path, reason = first["path"], first["reason"]
        if len(path) > MAX_PATH_SHOWN and not show.all_skipped:
            path = f"…{path[1 - MAX_PATH_SHOWN :]}"
        if others:
            path, reason = f"{len(others) + 1} paths, such as {path}", FILE_COUNT.sub("", reason)
        say(f"Skipped {path}: {reason}")
    if len(alike) < len(summary["skipped"]):
        say("--all-skipped lists each.")
    for problem in summary["failed"]:
        say(f"Failed {problem['path']}: {problem['reason']}")
    lacking = defaultdict(list)
    for one in summary.get("not_exported", ()):
        lacking[one["format"], one["reason"]].append(one["id"])
    for (format, reason), (name, *more) in lacking.items():
        which = f"{len(more) + 1} scans, such as {name}" if more else name
        say(f"No {format} export of {which}: {reason}")


def _scan_tables(summary: Summary) -> Iterator[Table]:
    scans = summary["scans"]
    rows: list[list[object]]
    if is_triage(summary):
        header = ["scan", "decision", "probability", "finding or reason"]
        rows = [
            [s["id"], s["decision"], number(s["probability"]), _why(s)]
            for s in scans
            if s.get("decision")  # with one split, some were only trained on
        ]
    elif summary["command"] == "compress":
        header = ["scan", "slices", "kept", ""]
        rows = [
            [s["id"], s["n_slices"], _list(s["indices"]) or "interpolated", LUNGS[s["lungs_found"]]]
            for s in scans
        ]
    elif summary["command"] == "embed":
        header, rows = ["scan", "slices"], [[s["id"], s["n_slices"]] for s in scans]
    else:
        return
    if rows:
        more = [f"And {len(rows) - MAX_ROWS} more."] if rows[MAX_ROWS:] else []
        yield Table("", header, rows[:MAX_ROWS], more)


def _why(scan: ScanSummary) -> str:
    """Without the detector, the slices that weighed most."""
    seen = leading(scan.get("findings", []), scan.get("opacity"))
    if "opacity" not in scan and scan["key_slices"]:
        seen = f"slices {_list(scan['key_slices'])}"
    return "; ".join(filter(None, [scan["reason"], seen]))


def _list(indices: list[int] | None) -> str:
    if indices and len(indices) > 8 and indices[-1] - indices[0] == len(indices) - 1:
        return f"{indices[0]} to {indices[-1]}"
    return " ".join(map(str, indices or ()))
