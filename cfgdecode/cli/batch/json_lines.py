"""Reads JSON Lines. A line is an object, or else a prompt alone: a string or a chat."""

import json
import re
from collections.abc import Iterable, Iterator

from cfgdecode.chat.normalization import is_chat
from cfgdecode.cli.batch.records import PROMPT_FIELD, Record, malformed
from cfgdecode.errors import ArgumentError

_START_OF_ARRAY = re.compile(r'\[\s*(?:[{"\]]|$)')
_START_OF_INDENTED_OBJECT = re.compile(r"\{$|\{.*[,\[{]$")


def read_json_lines(lines: Iterable[str], name: str) -> Iterator[Record]:
    is_first = True
    for number, line in enumerate(lines, 1):
        if not (text := line.strip()):
            continue
        record = _record(number, text)
        if is_first and record.fault:
            _refuse_other_json(text, name)
        is_first = False
        yield record


def _record(number: int, text: str) -> Record:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        return malformed(number, text, f"the line is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    except (ValueError, RecursionError):
        return malformed(number, text, "the line's JSON is nested too deeply, or has too long a number")
    if isinstance(value, dict):
        return Record(number, value, text)
    if isinstance(value, str) or is_chat(value):
        return Record(number, {PROMPT_FIELD: value}, f'{{"{PROMPT_FIELD}": {text}}}')
    return malformed(number, text, "the line is not a JSON object, a string or a list of messages")


def _refuse_other_json(first_line: str, name: str) -> None:
    """Refuses a JSON file that is not JSON Lines, which would give an error for each of its lines."""
    if _START_OF_ARRAY.match(first_line):
        raise ArgumentError(f"{name} is a JSON array, and not JSON Lines. Convert it with: jq -c '.[]'")
    if _START_OF_INDENTED_OBJECT.match(first_line) and first_line.count("{") > first_line.count("}"):
        raise ArgumentError(
            f"{name} begins with a JSON object that does not end on its line, and JSON Lines has one on each line. "
            "Convert it with: jq -c ."
        )
