"""Registers the classifier by name, so that torch is imported only when it is used."""

from collections.abc import Callable

import ctsel


@ctsel.hookimpl
def ctsel_register_classifiers(register: Callable[..., None]) -> None:
    register(
        "maxpool", "ctsel_maxpool.network:MaxPool", input="features", epochs=60, learning_rate=3e-3
    )
