# For the token budget: what it takes to finish a member set. That is the cost of the members that are missing.

cdef struct SetCost:
    int* of_member  # UNKNOWN until it is settled
    int of_separator, of_closer, of_whole
    Span[int] first_way  # the members that the set's own cost stands for


cdef inline bint may_stay_empty(const MemberSet* members, int edge) noexcept nogil:
    cdef const Edge* own = &members.edges[edge]
    if edge + 1 == members.edges.size or members.slots[own.slot].flags & BARRIER:
        return False
    return own[1].member == NO_MEMBER and own[1].source == own.source and own[1].target == own.target


@cython.final
cdef class MemberSetCosts:
    cdef Rules rules
    cdef SetRules set_rules
    cdef Vec[SetCost] costs  # by MemberSetId
    cdef Vec[int] of_symbols  # those of tallies; UNKNOWN until asked for
    cdef Arena arena

    def __init__(self, Rules rules):
        cdef SetRule rule
        cdef SetCost made
        self.rules, self.set_rules = rules, rules.set_rules
        for rule in self.set_rules.rules.view():
            made.of_member = <int*>self.arena.take(rule.members.size * sizeof(int))
            memset(made.of_member, UNKNOWN, rule.members.size * sizeof(int))
            made.of_separator = made.of_closer = UNKNOWN
            made.first_way = span(made.of_member, 0)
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
        """Its cost by the alternatives that are settled, or UNKNOWN. The way is kept: one that is found after the set
        is settled could hold the set itself, and then writing it would never end."""
        cdef Vec[int] way
        if self.costs[member_set].of_closer == UNKNOWN:
            return UNKNOWN
        cdef SeenMembersId empty = self.set_rules.sets.no_members_seen(member_set)
        cdef int cost = self._find_way(empty, self.set_rules.rules[member_set].is_begun, &way)
        if cost != UNKNOWN:
            self.costs[member_set].of_whole = cost
            self.costs[member_set].first_way = span(copy_into(&self.arena, way.view()), way.size)
        return cost

    cdef inline MemberCosts _costs_in(self, SeenMembersId seen_members) noexcept nogil:
        cdef const SetCost* costs = &self.costs[self.set_rules.sets.head_of(seen_members).member_set]
        return MemberCosts(costs.of_member, costs.of_separator)

    cdef int _find_way(self, SeenMembersId seen_members, bint is_after, Vec[int]* way) except -2 nogil:
        """Appends the members, and returns their cost with the closer's; or UNKNOWN."""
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
            way.push(best.index)
            seen_members, first = self.set_rules.sets.with_member(seen_members, best.index), costs.of_member[best.index]
        self.set_rules.sets.find_way(seen_members, costs, True, &shortfall, way)
        return plus(plus(first, shortfall.cost), closer) if shortfall.members < ENDLESS else UNKNOWN

    # Once every set is settled

    cdef int most_missing(self, MemberSetId member_set) except -1 nogil:
        """No less than any tally's cost. Where a slot may stay empty in the same way, its member is not needed."""
        cdef const MemberSet* members = &self.set_rules.sets.sets[member_set]
        cdef const SetCost* costs = &self.costs[member_set]
        cdef Vec[int] costliest  # way to each node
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
        cdef Vec[int] way
        self.of_symbols.pad(index + 1, UNKNOWN)
        if self.of_symbols[index] == UNKNOWN:
            if known.member == NO_MEMBER:
                self.of_symbols[index] = self._find_way(known.before, known.is_after, &way)
            else:
                self._find_sibling_costs(index)
        return ENDLESS if self.of_symbols[index] == UNKNOWN else self.of_symbols[index]

    cdef int _find_sibling_costs(self, int index) except -1 nogil:
        """The symbols after each member of one tally are neighbours, and one pass costs them all."""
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
        """Pushes the alternatives that spell a set's rule or a tally's symbol, the first of them last."""
        cdef MemberSetId member_set = self.set_rules.set_of_rule.get(symbol)
        cdef Vec[int] way
        cdef bint is_after
        if member_set != UNKNOWN:
            is_after = self.set_rules.rules[member_set].is_begun
            way.extend(self.costs[member_set].first_way)
        else:
            member_set, is_after = self.set_rules.set_of(symbol), self.set_rules.symbol(symbol).is_after
            self._find_way(self.set_rules.seen_members_of(symbol), is_after, &way)
        cdef SetRule* rule = &self.set_rules.rules[member_set]
        todo.push(rule.closer)
        while way.size:
            todo.push(rule.members[way.pop()])
            if way.size or is_after:
                todo.push(rule.separator)
        return 0
