"""The schema or the type that a grammar was made from, kept so that it can be described or written as data."""

from __future__ import annotations

import json
import marshal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.json_text import json_text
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
        texts: tuple[Any, Any] = None, None
        with suppress(ValueError, TypeError, RecursionError):  # An annotation may hold anything.
            texts = _as_texts(schema, documents)
        return Subject(lambda: texts)

    def read(self) -> tuple[Any, dict[str, Any]]:
        """The schema, and the documents that it may refer to."""
        schema, documents = self._read()
        return True if schema is None else _parsed(schema), {uri: _parsed(x) for uri, x in (documents or {}).items()}

    def texts(self) -> tuple[str, dict[str, str]]:
        """The same as JSON texts, which keep every digit."""
        schema, documents = self._read()
        if schema is None:
            raise GrammarError("the schema cannot be written as JSON: it contains itself, or is too large or too deep")
        return _as_texts(schema, documents)

    def __reduce__(self) -> tuple[Any, ...]:
        return Subject.of_schema, tuple(self._read())  # A type may not pickle.


def _as_texts(schema: Any, documents: Any) -> tuple[str, dict[str, str]]:
    return _as_text(schema), {uri: _as_text(each) for uri, each in (documents or {}).items()}


def _as_text(schema: Any) -> str:
    return str.__str__(schema) if isinstance(schema, str) else json_text(schema)


def _parsed(schema: Any) -> Any:
    return json.loads(schema.removeprefix(BYTE_ORDER_MARK)) if isinstance(schema, str) else schema
