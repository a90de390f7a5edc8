"""The terminals that can come right after each symbol. A match that none of them follows is of no use."""

from collections import defaultdict
from collections.abc import Sequence

from cfgdecode import ir
from cfgdecode.frontends.lark.edges import nullable_rules

Rules = Sequence[Sequence[tuple[ir.Symbol, ...]]]


class Followers:
    def __init__(self, rules: Rules) -> None:
        self._rules, self._nullable = rules, nullable_rules(rules)
        self._uses: defaultdict[ir.Symbol, list[tuple[ir.Symbol, tuple[ir.Symbol, ...], int]]] = defaultdict(list)
        self._known: dict[ir.Symbol, list[ir.Symbol]] = {}
        for rule, alternatives in enumerate(rules):
            for symbols in alternatives:
                for index, symbol in enumerate(symbols):
                    self._uses[symbol].append((rule, symbols, index + 1))

    def of(self, symbol: ir.Symbol) -> list[ir.Symbol]:
        if symbol not in self._known:
            ending, seen, after = [symbol], {symbol}, dict[ir.Symbol, None]()
            for each in ending:
                for rule, symbols, index in self._uses[each]:
                    if self._add_leading(symbols, index, after) and rule not in seen:
                        seen.add(rule)
                        ending.append(rule)
            for each in (waiting := list(after)):
                for symbols in self._rules[each] if each >= 0 else ():
                    self._add_leading(symbols, 0, new := dict[ir.Symbol, None]())
                    waiting += [first for first in new if first not in after]
                    after |= new
            self._known[symbol] = [each for each in after if each < 0]
        return self._known[symbol]

    def _add_leading(self, symbols: tuple[ir.Symbol, ...], start: int, found: dict[ir.Symbol, None]) -> bool:
        """Adds the symbols that can come first from `start` on. Returns whether all of them can be empty."""
        for index in range(start, len(symbols)):
            found[symbols[index]] = None
            if symbols[index] not in self._nullable:
                return False
        return True
