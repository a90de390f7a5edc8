"""Checks on arguments that several public objects share."""

import operator
import sys
from typing import Any

from cfgdecode.errors import ArgumentError, ArgumentTypeError


def whole_number(value: Any, name: str) -> int:
    """`value` as an int from 0 up. NumPy and torch integers pass; a bool or a float does not."""
    try:
        if isinstance(value, bool):
            raise TypeError
        # The clamp is for messages, since Python refuses to print a huge integer.
        number = max(-sys.maxsize, min(operator.index(value), sys.maxsize))
    except TypeError:
        raise ArgumentTypeError(f"{name} must be an integer; got {type(value).__name__}") from None
    if number < 0:
        raise ArgumentError(f"{name} cannot be negative; got {number}")
    return number


def at_least_one(value: Any, name: str) -> int:
    number = whole_number(value, name)
    if not number:
        raise ArgumentError(f"{name} must be at least 1")
    return number


def checked_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool):
        raise ArgumentTypeError(f"{name} must be True or False; got {type(value).__name__}")
    return value


def one_or_many(ids: Any) -> list[Any]:
    try:
        return list(ids)
    except TypeError:
        return [ids]
