"""What every command shares: groups of options, and errors as messages with an exit code."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import wraps
from typing import Any

import typer

from ctsel.errors import CtselError, UsageError

DISK_REMEDY = ". Check the path, its permissions and the disk's free space."


@dataclass(frozen=True)
class Group:
    build: Callable[..., Any]


def group(build: Callable[..., Any]) -> Any:
    """As a default: the parameters of `build` become options, and its result the value."""
    return Group(build)


def command(function: Callable[..., None]) -> Callable[..., None]:
    @wraps(function)
    def run(**values: Any) -> None:
        from ctsel.running.progress import say

        try:
            with ExitStack() as resources:
                _call(function, values, resources)
        except KeyboardInterrupt:
            say("Interrupted. Finished work is kept; the same command does what is left.")
            raise typer.Exit(130) from None
        except BrokenPipeError:
            raise
        except (CtselError, OSError) as error:
            say(f"Error: {error}{DISK_REMEDY if isinstance(error, OSError) else ''}")
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None

    options = _options(function)
    run.__signature__ = inspect.Signature(list(options.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: option.annotation for name, option in options.items()}
    return run


def _options(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    options: dict[str, inspect.Parameter] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if isinstance(parameter.default, Group):
            options |= _options(parameter.default.build)
        else:
            options[name] = parameter.replace(kind=parameter.KEYWORD_ONLY)
    return options


def _call(function: Callable[..., Any], values: dict[str, Any], resources: ExitStack) -> Any:
    result = function(
        **{
            name: _call(p.default.build, values, resources)
            if isinstance(p.default, Group)
            else values[name]
            for name, p in inspect.signature(function).parameters.items()
        }
    )
    if hasattr(result, "close"):
        resources.callback(result.close)
    return result
