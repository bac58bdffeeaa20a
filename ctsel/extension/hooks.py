"""The hooks of the entry-point group "ctsel".

Each is given `register(name, target, **traits)`. The target is a callable, or
"package.module:name" to be imported on first use.
"""

from collections.abc import Callable

import pluggy

hookspec = pluggy.HookspecMarker("ctsel")
hookimpl = pluggy.HookimplMarker("ctsel")

Register = Callable[..., None]


@hookspec
def ctsel_register_compressors(register: Register) -> None:
    """Register functions `(scan, m, context, *, options) -> Selection | Resampled`."""


@hookspec
def ctsel_register_encoders(register: Register) -> None:
    """Register functions `(variant, weights) -> Encoder`."""


@hookspec
def ctsel_register_classifiers(register: Register) -> None:
    """Register functions `(n_classes, width) -> nn.Module`."""
