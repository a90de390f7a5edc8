# For the token budget: the cheapest text from an Earley set to the end of the output, and its cost.
#
# A finished symbol first *climbs*: it finishes, one inside the other, the predicted rules that begin with it, up to a
# symbol that some kernel item waits for. Then comes the rest of that item's alternative. The item's rule is then a
# finished symbol in the item's origin, and the same steps repeat.
#
# With `list: "[" . pair "]"` and `pair: KEY ":" VALUE`, a finished KEY climbs to `pair` at the cost of `":" VALUE`. The
# rest of the kernel item adds the cost of "]".

cdef enum:
    # The cost that is returned if the grammar has no suitable text at all. ENDLESS is the cost of a text that exists
    # but that the vocabulary cannot write. This value is higher, so that a search for the cheapest still prefers such a
    # text.
    NO_TEXT_EXISTS = ENDLESS + 1


@cython.final
cdef class SetCosts:
    cdef Rules rules
    cdef Chart chart
    cdef RestCosts rests
    # Keyed by a rule and a symbol that the rule can begin with. `cost` is that of the cheapest climb from the symbol to
    # the rule. `dot` stands just before the symbol, in the innermost alternative that this climb finishes.
    cdef Map[Offer] climbs
    cdef Set climbed_rules  # the rules for which `_find_climbs` has put all their entries in `climbs`
    # The cached results of `after`, keyed by origin and finished symbol. `rank` is the cost from the end of the symbol
    # to the end of the output. `index` says which of the origin's kernel items that cheapest text goes through.
    cdef Map[Ranked] costs_to_end

    def __init__(self, Chart chart, RestCosts rests):
        self.rules, self.chart, self.rests = chart.rules, chart, rests

    cdef size_t bytes(self) noexcept nogil:
        return self.climbs.bytes() + self.climbed_rules.bytes() + self.costs_to_end.bytes() + self.rests.bytes()

    cdef int of_climb(self, SymbolId first, SymbolId rule) except -1 nogil:
        """Returns the lowest cost of the text from the end of the symbol `first` to the end of a `rule` that began with
        it. That is 0 if the two are the same symbol, and NO_TEXT_EXISTS if `rule` cannot begin with `first`."""
        if rule == first or self.rules.is_terminal(rule):
            return 0 if rule == first else NO_TEXT_EXISTS
        if not self.climbed_rules.has(rule):
            self._find_climbs(rule)
        cdef int cost = self.climbs.get(key_of(rule, first)).cost
        return NO_TEXT_EXISTS if cost == UNKNOWN else cost

    cdef int _find_climbs(self, SymbolId rule) except -1 nogil:
        """Stores in `climbs` the cheapest climb to the rule from each symbol that it can begin with. This is Dijkstra's
        algorithm, run from the rule down through its left corners."""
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
        """Returns the cost of the cheapest text from the end of `done.symbol`, which began in the Earley set
        `done.origin`, to the end of the output."""
        # A stack of the finished symbols whose costs are still needed. It replaces recursion, for which a text can nest
        # too deeply.
        cdef Vec[Finished] todo
        cdef int cost = self._cost_to_end(done).rank
        if cost != UNKNOWN:
            return cost
        todo.push(done)
        while todo.size:
            if self._cost_to_end(todo.last()).rank != UNKNOWN or self._settle(todo.last(), &todo):
                todo.pop()
        return self._cost_to_end(done).rank

    cdef inline Ranked _cost_to_end(self, Finished done) noexcept nogil:
        return self.costs_to_end.get(key_of(done.origin, done.symbol))

    cdef int _settle(self, Finished done, Vec[Finished]* todo) except -1 nogil:
        """Tries to store the result of `after(done)` in `costs_to_end`, and returns whether it did. That result depends
        on those for the rules of the kernel items of `done.origin`. If any that it needs are not known yet, it pushes
        them on `todo` and returns False."""
        cdef Span[Item] items = self.chart.items[done.origin]
        cdef Ranked best = Ranked(NO_TEXT_EXISTS, 0)
        cdef Finished outer
        cdef int i, climb, rest, before = todo.size
        self.chart.work.spend(2 * items.size)
        for i in range(items.size):
            if items[i].dot == self.chart.last_dot:
                continue
            climb = self.of_climb(done.symbol, self.rules.symbol_at[items[i].dot])
            if climb == NO_TEXT_EXISTS:
                continue
            outer = Finished(items[i].origin, self.rules.rule_at[items[i].dot])
            rest = self._cost_to_end(outer).rank if outer.origin != NO_SET else 0
            if rest == UNKNOWN:
                todo.push(outer)
            else:
                keep_best(&best, plus(plus(climb, rest), self.rests.from_dot(items[i].dot + 1)), i)
        if todo.size > before:
            return False
        self.costs_to_end.put(key_of(done.origin, done.symbol), best)
        return True

    cdef int _find_cheapest_item(self, EarleySetId earley_set, Ranked* best) except -1 nogil:
        cdef Span[Item] items = self.chart.items[earley_set]
        cdef int i
        best[0] = Ranked(NO_TEXT_EXISTS, 0)
        for i in range(items.size):
            keep_best(best, plus(self.rests.from_dot(items[i].dot), self.after_rule_of(items[i])), i)
        return 0

    cdef int of_set(self, EarleySetId earley_set) except -1 nogil:
        cdef Ranked best
        self._find_cheapest_item(earley_set, &best)
        return best.rank

    # Methods that write the cheapest texts, whose costs the methods above give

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
            item = self.chart.items[done.origin][self._cost_to_end(done).index]
            symbol, awaited = done.symbol, self.rules.symbol_at[item.dot]
            while symbol != awaited:
                dot = self.climbs.get(key_of(awaited, symbol)).dot
                self.rests.write_from_dot(writer, dot + 1)
                symbol = self.rules.rule_at[dot]
            self.rests.write_from_dot(writer, item.dot + 1)
            done = Finished(item.origin, self.rules.rule_at[item.dot])
        return 0
