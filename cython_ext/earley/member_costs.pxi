# For the token budget: the cost of finishing a member set, which is that of the missing members, their separators and
# the closer (in JSON, the commas and the closing brace). A cost is *settled* once the search in symbol_costs.pxi has
# found its final value.
#
# grammar/member_sets.pxi finds the missing members. A *slot* is the place for one key there, and the *diagram* is a
# graph whose paths are the valid combinations of members. A path has one edge for each slot, with a member or none. In
# grammar/set_rules.pxi, the symbol `after(seen)` is the rest of a set after the members `seen`, and `next(seen)` is the
# rest after a separator.

cdef struct SetCost:
    int* of_member  # indexed by member: its cost, or UNKNOWN until that is settled
    int of_separator, of_closer, of_whole
    # The members that the cheapest text of the whole set has, in the order of writing. `of_whole` is that text's cost.
    Span[int] cheapest_members


cdef inline bint may_stay_empty(const MemberSet* members, int edge) noexcept nogil:
    """Whether an ending can always leave out the member of the edge `members.edges[edge]`. That is so if the next edge
    in that list joins the same two nodes without a member, and the slot is no BARRIER (a slot that has to be filled
    before any later one)."""
    cdef const Edge* own = &members.edges[edge]
    if edge + 1 == members.edges.size or members.slots[own.slot].flags & BARRIER:
        return False
    return own[1].member == NO_MEMBER and own[1].source == own.source and own[1].target == own.target


