"""For rules without recursion, finds the parse that `chart.py` would choose, by memoized backtracking.

Free text can start almost anywhere and end almost anywhere, and a chart has an item for each such pair. But without
recursion, what may still come after a terminal is one of a few *continuations*, wherever the rules around it began.
To divide a rule's text among its symbols, this search visits each continuation at most once at each place. It tries
long matches first, and stops as soon as no longer one can be of use.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from cfgdecode import ir
from cfgdecode.captures.automaton import DEAD, Automaton, State
from cfgdecode.captures.continuations import DONE, Continuation, Continuations
from cfgdecode.captures.regular import as_regex
from cfgdecode.captures.scanner import Scanner
from cfgdecode.captures.spans import Match, Meter, Span, named_spans
from cfgdecode.frontends.composition.lowering import AS_TEXT, lower
from cfgdecode.frontends.provenance.naming import NamedRules

# The automaton's state inside a terminal, or DEAD between terminals; what follows that terminal; and a place.
Vertex = tuple[State, Continuation, int]

_NO_END = -1
_LOOKUPS_PER_STEP = 4  # A step is a microsecond or two, and looking up a known vertex takes less.
_STRIDE = 16  # A scan has a vertex at each multiple of this, where it can join another scan.
_SHORT_TEXT = 200  # Up to this many characters, asking the core again and again costs less than making an automaton.


@dataclass(slots=True)
class _Goal:
    """Where a search may end: at `end`, or at a place from which `rest` matches up to the goal `outer`."""

    end: int  # With an outer goal, this is only an upper bound.
    rest: Continuation = DONE
    outer: "_Goal | None" = None
    furthest: dict[Vertex, int] = field(default_factory=dict)  # The last such place that each vertex leads to.


class Search:
    def __init__(self, rules: NamedRules, scanner: Scanner, meter: Meter) -> None:
        self._named, self._program, self._scanner, self._meter = rules, rules.program, scanner, meter
        self._automaton = Automaton(scanner.text, meter)
        self._start_state, self._own_ends = cache(self._find_start_state), cache(self._find_own_ends)
        # A count multiplies the continuations, so the upper limit of a repeat is ignored until a parse exceeds it.
        self._continuations = Continuations(rules.program, scanner.is_nullable, limited=set())
        self._exceeded: set[ir.Symbol] = set()
        self._start, self._end = 0, len(scanner.text)  # Of the text that is being divided.
        self._whole = _Goal(self._end)

    def spans(self) -> list[Span] | None:
        """The named spans, or None if there is no parse.

        A parse that wins while some upper limits are ignored, and keeps to them, also wins with those limits.
        """
        while root := self._root():
            exceeded_before = len(self._exceeded)
            spans = named_spans(self._named, root, self._children, self._own_end)
            if len(self._exceeded) == exceeded_before:
                return spans
            self._continuations = Continuations(self._program, self._scanner.is_nullable, limited=set(self._exceeded))
        return None

    # The parse that wins

    def _root(self) -> Match | None:
        self._start, self._end = 0, len(self._scanner.text)
        symbol = self._program.start
        whole = self._whole = _Goal(self._end)
        rest, starts = self._continuations.of((symbol,), DONE), sorted(self._scanner.skipped(0), reverse=True)
        return next(((symbol, start, self._end) for start in starts if self._reaches(rest, start, whole)), None)

    def _children(self, match: Match) -> list[Match]:
        rule, at, end = match
        if end != self._whole.end:  # A rule's last symbol ends with it, and can use what is known of that end.
            self._whole = _Goal(end)
        self._start, self._end, whole = at, end, self._whole
        if isinstance(counted := self._program.special.get(rule), ir.Counted):
            return self._items(rule, counted, whole)
        continuations, children = self._continuations, list[Match]()
        *earlier, last = self._program.rules[rule]
        symbols = next((each for each in earlier if self._reaches(continuations.of(each, DONE), at, whole)), last)
        for matched, symbol in enumerate(symbols[:-1], 1):
            goal = _Goal(end, continuations.of(symbols, DONE, matched), whole)
            children.append((symbol, at, at := self._furthest(continuations.of((symbol,), DONE), at, goal)))
        return children + [(symbol, at, end) for symbol in symbols[-1:]]

    def _items(self, rule: ir.Symbol, counted: ir.Counted, whole: _Goal) -> list[Match]:
        item, at, goal, items = self._continuations.of((counted.item,), DONE), self._start, whole, list[Match]()
        while at < whole.end:
            # Unless items are counted, the same can follow each, so what is learned for one serves the next.
            if (rest := self._continuations.after_items(rule, len(items) + 1, DONE)) != goal.rest:
                goal = _Goal(whole.end, rest, whole)
            items.append((counted.item, at, at := self._furthest(item, at, goal)))
        if counted.most != ir.UNBOUNDED and len(items) > counted.most:
            self._exceeded.add(rule)
        return items

    # Backtracking

    def _reaches(self, rest: Continuation, start: int, goal: _Goal) -> bool:
        return self._furthest(rest, start, goal) != _NO_END

    def _furthest(self, rest: Continuation, start: int, goal: _Goal) -> int:
        """The last place at which `rest` can end, of those that the goal allows."""
        known, vertex = goal.furthest, (DEAD, rest, start)
        if vertex in known:
            return known[vertex]
        # Each edge reads some text, so there is no cycle. A path can be as long as the text, so this does not recurse.
        successors, best = self._successors(vertex, goal), _NO_END
        path: list[tuple[Vertex, Iterator[Vertex], int]] = []
        while True:
            if best < goal.end and (successor := next(successors, None)):
                if (reached := known.get(successor)) is None:
                    path.append((vertex, successors, best))
                    vertex, successors, best = successor, self._successors(successor, goal), _NO_END
                    continue
            else:
                state, rest, place = vertex
                can_end = best == _NO_END and state == DEAD and self._continuations.expanded(rest).can_end
                reached = known[vertex] = place if can_end and self._allows(goal, place) else best
                if not path:
                    return reached
                vertex, successors, best = path.pop()
            if reached > best:
                best = reached

    def _allows(self, goal: _Goal, place: int) -> bool:
        if goal.outer is None:
            return place == goal.end
        return self._reaches(goal.rest, place, goal.outer)

    def _tighten(self, goal: _Goal) -> None:
        """Lowers the goal's upper bound if it is not allowed.

        In `text.repeat() + "."`, the search can stop once it is known that no match of the repeat takes the dot.
        """
        if not self._allows(goal, goal.end):
            goal.end -= 1

    # Where terminals end

    def _successors(self, vertex: Vertex, goal: _Goal) -> Iterator[Vertex]:
        """The vertices after this one. For each terminal, the furthest come first."""
        state, rest, start = vertex
        if start == self._end:
            return
        if state != DEAD:
            self._meter.spend(1)
            yield from self._read(state, rest, start)
            return
        terminals = self._continuations.expanded(rest).terminals
        self._meter.spend(1 + len(terminals) // _LOOKUPS_PER_STEP)
        for terminal, after in terminals:
            if (state := self._start_state(terminal)) != DEAD:
                yield from self._read(state, after, start)
            elif ends := self._ends(terminal, start):
                self._meter.spend(1 + len(ends) // _LOOKUPS_PER_STEP)
                if len(ends) > _STRIDE:  # Such scans cannot join each other, so it pays to avoid them.
                    self._tighten(goal)
                yield from ((DEAD, after, end) for end in reversed(ends) if start < end <= self._end)

    def _read(self, state: State, rest: Continuation, start: int) -> list[Vertex]:
        stop = min(start - start % _STRIDE + _STRIDE, self._end)
        state, ends = self._automaton.read(state, start, stop)
        successors = [(state, rest, stop)] if state != DEAD else []
        return successors + [(DEAD, rest, end) for end in reversed(ends)] if ends else successors

    def _is_plain_part(self, terminal: ir.Symbol) -> bool:
        """Whether a terminal's ends depend on nothing around it, as is true of each terminal of a composition."""
        return self._program.terminals[~terminal][1] == ir.PART and not self._program.ignored

    def _find_start_state(self, terminal: ir.Symbol) -> State:
        """The automaton's start state for a terminal, or DEAD if the automaton does not read it."""
        if len(self._scanner.text) <= _SHORT_TEXT or not self._is_plain_part(terminal):
            return DEAD
        regex = as_regex(lower(self._program.terminals[~terminal][0], AS_TEXT).program)
        return DEAD if regex is None else self._automaton.start(regex)

    def _ends(self, terminal: ir.Symbol, start: int) -> list[int]:
        """Where a terminal can end, ascending, including the ignored text after it."""
        if self._is_plain_part(terminal):
            return self._scanner.sentence_ends(terminal, start, (self._start, self._end))
        return [*self._own_ends(terminal, start)]

    def _find_own_ends(self, terminal: ir.Symbol, start: int) -> dict[int, int]:
        """For each end after ignored text, ascending, the last end of the terminal itself that leads there."""
        own_ends = self._scanner.ends(terminal, start)
        return dict(sorted([(end, own_end) for own_end in own_ends for end in self._scanner.skipped(own_end)]))

    def _own_end(self, match: Match) -> int:
        terminal, start, end = match
        return self._own_ends(terminal, start)[end] if self._program.ignored else end
