# This module is compiled, with the types in trees.pxd. An edit takes effect only after `make build`.
"""What a Lark source is read into.

A name, a literal or a token stays the word that spells it. Words keep no position, which only an error needs: it looks
for the word again, from the start of its definition.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cfgdecode.frontends.lark.words import Place, Words

_NONE: Any = ()  # For a list that is not made yet.
_EMPTY: Mapping[str, Any] = {}  # Most definitions share it, and so are quick to make.


class Group:
    def __init__(self, options: Body, is_optional: bool) -> None:
        self.options = options
        self.is_optional = is_optional  # It is in square brackets.


class Repeat:
    def __init__(self, item: Item, least: int, most: int | None, sign: str) -> None:
        self.item, self.least, self.most = item, least, most
        self.sign = sign  # "?", "*" or "+"; "~" for counts, however they were written.


class Range:
    def __init__(self, first: str, last: str) -> None:
        self.first, self.last = first, last


class TemplateUse:
    def __init__(self, name: str, arguments: list[Item]) -> None:
        self.name, self.arguments = name, arguments


class Alias:
    """The last item of its option."""

    def __init__(self, name: str) -> None:
        self.name = name


class Edited:
    """A terminal of a `lark.Lark` object."""

    def __init__(self, pattern: Any) -> None:
        self.pattern = pattern


# llguidance's additions


class Intersection:
    def __init__(self, operands: Body) -> None:
        self.operands = operands


class Complement:
    def __init__(self, item: Item) -> None:
        self.item = item


class Inline:
    def __init__(self, directive: str, value: Any, words: Words, start: int) -> None:
        self.directive = directive  # "%json", "%regex" or "%lark"
        self.value = value  # Its JSON, or its statements.
        self.words, self.start = words, start  # The index of its word.


class Definition:
    """A rule or a terminal, or what `%extend` added to one."""

    def __init__(
        self, name: str, body: Body | None, words: Words | None = None, index: int = 0, is_terminal: bool = False
    ) -> None:
        self.name = name  # In its own file.
        self.body = body  # None if it is only declared.
        self.words, self.index = words, index  # Where its name is. A `lark.Lark` object has no words.
        self.is_terminal = is_terminal
        self.used: list[str] = []  # The names that stand alone in its own body.
        self.size = 0  # Of its body, in words.
        self.parameters: tuple[str, ...] = ()
        self.priority: int | None = None
        self.modifiers = ""
        self.is_lazy = False
        self.is_literal = False  # It is a terminal that Lark has made up a name for.
        self.suffix: Item | None = None
        self.capture: str | None = None
        self.passed: list[str] = _NONE  # The names that it has as the arguments of templates.
        self.templates: list[TemplateUse] = _NONE
        self.extensions: Sequence[Definition] = ()
        # A rule finds names in the whole grammar, where imports have renamed them. A terminal keeps those of its file.
        self.renamed: Mapping[str, str] = _EMPTY
        self.parts: Mapping[str, Definition] = _EMPTY
        self.imported_at: Place | None = None  # For a terminal of the library, where the user's own line says more.

    def copy(self) -> Definition:
        twin = Definition(self.name, self.body, self.words, self.index, self.is_terminal)
        twin.used, twin.size, twin.parameters, twin.priority = self.used, self.size, self.parameters, self.priority
        twin.modifiers, twin.is_lazy, twin.is_literal = self.modifiers, self.is_lazy, self.is_literal
        twin.suffix, twin.capture, twin.passed, twin.templates = self.suffix, self.capture, self.passed, self.templates
        twin.extensions, twin.renamed, twin.parts = self.extensions, self.renamed, self.parts
        twin.imported_at = self.imported_at
        return twin

    def place(self, shown: str | None = None, word: str | None = None) -> Place:
        """Where it is defined, or where it first has the word."""
        if self.imported_at:
            return Place(shown or self.imported_at.shown, self.imported_at.words, self.imported_at.start)
        return Place(shown or self.name, self.words, self.index, word)


class Import(NamedTuple):
    path: tuple[str, ...]
    is_relative: bool
    aliases: dict[str, str]
    start: int  # The index of its word.


class Statements(NamedTuple):
    imports: list[Import]
    definitions: list[tuple[str, Definition]]  # Each after "", "%override", "%extend" or "%ignore".
    llguidance: dict[str, Any] | None  # The options of its %llguidance lines, if it has any.


Item = str | Group | Repeat | Range | TemplateUse | Alias | Edited | Intersection | Complement | Inline
Body = list[list[Item]]


def is_terminal_name(name: str) -> bool:
    return name.isupper()
