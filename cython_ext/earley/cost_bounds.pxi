# For the token budget: an upper bound on the cost of the ending after any next token, found without looking at any
# token. While the bound fits in the slack, the budget cannot narrow a mask.
#
# An ending finishes one terminal, and then the rest of each rule that is open. The open rules form a path in the graph
# of which rule uses which, so the bound is the cost of the costliest path. A cheapest ending never goes round a cycle
# of left recursion. Any other cycle, as in nested brackets, reads at least a byte each time round. So a path goes round
# at most once for each level of nesting that is already open, and once for each byte of the next token.

cdef struct Use:
    # One occurrence of `symbol` in an alternative of `rule`: an edge in the graph of which rule uses which.

    SymbolId rule
    SymbolId symbol
    # The cost of the symbols after `symbol` in its alternative. If `rule` is a member set, this also includes a bound
    # on the cost of the set's missing members and its closer (in JSON, the closing brace).
    int rest
    # `is_corner`: at this use, `symbol` can be the first in `rule` to read any text. `is_later`: it can come after
    # other text of `rule`. Both hold for `b` in `rule: a b` if `a` is nullable.
    bint is_corner, is_later


cdef struct Visit:
    SymbolId rule
    int next_use
    # Tarjan's low link: the lowest index, in the stack `unfinished` of `_costliest_path`, of a rule that `rule` is
    # known to reach.
    int lowest


@cython.final
cdef class CostBounds:
    cdef Rules rules
    cdef Chart chart
    cdef SymbolCosts symbols
    # The part of the cost bound that does not depend on nesting: a bound for the costliest path without cycles, plus
    # a bound for the rest of any terminal. It is ENDLESS unless each byte is a token of the vocabulary.
    cdef int base
    # What `of_set` adds to `base` for each level of nesting: an upper bound on the cost of one turn round any cycle of
    # rules, except left recursion. If it is 0, nesting adds no cost.
    cdef int per_level
    # Indexed by Earley set: the length of the longest chain of origins from it. `_depth` fills it as far as needed.
    cdef Vec[int] depths

    def __init__(self, Chart chart, SymbolCosts symbols):
        self.rules, self.chart, self.symbols = chart.rules, chart, symbols
        with nogil:
            self.base = ENDLESS
            if symbols.lexing.tables.trie.has_every_byte:
                self.base = plus(self._costliest_path(), symbols.lexing.costliest_rest())

    cdef size_t bytes(self) noexcept nogil:
        return self.depths.bytes()

    cdef inline int of_set(self, EarleySetId earley_set) except -1 nogil:
        if self.per_level == 0:
            return self.base
        cdef int levels = plus(self._depth(earley_set), self.symbols.lexing.tables.trie.longest)
        return plus(self.base, times(levels, self.per_level))

    cdef int _depth(self, EarleySetId earley_set) except -1 nogil:
        """Returns the number of steps in the longest chain that leads from the Earley set, through an item's origin
        each time, to NO_SET. An origin has a lower id than its set, so filling `depths` in order needs no recursion."""
        cdef Item item
        cdef int depth
        while self.depths.size <= earley_set:
            depth = 0
            for item in self.chart.items[self.depths.size]:
                depth = max(depth, self.depths[item.origin] + 1)
            self.depths.push(depth)
        return self.depths[earley_set]

    cdef int _list_uses(self, Vec[Use]* uses, Vec[int]* starts) except -1 nogil:
        cdef MemberSetId member_set
        cdef SymbolId rule, symbol
        cdef DotId first, dot, last_corner
        cdef int rest, missing
        self.rules.regexes.work.spend(self.rules.symbol_at.size)
        for rule in range(self.rules.goal + 1):
            starts.push(uses.size)
            member_set = self.rules.set_of(rule)
            missing = 0 if member_set == UNKNOWN else self.symbols.members.most_missing(member_set)
            for first in dots_of(&self.rules.alternatives, rule):
                dot = last_corner = first
                while self.rules.symbol_at[dot] != END:
                    last_corner += dot == last_corner and self.rules.can_skip(dot)
                    dot += 1
                rest = missing
                while dot > first:
                    dot -= 1
                    symbol = self.rules.symbol_at[dot]
                    uses.push(Use(rule, symbol, rest, dot <= last_corner, dot > first or member_set != UNKNOWN))
                    rest = plus(rest, self.symbols.of_symbol[symbol])
        return starts.push(uses.size)

    cdef int _costliest_path(self) except -1 nogil:
        """Returns an upper bound on the cost of any path without cycles that starts at the goal (the top rule), in the
        graph of which rule uses which. Also sets `per_level`.

        Tarjan's algorithm finds the groups of rules that use each other (the strongly connected components). It
        finishes a group only after all the other groups that it uses.
        """
        cdef Vec[Use] uses
        # Each array is indexed by symbol.
        # `starts`: the index in `uses` at which the uses in the rule's alternatives begin.
        # `places`: the rule's index in `unfinished`, or UNKNOWN until the rule is visited.
        # `costliest`: a bound on the cost of a path from the symbol. For a rule it is UNKNOWN until its group is
        # finished.
        cdef Vec[int] starts, places, costliest
        cdef Vec[SymbolId] unfinished
        cdef Vec[Visit] path
        cdef SymbolId symbol = self.rules.goal
        cdef Visit* top
        cdef Visit done
        self._list_uses(&uses, &starts)
        places.pad(self.rules.goal + 1, UNKNOWN)
        costliest.extend(self.symbols.of_symbol.view().between(0, self.rules.terminals.size))
        costliest.pad(self.rules.goal + 1, UNKNOWN)
        while True:
            if costliest[symbol] == UNKNOWN and places[symbol] == UNKNOWN:
                places[symbol] = unfinished.size
                path.push(Visit(symbol, starts[symbol], unfinished.size))
                unfinished.push(symbol)
            elif costliest[symbol] == UNKNOWN:
                path.last().lowest = min(path.last().lowest, places[symbol])
            while path.last().next_use == starts[path.last().rule + 1]:
                done = path.pop()
                if done.lowest == places[done.rule]:
                    self._finish_group(
                        unfinished.view().skip(done.lowest), uses.view(), starts.view(), costliest.view()
                    )
                    unfinished.size = done.lowest
                if path.size == 0:
                    return costliest[self.rules.goal]
                path.last().lowest = min(path.last().lowest, done.lowest)
            top = &path.last()
            symbol, top.next_use = uses[top.next_use].symbol, top.next_use + 1

    cdef void _finish_group(
        self, Span[SymbolId] group, Span[Use] uses, Span[int] starts, Span[int] costliest
    ) noexcept nogil:
        cdef int climb = 0, step = UNKNOWN, leaving = 0, corner
        cdef SymbolId rule
        cdef Use use
        for rule in group:
            corner, leaving = 0, max(leaving, self.symbols.of_symbol[rule])
            for use in uses.between(starts[rule], starts[rule + 1]):
                if costliest[use.symbol] != UNKNOWN:
                    leaving = max(leaving, plus(use.rest, costliest[use.symbol]))
                    continue
                if use.is_corner and use.symbol != rule:
                    corner = max(corner, use.rest)
                if use.is_later:
                    step = max(step, use.rest)
            climb = plus(climb, corner)
        if step != UNKNOWN:
            self.per_level = max(self.per_level, plus(step, climb))
        for rule in group:
            costliest[rule] = plus(climb, leaving)
