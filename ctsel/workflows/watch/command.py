"""Setting a watcher up: its inbox, its run and its place on the network."""

import os
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ctsel.cores import cores
from ctsel.errors import UsageError
from ctsel.exports.folder import dicom_files
from ctsel.files import sync, unused
from ctsel.pacs.filing import PRIVATE, Filing
from ctsel.pacs.nodes import Door, Peer, application_entity
from ctsel.pacs.outbox import Outbox
from ctsel.pacs.receiver import receiving
from ctsel.pacs.sender import Sender
from ctsel.pipeline.cache import Cache
from ctsel.running.cohort import Cohort
from ctsel.running.jobs import screen_scan
from ctsel.running.predicting import running_model
from ctsel.running.progress import say
from ctsel.running.session import Session
from ctsel.running.task import Job, Task, work
from ctsel.scans.options import ReadOptions
from ctsel.screening import built_in
from ctsel.screening.model import Model, card_at
from ctsel.store.rows import ENDLESS
from ctsel.store.runs import Run
from ctsel.synthetic.phantom import phantom
from ctsel.workflows.watch.inbox import Inbox
from ctsel.workflows.watch.ledger import Ledger
from ctsel.workflows.watch.returning import Returning
from ctsel.workflows.watch.stopping import deferred_interrupt
from ctsel.workflows.watch.watcher import Watcher
from ctsel.workflows.watch.worklist import Worklist

OWN, RECEIVED = ".ctsel-watch", "received"


@dataclass(frozen=True)
class Request:
    inbox: Path
    quiet_s: float
    model: Path | None = None
    weights: Path | None = None
    read: ReadOptions = ReadOptions()  # noqa: RUF009
    series: str | None = None
    out: Path | None = None
    title: str = "CTSEL"
    door: Door | None = None
    pacs: Peer | None = None


def watch(session: Session, request: Request) -> Run:
    """Until Ctrl-C or SIGTERM."""
    if request.door or request.pacs:
        application_entity(request.title)  # refuse before anything is made
    folder = request.model and request.model.absolute()
    model = Model.of(folder, card := card_at(folder), weights=request.weights)
    root = _inbox(request)
    (own := root / OWN).mkdir(PRIVATE, exist_ok=True)
    cohort, band = Cohort([str(root)], (), request.read, request.series), model.judge.band
    with ExitStack() as stack:
        ledger = stack.enter_context(closing(Ledger(own / "ledger", root, root / RECEIVED)))
        options = cohort.options() | {"band": band.stored()}
        run = stack.enter_context(running_model(session, ENDLESS, folder, card, model, options))
        stack.enter_context(suppress(KeyboardInterrupt))  # while it starts, or a second signal
        run.note(classes=card["judge"]["classes"])
        note = None if folder else built_in.SCOPE
        path = _worklist(run, request.out)
        ledger.serve(f"{run.name} {run.row['started_at']}")
        worklist = Worklist(run, path, band, model.judge.caution, note, ledger)
        worklist.load()
        worklist.publish()
        db = session.db.absolute()
        inbox = Inbox(ledger, request.quiet_s, [db, Path(f"{db}-journal"), session.cache.folder])
        job, returning = partial(screen_scan, model), None
        _warm_up(session, job)
        stopping = stack.enter_context(deferred_interrupt())
        if request.pacs:
            returning = Returning(session, run, ledger, outbox := Outbox(own), note)
            sender = Sender(request.title, request.pacs, outbox, dicom_files, say)
            stack.enter_context(sender.running())
        if door := request.door:
            store = partial(_receive, Filing(ledger.received, own), inbox)
            port = stack.enter_context(receiving(request.title, door, store, say))
            say(f"Listening as {request.title} on {door.address}, port {port}, unencrypted.")
        say(f"Watching {root} in run {run.id}. The worklist is {path}. Ctrl-C stops.")
        Watcher(session, run, cohort, job, inbox, worklist, returning).serve(stopping)
    return run


def _inbox(request: Request) -> Path:
    root = request.inbox.resolve()  # one inbox is one run, however it is spelt
    if request.door and not root.exists():
        root.mkdir(PRIVATE, parents=True)
        sync(root.parent)
    if not root.is_dir():
        raise UsageError(f"{request.inbox} is no folder. Make the inbox, or check the path.")
    return root


def _worklist(run: Run, out: Path | None) -> Path:
    earlier = run.details.get("worklist")
    path = Path(os.path.abspath(out or earlier or unused(Path(f"worklist-{run.id}.csv"))))  # noqa: PTH100
    if str(path) != earlier and path.exists():
        raise UsageError(f"{path} exists, and may hold a reader's answers. Choose another --out.")
    run.note(worklist=str(path))
    return path


def _receive(filing: Filing, inbox: Inbox, content: bytes) -> None:
    inbox.announced.append((filing.store(content), time.monotonic()))


def _warm_up(session: Session, job: Job) -> None:
    """So that the first scan does not wait for the model, and a broken one shows at once."""
    task = Task(phantom(0, size=64, lesions="nodule").scan, job, Cache(), session.device)
    list(session.workers.map(work, [task] * (session.worker_count or cores())))
