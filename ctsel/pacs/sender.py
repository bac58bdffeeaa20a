"""A storage SCU that empties the outbox, and tries again for as long as it takes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from threading import Event, Thread
from typing import Any

from ctsel.pacs.nodes import Peer, Say, application_entity, tune
from ctsel.pacs.outbox import Outbox
from ctsel.scans.problem import cause

FIRST_WAIT_S = 1
LONGEST_WAIT_S = 30  # for a PACS that cannot be reached
LONGEST_REFUSAL_S = 3600  # for an object that it has refused
STOP_WAIT_S = 2
DEFAULT_SYNTAX = "1.2.840.10008.1.2"  # which every PACS takes
HUNG_UP = "it hung up"
DUPLICATE = 0x0111  # how some say that they have the object already


class Unreachable(Exception):
    """What holds for every object alike."""


class Sender:
    def __init__(
        self,
        title: str,
        peer: Peer,
        outbox: Outbox,
        files_of: Callable[[Path], list[Path]],
        say: Say,
    ) -> None:
        self.entity = application_entity(title)
        self.peer, self.outbox, self.files_of, self.say = peer, outbox, files_of, say
        self._refused: dict[Path, tuple[float, float]] = {}
        """When each is due again, and how long it had to wait."""
        self._stopping = Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        (thread := Thread(target=self._serve, daemon=True)).start()
        try:
            yield
        finally:
            self._stopping.set()
            self.outbox.has_news.set()
            thread.join(STOP_WAIT_S)  # an object that is cut off is sent again after a restart

    def _serve(self) -> None:
        wait_s = 0
        while not self._stopping.wait(wait_s):
            self.outbox.has_news.clear()
            try:
                for folder in self.outbox.results():
                    with suppress(FileNotFoundError):  # withdrawn meanwhile
                        self._send_result(folder)
            except Exception as error:
                if not wait_s:
                    why = f"{_why(error)}. The results are kept, and tried again"
                    self._tell(f"Cannot send to {self.peer}: {why}.")
                wait_s = min(max(2 * wait_s, FIRST_WAIT_S), LONGEST_WAIT_S)
                continue
            if wait_s:
                self._tell(f"{self.peer} can be reached again.")
            self._refused = {file: when for file, when in self._refused.items() if file.exists()}
            waits_s = [due_s - time.monotonic() for due_s, _ in self._refused.values()]
            self.outbox.has_news.wait(min(waits_s, default=None))
            wait_s = 0

    def _tell(self, message: str) -> None:
        with suppress(OSError):  # a log on a full disk must not end this thread
            self.say(message)

    def _send_result(self, folder: Path) -> None:
        from pynetdicom import build_context, evt

        if not (objects := self._due(folder)):
            return
        contexts = [
            build_context(one.SOPClassUID, syntax)
            for one in objects.values()
            for syntax in (one.file_meta.TransferSyntaxUID, DEFAULT_SYNTAX)
        ]
        host, port, title = self.peer.host, self.peer.port, self.peer.title
        handlers: Any = [(evt.EVT_CONN_OPEN, tune)]
        association = self.entity.associate(host, port, contexts, title, evt_handlers=handlers)
        if association.is_rejected:
            raise Unreachable("it rejects the association; check both AE titles")
        if not (association.is_established or association.rejected_contexts):
            raise Unreachable("it does not answer")
        try:
            for file, dataset in objects.items():
                with self.outbox.sending(file):
                    if why := _store(association, dataset):
                        self._refuse(file, why)
                    else:
                        self.outbox.mark_sent(file)
                if why == HUNG_UP:
                    association.abort()
                    self.outbox.has_news.set()  # the others get an association of their own
                    break
        finally:
            association.release()

    def _due(self, folder: Path) -> dict[Path, Any]:
        from pydicom import dcmread

        objects = {}
        for file in [] if self._stopping.is_set() else self.files_of(folder):
            if self._refused.get(file, (0, 0))[0] <= time.monotonic():
                content = BytesIO(file.read_bytes())
                try:
                    objects[file] = dcmread(content)
                except Exception:
                    self._refuse(file, "the file is damaged")
        return objects

    def _refuse(self, file: Path, why: str) -> None:
        """It waits on its own, ever longer, so that it holds up nothing else."""
        _, waited_s = self._refused.get(file, (0, 0))
        wait_s = min(max(2 * waited_s, FIRST_WAIT_S), LONGEST_REFUSAL_S)
        self._refused[file] = time.monotonic() + wait_s, wait_s
        if not waited_s:
            self._tell(f"{self.peer} did not take {file}: {why}. It is kept, and tried again.")


def _store(association: Any, dataset: Any) -> str | None:
    """Why the PACS does not have it now."""
    from pynetdicom.status import code_to_category

    try:
        status = association.send_c_store(dataset).get("Status")
    except (ValueError, RuntimeError):  # there is no presentation context for it
        return f"it takes no {dataset.SOPClassUID.name}"
    if status is None:
        return HUNG_UP
    is_stored = code_to_category(status) in ("Success", "Warning") or status == DUPLICATE
    return None if is_stored else f"it answered with status 0x{status:04X}"


def _why(error: Exception) -> str:
    """An unforeseen error's own words may quote a patient's tags."""
    return cause(error) if isinstance(error, Unreachable | OSError) else type(error).__name__
