"""A storage SCP: C-ECHO, and C-STORE of any class of object."""

import errno
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ctsel.errors import CtselError, ScanError
from ctsel.pacs.nodes import Door, Say, application_entity, tune
from ctsel.scans.formats.dicom.codecs import CODECS, SYNTAX
from ctsel.scans.formats.dicom.file import BIG_ENDIAN_UID, DEFLATED_UID
from ctsel.scans.problem import cause

MAX_ASSOCIATIONS = 16
MAX_CONNECTIONS = 2 * MAX_ASSOCIATIONS  # the surplus is told to come back later
MAX_OBJECT_BYTES = 2**30
MAX_STRANGER_BYTES = 2**20  # before the association is accepted
MAX_PDU_BYTES = 2**20
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
VERIFICATION = "1.2.840.10008.1.1"
PLAIN = {SYNTAX.rstrip("."), f"{SYNTAX}1", BIG_ENDIAN_UID, DEFLATED_UID}
LOSSY = {f"{SYNTAX}4.{n}" for n in (50, 51, 53, 55, 81, 91, 203)}
REJECTIONS = {
    2: f"there are {MAX_ASSOCIATIONS} associations already",
    3: "its AE title is not among --allow",
    7: "it called another AE title than --ae-title",
}


@contextmanager
def receiving(title: str, door: Door, store: Callable[[bytes], None], say: Say) -> Iterator[int]:
    """Listen, in other threads, and yield the port. Success is answered once `store` returns."""
    entity = application_entity(title)
    from pynetdicom import _config, evt

    _config.UNRESTRICTED_STORAGE_SERVICE = True  # a refused scout would fail its whole study's job
    entity.add_supported_context(VERIFICATION)
    entity.require_called_aet, entity.require_calling_aet = True, list(door.allowed)
    entity.maximum_associations, entity.maximum_pdu_size = MAX_ASSOCIATIONS, MAX_PDU_BYTES
    handlers: list[Any] = [
        (evt.EVT_CONN_OPEN, _opened, [say]),
        (evt.EVT_CONN_CLOSE, _closed),
        (evt.EVT_REQUESTED, _prefer_lossless),
        (evt.EVT_REJECTED, _rejected, [say]),
        (evt.EVT_C_STORE, _stored, [store, say]),
    ]
    try:
        server: Any = entity.start_server((door.address, door.port), False, evt_handlers=handlers)
    except OSError as error:
        raise CtselError(
            f"Cannot listen on {door.address}, port {door.port}: {cause(error)}. "
            "Choose another --listen or --bind."
        ) from error
    server.process_request = server.finish_request  # so that each is counted before the next
    server.verify_request = lambda *_: len(server.active_associations) < MAX_CONNECTIONS
    server.socket.listen(MAX_CONNECTIONS)
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        for association in server.active_associations:  # an abort would wait for a stalled sender
            association.dul.socket.close()
        entity.shutdown()


class _Meter:
    """Reads for pynetdicom, which would otherwise hold as much as a sender cares to send."""

    def __init__(self, event: Any, say: Say) -> None:
        self.association, self.connection, self.say = event.assoc, tune(event), say
        self.held = 0

    def __call__(self, count: int) -> bytearray:
        self.held += count
        is_known = self.association.requestor.primitive is not None
        limit = MAX_OBJECT_BYTES if is_known else MAX_STRANGER_BYTES
        if self.held > limit:
            self.say(
                f"Hung up on {_caller(self.association)}: over {limit >> 20} MiB in one piece."
            )
            raise OSError(errno.EMSGSIZE, "past the limit")
        data = bytearray()
        while len(data) < count and (more := self._read(count - len(data))):
            data += more
        return data

    def _read(self, count: int) -> bytes:
        if hasattr(socket, "TCP_QUICKACK"):  # senders hold back an object's end until then
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return self.connection.recv(min(count, MAX_PDU_BYTES))


def _opened(event: Any, say: Say) -> None:
    event.assoc.dul.socket.recv = _Meter(event, say)


def _closed(event: Any) -> None:
    """One that never asked for anything, as a monitor's, would keep its place until the timeout."""
    if event.assoc.requestor.primitive is None:
        event.assoc.dul.to_user_queue.put(None)


def _prefer_lossless(event: Any) -> None:
    """The first syntax is accepted. What ctsel cannot decode comes last, and fails by name."""
    for context in event.assoc.requestor.primitive.presentation_context_definition_list:
        context.transfer_syntax = sorted(
            context.transfer_syntax, key=lambda uid: (uid not in {*PLAIN, *CODECS}, uid in LOSSY)
        )


def _rejected(event: Any, say: Say) -> None:
    why = REJECTIONS.get(event.assoc.acceptor.primitive.diagnostic, "its request is not valid")
    say(f"Turned away {_caller(event.assoc)}: {why}.")


def _stored(event: Any, store: Callable[[bytes], None], say: Say) -> int:
    try:
        store(event.encoded_dataset())
    except ScanError as error:
        say(f"Refused an object from {_caller(event.assoc)}: {error}.")
        return CANNOT_UNDERSTAND
    except OSError as error:
        say(f"Refused an object from {_caller(event.assoc)}: {cause(error)}. Check the disk.")
        return OUT_OF_RESOURCES
    finally:
        event.assoc.dul.socket.recv.held -= event.request.DataSet.getbuffer().nbytes
        event.request.DataSet.close()  # or it lives until the garbage is collected
    return SUCCESS


def _caller(association: Any) -> str:
    return f"{association.requestor.ae_title or 'a caller'} at {association.requestor.address}"
