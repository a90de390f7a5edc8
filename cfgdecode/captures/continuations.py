"""Continuations: what is left to match after some terminals, for rules without recursion.

Equal continuations have one number. In `(a + b).repeat() + c`, the continuation after an `a` is a `b`, more rounds
and a `c`, however many rounds are done. Only a repeat with limits keeps a count.
"""

from collections import Counter
from collections.abc import Callable, Container
from functools import cache
from itertools import chain
from typing import NamedTuple

from cfgdecode import ir

Continuation = int
Terminals = list[tuple[ir.Symbol, Continuation]]  # Each terminal, with what follows it.

DONE: Continuation = 0

_MOST_DEPTH = 40  # The search reads the text again for each level of nesting.
_MOST_SYMBOLS = 10_000  # Each use of a symbol has a continuation, and each level of shared rules can double the uses.


class _InSequence(NamedTuple):
    symbols: tuple[ir.Symbol, ...]
    matched: int
    outer: Continuation


class _InRepeat(NamedTuple):
    rule: ir.Symbol
    items: int
    outer: Continuation


class Expansion(NamedTuple):
    terminals: Terminals  # The terminals that can read the next character.
    can_end: bool


def has_few_continuations(program: ir.Program) -> bool:
    """Whether the rules are shallow and small enough for `Search`. Recursion counts as nesting that is too deep."""
    uses = {program.start: 1}  # How often each symbol stands at one level of the parse tree, with all alternatives.
    total = 0
    for _ in range(_MOST_DEPTH):
        below: Counter[ir.Symbol] = Counter()
        for rule in [symbol for symbol in uses if symbol >= 0]:
            counted = program.special.get(rule)
            for symbol in [counted.item] if isinstance(counted, ir.Counted) else chain(*program.rules[rule]):
                below[symbol] += uses[rule]
        uses, total = below, total + below.total()
        if not uses or total > _MOST_SYMBOLS:
            break
    return not uses


class Continuations:
    def __init__(
        self, program: ir.Program, is_nullable_terminal: Callable[[ir.Symbol], bool], *, limited: Container[ir.Symbol]
    ) -> None:
        """Only the repeats in `limited` keep an upper limit above one."""
        self._program, self._is_nullable_terminal, self._limited = program, is_nullable_terminal, limited
        self._frames: list[_InSequence | _InRepeat | None] = [None]
        self._numbers: dict[_InSequence | _InRepeat, Continuation] = {}
        self._is_nullable = cache(self._find_nullable)
        self.expanded = cache(self._expand)

    def of(self, symbols: tuple[ir.Symbol, ...], outer: Continuation, matched: int = 0) -> Continuation:
        """The continuation that matches the symbols after the first `matched`, and then `outer`."""
        return self._number(_InSequence(symbols, matched, outer)) if matched < len(symbols) else outer

    def after_items(self, rule: ir.Symbol, items: int, outer: Continuation) -> Continuation:
        """The continuation that matches the rest of a repeat after `items` items, and then `outer`."""
        _, least, most = self._counted(rule)
        return self._number(_InRepeat(rule, min(items, least) if most == ir.UNBOUNDED else items, outer))

    def _number(self, frame: _InSequence | _InRepeat) -> Continuation:
        if (number := self._numbers.setdefault(frame, len(self._frames))) == len(self._frames):
            self._frames.append(frame)
        return number

    def _counted(self, rule: ir.Symbol) -> ir.Counted:
        """Only items that are not empty are counted, so an item that can be empty has no lower limit."""
        counted = self._program.special[rule]
        assert isinstance(counted, ir.Counted)
        item, least, most = counted
        most = most if most <= 1 or rule in self._limited else ir.UNBOUNDED
        return ir.Counted(item, 0 if self._is_nullable(item) else least, most)

    def _find_nullable(self, symbol: ir.Symbol) -> bool:
        if symbol < 0:
            return self._is_nullable_terminal(symbol)
        if isinstance(self._program.special.get(symbol), ir.Counted):
            return self._counted(symbol).least == 0
        return any(all(map(self._is_nullable, symbols)) for symbols in self._program.rules[symbol])

    def _expand(self, continuation: Continuation) -> Expansion:
        found: Terminals = []
        while frame := self._frames[continuation]:
            if not self._add_first_terminals(frame, found):
                break
            continuation = frame.outer
        return Expansion(list(dict.fromkeys(found)), can_end=frame is None)

    def _add_first_terminals(self, frame: _InSequence | _InRepeat, found: Terminals) -> bool:
        """Adds the terminals that can come first in a frame. Returns whether the rest of the frame can be empty."""
        if isinstance(frame, _InRepeat):
            item, least, most = self._counted(frame.rule)
            if frame.items != most:
                self._enter(item, self.after_items(frame.rule, frame.items + 1, frame.outer), found)
            return frame.items >= least
        for index in range(frame.matched, len(frame.symbols)):
            self._enter(frame.symbols[index], self.of(frame.symbols, frame.outer, index + 1), found)
            if not self._is_nullable(frame.symbols[index]):
                return False
        return True

    def _enter(self, symbol: ir.Symbol, outer: Continuation, found: Terminals) -> None:
        if symbol < 0:
            found.append((symbol, outer))
        elif isinstance(self._program.special.get(symbol), ir.Counted):
            self._add_first_terminals(_InRepeat(symbol, 0, outer), found)
        else:
            for symbols in self._program.rules[symbol]:
                self._add_first_terminals(_InSequence(symbols, 0, outer), found)
