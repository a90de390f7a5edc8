"""One line of the output: the record's own fields as they came, and then those that the command adds."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from cfgdecode.cli.batch.records import Record
from cfgdecode.cli.options import with_options
from cfgdecode.cli.terminal import json_for_terminal
from cfgdecode.errors import CfgdecodeError
from cfgdecode.grammar import Grammar, is_json

if TYPE_CHECKING:
    from cfgdecode.generation.results import Result

OUTPUT_FIELD = "output"
_LINE_BREAK = re.compile(r"[\r\n]\s*")  # In valid JSON, a line break can only be whitespace between values.


class Names(NamedTuple):
    """The names of the fields that the command adds."""

    output: str
    error: str
    shortened: str
    stamp: str

    @classmethod
    def around(cls, output: str) -> Names:
        """The names for an output field.

        Another `output` renames them all, so one run's output can be another's input.
        """
        prefix = "" if output == OUTPUT_FIELD else f"{output}_"
        return cls(output, f"{prefix}error", f"{prefix}shortened", f"{prefix}cfgdecode")


class Line(NamedTuple):
    data: bytes  # With its line end.
    stamp: str
    error: str | None = None
    is_shortened: bool = False


class LineFormat:
    def __init__(self, names: Names, stamp: str, output_type: Any) -> None:
        self.names, self.stamp = names, stamp
        self._ending = _key(names.stamp) + f'"{stamp}"}}\n'.encode()
        self._text_is_json = type(output_type) is Grammar and is_json(output_type)

    def line(self, record: Record, outcome: Result[Any] | Exception) -> Line:
        if isinstance(outcome, Exception):
            error = message_of(outcome)
            added = _member(self.names.error, json.dumps(error, ensure_ascii=False))
            return Line(_beginning(record) + added + self._ending, self.stamp, error)
        try:
            added = _member(self.names.output, self._as_json(outcome))
        except Exception as cause:  # A type's serializers are the user's own code, and may raise anything.
            return self.line(record, CfgdecodeError(f"the value cannot be written as JSON: {cause}"))
        if outcome.shortened:
            added += _member(self.names.shortened, "true")
        data = _beginning(record) + added + self._ending
        return Line(data, self.stamp, is_shortened=outcome.shortened)

    def read(self, data: bytes) -> Line | None:
        """The line in `data`, under any stamp. None if this command did not write it."""
        try:
            fields = json.loads(data)
        except (ValueError, RecursionError):
            return None
        if not isinstance(fields, dict) or not isinstance(stamp := fields.get(self.names.stamp), str):
            return None
        error = str(fields[self.names.error]) if self.names.error in fields else None
        return Line(data.rstrip() + b"\n", stamp, error, self.names.shortened in fields)

    def restamped(self, line: Line) -> Line:
        data = line.data.rpartition(_key(self.names.stamp))[0]
        return line._replace(data=data + self._ending, stamp=self.stamp)

    def is_for(self, record: Record, data: bytes) -> bool:
        """Whether `data` begins like the record's line, as far as it goes."""
        starts = [_beginning(record) + _key(name) for name in (self.names.output, self.names.error)]
        return any(start.startswith(data) or data.startswith(start) for start in starts)

    def _as_json(self, result: Result[Any]) -> str:
        from pydantic_core import to_jsonable_python

        if self._text_is_json:
            return _LINE_BREAK.sub("", result.text.strip())  # Parsing it would round its numbers.
        return json.dumps(to_jsonable_python(result.value, by_alias=True), ensure_ascii=False, allow_nan=False)


def _beginning(record: Record) -> bytes:
    members = record.text[1:-1].strip()
    return _encoded(f"{{{members}, " if members else "{")


def message_of(error: Exception) -> str:
    return with_options(error) if isinstance(error, CfgdecodeError) else f"{type(error).__name__}: {error}"


def _member(name: str, value: str) -> bytes:
    return _key(name) + _encoded(f"{value}, ")


def _key(name: str) -> bytes:
    return _encoded(f"{json.dumps(name, ensure_ascii=False)}: ")


def _encoded(text: str) -> bytes:
    # Python's escape for a lone surrogate is also JSON's.
    return json_for_terminal(text).encode(errors="backslashreplace")
