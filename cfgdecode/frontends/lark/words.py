"""A Lark source as a list of words, and places in it."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.sources import Source

# A comment takes the line breaks before it, and so does a bar. Any other character is a word, which nothing expects.
# A quote or slash that is never closed takes all the rest, or else each later one would scan that again.
_WORD = re.compile(
    r"""[ \t]* (?: (?=[\s/#\\]) (?: \s* (?: // | \# ) [^\n]* | \r?\n\s* (?=\|) | \\ [ ]* \n ) [ \t]* )*
    ( _? [a-z] [_a-z0-9]* (?: - (?!>) [_a-z0-9]* )*
    | " [^"\\\n]* (?: \\. [^"\\\n]* )* " i?
    | \r?\n\s*
    | [:|(),]
    | _? [A-Z] [_A-Z0-9]* (?: - (?!>) [_A-Z0-9]* )*
    | / [^/\\]* (?: \\ [\s\S] [^/\\]* )* / [imslux]*
    | (?: ![?]? | [?]!? ) _? [a-z] [_a-z0-9]* (?: - (?!>) [_a-z0-9]* )*
    | [+-]? \d+ | -> | \.\. | % (?: ignore | import | declare | override | extend | \w+ ) | < [^<>\s]+ >
    | ["/] [\s\S]* | \s+ | [\s\S] )""",
    re.VERBOSE,
)
END = "\0end"  # It follows the last word, which is a line break.


class Words:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.list: list[str] = _WORD.findall(source.text + "\n")
        if self.list[-1][0] in '"/':
            self.list[-1] = self.list[-1][0]
        self.list += END, END

    @cached_property
    def offsets(self) -> list[int]:
        return [word.start(1) for word in _WORD.finditer(self.source.text + "\n")] + [len(self.source.text)] * 2

    def error(self, problem: str, index: int) -> GrammarError:
        return self.source.error(problem, self.offsets[index])


@dataclass(slots=True)
class Place:
    """As a str, a name above its quoted line. That takes time, and few places are ever shown."""

    shown: str
    words: Words | None
    start: int  # The index of a word.
    word: str | None = None  # If there is one, the place is its first use from there on.

    def where(self) -> str:
        if self.words is None:
            return "an unknown line"
        index = self.start
        if self.word is not None:
            with suppress(ValueError):
                index = self.words.list.index(self.word, index + 1)
        return self.words.source.place(self.words.offsets[index])

    def __str__(self) -> str:
        return self.shown if self.words is None else f"{self.shown}, at {self.where()}"

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)
