"""What a front end leaves in `ir.Program.naming`, so that captures can find the names that lowering has lost."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.composition.nodes import Node


class Name(NamedTuple):
    text: str
    # Whether the name was given for captures. Such a name hides a rule or a terminal that happens to share it.
    is_asked_for: bool


class NamedPattern(NamedTuple):
    """A regex that may have named groups."""

    text: str
    flags: int


class NamedRules(NamedTuple):
    """The rules as their source has them. They may have more sentences than the grammar has."""

    program: ir.Program  # Every repeat is `ir.Counted`, and each terminal of the kind PART holds a Node.
    names: Mapping[ir.Symbol, Name]
    inner: Mapping[ir.Symbol, Node]  # The symbols whose text is a sentence of a node with names of its own.
    lazies: Collection[ir.Symbol] = ()

    def named_rules(self) -> NamedRules:
        return self


class LaterRules:
    """Makes `NamedRules` when they are first needed, which for most grammars is never."""

    def __init__(self, make: Callable[[], NamedRules]) -> None:
        self._make = make

    @cached_property
    def _made(self) -> NamedRules:
        return self._make()

    def named_rules(self) -> NamedRules:
        return self._made

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedRules, tuple(self._made)
