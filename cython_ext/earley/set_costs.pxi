# For the token budget: the cheapest way from an Earley set to the end of the text.
#
# A finished symbol first *climbs* through the predicted rules that begin with it, up to a symbol that some kernel item
# awaits. Then comes the rest of that item's alternative, and then its rule is a finished symbol in the item's origin.

cdef enum:
    NO_WAY = ENDLESS + 1  # It ranks behind a way that exists but that the vocabulary cannot spell.


@cython.final
cdef class SetCosts:
    cdef Rules rules
    cdef Chart chart
    cdef RestCosts rests
    cdef Map[Offer] climbs  # by rule and a symbol that it can begin with: the cost, and the dot before that symbol
    cdef Set climbed_rules  # those whose entries in `climbs` are all there
    cdef Map[Ranked] ways_out  # by set and finished symbol: the cost to the end, and the index of the item to take

    def __init__(self, Chart chart, RestCosts rests):
        self.rules, self.chart, self.rests = chart.rules, chart, rests

    cdef size_t bytes(self) noexcept nogil:
        return self.climbs.bytes() + self.climbed_rules.bytes() + self.ways_out.bytes() + self.rests.bytes()

    cdef int of_climb(self, SymbolId first, SymbolId rule) except -1 nogil:
        """The cost from the end of `first` to the end of a rule that began with it; NO_WAY if it cannot begin so."""
        if rule == first or self.rules.is_terminal(rule):
            return 0 if rule == first else NO_WAY
        if not self.climbed_rules.has(rule):
            self._find_climbs(rule)
        cdef int cost = self.climbs.get(key_of(rule, first)).cost
        return NO_WAY if cost == UNKNOWN else cost

    cdef int _find_climbs(self, SymbolId rule) except -1 nogil:
        """Dijkstra's algorithm, from the rule down through its corners."""
        cdef Vec[Offer] offers
        cdef Vec[DotId] corners
        cdef Set settled
        cdef Offer offer = Offer(0, 0)
        cdef SymbolId symbol = rule
        cdef DotId dot
        while True:
            if settled.add(symbol):
                self.climbs.put(key_of(rule, symbol), offer)
                corners.clear()
                self.rules.add_corners(symbol, &corners)
                self.chart.work.spend(4 * corners.size)
                for dot in corners.view():
                    offers.heap_push(Offer(plus(offer.cost, self.rests.from_dot(dot + 1)), dot))
            if offers.size == 0:
                return self.climbed_rules.add(rule)
            offer = offers.heap_pop()
            symbol = self.rules.symbol_at[offer.dot]

    cdef int after_rule_of(self, Item item) except -1 nogil:
        return self.after(Finished(item.origin, self.rules.rule_at[item.dot])) if item.origin != NO_SET else 0

    cdef int after(self, Finished done) except -1 nogil:
        """The cost of the rest of the text."""
        cdef Vec[Finished] todo  # A text can nest more deeply than the C stack.
        cdef int cost = self._distance_to_match(done).rank
        if cost != UNKNOWN:
            return cost
        todo.push(done)
        while todo.size:
            if self._distance_to_match(todo.last()).rank != UNKNOWN or self._settle(todo.last(), &todo):
                todo.pop()
        return self._distance_to_match(done).rank

    cdef inline Ranked _distance_to_match(self, Finished done) noexcept nogil:
        return self.ways_out.get(key_of(done.origin, done.symbol))

    cdef int _settle(self, Finished done, Vec[Finished]* todo) except -1 nogil:
        """Stores the way out, or pushes those that it needs first and returns False."""
        cdef Span[Item] items = self.chart.items[done.origin]
        cdef Ranked best = Ranked(NO_WAY, 0)
        cdef Finished outer
        cdef int i, climb, rest, before = todo.size
        self.chart.work.spend(2 * items.size)
        for i in range(items.size):
            if items[i].dot == self.chart.last_dot:
                continue
            climb = self.of_climb(done.symbol, self.rules.symbol_at[items[i].dot])
            if climb == NO_WAY:
                continue
            outer = Finished(items[i].origin, self.rules.rule_at[items[i].dot])
            rest = self._distance_to_match(outer).rank if outer.origin != NO_SET else 0
            if rest == UNKNOWN:
                todo.push(outer)
            else:
                keep_best(&best, plus(plus(climb, rest), self.rests.from_dot(items[i].dot + 1)), i)
        if todo.size > before:
            return False
        self.ways_out.put(key_of(done.origin, done.symbol), best)
        return True

    cdef int _find_cheapest_item(self, EarleySetId earley_set, Ranked* best) except -1 nogil:
        cdef Span[Item] items = self.chart.items[earley_set]
        cdef int i
        best[0] = Ranked(NO_WAY, 0)
        for i in range(items.size):
            keep_best(best, plus(self.rests.from_dot(items[i].dot), self.after_rule_of(items[i])), i)
        return 0

    cdef int of_set(self, EarleySetId earley_set) except -1 nogil:
        cdef Ranked best
        self._find_cheapest_item(earley_set, &best)
        return best.rank

    # The texts that have those costs

    cdef int write_from_set(self, EndingWriter* writer, EarleySetId earley_set) except -1 nogil:
        cdef Ranked best
        self._find_cheapest_item(earley_set, &best)
        cdef Item item = self.chart.items[earley_set][best.index]
        self.rests.write_from_dot(writer, item.dot)
        return self.write_after(writer, Finished(item.origin, self.rules.rule_at[item.dot]))

    cdef int write_after(self, EndingWriter* writer, Finished done) except -1 nogil:
        cdef Item item
        cdef SymbolId symbol, awaited
        cdef DotId dot
        while done.origin != NO_SET:
            self.after(done)
            item = self.chart.items[done.origin][self._distance_to_match(done).index]
            symbol, awaited = done.symbol, self.rules.symbol_at[item.dot]
            while symbol != awaited:
                dot = self.climbs.get(key_of(awaited, symbol)).dot
                self.rests.write_from_dot(writer, dot + 1)
                symbol = self.rules.rule_at[dot]
            self.rests.write_from_dot(writer, item.dot + 1)
            done = Finished(item.origin, self.rules.rule_at[item.dot])
        return 0
