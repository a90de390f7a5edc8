"""Locates an error by compiling a query again with one word changed, since SQLite's errors give no place."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cfgdecode.frontends.sqlite.compiler import Compiler
from cfgdecode.frontends.sqlite.words import OF_FROM, OF_JOINS, Word, folded, words_of

NO_COLUMN, AMBIGUOUS, NO_TABLE, NO_FUNCTION = (
    "no such column",
    "ambiguous column name",
    "no such table",
    "no such function",
)

_ABOUT_A_NAME = re.compile(f"({NO_COLUMN}|{AMBIGUOUS}|{NO_TABLE}|{NO_FUNCTION}): (.*)", re.DOTALL)
_OF_SYNTAX = re.compile("syntax error|incomplete input|unrecognized token")
# A string such as a format or a separator, which is unlikely to be meant as a name.
_LIKE_NO_NAME = re.compile(r"%.*|\W*", re.DOTALL)
_BEFORE_A_VALUE = frozenset("= == != <> < <= > >= like glob regexp match is escape between then else".split())  # noqa: SIM905
_BEFORE_AN_OPERAND = _BEFORE_A_VALUE | {"select", "distinct", "when", "and", "or", "not", *",(+-/"}
# The endings that are tried, to complete an unfinished query.
_ENDINGS = "", " 1", " 1 AND 1", " AND 1", " END", " THEN 1 END", " BY 1", " (SELECT 1)"
_UNKNOWN = "no_such_name_0"


class Reference(NamedTuple):
    """A name with its qualifiers, as the indices of its first and its last word."""

    first: int
    last: int


class Query:
    """A query to experiment on. Only the first `count` of its `words` are compiled."""

    def __init__(self, text: str, compiler: Compiler) -> None:
        self.words, self.compiler, self._text = words_of(text), compiler, text
        self.count, self._ending, self._left_out = len(self.words), "", set[int]()
        self._pieces = [self._piece(index) for index in range(self.count)]

    # Compiling

    def error(self) -> str | None:
        return self._error_in(self._pieces)

    def cut_to(self, count: int) -> str | None:
        """Completes the query after `count` words, and returns its error.

        None if it has none, or only one of syntax.
        """
        self.count, brackets = count, ")" * self.words[count - 1].depth if count else ""
        for ending in _ENDINGS:
            self._ending = ending + brackets
            if not _OF_SYNTAX.search((error := self.error()) or ""):
                return error
        return None

    def leave_out_results(self, select: int, end: int) -> None:
        self._pieces = self._replaced("1", Reference(select + 1, end - 1))
        self._left_out.update(range(select + 1, end))

    def would_be_column(self, reference: Reference) -> bool:
        """Whether the reference stands where an operand does, and is not a keyword."""
        first, last = reference
        is_operand = self.at(first - 1) in _BEFORE_AN_OPERAND and self.at(last + 1) != "("
        alone = "".join(self._pieces[first : last + 1])
        return is_operand and (self.compiler.error_in(f"SELECT {alone}") or "").startswith(NO_COLUMN)

    def culprit(self, error: str) -> tuple[str, Reference] | None:
        """If the error is about a name: its kind, and the reference that it is about."""
        if not (found := _ABOUT_A_NAME.match(error)):
            return None
        kind, name = found[1], folded(found[2])
        unknown = f"{NO_COLUMN if kind == AMBIGUOUS else kind}: {_UNKNOWN}"
        # SQLite resolves these references no later than the one that fails. The same name may be right in another
        # place.
        suspects = [
            each
            for each in self.references()
            if each.first not in self._left_out
            and name.removeprefix("main.") == self.full_name(each).removeprefix("main.")
            and self._error_in(self._replaced(_UNKNOWN, each)) == unknown
        ]
        for each in suspects:
            others = [other for other in suspects if other != each and kind in (NO_COLUMN, AMBIGUOUS)]
            if not others or folded(self._error_in(self._replaced("NULL", *others)) or "") == folded(error):
                return kind, each
        return None

    def fits(self, column: Reference, *names: str) -> bool:
        """Whether these names, with dots between them, are in scope in place of the column that fails."""
        written = ".".join(map(_in_backticks, names))
        found = _ABOUT_A_NAME.match(self._error_in(self._replaced(written, column)) or "")
        return not found or folded(found[2]) != ".".join(names)

    def _error_in(self, pieces: list[str]) -> str | None:
        return self.compiler.error_in("".join(pieces[: self.count]) + self._ending)

    def _replaced(self, text: str, *references: Reference) -> list[str]:
        pieces = self._pieces.copy()
        for first, last in references:
            pieces[first : last + 1] = [f" {text} ", *[""] * (last - first)]
        return pieces

    def _piece(self, index: int) -> str:
        """A word and the space before it.

        Double quotes become backticks, or SQLite would take an unknown name for a string.
        """
        word, start = self.words[index], self.words[index - 1].end if index else 0
        text = self._text[word.start : word.end]
        if text[0] == '"' and not _LIKE_NO_NAME.fullmatch(text[1:-1]) and not self._is_value(index):
            text = _in_backticks(text[1:-1].replace('""', '"'))
        return self._text[start : word.start] + text

    def _is_value(self, index: int) -> bool:
        """Whether a word stands where people write strings in double quotes."""
        before = self.at(index - 1)
        if self.words[index].clause == "on" and before == "=":
            return False
        if before in ("(", ","):
            depth = self.words[index].depth
            outside = next((each for each in reversed(range(index)) if self.words[each].depth < depth), None)
            return outside is not None and self.at(outside) == "in" and self.at(outside + 2) != "select"
        return before in _BEFORE_A_VALUE or (before == "and" and self.at(index - 3) == "between")

    # Reading

    def at(self, index: int) -> str:
        return self.words[index].text if 0 <= index < len(self.words) else ""

    def references(self) -> Iterator[Reference]:
        """Each name with its qualifiers. Keywords count as names here."""
        for last, word in enumerate(self.words[: self.count]):
            if word.name is not None and self.at(last + 1) != ".":
                first = last
                while self.at(first - 1) == ".":
                    first -= 2
                yield Reference(first, last)

    def full_name(self, reference: Reference) -> str:
        return ".".join([each.name or "" for each in self.words[reference.first : reference.last + 1 : 2]])

    def name(self, reference: Reference) -> str:
        return self.words[reference.last].name or ""

    def qualifier(self, reference: Reference) -> str | None:
        return self.words[reference.last - 2].name if reference.first < reference.last else None

    def aliases(self) -> list[str]:
        return [word.name for index, word in enumerate(self.words) if word.name and self.at(index - 1) == "as"]

    def sources(self, select: int) -> list[tuple[Reference, str]]:
        """Each table that a SELECT names in its FROM, with the name that it goes by."""
        found = []
        for each in self.references():
            word = self.words[each.first]
            if (word.select, word.clause) == (select, "from") and self.at(each.first - 1) in ("from", "join", ","):
                alias = self.words[each.last + 1 + (self.at(each.last + 1) == "as") :][:1]
                found.append((each, alias[0].name or "" if alias and _is_alias(alias[0]) else self.name(each)))
        return found

    def end_of_from(self, select: int) -> int | None:
        """The index of the first word after the tables of a SELECT. None if there is none so far."""
        depth = self.words[select].depth
        for index in range(max(select, 0) + 1, self.count):
            word = self.words[index]
            if word.depth < depth or (word.depth == depth and word.clause not in ("select", *OF_FROM)):
                return index
        return None


def _in_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _is_alias(word: Word) -> bool:
    return word.name is not None and word.clause == "from" and word.text not in OF_JOINS
