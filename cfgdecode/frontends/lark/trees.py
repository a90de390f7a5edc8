"""What a Lark source is read into.

A name, a literal or a token stays the word that spells it. Words keep no position, which only an error needs: it looks
for the word again, from the start of its definition.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cfgdecode.frontends.lark.words import Place, Words

_NONE: Any = ()  # For a list that is not made yet.


@dataclass(slots=True)
class Group:
    options: Body
    is_optional: bool  # It is in square brackets.


@dataclass(slots=True)
class Repeat:
    item: Item
    least: int
    most: int | None
    sign: str  # "?", "*" or "+"; "~" for counts, however they were written.


@dataclass(slots=True)
class Range:
    first: str
    last: str


@dataclass(slots=True)
class TemplateUse:
    name: str
    arguments: list[Item]


@dataclass(slots=True)
class Alias:
    """The last item of its option."""

    name: str


@dataclass(slots=True)
class Edited:
    """A terminal of a `lark.Lark` object."""

    pattern: Any


# llguidance's additions


@dataclass(slots=True)
class Intersection:
    operands: Body


@dataclass(slots=True)
class Complement:
    item: Item


@dataclass(slots=True)
class Inline:
    directive: str  # "%json", "%regex" or "%lark"
    value: Any  # Its JSON, or its statements.
    words: Words
    start: int  # The index of its word.


class Definition:
    """A rule or a terminal, or what `%extend` added to one. Most keep the defaults here, and so are quick to make."""

    size = 0  # Of its body, in words.
    parameters: tuple[str, ...] = ()
    priority: int | None = None
    modifiers = ""
    is_lazy = False
    is_literal = False  # It is a terminal that Lark has made up a name for.
    suffix: Item | None = None
    capture: str | None = None
    passed: list[str] = _NONE  # The names that it has as the arguments of templates.
    templates: list[TemplateUse] = _NONE
    extensions: Sequence[Definition] = ()
    # A rule finds names in the whole grammar, where imports have renamed them. A terminal keeps those of its file.
    renamed: Mapping[str, str] = {}
    parts: Mapping[str, Definition] = {}
    imported_at: Place | None = None  # For a terminal of the library, where the user's own line says more.

    def __init__(
        self, name: str, body: Body | None, words: Words | None = None, index: int = 0, is_terminal: bool = False
    ) -> None:
        self.name = name  # In its own file.
        self.body = body  # None if it is only declared.
        self.words, self.index = words, index  # Where its name is. A `lark.Lark` object has no words.
        self.is_terminal = is_terminal
        self.used: list[str] = []  # The names that stand alone in its own body.

    def copy(self) -> Definition:
        twin = object.__new__(Definition)
        twin.__dict__.update(self.__dict__)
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
