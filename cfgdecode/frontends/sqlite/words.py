"""The words of an SQLite query, which may be unfinished, and the clause in which each stands."""

from __future__ import annotations

import re
import string
from typing import NamedTuple

_WORD = re.compile(
    r"""(?P<string>[xX]?'(?:[^']|'')*'?)
    | (?P<number>\.?[0-9](?:[eE][-+]|[\w.])*)
    | (?P<name>[\w\x80-\U0010ffff]+)
    | (?P<quoted>"(?:[^"]|"")*"? | `[^`]*`? | \[[^\]]*\]?)
    | (?P<sign>[<>=!]+|\S)""",
    re.VERBOSE | re.ASCII,
)
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_CLAUSES = frozenset(["with", "select", "from", "on", "using", "where", "group", "having", "window", "order", "limit"])
_COMPOUNDS = frozenset(["union", "intersect", "except"])
OF_JOINS = frozenset(["join", "inner", "left", "right", "full", "outer", "cross", "natural"])
OF_FROM = frozenset(["from", "on", "using"])


class Word(NamedTuple):
    kind: str  # The name of a group in the pattern above.
    text: str  # With ASCII letters in lower case.
    start: int
    end: int
    clause: str  # The first keyword of the clause that the word is in.
    select: int  # The index of the SELECT that it belongs to, or -1.
    depth: int  # The count of brackets that are open after it.

    @property
    def name(self) -> str | None:
        """What it names, if it can be a name."""
        if self.kind != "quoted":
            return self.text if self.kind == "name" else None
        return self.text[1:-1].replace('""', '"') if self.text[0] == '"' else self.text[1:-1]


def folded(name: str) -> str:
    """`name` with its ASCII letters in lower case. SQLite ignores the case of those, and of no others."""
    return name.translate(_LOWER)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def words_of(query: str) -> list[Word]:
    words: list[Word] = []
    outer: list[tuple[str, int]] = []  # The clause and the SELECT at each open bracket.
    clause, select, own_depths = "", -1, {-1: 0}
    for found in _WORD.finditer(folded(query)):
        text, before = found[0], [each.text for each in words[-2:]]
        is_own = len(outer) == own_depths[select] or clause in OF_FROM  # FILTER and OVER have clauses of their own.
        if text in ("select", "with"):
            clause, select = text, len(words)
            own_depths[select] = len(outer)
        elif text == "(":
            outer.append((clause, select))
        elif text == ")" and outer:
            clause, select = outer.pop()
        elif (
            is_own and text in _CLAUSES | _COMPOUNDS | {";"} and before not in (["is", "distinct"], ["not", "distinct"])
        ):
            clause = text
        elif clause in OF_FROM and (text == "join" or (text == "," and len(outer) == own_depths[select])):
            clause = "from"
        words.append(Word(found.lastgroup or "", text, *found.span(), clause, select, len(outer)))
    return words
