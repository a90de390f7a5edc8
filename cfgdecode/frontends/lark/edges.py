"""Forbids ignored text at the start and the end of a sentence, as llguidance does.

The end is harder, since a terminal does not know whether it is the last. So each rule and terminal that can end a
sentence gets a copy, its *twin*, for when it does. The core allows no ignored text after a twin terminal.
"""

from collections.abc import Iterable

from cfgdecode import ir


def without_ignored_edges(program: ir.Program, *, ignores_at_start: bool = False) -> ir.Program:
    """The program without ignored text at its ends. No terminal of `program` may match the empty text."""
    if not program.ignored or program.is_compact:
        return program
    twins = _Twins(program)
    start = twins.start()
    if not twins.last_terminals:
        return program._replace(ignored=program.ignored if ignores_at_start else ())
    built = twins.builder.build(start)
    return program._replace(
        terminals=tuple(twins.terminals),
        rules=built.rules,
        start=start,
        places=twins.places,
        special=built.special,
        last_terminals=tuple(twins.last_terminals),
        ignores_at_start=ignores_at_start,
    )


class _Twins:
    def __init__(self, program: ir.Program) -> None:
        self._program, self._nullable = program, nullable_rules(program.rules)
        self.terminals, self.places = list(program.terminals), dict(program.places)
        self.last_terminals: list[ir.Symbol] = []
        self.builder = ir.Builder()
        self._made: dict[ir.Symbol, ir.Symbol] = {}
        self._waiting: list[ir.Symbol] = []
        for rule, alternatives in enumerate(program.rules):
            if rule in program.special:
                self.builder.special(program.special[rule], alternatives)
            else:
                self.builder.define(self.builder.declare(), alternatives)

    def start(self) -> ir.Symbol:
        old = self._program.start
        start = self.builder.rule((self._twin(old),), *[()] * (old in self._nullable))
        while self._waiting:
            rule = self._waiting.pop()
            self.builder.define(self._made[rule], self._alternatives(rule))
        self.places[start] = self.places.get(old, "the grammar")
        return start

    def _twin(self, symbol: ir.Symbol) -> ir.Symbol:
        """The twin of a symbol, which has the symbol's non-empty texts."""
        if symbol in self._made:
            return self._made[symbol]
        if symbol >= 0:
            twin = self.builder.declare()
            self._waiting.append(symbol)
        else:
            twin = ~len(self.terminals)
            self.terminals.append(self.terminals[~symbol])
            self.last_terminals.append(twin)
            self.places[twin] = self.places.get(symbol, "a terminal")
        return self._made.setdefault(symbol, twin)

    def _alternatives(self, rule: ir.Symbol) -> list[tuple[ir.Symbol, ...]]:
        if isinstance(counted := self._program.special.get(rule), ir.Counted):
            item, least, most = counted
            others = self.builder.repeat(item, max(least - 1, 0), None if most == ir.UNBOUNDED else most - 1)
            return [(others, self._twin(item))]
        alternatives = []
        for symbols in self._program.rules[rule]:
            first = max([index for index, each in enumerate(symbols) if each not in self._nullable], default=0)
            before = symbols[:first]
            for symbol in symbols[first:]:
                alternatives.append((*before, self._twin(symbol)))
                # A rule for the prefix keeps many optionals from taking quadratic space.
                before = (self.builder.rule((*before, symbol)),)
        return alternatives


def nullable_rules(rules: Iterable[Iterable[tuple[ir.Symbol, ...]]]) -> set[ir.Symbol]:
    users: dict[ir.Symbol, list[tuple[ir.Symbol, set[ir.Symbol]]]] = {}
    waiting, nullable = [], set()
    for rule, alternatives in enumerate(rules):
        for missing in map(set, alternatives):
            waiting += [rule] * (not missing)
            for symbol in missing:
                users.setdefault(symbol, []).append((rule, missing))
    while waiting:
        nullable.add(symbol := waiting.pop())
        for rule, missing in users.pop(symbol, ()):
            missing.discard(symbol)
            waiting += [rule] * (not missing)
    return nullable
