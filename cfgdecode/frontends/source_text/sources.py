"""Source text: reading it as people save it, and pointing at a place in it."""

import json
import re
from bisect import bisect_right
from decimal import Decimal
from functools import cached_property
from os import PathLike
from typing import Any

from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.ir import MAX_COUNT
from cfgdecode.limits import call_limits, check_source_size, past_limit

BYTE_ORDER_MARK = "\ufeff"
_NOT_SPACE = re.compile(r"\S")
_QUOTED_WIDTH = 100
_CHUNK_BYTES = 2**20
# Replaces one character by one, so that a caret stays in its column and no control character reaches a terminal.
_VISIBLE = {
    **{code: 0x2400 + code for code in range(32) if code != ord("\n")},
    **dict.fromkeys([*range(0x7F, 0xA0), *range(0xD800, 0xE000)], 0xFFFD),
    **dict.fromkeys([*range(0x2028, 0x202F), *range(0x2066, 0x206A)], 0xFFFD),  # These break or reorder a line.
    ord("\t"): ord(" "),
}


def visible(text: str) -> str:
    """`text` as an error may show it."""
    return text.translate(_VISIBLE)


def decode(data: bytes, name: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Line ends stay as they are."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        problem = f"this is not {error.encoding.upper()}; save it as UTF-8"
        raise GrammarError(f"{visible(name)}, line {line}: {problem}") from None


def read_source(path: str | PathLike[str]) -> str:
    """A grammar or schema file, with "\\n" for each line end. Raises OSError if there is none."""
    data, name = bytearray(), visible(str(path))
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            data += chunk
            # No character takes more than 4 bytes, and neither does the byte order mark.
            if len(data) // 4 - 1 > call_limits().source_size:
                raise past_limit("source_size", name)
    text = decode(bytes(data), name).replace("\r\n", "\n").replace("\r", "\n")
    check_source_size(len(text), name)
    return text


def exact_float(text: str) -> float | Decimal:
    """A float, unless that would lose digits."""
    number, exact = float(text), Decimal(text)
    return number if Decimal(repr(number)) == exact else exact


def json_at(source: "Source", offset: int, name: str) -> tuple[Any, int]:
    """The JSON value that comes next in a source, and the offset after it."""
    start = _NOT_SPACE.search(source.text, offset)
    try:
        return json.JSONDecoder(parse_float=exact_float).raw_decode(source.text, start.start() if start else offset)
    except json.JSONDecodeError as error:
        raise source.error(f"{name} is not JSON: {error.msg}", error.pos) from None
    except (ValueError, ArithmeticError):
        raise LimitExceeded(f"{name} holds a number that is past Python's limit on digits") from None


def huge_count(place: str | None = None) -> LimitExceeded:
    return LimitExceeded(f"a repeat count must be below the limit of {MAX_COUNT:,}{f', at {place}' if place else ''}")


class Source:
    """A text, and the name of the file that it came from."""

    def __init__(self, text: str, name: str | None = None) -> None:
        self.text, self.name = text, visible(name) if name else None

    def error(self, problem: str, offset: int) -> GrammarError:
        return GrammarError(f"{visible(problem)}, at {self.place(offset)}")

    def place(self, offset: int) -> str:
        """Where `offset` is, with its line quoted below."""
        number = bisect_right(self._line_starts, offset)
        column = min(offset, len(self.text)) - self._line_starts[number - 1] + 1
        return f"{f'{self.name}, ' if self.name else ''}line {number}, column {column}:\n{self.quote(offset)}"

    def quote(self, offset: int) -> str:
        """The line that has `offset`, above a caret. A long line is cut to the part around the caret."""
        offset = min(offset, len(self.text))
        number = bisect_right(self._line_starts, offset)
        start = self._line_starts[number - 1]
        stop = self._line_starts[number] - 1 if number < len(self._line_starts) else len(self.text)
        first = max(start, offset - _QUOTED_WIDTH // 2) if stop - start > _QUOTED_WIDTH else start
        last = min(stop, first + _QUOTED_WIDTH)
        before, after = "..." if first > start else "", "..." if last < stop else ""
        line = before + visible(self.text[first:last].removesuffix("\r")) + after
        return f"    {line}\n    {' ' * (len(before) + offset - first)}^"

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]
