"""Who is who on the network, checked before any socket is opened."""

import logging
import re
import socket
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import TYPE_CHECKING

from ctsel.errors import UsageError

if TYPE_CHECKING:
    from pynetdicom import AE
    from pynetdicom.events import Event

TITLE = re.compile(r"[ -\[\]-~]{1,16}")  # PS3.5, 6.2: ASCII without the backslash
PEER = re.compile(r"(.+)@\[?([^@\s\[\]]+)\]?:(\d{1,5})")
TIMEOUT_S = 60
CONNECT_TIMEOUT_S = 10

Say = Callable[[str], None]


def checked_title(title: str, option: str) -> str:
    if not TITLE.fullmatch(title := title.strip()):
        raise UsageError(
            f"{option} {title!r} is no AE title. Give 1 to 16 ASCII characters, without \\."
        )
    return title


@dataclass(frozen=True)
class Peer:
    title: str
    host: str
    port: int

    @classmethod
    def of(cls, text: str) -> "Peer":
        if not (match := PEER.fullmatch(text.strip())) or not 0 < int(match[3]) < 2**16:
            raise UsageError(
                f"--send takes AE_TITLE@HOST:PORT, such as PACS@127.0.0.1:4242, not {text!r}."
            )
        return cls(checked_title(match[1], "--send"), match[2], int(match[3]))

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"


@dataclass(frozen=True)
class Door:
    """Where ctsel listens, and for whom."""

    address: str
    port: int
    allowed: Sequence[str]
    """Callers' AE titles; empty for any."""

    @classmethod
    def of(cls, bind: str, port: int, allowed: Sequence[str]) -> "Door":
        try:
            address = ip_address("127.0.0.1" if bind == "localhost" else bind)
        except ValueError:
            raise UsageError(
                f"--bind takes an IP address of this computer, not {bind!r}."
            ) from None
        if not (address.is_loopback or allowed):
            raise UsageError(
                f"--bind {bind} lets other computers send. Name each sender with --allow AE_TITLE."
            )
        return cls(str(address), port, [checked_title(title, "--allow") for title in allowed])


def application_entity(title: str) -> "AE":
    try:
        from pynetdicom import AE, _config
    except ImportError as error:
        raise UsageError(
            '--listen and --send need pynetdicom: pip install ".[pacs]" in ctsel\'s folder.'
        ) from error
    # Their messages quote what they were sent, which may be a patient's name.
    _config.LOG_HANDLER_LEVEL = "none"
    for library in ("pynetdicom", "pydicom"):
        logging.getLogger(library).propagate = False
        warnings.filterwarnings("ignore", module=library)
    entity = AE(checked_title(title, "--ae-title"))
    entity.acse_timeout = entity.dimse_timeout = entity.network_timeout = TIMEOUT_S
    entity.connection_timeout = CONNECT_TIMEOUT_S
    return entity


def tune(event: "Event") -> socket.socket:
    """Left alone, a connection waits for ever within a message, and 40 ms after each."""
    connection: socket.socket = event.assoc.dul.socket.socket  # type: ignore[union-attr,assignment]
    connection.settimeout(TIMEOUT_S)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection
