"""The schema or the type that a grammar was made from, kept so that a prompt can describe it."""

from __future__ import annotations

import json
import marshal
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

from cfgdecode.frontends.sources import BYTE_ORDER_MARK


class Subject:
    """Most grammars are never described, so nothing is worked out before `read`."""

    __slots__ = ("_read",)

    def __init__(self, read: Callable[[], tuple[Any, Any]]) -> None:
        self._read = read

    @staticmethod
    def of_schema(schema: Any, documents: Any) -> Subject:
        """It takes a copy, since the caller may go on to change the schema."""
        try:
            return Subject(partial(marshal.loads, marshal.dumps((schema, documents))))
        except ValueError:  # It takes only plain types, but is ten times as quick as JSON.
            pass
        text = "[true, null]"
        with suppress(ValueError, TypeError, RecursionError):  # An annotation may hold anything.
            text = json.dumps([schema, documents], default=_as_plain)
        return Subject(partial(json.loads, text))

    def read(self) -> tuple[Any, dict[str, Any]]:
        """The schema, and the documents that it may refer to."""
        schema, documents = self._read()
        return _parsed(schema), {uri: _parsed(each) for uri, each in (documents or {}).items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Subject.of_schema, tuple(self._read())  # A type may not pickle.


def _as_plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral() and abs(value) < 1e20 else float(value)
    return dict(value) if isinstance(value, Mapping) else str(value)


def _parsed(schema: Any) -> Any:
    return json.loads(schema.removeprefix(BYTE_ORDER_MARK)) if isinstance(schema, str) else schema
