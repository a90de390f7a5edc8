# This module is compiled, with the types in words.pxd. An edit takes effect only after `make build`.
"""A Lark source as a list of words, and places in it."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.source_text.sources import Source

# A comment takes the line breaks before it, and so does a bar. Any other character is a word, which nothing expects.
# A quote or slash that is never closed takes all the rest, or else each later one would scan that again.
WORD = re.compile(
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


def split_words(text: str) -> list[str]:
    """The same as `WORD.findall(text)`, for a text that ends with a line break.

    Once compiled, a loop over the characters reads the common words several times as fast as the pattern does.
    """
    words, at = [], 0
    while at < len(text):
        start = _start_of_word(text, at)
        stop = _end_of_common_word(text, start)
        if stop:
            words.append(text[start:stop])
            at = stop
        else:
            found = WORD.match(text, at)
            assert found is not None  # Any character is a word.
            words.append(found[1])
            at = found.end()
    return words


def _start_of_word(text: str, at: int) -> int:
    """Skips spaces, and the line breaks before a bar."""
    while text[at] in " \t":
        at += 1
    after = _end_of_space(text, at)
    return after if after < len(text) and text[after] == "|" else at


def _end_of_space(text: str, at: int) -> int:
    while at < len(text) and text[at] in " \t\n":
        at += 1
    return at


def _end_of_common_word(text: str, start: int) -> int:
    """Returns 0 for a word that is left to the pattern."""
    first, at = text[start], start + 1
    if "a" <= first <= "z" or "A" <= first <= "Z":
        low = "a" if first >= "a" else "A"
        high = "z" if first >= "a" else "Z"
        while low <= text[at] <= high or text[at] in "_0123456789":
            at += 1
        return 0 if text[at] == "-" else at
    if first in ":|(),[]*" or (first in "?+" and text[at] in " \n)"):
        return at
    if first == '"':
        while text[at] not in '"\\\n':
            at += 1
        return 0 if text[at] != '"' else at + 2 if text[at + 1] == "i" else at + 1
    if first == "\n":
        at = _end_of_space(text, at)
        return 0 if at < len(text) and (text[at] in "/#" or text[at].isspace()) else at
    return 0


class Words:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.list = split_words(source.text + "\n")
        self._offsets: list[int] | None = None
        if self.list[-1][0] in '"/':
            self.list[-1] = self.list[-1][0]
        self.list += END, END

    @property
    def offsets(self) -> list[int]:
        if self._offsets is None:
            text = self.source.text
            self._offsets = [word.start(1) for word in WORD.finditer(text + "\n")] + [len(text)] * 2
        return self._offsets

    def error(self, problem: str, index: int) -> GrammarError:
        return self.source.error(problem, self.offsets[index])


class Place:
    """As a str, a name above its quoted line. That takes time, and few places are ever shown."""

    def __init__(self, shown: str, words: Words | None, start: int, word: str | None = None) -> None:
        self.shown, self.words = shown, words
        self.start = start  # The index of a word.
        self.word = word  # If there is one, the place is its first use from there on.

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
