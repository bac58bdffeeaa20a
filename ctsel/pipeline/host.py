"""Calls that belong in the process that holds the networks.

A local worker hands them to its parent, so that torch and each model load once a run and a GPU has
one context. Anywhere else, as in the Python API or on a cluster, they are ordinary calls.
"""

import threading
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from ctsel.cores import share

forward: Callable[..., Any] | None = None
"""Set in a local worker: sends a call to the parent."""

loading = threading.RLock()
"""Held while importing and building networks, which several threads may ask for at once."""


def on_host(function: str, *arguments: Any) -> Any:
    """Call "module:function". It goes by name so that workers never import torch."""
    if forward is not None:
        return forward(function, *arguments)
    with loading:
        target = resolve_name(function)
    if threads := share.get():
        resolve_name("torch:set_num_threads")(threads)
    return target(*arguments)
