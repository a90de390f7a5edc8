"""Whose reading of a pattern is meant, and how a fault in one is told."""

import re
from enum import IntEnum

# Plain ints: arithmetic on the enum is many times slower.
ASCII, DOTALL, IGNORECASE, MULTILINE, VERBOSE = map(int, (re.A, re.S, re.I, re.M, re.X))


class Flavour(IntEnum):
    PYTHON = 0  # `re`, with Unicode properties added
    REGEX = 1  # the `regex` package, as Lark uses it with regex=True
    RUST = 2  # the `regex` crate, as llguidance uses it


class BadPattern(Exception):
    """`lower_pattern` turns it into an error that quotes the pattern."""

    def __init__(self, problem: str, offset: int, *, is_syntax: bool = True) -> None:
        super().__init__(f"bad regular expression: {problem}" if is_syntax else problem)
        self.offset = offset
