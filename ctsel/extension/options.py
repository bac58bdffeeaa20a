"""A compressor's keyword-only parameters, as `-O key=value` options."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import Parameter
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from ctsel.errors import UsageError

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def resolve_options(
    method: str,
    function: Callable[..., Any],
    parameters: Mapping[str, Parameter],
    given: Mapping[str, Any],
) -> dict[str, Any]:
    if unknown := sorted(given.keys() - parameters.keys()):
        known = f"Its options: {', '.join(parameters)}." if parameters else "It takes none."
        raise UsageError(f"{method} has no option {unknown[0]!r}. {known}")
    options = {}
    for name, parameter in parameters.items():
        value = given.get(name, parameter.default)
        if value is Parameter.empty:
            raise UsageError(f"{method} needs a value for {name}. Add -O {name}=VALUE.")
        if name in given and isinstance(value, str):
            value = _parse(f"{method}'s option {name}", value, _type_of(parameter, function))
        options[name] = value
    return options


def _type_of(parameter: Parameter, function: Callable[..., Any]) -> Any:
    if parameter.annotation is Parameter.empty:
        return type(parameter.default)
    if isinstance(parameter.annotation, str):
        # get_type_hints would fail on other parameters, whose types are often not imported.
        return eval(parameter.annotation, getattr(function, "__globals__", {}))
    return parameter.annotation


def _parse(option: str, text: str, wanted: Any) -> Any:
    if get_origin(wanted) is Literal:
        choices = {str(choice): choice for choice in get_args(wanted)}
        if text not in choices:
            raise UsageError(f"{option} is one of {', '.join(choices)}, not {text!r}.")
        return choices[text]
    if NoneType in get_args(wanted):
        return None if text.lower() == "none" else _parse(option, text, get_args(wanted)[0])
    if wanted not in (bool, int, float):
        return text
    with suppress(KeyError, ValueError):
        value = BOOLEANS[text.lower()] if wanted is bool else wanted(text)
        if math.isfinite(value):
            return value
    raise UsageError(f"{option} takes a value of type {wanted.__name__}, not {text!r}.")
