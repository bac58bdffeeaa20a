"""A storage SCU that empties the outbox, and tries again for as long as it takes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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
        wait_s = 0.0
        while not self._stopping.wait(wait_s):
            self.outbox.has_news.clear()
            try:
                for folder in self.outbox.results():
                    self._send_result(folder)
            except FileNotFoundError:  # withdrawn meanwhile
                wait_s = wait_s or FIRST_WAIT_S / 2
            except Exception as error:
                if wait_s < FIRST_WAIT_S:
                    with suppress(OSError):
                        self.say(
                            f"Cannot send to {self.peer}: {_why(error)}. "
                            "The results are kept, and tried again."
                        )
                wait_s = min(max(2 * wait_s, FIRST_WAIT_S), LONGEST_WAIT_S)
            else:
                wait_s, now = 0, time.monotonic()
                self._refused = {f: when for f, when in self._refused.items() if f.exists()}
                soonest = min((due - now for due, _ in self._refused.values()), default=None)
                self.outbox.has_news.wait(soonest)

    def _send_result(self, folder: Path) -> None:
        from pydicom import dcmread
        from pydicom.uid import ImplicitVRLittleEndian
        from pynetdicom import build_context, evt

        now = time.monotonic()
        due = [file for file in self.files_of(folder) if self._refused.get(file, (0, 0))[0] <= now]
        objects, contexts = {}, []
        for file in [] if self._stopping.is_set() else due:
            try:
                objects[file] = one = dcmread(file)
                syntaxes = [one.file_meta.TransferSyntaxUID, ImplicitVRLittleEndian]
                contexts += [build_context(one.SOPClassUID, syntax) for syntax in syntaxes]
            except FileNotFoundError:
                raise
            except Exception:
                objects.pop(file, None)
                self._refuse(file, "it cannot be read")
        if not objects:
            return
        host, port, title = self.peer.host, self.peer.port, self.peer.title
        handlers: Any = [(evt.EVT_CONN_OPEN, tune)]
        association = self.entity.associate(host, port, contexts, title, evt_handlers=handlers)
        if association.is_rejected:
            raise Unreachable("it rejects the association; check both AE titles")
        if not (association.is_established or association.rejected_contexts):
            raise Unreachable("it does not answer")
        try:
            accepted = {context.abstract_syntax for context in association.accepted_contexts}
            for file, dataset in objects.items():
                if dataset.SOPClassUID not in accepted:
                    self._refuse(file, f"it takes no {dataset.SOPClassUID.name}")
                elif association.is_established:
                    self._note(file, association.send_c_store(dataset).get("Status"))
                else:  # it hung up over the one before
                    self.outbox.has_news.set()
        finally:
            association.release()

    def _note(self, file: Path, status: int | None) -> None:
        from pynetdicom.status import code_to_category

        if status is None:
            self._refuse(file, "it hung up")
        elif code_to_category(status) in ("Success", "Warning") or status == DUPLICATE:
            self.outbox.mark_sent(file)
        else:
            self._refuse(file, f"it answered with status 0x{status:04X}")

    def _refuse(self, file: Path, why: str) -> None:
        """It waits on its own, ever longer, so that it holds up nothing else."""
        _, waited_s = self._refused.get(file, (0, 0))
        wait_s = min(max(2 * waited_s, FIRST_WAIT_S), LONGEST_REFUSAL_S)
        self._refused[file] = time.monotonic() + wait_s, wait_s
        if not waited_s:
            self.say(f"{self.peer} did not take {file}: {why}. It is kept, and tried again.")


def _why(error: Exception) -> str:
    """An unforeseen error's own words may quote a patient's tags."""
    return cause(error) if isinstance(error, Unreachable | OSError) else type(error).__name__
