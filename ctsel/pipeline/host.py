"""Calls that belong in the process that holds the networks.

A local worker hands them to its parent, so that torch and each model load once a run and a GPU has
one context. Anywhere else, as in the Python API or on a cluster, they are ordinary calls.
"""

import threading
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from ctsel.cores import share

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

forward: Callable[[Callable[[], Any]], Any] | None = None
"""Set in a local worker: sends a call to the parent."""

loading = threading.RLock()
"""Held while importing and building networks, which several threads may ask for at once."""


def on_host(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Workers import the function's module, so it must import torch on use only."""

    @wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        if forward is not None:
            return forward(partial(call, *arguments, **named))
        with loading:
            import torch
        if threads := share.get():
            torch.set_num_threads(threads)
        return function(*arguments, **named)

    return call
