# For the token budget: the cheapest text of each symbol, and its cost.
#
# Each terminal is tokenized by itself, as is any ignored text that must follow it. An ordinary rule's cost is the sum
# for its cheapest alternative. Endings are written from the same choices, so tokenizing an ending as a whole never
# takes more tokens than that sum. Member sets (member_costs.pxi) and rules for values that must be new
# (example_costs.pxi) get their costs in other ways.

cdef struct Offer:
    int cost
    DotId dot


@cython.final
cdef class SymbolCosts:
    cdef Rules rules
    cdef Lexing lexing
    cdef MemberSetCosts members  # the costs of the member sets; None if the grammar has none
    # Indexed by symbol, up to and including `rules.goal`: the cost of the symbol's cheapest text, or ENDLESS if none is
    # known. The symbols that are made later, for counted rules and member sets, have no entry.
    cdef Vec[int] of_symbol
    # Indexed by symbol: the first dot of the rule's cheapest alternative, or UNKNOWN if none has been found. A member
    # set has no single such alternative, and gets its placeholder `SetRule.whole`.
    cdef Vec[DotId] cheapest_alternative
    # For each rule that stands for a value which must be new, the costs of its example texts (see example_costs.pxi),
    # keyed by that rule.
    cdef Map[ExampleCosts] examples

    def __init__(self, Lexing lexing, bint is_rough):
        """Finds the cost and the cheapest alternative of every symbol. With `is_rough`, the costs count bytes instead
        of tokens. That is quick, and is an overestimate if each byte is a token. Such costs serve only for
        cost_bounds.pxi, and `lexing` must then be a `GuardedLexing`."""
        self.rules, self.lexing = lexing.rules, lexing
        self.members = MemberSetCosts(self.rules) if self.rules.set_rules is not None else None
        with nogil:
            if is_rough:
                (<GuardedLexing>self.lexing).find_rough_costs()
            else:
                self.lexing.find_costs()
            self.of_symbol.extend(self.lexing.terminal_costs.view())
            self.of_symbol.pad(self.rules.goal + 1, ENDLESS)
            self.cheapest_alternative.pad(self.rules.goal + 1, UNKNOWN)
            self._find_rule_costs()

    cdef int _find_rule_costs(self) except -1 nogil:
        """Finds each rule's cost by Knuth's extension of Dijkstra's algorithm.

        An alternative is *offered*, that is pushed on the heap, once all its symbols have their final costs. The first
        alternative of a rule to be popped *settles* the rule: it gives the rule its final cost. A member set is settled
        only by an offer for the whole set (see `_offer_sets`).
        """
        # A heap of the alternatives whose costs are known, and of whole member sets; cheapest first.
        cdef Vec[Offer] offers
        cdef Vec[DotId] alternative_of  # for each dot, the first dot of its alternative
        # Indexed by an alternative's first dot: how many of its symbols are rules that have no final cost yet.
        cdef Vec[int] unsettled
        cdef Vec[SymbolId] changed_sets
        cdef DotId dot, first
        cdef SymbolId rule
        cdef Offer offer
        alternative_of.pad(self.rules.symbol_at.size, 0)
        unsettled.pad(self.rules.symbol_at.size, 0)
        for first in self.rules.alternatives.dots.view():
            dot = first
            while self.rules.symbol_at[dot] != END:
                alternative_of[dot] = first
                unsettled[first] += not self.rules.is_terminal(self.rules.symbol_at[dot])
                dot += 1
            if unsettled[first] == 0:
                self._offer(first, &offers)
        offer = Offer(0, 0)
        while offers.size or changed_sets.size:
            if changed_sets.size and (offers.size == 0 or offers[0].cost > offer.cost):
                self._offer_sets(&changed_sets, &offers)
                continue
            offer = offers.heap_pop()
            rule = self.rules.rule_at[offer.dot]
            if self.rules.set_of(rule) != UNKNOWN and not self._settles_set(&offer, &changed_sets):
                continue
            if self.cheapest_alternative[rule] != UNKNOWN:
                continue
            self.of_symbol[rule], self.cheapest_alternative[rule] = offer.cost, offer.dot
            for dot in dots_of(&self.rules.uses, rule):
                first = alternative_of[dot]
                unsettled[first] -= 1
                if unsettled[first] == 0:
                    self._offer(first, &offers)
        return 0

    # A member set's cost depends on several of its alternatives (members, separator and closer) at once. So after some
    # of them have got their final costs, an offer for the whole set is pushed on the heap, just before the search moves
    # on to a higher cost.

    cdef int _offer_sets(self, Vec[SymbolId]* changed, Vec[Offer]* offers) except -1 nogil:
        cdef SymbolId rule
        cdef int cost
        changed.sort_unique()
        while changed.size:
            rule = changed.pop()
            if self.cheapest_alternative[rule] == UNKNOWN:
                cost = self.members.settle_set(self.rules.set_of(rule))
                if cost != UNKNOWN:
                    offers.heap_push(Offer(cost, self.rules.set_rules.rules[self.rules.set_of(rule)].whole))
        return 0

    cdef int _settles_set(self, Offer* offer, Vec[SymbolId]* changed) except -1 nogil:
        """Handles an offer that was popped from the heap and belongs to a member set. Returns whether it is for the
        whole set.

        If it is, `offer.cost` is replaced by the cost that `settle_set` last found for the set. Otherwise the offer's
        cost is recorded as the final cost of one member, the separator or the closer, and the set's rule is appended to
        `changed`.
        """
        cdef SymbolId rule = self.rules.rule_at[offer.dot]
        cdef MemberSetId member_set = self.rules.set_of(rule)
        if offer.dot != self.rules.set_rules.rules[member_set].whole:
            self.members.settle_alternative(member_set, offer.dot, offer.cost)
            changed.push(rule)
            return False
        offer.cost = self.members.costs[member_set].of_whole
        return True

    cdef int _offer(self, DotId first, Vec[Offer]* offers) except -1 nogil:
        cdef DotId dot = first
        cdef ExampleCosts examples
        cdef int cost = 0
        # For a value that must be new, an ending writes one of the rule's example texts (see example_costs.pxi). Any of
        # them may be the only one that is still new, so the rule costs as much as the costliest.
        if self.rules.examples.has(self.rules.rule_at[first]):
            find_example_costs(self.lexing.tables.trie, self.rules, self.rules.rule_at[first], &examples)
            self.examples.put(self.rules.rule_at[first], examples)
            return offers.heap_push(Offer(examples.highest, first))
        while self.rules.symbol_at[dot] != END:
            cost, dot = plus(cost, self.of_symbol[self.rules.symbol_at[dot]]), dot + 1
        return offers.heap_push(Offer(cost, first))
