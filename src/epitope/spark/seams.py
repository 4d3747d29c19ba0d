"""Running a command of the Python API with some of its parts exchanged, so that its steps are written once."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

Command = TypeVar("Command", bound=Callable[..., Any])


def with_parts(command: Command, **parts: object) -> Command:
    """A copy of a function that finds `parts` under their names. Its module is left as it is."""
    assert parts.keys() <= set(command.__code__.co_names), f"{command.__name__} does not use all of {list(parts)}"
    copy = FunctionType(command.__code__, command.__globals__ | parts, argdefs=command.__defaults__)
    copy.__kwdefaults__ = command.__kwdefaults__
    return cast(Command, copy)
