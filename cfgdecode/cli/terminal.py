"""Keeps text from a model or a file from commanding the terminal."""

import re
import sys

# C0 and C1 controls except tab and newline, and the marks that reorder text.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CONTROL_OR_LINE_SEPARATOR = re.compile(rf"{_CONTROL.pattern}|[\u2028\u2029]")


def for_terminal(text: str) -> str:
    """`text` with each control character written as an escape."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def json_for_terminal(text: str) -> str:
    """The same JSON value, in which each control character and each of Unicode's line separators is an escape."""
    return _CONTROL_OR_LINE_SEPARATOR.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def report(message: str) -> None:
    print(f"cfgdecode: {for_terminal(message)}", file=sys.stderr)
