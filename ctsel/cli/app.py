"""The tree of commands."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from ctsel.cli import (
    benchmark,
    cache,
    compress,
    demo,
    embed,
    evaluate,
    fetch,
    plugins,
    report,
    runs,
    scans,
    train,
    triage,
    watch,
)
from ctsel.cli.command import command


def _group(help: str, *functions: Callable[..., None], **settings: Any) -> typer.Typer:
    # Plain help: importing Rich would double the time that it takes.
    group = typer.Typer(
        help=help,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        **settings,
    )
    for function in functions:
        group.command(function.__name__.rstrip("_"))(command(function))
    return group


app = _group(
    "Reduce chest CT scans to the slices that matter, screen on those, and refer the unsure cases. "
    "Research software, not a medical device.",
    *(
        demo.demo,
        scans.scans,
        embed.embed,
        compress.compress,
        train.train,
        evaluate.eval_,
        triage.triage,
        watch.watch,
    ),
    *(report.report, plugins.plugins, fetch.fetch),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(
    _group("Compare methods.", benchmark.lesions, benchmark.accuracy, benchmark.speed),
    name="benchmark",
)
app.add_typer(
    _group(
        "Look into the record of runs.", runs.list_, runs.show, runs.compare, runs.sql, runs.export
    ),
    name="runs",
)
app.add_typer(_group("Inspect or prune the cache.", cache.info, cache.prune), name="cache")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ctsel {version('ctsel')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass
