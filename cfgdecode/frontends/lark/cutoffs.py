"""Lets a `[lazy]` rule cut off the patterns that begin where it does, as in llguidance.

In `start: call* TEXT`, where a call begins with the lazy `TEXT "<function"`, only this cutoff keeps the last TEXT from
holding a malformed call. But the same TEXT must stay whole where no call can begin. So the rules that lead to a lazy
one are made deterministic: each new rule stands for a set of *stacks*, the symbols that each parse has yet to match,
and so knows which lazy terminals begin there. A recursive rule stays whole, and is copied for each context.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from itertools import chain

from cfgdecode import ir
from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends.languages import is_empty
from cfgdecode.frontends.lark.edges import nullable_rules
from cfgdecode.frontends.regex.trees import has_lookaround

MAX_STEPS = 1_000_000  # Each step looks at one stack, or one symbol.
_MOST_WRITTEN_OUT = 64  # In symbols. A larger rule is not inlined, unless it leads to a lazy one.

Stack = tuple[ir.Symbol, ...]
Lazies = frozenset[ir.Symbol]


def with_cutoffs(program: ir.Program, lazies: Collection[ir.Symbol], patterns: Collection[ir.Symbol]) -> ir.Program:
    """`patterns` are the terminals that can be cut off. No terminal of `program` may match the empty text."""
    cutter = _Cutter(program, lazies, patterns)
    return cutter.program() if any(cutter.cuts(lazy, each) for lazy in lazies for each in patterns) else program


class _Cutter:
    def __init__(self, program: ir.Program, lazies: Collection[ir.Symbol], patterns: Collection[ir.Symbol]) -> None:
        self._program, self._lazies, self._patterns = program, frozenset(lazies), patterns
        self._terminals, self._places = list(program.terminals), dict(program.places)
        self._cut_terminals: dict[tuple[ir.Symbol, Lazies], ir.Symbol] = {}
        self._new_rules = list(program.rules)
        self._made: dict[tuple[frozenset[Stack], Lazies, Lazies], ir.Symbol] = {}
        self._waiting: list[tuple[frozenset[Stack], Lazies, Lazies]] = []
        self._room = MAX_STEPS
        self._rules = _without_left_loops(program.rules)
        self._nullable = nullable_rules(self._rules)
        self._users: dict[ir.Symbol, set[ir.Symbol]] = {}
        for rule, alternatives in enumerate(self._rules):
            for symbol in {symbol for symbols in alternatives for symbol in symbols}:
                self._users.setdefault(symbol, set()).add(rule)
        self._leading_to_lazies = self._reached(lazies, lambda symbol: self._users.get(symbol, set()))
        self._nesting: set[ir.Symbol] = set()
        self.cuts, self._is_opened = cache(self._cuts), cache(self._can_be_opened)
        self._first_lazies = cache(self._lazies_that_begin)

    def program(self) -> ir.Program:
        old, none = self._program.start, Lazies()
        self._find_nesting()
        texts = self._rule([(old,)], none, none)
        while self._waiting:
            key = self._waiting.pop()
            self._new_rules[self._made[key]] = tuple(self._alternatives(*key))
        self._new_rules.append(((texts,), *[()] * (old in self._nullable)))
        start = len(self._new_rules) - 1
        self._places[start] = self._places.get(old, "the grammar")
        terminals, rules = tuple(self._terminals), tuple(self._new_rules)
        return self._program._replace(terminals=terminals, rules=rules, start=start, places=self._places)

    def _rule(self, stacks: Iterable[Stack], rivals: Lazies, after: Lazies) -> ir.Symbol:
        """A rule for the non-empty texts of `stacks`. The lazy `rivals` begin at its start, and `after` at its end."""
        key = frozenset(stacks), rivals, after
        if key not in self._made:
            self._made[key] = len(self._new_rules)
            self._new_rules.append(())
            self._waiting.append(key)
        return self._made[key]

    def _alternatives(self, stacks: frozenset[Stack], rivals: Lazies, after: Lazies) -> Iterator[Stack]:
        rivals |= self._lazies_ahead(stacks, after)
        for head, rests in self._by_head(stacks).items():
            if head < 0:
                first = self._terminal(head, rivals)
            else:
                first = self._whole_rule(head, rivals, self._lazies_ahead(rests, after))
            if any(self._nullable.issuperset(rest) for rest in rests):
                yield (first,)
            if any(rests):
                yield first, self._rule(filter(None, rests), Lazies(), after)

    def _whole_rule(self, rule: ir.Symbol, rivals: Lazies, after: Lazies) -> ir.Symbol:
        if rivals or after or rule in self._nullable or rule in self._leading_to_lazies:
            return self._rule(self._rules[rule], rivals, after)
        return rule

    def _by_head(self, stacks: Iterable[Stack]) -> dict[ir.Symbol, list[Stack]]:
        """For each symbol that can give the first text, the stacks that remain after it."""
        found: dict[ir.Symbol, list[Stack]] = {}
        waiting, seen = sorted(stacks), {Stack()}
        while waiting:
            if (stack := waiting.pop()) in seen:
                continue
            seen.add(stack)
            self._spend(1 + len(stack) // 64)
            head, rest = stack[0], stack[1:]
            if self._is_opened(head):
                waiting += [symbols + rest for symbols in self._rules[head]]
            else:
                found.setdefault(head, []).append(rest)
                waiting += [rest] * (head in self._nullable)
        return found

    def _terminal(self, terminal: ir.Symbol, rivals: Lazies) -> ir.Symbol:
        rivals = frozenset([lazy for lazy in rivals if terminal in self._patterns and self.cuts(lazy, terminal)])
        if rivals and (terminal, rivals) not in self._cut_terminals:
            symbol = self._cut_terminals[terminal, rivals] = ~len(self._terminals)
            regex, end_rule = self._terminals[~terminal]
            lost = ir.alt(*[self._lost_texts(lazy, terminal) for lazy in sorted(rivals)])
            # The terminal must not end short of the trigger instead, or the next terminal could spell the rest.
            spelled = (regex, ir.without(ir.ANY_TEXT, lost), end_rule), ir.SPELLED_END
            self._terminals.append((ir.without(regex, lost), end_rule) if end_rule == ir.ANY_END else spelled)
            self._places[symbol] = self._places[terminal]
        return self._cut_terminals.get((terminal, rivals), terminal)

    def _lost_texts(self, lazy: ir.Symbol, terminal: ir.Symbol) -> ir.Regex:
        """The texts that `lazy` cuts off from `terminal`. Two lazy terminals that end together both match."""
        return ir.seq(self._terminals[~lazy][0], *[ir.ANY_CHAR] * (terminal in self._lazies), ir.ANY_TEXT)

    def _cuts(self, lazy: ir.Symbol, terminal: ir.Symbol) -> bool:
        self._spend(10)
        regex, end_rule = self._terminals[~terminal]
        if end_rule == ir.MATCH_END and has_lookaround(regex):
            return True
        return lazy != terminal and not is_empty(ir.both(regex, self._lost_texts(lazy, terminal)))

    # Facts about the rules

    def _lazies_ahead(self, stacks: Collection[Stack], after: Lazies) -> Lazies:
        found = [self._first_lazies(symbol) for stack in stacks for symbol in self._leading(stack)]
        return Lazies().union(*found, after if any(map(self._nullable.issuperset, stacks)) else ())

    def _lazies_that_begin(self, symbol: ir.Symbol) -> Lazies:
        found = [symbol]
        for rule in found:
            if rule >= 0 and rule in self._leading_to_lazies:
                found += {each for symbols in self._rules[rule] for each in self._leading(symbols)}.difference(found)
        self._spend(len(found))
        return self._lazies.intersection(found)

    def _leading(self, symbols: Stack) -> Iterator[ir.Symbol]:
        for symbol in symbols:
            yield symbol
            if symbol not in self._nullable:
                break

    def _can_be_opened(self, symbol: ir.Symbol) -> bool:
        """Whether a symbol is replaced by its alternatives. No stack may grow for ever."""
        if symbol < 0:
            return False
        if symbol in self._leading_to_lazies:
            return symbol not in self._nesting
        written = [symbol]
        for rule in written:
            for symbols in self._rules[rule] if rule >= 0 else ():
                written += symbols[:-1] if symbols[-1:] == (rule,) else symbols
            if len(written) > _MOST_WRITTEN_OUT:
                return False
        return True

    def _find_nesting(self) -> None:
        """Keeps one rule whole in each cycle that makes a stack grow.

        Once a whole rule has ended, it is not known what could have continued it. So a rule with a clear end, such as a
        closing bracket, is preferred to a list.
        """
        rules = sorted(rule for rule in self._leading_to_lazies if rule >= 0)
        ends = {rule: [symbols[-1] if symbols else rule for symbols in self._rules[rule]] for rule in rules}
        for rule in sorted(rules, key=lambda rule: any(end in ends for end in ends[rule])):
            users = self._reached([rule], lambda each: self._users.get(each, set()) - self._nesting)
            cycle = self._reached([rule], partial(self._parts_among, users))
            if not all(cycle.isdisjoint(symbols[:-1]) for each in cycle for symbols in self._rules[each]):
                self._nesting.add(rule)

    def _parts_among(self, rules: set[ir.Symbol], whole: ir.Symbol) -> set[ir.Symbol]:
        return rules.intersection(chain(*self._rules[whole]))

    def _reached(self, symbols: Iterable[ir.Symbol], following: Callable[[ir.Symbol], set[int]]) -> set[ir.Symbol]:
        found = set(waiting := list(symbols))
        while waiting:
            waiting += (new := following(waiting.pop()) - found)
            found |= new
        self._spend(len(found))
        return found

    def _spend(self, steps: int) -> None:
        self._room -= steps
        if self._room < 0:
            place = self._places[max(self._lazies)]
            raise LimitExceeded(f"finding what a lazy rule cuts off passes the limit of {MAX_STEPS:,} steps: {place}")


def _without_left_loops(rules: Iterable[Iterable[Stack]]) -> list[list[Stack]]:
    """`a: b | a c` becomes `a: b loop`, with a new rule `loop: | c loop`."""
    result = list(map(list, rules))
    for rule, alternatives in enumerate(result.copy()):
        if tails := [symbols[1:] for symbols in alternatives if symbols[:1] == (rule,)]:
            loop = len(result)
            result.append([(), *[(*tail, loop) for tail in tails if tail]])
            result[rule] = [(*symbols, loop) for symbols in alternatives if symbols[:1] != (rule,)]
    return result
