"""Earley's parser over a finished text, and the choice of one parse.

From the outside in and from left to right, each symbol takes the longest text that lets the rest match. Of the
alternatives that match that text, the first wins. `search.py` makes the same choice for rules without recursion.
"""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush

from cfgdecode import ir
from cfgdecode.captures.followers import Followers
from cfgdecode.captures.scanner import Scanner
from cfgdecode.captures.spans import Match, Meter, Span, named_spans
from cfgdecode.frontends.provenance.naming import NamedRules

Item = tuple[ir.Symbol, int, int, int]  # A rule, one of its alternatives, how many symbols it has read, and its start.

_CROWDED = 24  # In a column with this many items, it pays to look ahead.


class Chart:
    def __init__(self, rules: NamedRules, scanner: Scanner, meter: Meter) -> None:
        self._named, self._rules, self._scanner, self._meter = rules, rules.program.rules, scanner, meter
        self._ranks: dict[Match, int] = {}  # Matches in the order in which they were found, so each after its parts.
        self._ends: defaultdict[tuple[ir.Symbol, int], set[int]] = defaultdict(set)
        self._starts: defaultdict[tuple[ir.Symbol, int], list[int]] = defaultdict(list)
        self._own_ends: dict[Match, int] = {}  # Where each terminal's match ends, before the ignored text.
        self._awaiting: dict[tuple[ir.Symbol, int], list[Item]] = {}
        self._columns: dict[int, set[Item]] = {}
        self._places: list[int] = []  # A heap of the columns that are still to be read.
        self._agenda: list[Item] = []
        self._at = -1
        goal, firsts = len(self._rules), scanner.skipped(0)
        self._rules += (((rules.program.start,),),)
        self._followers = Followers(self._rules)
        for first in firsts:
            self._add((goal, 0, 0, first), first)
        while self._places:
            self._read_column(heappop(self._places))
        wholes = [(goal, first, len(scanner.text)) for first in sorted(firsts, reverse=True)]
        self._root = next(filter(self._ranks.__contains__, wholes), None)

    def _add(self, item: Item, at: int) -> None:
        if at not in self._columns:
            self._columns[at] = set()
            heappush(self._places, at)
        if item not in self._columns[at]:
            self._columns[at].add(item)
            if at == self._at:
                self._agenda.append(item)

    def _read_column(self, at: int) -> None:
        self._at, self._agenda = at, sorted(self._columns[at])
        while self._agenda:  # A terminal can be empty, and then more follows here.
            terminals = []
            while self._agenda:
                rule, alternative, read, start = item = self._agenda.pop()
                if read == len(symbols := self._rules[rule][alternative]):
                    if len(self._columns[at]) < _CROWDED or self._can_be_followed(rule, at):
                        self._finish((rule, start, at))
                    continue
                if (key := (symbol := symbols[read], at)) not in self._awaiting:
                    terminals += [symbol] * (symbol < 0)
                    for each in range(len(self._rules[symbol]) if symbol >= 0 else 0):
                        self._add((symbol, each, 0, at), at)
                self._awaiting.setdefault(key, []).append(item)
                for end in self._ends.get(key, ()):
                    self._add((rule, alternative, read + 1, start), end)
            for terminal, own_end in self._scanner.scan(terminals, at, self._is_last):
                for end in self._scanner.skipped(own_end):
                    match = terminal, at, end
                    self._own_ends[match] = max(own_end, self._own_ends.get(match, 0))
                    self._finish(match)
        self._meter.spend(len(self._columns.pop(at)))

    def _can_be_followed(self, symbol: ir.Symbol, at: int) -> bool:
        """Whether a terminal that can follow `symbol` matches at `at`.

        Without this test, a right-recursive list would be completed again after each item, and from each item.
        """
        return at == len(self._scanner.text) or any(self._scanner.ends(each, at) for each in self._followers.of(symbol))

    def _is_last(self, symbol: ir.Symbol) -> bool:
        return not self._followers.of(symbol)

    def _finish(self, match: Match) -> None:
        symbol, start, end = match
        if match not in self._ranks:
            self._ranks[match] = len(self._ranks)
            self._ends[symbol, start].add(end)
            self._starts[symbol, end].append(start)
            items = self._awaiting.get((symbol, start), ())
            self._meter.spend(1 + len(items))
            for rule, alternative, read, origin in items:
                self._add((rule, alternative, read + 1, origin), end)

    # The parse that wins

    def spans(self) -> list[Span] | None:
        """The named spans of the chosen parse, or None if there is no parse."""
        return self._root and named_spans(self._named, self._root, self._children, self._own_ends.__getitem__)

    def _children(self, match: Match) -> list[Match]:
        if isinstance(counted := self._named.program.special.get(match[0]), ir.Counted):
            return self._items(counted, match)
        options = (self._sequence(symbols, match) for symbols in self._rules[match[0]])
        return next(children for children in options if children is not None)

    def _sequence(self, symbols: Sequence[ir.Symbol], whole: Match) -> list[Match] | None:
        _, at, end = whole
        if not symbols:
            return [] if at == end else None
        targets = [{end}]  # From the last symbol back: where each may end.
        fronts = self._fronts(symbols, at, len(self._starts[symbols[-1], end]))
        for index in range(len(symbols) - 1, 0, -1):
            symbol, ends = symbols[index], targets[-1]
            if index < len(fronts):
                matches = [(symbol, start, end) for start in fronts[index] for end in self._ends[symbol, start] & ends]
                self._meter.spend(len(matches))
                targets.append({match[1] for match in matches if not self._loops(match, whole)})
            else:
                targets.append({start for end in ends for start in self._starts_within(symbol, end, whole)})
        children = []
        for symbol, ends in zip(symbols, reversed(targets), strict=True):
            ends = {end for end in ends & self._ends[symbol, at] if not self._loops((symbol, at, end), whole)}
            if not ends:
                return None
            children.append((symbol, at, at := max(ends)))
        return children

    def _fronts(self, symbols: Sequence[ir.Symbol], start: int, cost_from_the_end: int) -> list[set[int]]:
        """Where each symbol may start, for as long as that is cheaper to find from the left, as in right recursion."""
        fronts = [{start}]
        for symbol in symbols[:-1]:
            ends = [self._ends[symbol, at] for at in fronts[-1]]
            if (cost := sum(map(len, ends))) >= cost_from_the_end:
                break
            self._meter.spend(cost)
            fronts.append(set().union(*ends))
        return fronts

    def _items(self, counted: ir.Counted, whole: Match) -> list[Match]:
        """The items of a counted repeat, none of them empty.

        Bit n of `counts[place]` says that n items can follow there. Without an upper limit, the bit for `least` also
        stands for any higher count.
        """
        (item, least, most), (_, first, last) = counted, whole
        least = 0 if first in self._ends[item, first] else least
        top = min(least if most == ir.UNBOUNDED else most, last - first)
        counts, waiting = {last: 1}, [-last]
        while waiting:
            more = counts[end := -heappop(waiting)] << 1
            more = (more | (more >> top + 1 << top if most == ir.UNBOUNDED else 0)) & (2 << top) - 1
            for start in self._starts_within(item, end, whole):
                if start not in counts:
                    heappush(waiting, -start)
                counts[start] = counts.get(start, 0) | (more if start < end else 0)
        children: list[Match] = []
        while first < last:
            done = len(children) + 1
            fitting = (2 << (top if most == ir.UNBOUNDED else min(top, most - done))) - (1 << max(least - done, 0))
            ends = [end for end in self._ends[item, first] if counts.get(end, 0) & fitting]
            end = max(end for end in ends if not self._loops((item, first, end), whole))
            children.append((item, first, first := end))
        return children

    def _starts_within(self, symbol: ir.Symbol, end: int, whole: Match) -> list[int]:
        self._meter.spend(1 + len(starts := self._starts[symbol, end]))
        return [start for start in starts if start >= whole[1] and not self._loops((symbol, start, end), whole)]

    def _loops(self, child: Match, whole: Match) -> bool:
        """Whether taking the child could lead back to the same rule on the same text, for ever."""
        _, start, end = whole
        if child[1:] != whole[1:] or self._ranks[child] < self._ranks[whole]:
            return False
        for rule in (reached := [child[0]]):
            for symbols in self._rules[rule] if rule >= 0 else ():
                for index, symbol in enumerate(symbols):
                    others = [(x, start, start) for x in symbols[:index]] + [
                        (x, end, end) for x in symbols[index + 1 :]
                    ]
                    if symbol not in reached and all(map(self._ranks.__contains__, [(symbol, start, end), *others])):
                        reached.append(symbol)
        return whole[0] in reached
