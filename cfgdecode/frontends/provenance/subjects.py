"""The schema, type or parts that a grammar was made from, kept so that it can be described or written as data."""

from __future__ import annotations

import json
import marshal
import pickle
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.json_data.text import json_text
from cfgdecode.frontends.source_text.sources import BYTE_ORDER_MARK

_MOST_LITERALS = 100  # A longer list of literals is not described to a model, and would make each further `|` slower.


class Subject:
    """The schema that a grammar was made from. Most grammars are never described, so nothing is done before `read`."""

    __slots__ = ("_read",)

    def __init__(self, read: Callable[[], tuple[Any, Any]]) -> None:
        self._read = read

    @staticmethod
    def of_schema(schema: Any, documents: Any) -> Subject:
        """Keeps a copy of the schema, since the caller may go on to change it."""
        try:
            return Subject(partial(marshal.loads, marshal.dumps((schema, documents))))
        except ValueError:  # `marshal` takes only plain types, but is ten times as quick as JSON.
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
        """The schema and its documents as JSON texts, which keep every digit."""
        schema, documents = self._read()
        if schema is None:
            raise GrammarError("the schema cannot be written as JSON: it contains itself, or is too large or too deep")
        return _as_texts(schema, documents)

    def __reduce__(self) -> tuple[Any, ...]:
        return Subject.of_schema, tuple(self._read())  # A type may not pickle.


class Parts:
    """What a composed grammar was put together from, as far as that can be described.

    A part is a Grammar that has a Subject or is of a subclass, such as Tools. `alternatives` has the parts that can be
    the whole text, with a str for a literal and None for any other text. `pieces` has the parts that stand inside a
    text.
    """

    __slots__ = ("alternatives", "pieces")

    def __init__(self, alternatives: Iterable[Any], pieces: Iterable[Any] = ()) -> None:
        self.alternatives, self.pieces = tuple(dict.fromkeys(alternatives)), tuple(dict.fromkeys(pieces))

    @staticmethod
    def of_choice(options: Sequence[Parts]) -> Parts:
        alternatives = [each for option in options for each in option.alternatives]
        if len({each for each in alternatives if isinstance(each, str)}) > _MOST_LITERALS:
            alternatives = [None if isinstance(each, str) else each for each in alternatives]
        return Parts(alternatives, [each for option in options for each in option.pieces])

    @staticmethod
    def inside_a_text(parts: Iterable[Parts]) -> Parts | None:
        pieces = [each for part in parts for each in (*part.alternatives, *part.pieces)]
        pieces = [each for each in pieces if not isinstance(each, str | None)]
        return Parts([None], pieces) if pieces else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out parts that do not pickle, such as a local function as a tool, so that the grammar still does."""
        return Parts, (
            [each if _pickles(each) else None for each in self.alternatives],
            [*filter(_pickles, self.pieces)],
        )


def _pickles(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def _as_texts(schema: Any, documents: Any) -> tuple[str, dict[str, str]]:
    return _as_text(schema), {uri: _as_text(each) for uri, each in (documents or {}).items()}


def _as_text(schema: Any) -> str:
    return str.__str__(schema) if isinstance(schema, str) else json_text(schema)


def _parsed(schema: Any) -> Any:
    return json.loads(schema.removeprefix(BYTE_ORDER_MARK)) if isinstance(schema, str) else schema
