"""The flavours of regular expression, their flags, and the exception for a faulty pattern."""

import re
from enum import IntEnum

from cfgdecode.errors import GrammarError

# The flags are plain ints, because arithmetic on `re.RegexFlag` is many times slower.
ASCII, DOTALL, IGNORECASE, MULTILINE, VERBOSE = map(int, (re.A, re.S, re.I, re.M, re.X))
# Only the ECMAScript flavours have these two flags, and a pattern cannot spell them.
WIDE_DOT = 1 << 16  # A dot matches everything except a line feed, as in most other engines.
NEGATED = 1 << 17  # The place is under an odd number of negations: `(?!`, `(?<!`, `[^`, or an escape such as `\W`.

_FLAG_LETTERS = {"a": ASCII, "i": IGNORECASE, "m": MULTILINE, "s": DOTALL, "x": VERBOSE}


def flag_letters(flags: int) -> str:
    """Spells the flags as a pattern does, such as "is" in `(?is)`."""
    return "".join([letter for letter, flag in _FLAG_LETTERS.items() if flags & flag]) if flags else ""


def flags_of(letters: str) -> int:
    if not _FLAG_LETTERS.keys() >= set(letters):
        raise GrammarError(f"the flags must be among {''.join(_FLAG_LETTERS)}; got {letters!r:.40}")
    return sum(_FLAG_LETTERS[letter] for letter in set(letters))


class Flavour(IntEnum):
    PYTHON = 0  # `re`, with Unicode properties added
    REGEX = 1  # the `regex` package, as Lark uses it with regex=True
    RUST = 2  # the `regex` crate, as llguidance uses it
    ECMASCRIPT = 3  # JavaScript's, as JSON Schema uses it
    # These two are ECMAScript's syntax, for a pattern that Pydantic will check with Rust's engine or with Python's.
    # The tree must match only texts that the engine surely matches. So a class such as `\w` has the fewest characters
    # that it might have, and under the flag NEGATED it has the most.
    PYDANTIC_RUST = 4
    PYDANTIC_PYTHON = 5


PYDANTIC_FLAVOURS = frozenset({Flavour.PYDANTIC_RUST, Flavour.PYDANTIC_PYTHON})
ECMA_FLAVOURS = PYDANTIC_FLAVOURS | {Flavour.ECMASCRIPT}


def flavour_of(dialect: str) -> Flavour:
    """The flavour for the name of a dialect, as a grammar's JSON data spells it."""
    if dialect not in ("python", "llguidance"):
        raise GrammarError(f'the dialect must be "python" or "llguidance"; got {dialect!r:.40}')
    return Flavour.PYTHON if dialect == "python" else Flavour.RUST


class BadPattern(Exception):
    """A fault at an offset in a pattern. `lower_pattern` turns it into an error that quotes the pattern."""

    def __init__(self, problem: str, offset: int, *, is_syntax: bool = True) -> None:
        super().__init__(f"bad regular expression: {problem}" if is_syntax else problem)
        self.offset = offset
