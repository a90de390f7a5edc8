"""One entry of a batch's input, whatever the format of the file."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

PROMPT_FIELD = "prompt"
LONGEST_RECORD = 2**26  # In characters. It bounds the memory that a file without line ends can take.


class Record(NamedTuple):
    line: int  # The line on which the record begins, from 1.
    fields: dict[str, Any]
    # The fields as a JSON object on one line. A JSON input keeps its own text, so that no number is rounded.
    text: str
    fault: str | None = None  # Why the line could not be read.


def record_of(line: int, fields: dict[str, Any]) -> Record:
    return Record(line, fields, json.dumps(fields, ensure_ascii=False))


def matching_name(name: str, names: Collection[str]) -> str | None:
    """`name` if it is among `names`, or else the only one that differs from it in letter case alone."""
    if name in names:
        return name
    alike = [each for each in names if each.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def malformed(line: int, source: str, fault: str) -> Record:
    """A record for a line that cannot be read. It has no fields, so the output keeps its source."""
    return Record(line, {}, json.dumps({"input": source}, ensure_ascii=False), fault)
