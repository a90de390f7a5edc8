"""The value of a JSON text that is still being written."""

from __future__ import annotations

import re
from typing import Any

_LITERALS = {"t": "true", "f": "false", "n": "null"}
_WHOLE_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_OPEN_SCALAR = re.compile(r"(?<![0-9.])[a-z]+\Z|(?<=[0-9])(?:\.|[eE][-+]?)\Z")


def partial_value(text: str) -> Any:
    """The value of a prefix of valid JSON. An unfinished string or number is kept, and a key without a value is not.

    The result is None before there is any value, and for a text that is nested deeper than Pydantic reads.
    """
    from pydantic_core import from_json

    # Pydantic's reader would leave out a word or a number that is cut short, so that `1` would vanish at `1.`.
    if (scalar := _OPEN_SCALAR.search(text, max(len(text) - 5, 0))) and '"' not in _WHOLE_STRING.sub("", text):
        text = text[: scalar.start()] + _LITERALS.get(scalar[0][0], "")
    try:
        # The bracket is needed because Pydantic reads a top-level scalar only when it is whole.
        values = from_json(f"[{text}", allow_partial="trailing-strings")
    except ValueError:
        return None
    return values[0] if values else None
