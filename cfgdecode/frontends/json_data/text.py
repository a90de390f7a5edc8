"""Writing a schema, or other data that users hand in, as JSON text that keeps every digit."""

import json
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.limits import call_limits, past_limit


def json_text(value: Any) -> str:
    """`value` as JSON. Anything that JSON cannot hold is written as its `str`, since it can only be an annotation."""
    size = json_size(value)
    if size is None:
        raise GrammarError("a schema that contains itself cannot be written as JSON; use $ref")
    if size > call_limits().source_size:
        raise past_limit("source_size", "the schema, written as JSON,")
    return _written(value)


def json_size(value: Any) -> int | None:
    """A lower bound on the length of the value's JSON text, or None if it contains itself."""
    return expanded_size(value, _size_and_parts)


def expanded_size(root: Any, size_and_parts: Callable[[Any], tuple[int, Iterable[Any]]]) -> int | None:
    """The size of a value with each shared part written out wherever it is used, or None if it contains itself.

    It takes time in proportion to the value as it is held in memory, which can be exponentially smaller.
    """
    sizes: dict[int, int | None] = {}  # By address. None while its parts are being measured.
    waiting = [(root, False)]
    while waiting:
        value, has_sizes = waiting.pop()
        own, parts = size_and_parts(value)
        if has_sizes:
            sizes[id(value)] = own + sum(sizes[id(part)] or 0 for part in parts)
        elif id(value) not in sizes:
            sizes[id(value)] = None
            waiting += [(value, True), *((part, False) for part in parts)]
        elif sizes[id(value)] is None:
            return None
    return sizes[id(root)]


def _size_and_parts(value: Any) -> tuple[int, Iterable[Any]]:
    if isinstance(value, Mapping):
        return 1, [*value, *value.values()]
    return (1, value) if isinstance(value, list | tuple) else (1 + len(value) if isinstance(value, str) else 1, ())


def _written(value: Any) -> str:
    """Written by hand, since `json.dumps` has no way to write a Decimal as a number."""
    if isinstance(value, Mapping):
        return "{" + ",".join([f"{_written(_key(key))}:{_written(each)}" for key, each in value.items()]) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_written, value)) + "]"
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=str)


def _key(key: Any) -> str:
    return key if isinstance(key, str) else str(key)
