import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ctsel.cli import options
from ctsel.cli.command import group
from ctsel.errors import UsageError
from ctsel.running.progress import say
from ctsel.running.session import Session
from ctsel.scans.options import ReadOptions

if TYPE_CHECKING:
    from ctsel.pacs.nodes import Door

LOOPBACK = "127.0.0.1"


def door(
    listen: Annotated[
        int | None,
        Option(
            metavar="PORT", min=0, max=65535, help="Also receive by DICOM C-STORE on this port."
        ),
    ] = None,
    bind: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen; any but loopback needs --allow.")
    ] = LOOPBACK,
    allow: Annotated[
        list[str] | None,
        Option(metavar="AE_TITLE", help="Receive only from this sender; repeat for more."),
    ] = None,
) -> "Door | None":
    from ctsel.pacs.nodes import Door

    if listen is None and (allow or bind != LOOPBACK):
        raise UsageError("--bind and --allow are for receiving. Give the port with --listen.")
    return None if listen is None else Door.of(bind, listen, allow or ())


def watch(
    inbox: Annotated[Path, Argument(metavar="INBOX", help="The folder in which scans arrive.")],
    model: options.ModelFolder = None,
    weights: options.Weights = None,
    quiet_for: Annotated[
        float,
        Option(metavar="SECONDS", min=0, help="Screen a series once no file has come for so long."),
    ] = 30,
    out: Annotated[
        Path | None, Option(help="The worklist to keep; by default worklist-RUN.csv.")
    ] = None,
    series: Annotated[
        str | None, Option(help="Only series with this number or part of a description.")
    ] = None,
    listening: "Door | None" = group(door),
    ae_title: Annotated[str, Option(help="ctsel's own AE title.")] = "CTSEL",
    send: Annotated[
        str | None,
        Option(metavar="AE_TITLE@HOST:PORT", help="Send each series' DICOM exports to this PACS."),
    ] = None,
    read: ReadOptions = group(options.reading),
    session: Session = group(options.session),
) -> None:
    """Screen scans as they arrive, keep a worklist current, and answer a PACS."""
    from ctsel.pacs.nodes import Peer
    from ctsel.workflows.watch.command import Request, watch

    if not math.isfinite(quiet_for):
        raise UsageError(f"--quiet-for takes a number of seconds, not {quiet_for}.")
    pacs = None if send is None else Peer.of(send)
    request = Request(
        inbox, quiet_for, model, weights, read, series, out, ae_title, listening, pacs
    )
    run = watch(session, request)
    say(f"Stopped. The same command goes on with run {run.id}.")