@cython.final
cdef class MemberSetCosts:
    cdef Rules rules
    cdef SetRules set_rules
    cdef Vec[SetCost] costs  # one record for each member set, indexed by MemberSetId
    # The cached costs of the `next(seen)` and `after(seen)` symbols, indexed by `symbol - set_rules.first_symbol`. An
    # entry is UNKNOWN until `of_symbol` has found a cost for it.
    cdef Vec[int] of_symbols
    cdef Arena arena

    def __init__(self, Rules rules):
        cdef SetRule rule
        cdef SetCost made
        self.rules, self.set_rules = rules, rules.set_rules
        for rule in self.set_rules.rules.view():
            made.of_member = <int*>self.arena.take(rule.members.size * sizeof(int))
            memset(made.of_member, UNKNOWN, rule.members.size * sizeof(int))
            made.of_separator = made.of_closer = UNKNOWN
            made.cheapest_members = span(made.of_member, 0)
            self.costs.push(made)

    cdef void settle_alternative(self, MemberSetId member_set, DotId alternative, int cost) noexcept nogil:
        cdef const SetRule* rule = &self.set_rules.rules[member_set]
        cdef Span[DotId] members = rule.members
        if alternative == rule.separator:
            self.costs[member_set].of_separator = cost
        elif alternative == rule.closer:
            self.costs[member_set].of_closer = cost
        else:
            self.costs[member_set].of_member[members.index_from(alternative)] = cost

    cdef int settle_set(self, MemberSetId member_set) except -2 nogil:
        """Returns the cost of the whole member set's best text (see `MemberSets.find_missing`), using only the members,
        separator and closer whose costs are settled so far. Returns UNKNOWN if there is no such text.

        The cost and the chosen members are stored in the set's `SetCost`, and its text is later written from them. A
        choice made later, with all costs known, could include a member that contains the set itself, and writing that
        text would never end.
        """
        cdef Vec[int] missing
        if self.costs[member_set].of_closer == UNKNOWN:
            return UNKNOWN
        cdef SeenMembersId empty = self.set_rules.sets.no_members_seen(member_set)
        cdef int cost = self._find_missing(empty, self.set_rules.rules[member_set].is_begun, &missing)
        if cost != UNKNOWN:
            self.costs[member_set].of_whole = cost
            self.costs[member_set].cheapest_members = span(copy_into(&self.arena, missing.view()), missing.size)
        return cost

    cdef inline MemberCosts _costs_in(self, SeenMembersId seen_members) noexcept nogil:
        cdef const SetCost* costs = &self.costs[self.set_rules.sets.head_of(seen_members).member_set]
        return MemberCosts(costs.of_member, costs.of_separator)

    cdef int _find_missing(self, SeenMembersId seen_members, bint is_after, Vec[int]* missing) except -2 nogil:
        """Appends to `missing` the members that an ending writes to finish the set after `seen_members`. Returns their
        cost with the separators and the closer, or UNKNOWN if the set cannot be finished.

        If `is_after` is true, each of those members has a separator in front, and there may be none. If it is false,
        there is at least one member, and the first has no separator in front.
        """
        cdef MemberCosts costs = self._costs_in(seen_members)
        cdef int closer = self.costs[self.set_rules.sets.head_of(seen_members).member_set].of_closer, member, first = 0
        cdef Ranked best = Ranked(ENDLESS + 1, NO_MEMBER)
        cdef Vec[Shortfall] shortfalls
        cdef Shortfall shortfall
        if not is_after:
            self.set_rules.sets.find_shortfalls_after(seen_members, costs, True, &shortfalls)
            for member in range(shortfalls.size):
                if shortfalls[member].members < ENDLESS:
                    keep_best(&best, plus(costs.of_member[member], shortfalls[member].cost), member)
            if best.index == NO_MEMBER:
                return UNKNOWN
            missing.push(best.index)
            seen_members, first = self.set_rules.sets.with_member(seen_members, best.index), costs.of_member[best.index]
        self.set_rules.sets.find_missing(seen_members, costs, True, &shortfall, missing)
        return plus(plus(first, shortfall.cost), closer) if shortfall.members < ENDLESS else UNKNOWN

    # The methods below may be called only after the search in symbol_costs.pxi has finished.

    cdef int most_missing(self, MemberSetId member_set) except -1 nogil:
        """Returns an upper bound on the cost of the members, separators and closer that an ending writes to finish the
        set after a member, whichever members have been seen. It is the cost of the diagram's costliest path, on which
        an edge that `may_stay_empty` is free, since an ending need not write its member."""
        cdef const MemberSet* members = &self.set_rules.sets.sets[member_set]
        cdef const SetCost* costs = &self.costs[member_set]
        cdef Vec[int] costliest  # for each node of the set's diagram, the cost of the costliest path to it
        cdef Edge edge
        cdef int i, cost
        costliest.pad(members.nodes, 0)
        for i in range(members.edges.size):
            edge, cost = members.edges[i], 0
            if edge.member != NO_MEMBER and not may_stay_empty(members, i):
                cost = times(edge.count, plus(max(costs.of_member[edge.member], 0), max(costs.of_separator, 0)))
            costliest[edge.target] = max(costliest[edge.target], plus(costliest[edge.source], cost))
        return plus(costliest.last(), max(costs.of_closer, 0))

    cdef int of_symbol(self, SymbolId symbol) except -1 nogil:
        cdef int index = symbol - self.set_rules.first_symbol
        cdef SeenMembersSymbol known = self.set_rules.symbols[index]
        cdef Vec[int] missing
        self.of_symbols.pad(index + 1, UNKNOWN)
        if self.of_symbols[index] == UNKNOWN:
            if known.member == NO_MEMBER:
                self.of_symbols[index] = self._find_missing(known.before, known.is_after, &missing)
            else:
                self._find_sibling_costs(index)
        return ENDLESS if self.of_symbols[index] == UNKNOWN else self.of_symbols[index]

    cdef int _find_sibling_costs(self, int index) except -1 nogil:
        """Stores in `of_symbols` the cost of the symbol `after(seen + member)` that has this index in
        `set_rules.symbols`, and the costs of the symbols for the same `seen` with other members. Those have
        neighbouring indexes, and one call of `find_shortfalls_after` serves them all."""
        cdef Span[SeenMembersSymbol] symbols = self.set_rules.symbols.view()
        cdef SeenMembersId seen_members = symbols[index].before
        cdef int closer = self.costs[self.set_rules.sets.head_of(seen_members).member_set].of_closer
        cdef Vec[Shortfall] shortfalls
        self.set_rules.sets.find_shortfalls_after(seen_members, self._costs_in(seen_members), True, &shortfalls)
        self.of_symbols.pad(symbols.size, UNKNOWN)
        while index and symbols[index - 1].before == seen_members and symbols[index - 1].member != NO_MEMBER:
            index -= 1
        while index < symbols.size and symbols[index].before == seen_members and symbols[index].member != NO_MEMBER:
            self.of_symbols[index] = plus(shortfalls[symbols[index].member].cost, closer)
            index += 1
        return 0

    cdef int push_text(self, SymbolId symbol, Vec[DotId]* todo) except -1 nogil:
        """Pushes on `todo` the first dot of each member, separator and closer in the symbol's cheapest text, so that
        they pop in the order of that text. The symbol is a member set's rule, or one of its `next` and `after`
        symbols."""
        cdef MemberSetId member_set = self.set_rules.set_of_rule.get(symbol)
        cdef Vec[int] missing
        cdef bint is_after
        if member_set != UNKNOWN:
            is_after = self.set_rules.rules[member_set].is_begun
            missing.extend(self.costs[member_set].cheapest_members)
        else:
            member_set, is_after = self.set_rules.set_of(symbol), self.set_rules.symbol(symbol).is_after
            self._find_missing(self.set_rules.seen_members_of(symbol), is_after, &missing)
        cdef SetRule* rule = &self.set_rules.rules[member_set]
        todo.push(rule.closer)
        while missing.size:
            todo.push(rule.members[missing.pop()])
            if missing.size or is_after:
                todo.push(rule.separator)
        return 0
