"""Where each terminal can end in a finished text."""

import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate

from cfgdecode import _core, ir
from cfgdecode.captures.patterns import Backtracker
from cfgdecode.captures.spans import Meter
from cfgdecode.frontends import languages
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.lowering import AS_TEXT, lower
from cfgdecode.frontends.provenance.naming import NamedRules

_ENDS_PER_STEP = 16  # Ends are cheap, since the core finds them.
_END_ANYWHERE = ir.ANY_END, ir.PART
_WINDOWS = 256, 4_096, 65_536, sys.maxsize  # How far to look for the first end of a lazy terminal, in turn.


class Scanner:
    """Matches terminals in one text. Unless `is_strict`, a terminal may end after any text of its language."""

    def __init__(self, rules: NamedRules, text: str, meter: Meter, *, is_strict: bool) -> None:
        self.text, self._rules, self._meter, self._is_strict = text, rules, meter, is_strict
        self._data, self._offsets = text.encode(), [0, *accumulate(len(each.encode()) for each in text)]
        self._backtracker = Backtracker(text, meter)
        self._walls = [*(_token_places(rules.program, text) if is_strict else ()), len(text)]
        self._bindings: dict[ir.Symbol, _core.BoundGrammar] = {}
        self._skips: dict[int, list[int]] = {}
        self._place, self._ends_here = 0, dict[ir.Symbol, list[int]]()
        self._within, self._data_within = (0, 0), b""

    def skipped(self, start: int) -> list[int]:
        """`start`, and the places that ignored text leads to from there."""
        if start not in self._skips:
            places = {start: None}
            for at in (waiting := [start]):
                ends = {end for each in self._rules.program.ignored for end in self._ends(each, at)} - places.keys()
                waiting += ends
                places |= dict.fromkeys(ends)
            self._skips[start] = list(places)
        return self._skips[start]

    def scan(
        self, terminals: Collection[ir.Symbol], start: int, is_last: Callable[[ir.Symbol], bool]
    ) -> Iterator[tuple[ir.Symbol, int]]:
        """Each end of the terminals that are expected at one place.

        A lazy terminal that matches cuts off the patterns.
        """
        lazies = [each for each in terminals if each in self._rules.lazies and self._is_strict]
        cut = self._first_end(lazies, start) if lazies else len(self.text) + 1
        for terminal in terminals:
            is_whole = self._rules.program.terminals[~terminal][1] in _END_ANYWHERE and terminal not in lazies
            if terminal in lazies:
                ends = self._ends(terminal, start, cut)
            elif lazies and self._runs_past(terminal, start, cut):
                continue
            else:
                ends = self.ends(terminal, start)
            if len(ends) > 1 and not self._rules.program.ignored and is_last(terminal):
                ends = [max(ends)]
            self._meter.spend(len(ends))
            yield from [(terminal, end) for end in ends if is_whole or end < cut + (terminal in lazies)]

    def _first_end(self, lazies: list[ir.Symbol], start: int) -> int:
        """The first end of a lazy terminal.

        It looks in growing windows, since one that never matches would otherwise read the rest of the text for each
        item of a list.
        """
        for window in _WINDOWS:
            if ends := [end for each in lazies for end in self._ends(each, start, start + window)]:
                return min(ends)
            if start + window >= len(self.text):
                break
        return len(self.text) + 1

    def _runs_past(self, terminal: ir.Symbol, start: int, cut: int) -> bool:
        """Whether a short look shows that a terminal which takes its longest match is cut off."""
        if self._rules.program.terminals[~terminal][1] != ir.LONGEST_END:
            return False
        return any(end >= cut for end in self._ends(terminal, start, cut + _WINDOWS[0]))

    def ends(self, terminal: ir.Symbol, start: int) -> list[int]:
        if start != self._place:
            self._place, self._ends_here = start, {}
        if terminal not in self._ends_here:
            self._ends_here[terminal] = self._ends(terminal, start)
        return self._ends_here[terminal]

    def sentence_ends(self, terminal: ir.Symbol, start: int, within: tuple[int, int]) -> list[int]:
        """Where a text of the terminal's language ends, ascending. Only the text between two places is read."""
        first, last = self._offsets[within[0]], self._offsets[within[1]]
        if last - first == len(self._data):
            return self._binding(terminal).sentence_ends(self._data, self._offsets[start], start)
        if within != self._within:
            self._within, self._data_within = within, self._data[first:last]
        return self._binding(terminal).sentence_ends(self._data_within, self._offsets[start] - first, start)

    def is_nullable(self, terminal: ir.Symbol) -> bool:
        held, kind = self._rules.program.terminals[~terminal]
        return not held if isinstance(held, str) else kind in _END_ANYWHERE and self._binding(terminal).matches(b"")

    def _ends(self, terminal: ir.Symbol, start: int, limit: int = sys.maxsize) -> list[int]:
        """Where a terminal can end. One that the core matches sees no text after `limit`."""
        held, kind = self._rules.program.terminals[~terminal]
        if isinstance(held, str):
            return [start + len(held)] if self.text.startswith(held, start) else []
        stop = len(self.text) if kind == ir.PART else self._walls[bisect_left(self._walls, start)]
        if kind in (ir.PART, ir.ANY_END, ir.LONGEST_END):
            ends = self.sentence_ends(
                terminal, start, (start, limit) if limit < len(self.text) else (0, len(self.text))
            )
            self._meter.spend(1 + len(ends) // _ENDS_PER_STEP)
            del ends[bisect_right(ends, stop) :]
            return ends[-1:] if kind == ir.LONGEST_END and self._is_strict else ends
        regex, spelling = held[:2] if kind == ir.SPELLED_END else (held, None)
        ends = []
        for end, _ in self._backtracker.ways(regex, start, stop):
            # A shorter match would win if the text were cut there.
            if not self._is_strict or end < min(ends[-1:], default=end + 1):
                ends.append(end)
            if self._is_strict and kind != ir.EARLY_END:
                break
        return [end for end in ends if spelling is None or languages.matches(spelling, self.text[start:end])]

    def _binding(self, terminal: ir.Symbol) -> _core.BoundGrammar:
        if terminal not in self._bindings:
            held, kind = self._rules.program.terminals[~terminal]
            lowered = lower(held if kind == ir.PART else nodes.program(ir.single_terminal(held)), AS_TEXT)
            self._bindings[terminal] = languages.byte_engine().bind(lowered, lowered.program)
        return self._bindings[terminal]


def _token_places(program: ir.Program, text: str) -> list[int]:
    """Where the text names a token of the grammar.

    A model wrote that token there, so no pattern can match across it.
    """
    sets = [held.data for held, kind in program.terminals if kind == ir.PART and held.kind is nodes.Kind.TOKENS]
    keys = [key for listed, negated in sets for key in listed if not negated]
    names = {re.escape(key) if isinstance(key, str) else r"<\[\d+\]>" for key in keys}
    return [found.start() for found in re.finditer("|".join(sorted(names)), text)] if names else []
