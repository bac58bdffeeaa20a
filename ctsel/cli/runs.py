import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from typer import Argument, Option

from ctsel.cli import options
from ctsel.cli.command import group
from ctsel.cli.output import print_json, print_summary, print_tables
from ctsel.errors import UsageError
from ctsel.reports.tables import Table, gain_table
from ctsel.running.session import Session
from ctsel.store.rows import Summary

OneRun = Annotated[int | None, Argument(metavar="[ID]", help="A run; by default the newest.")]
LISTED = """
    select id, command, status, started_at, method, m, range, encoder, classifier,
        (select count(*) from results where run_id = runs.id and status = 'done') as scans,
        (select count(*) from results where run_id = runs.id and status = 'failed') as failed
    from runs where parent_id is null order by id
"""


def list_(session: Session = group(options.history), as_json: options.Json = False) -> None:
    """List the runs, the newest last."""
    _print_rows(*(session.database.ask(LISTED) if session.db.exists() else ([], [])), as_json)


def show(
    run_id: OneRun = None,
    session: Session = group(options.history),
    show: options.Show = group(options.show),
) -> None:
    """Show a run's results, options, versions and timings."""
    from ctsel.store.queries import provenance
    from ctsel.store.summary import summary

    run = session.earlier_run(run_id, lambda _: True, "anything to show")
    facts = provenance(run)
    print_summary(cast(Summary, {**summary(run), **facts}), show)
    if not show.as_json:
        print_tables(
            Table(name.capitalize(), ["name", "value"], [[k, _short(v)] for k, v in values.items()])
            for name, values in facts.items()
        )


def compare(
    run_ids: Annotated[list[int], Argument(metavar="ID...", help="Two runs or more.")],
    session: Session = group(options.history),
    as_json: options.Json = False,
) -> None:
    """Show how runs differ, and whether each did better than the first on the same patients."""
    from ctsel.running.comparing import gains
    from ctsel.store.queries import differences, get_run

    if len(run_ids) < 2:
        raise UsageError("Name two runs or more. `ctsel runs list` shows them.")
    first, *others = runs = [get_run(session.history, run_id) for run_id in run_ids]
    rows, paired = differences(runs), {run.id: g for run in others if (g := gains(run, first))}
    if as_json:
        return print_json({"runs": run_ids, "differences": rows, "paired": paired})
    header = ["", *(f"run {run_id}" for run_id in run_ids)]
    tables = [Table("", header, [[k, *map(_short, v)] for k, v in rows.items()])]
    if paired:
        tables.append(gain_table(f"run {first.id}", ["run"], [([k], g) for k, g in paired.items()]))
    return print_tables(tables)


def sql(
    query: Annotated[str, Argument(help="One read-only SQLite statement.")],
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    session: Session = group(options.history),
    as_json: options.Json = False,
) -> None:
    """Query the run database."""
    from ctsel.exports.spreadsheet import write_rows

    header, rows = session.history.ask(query)
    if as_csv:
        write_rows(sys.stdout, header, rows)
    else:
        _print_rows(header, rows, as_json)


def export(
    run_id: OneRun = None,
    format: Annotated[
        Literal["csv", "json"], Option(help="One CSV file a table, or one JSON object.")
    ] = "json",
    out: Annotated[
        Path | None, Option(help="A new folder for CSV, or a new file for JSON in place of stdout.")
    ] = None,
    session: Session = group(options.history),
) -> None:
    """Export every row of a run and of its cells."""
    from ctsel.exports.spreadsheet import write_csv
    from ctsel.files import replacing, unused
    from ctsel.store.queries import every_row

    if out and out.exists():
        raise UsageError(f"{out} exists already. Choose another --out.")
    run = session.earlier_run(run_id, lambda _: True, "anything to export")
    tables = every_row(run)
    if format == "csv":
        out = out or unused(Path(f"run-{run.id}"))
        for name, rows in tables.items():
            write_csv(out / f"{name}.csv", list(rows[0]), (row.values() for row in rows))
    elif out:
        with replacing(out) as partial:
            partial.write_text(json.dumps(tables, indent=1))
    if out:
        print(f"Exported to {out}")
    else:
        print_json(tables)


def _print_rows(header: list[str], rows: list[tuple[Any, ...]], as_json: bool) -> None:
    if as_json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    elif header:
        print_tables([Table("", header, [list(map(_short, row)) for row in rows])])
    else:
        print("Nothing to show.")


def _short(value: object) -> object:
    return f"{value:.6g}" if isinstance(value, float) else value
