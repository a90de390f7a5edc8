# Splits, extended from terminals to symbols and rule tails. They do not depend on the parser's context.
#
# A summary is (tokens, exits): the tokens that end inside, and a list of the cohorts that come out at the end.
# Ignored terminals count as part of the terminal before them. Exits have read more than their cohort has, so the
# recursion is no deeper than a token is long. 0 is the summary of nothing.

@cython.final
cdef class Summaries:
    cdef Splits splits
    cdef TokenSets sets
    cdef Rules rules
    cdef Chart chart
    cdef Scanning scanning  # or None. With it, every cohort between terminals is one `in_context`.
    cdef SetPrices prices  # None without a token budget
    cdef bint priced
    cdef Interner[int] cohort_lists
    cdef Interner[Quad] climb_lists
    cdef Map of_symbol, of_item, of_ignored, climbs

    def __init__(self, Splits splits, Chart chart, Scanning scanning, SetPrices prices):
        self.splits, self.sets, self.rules, self.chart = splits, splits.sets, chart.rules, chart
        self.scanning, self.prices, self.priced = scanning, prices, prices is not None

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.cohort_lists.bytes() + self.climb_lists.bytes() + self.of_symbol.bytes() + self.of_item.bytes()
            + self.of_ignored.bytes() + self.climbs.bytes()
        )

    cdef void drop(self) noexcept nogil:
        self.cohort_lists.release()
        self.climb_lists.release()
        self.of_symbol.release()
        self.of_item.release()
        self.of_ignored.release()
        self.climbs.release()

    cdef inline bint can_begin(self, int cohort, int symbol) noexcept nogil:
        return share_a_byte(&self.splits.next_bytes[cohort], &self.rules.first[symbol])

    cdef inline int price_after(self, int dot) except -1 nogil:
        return self.prices.symbols.after(dot) if self.priced else 0

    cdef int64_t _summary(self, Vec[int64_t]* parts, Vec[int]* exits) except -1 nogil:
        exits.sort_unique()
        return pair(self.sets.unite(parts), self.cohort_lists.intern(exits.data, exits.size) + 1 if exits.size else 0)

    cdef inline int absorb(self, int64_t summary, int price, Vec[int64_t]* parts, Vec[int]* exits) except -1 nogil:
        if head(summary) != NO_TOKENS:
            parts.push(pair(head(summary), price))
        if tail(summary):
            exits.extend(self.cohort_lists.items(tail(summary) - 1), self.cohort_lists.length(tail(summary) - 1))
        return 0

    cdef int64_t rest_of_terminal(self, int cohort, int terminal, int state) except -1 nogil:
        if self.scanning is not None:
            return self._rest_of_scan(cohort, terminal, state)
        cdef int how = (EVERY_END if self.rules.terminals[terminal].ending != MATCH_END else 0) | PRICED * self.priced
        cdef int64_t split = self.splits.split(cohort, state, how)
        cdef int separator = self.prices.symbols.of_separator[terminal] if self.priced else 0
        cdef Vec[int64_t] parts
        cdef Vec[int] exits
        if tail(split) == NO_COHORT and separator == 0:
            return split
        parts.push(pair(head(split), separator))
        if tail(split) != NO_COHORT:
            self.absorb(self.ignored(tail(split)), 0, &parts, &exits)
        return self._summary(&parts, &exits)

    cdef int64_t _rest_of_scan(self, int cohort, int terminal, int scan) except -1 nogil:
        cdef int i, listed = self.splits.split_scan(cohort, scan, self.priced)
        cdef int separator = self.prices.symbols.of_separator[terminal] if self.priced else 0
        cdef const Quad* found = self.splits.scan_lists.items(listed)
        cdef Vec[int64_t] parts
        cdef Vec[int] exits
        for i in range(self.splits.scan_lists.length(listed)):
            if found[i].a != NO_TOKENS:
                parts.push(pair(found[i].a, plus(found[i].b, separator)))
            else:
                self.absorb(self.ignored(self.splits.in_context(found[i].b, found[i].c)), 0, &parts, &exits)
        return self._summary(&parts, &exits)

    cdef int64_t _terminal(self, int cohort, int terminal) except -1 nogil:
        if self.rules.terminals[terminal].ending == TOKENS:
            if cohort != ROOT:
                return 0
            return pair(self.sets.of_ids(self.rules.tokens_of(terminal), self.rules.token_count(terminal)), 0)
        if self.scanning is None:
            return self.rest_of_terminal(cohort, terminal, self.rules.terminals[terminal].state)
        cdef int64_t entry = self.splits.cohorts.items(cohort)[0]
        return self._rest_of_scan(tail(entry), terminal, self.scanning.start(terminal, ~head(entry)))

    cdef int64_t ignored(self, int cohort) except -1 nogil:
        """Any number of ignored terminals; so the cohort itself is among the exits."""
        cdef int64_t summary = self.of_ignored.get(cohort)
        if summary >= 0:
            return summary
        cdef Vec[int64_t] parts
        cdef Vec[int] exits
        cdef int i
        exits.push(cohort)
        for i in range(self.rules.ignored.size):
            self.absorb(self.symbol(cohort, self.rules.ignored[i]), 0, &parts, &exits)
        summary = self._summary(&parts, &exits)
        self.of_ignored.put(cohort, summary)
        return summary

    cdef inline int64_t symbol(self, int cohort, int symbol) except -1 nogil:
        """A symbol that reads at least one byte."""
        if not self.can_begin(cohort, symbol):
            return 0
        cdef int64_t summary = self.of_symbol.get(pair(cohort, symbol))
        if summary < 0:
            summary = self._terminal(cohort, symbol) if self.rules.is_terminal(symbol) else self._rule(cohort, symbol)
            self.of_symbol.put(pair(cohort, symbol), summary)
        return summary

    cdef inline int64_t item(self, int cohort, int dot) except -1 nogil:
        """The symbol at the dot, reading at least one byte, and then the rest of its alternative."""
        if not self.can_begin(cohort, self.rules.symbol[dot]):
            return 0
        cdef int64_t summary = self.of_item.get(pair(cohort, dot))
        if summary < 0:
            summary = self._item(cohort, dot)
            self.of_item.put(pair(cohort, dot), summary)
        return summary

    cdef int64_t _item(self, int cohort, int dot) except -1 nogil:
        cdef Vec[int64_t] parts
        cdef Vec[int] between, exits
        cdef int i
        self.absorb(self.symbol(cohort, self.rules.symbol[dot]), self.price_after(dot + 1), &parts, &between)
        for i in range(between.size):
            self.rest_of_rule(between[i], dot + 1, 0, &parts, &exits)
        return self._summary(&parts, &exits)

    cdef inline int rest_of_rule(
        self, int cohort, int dot, int price, Vec[int64_t]* parts, Vec[int]* exits
    ) except -1 nogil:
        """Appends what the symbols from the dot on do, even if they read nothing."""
        while self.rules.symbol[dot] != END:
            self.chart.meter.spend(1)
            self.absorb(self.item(cohort, dot), price, parts, exits)
            if not self.rules.passes(dot):
                return 0
            dot += 1
        return exits.push(cohort)

    cdef int64_t _rule(self, int cohort, int rule) except -1 nogil:
        cdef int core_index = self.chart.core_awaiting(&rule, 1)
        cdef Core core = self.chart.cores[core_index]
        cdef Vec[int64_t] parts, finished
        cdef Vec[int] exits
        cdef Vec[Quad] outcomes
        cdef int64_t summary
        cdef int i, terminal
        self.chart.meter.spend(core.terminal_count)
        for i in range(core.terminal_count):
            terminal = core.terminals[i]
            summary = self.symbol(cohort, terminal)
            if summary:
                self.absorb(summary, self._rise(rule, terminal), &parts, &exits)
                while exits.size:
                    finished.push(pair(terminal, exits.pop()))
        self._climb(&core, &finished, &outcomes)
        for i in range(outcomes.size):
            if outcomes[i].b != NO_TOKENS:
                parts.push(pair(outcomes[i].b, self._rise(rule, outcomes[i].a)))
            else:
                exits.push(outcomes[i].c)
        return self._summary(&parts, &exits)

    cdef inline int _rise(self, int rule, int corner) except -1 nogil:
        return self.prices.rise(rule, corner) if self.priced else 0

    cdef int climb(self, int core_index, int symbol, int cohort) except -1 nogil:
        """A list in `climb_lists`: the outcomes of a cohort that has finished a symbol, inside a core."""
        cdef int64_t key = pair(self._climb_key(core_index, symbol), cohort)
        cdef int listed = <int>self.climbs.get(key)
        if listed >= 0:
            return listed
        cdef Core core = self.chart.cores[core_index]
        cdef Vec[int64_t] finished, parts
        cdef Vec[Quad] outcomes
        cdef int i, kept = 0
        finished.push(pair(symbol, cohort))
        self._climb(&core, &finished, &outcomes)
        if not self.priced:  # Then it does not matter in which rule a token ends.
            for i in range(outcomes.size):
                if outcomes[i].b != NO_TOKENS:
                    parts.push(pair(outcomes[i].b, 0))
                else:
                    outcomes[kept] = outcomes[i]
                    kept += 1
            outcomes.size = kept
            if parts.size:
                outcomes.push(quad(0, self.sets.unite(&parts), 0, 0))
        listed = self.climb_lists.intern(outcomes.data, outcomes.size)
        self.climbs.put(key, listed)
        return listed

    cdef inline int _climb_key(self, int core_index, int symbol) except -1 nogil:
        cdef int64_t both = pair(core_index, symbol) | <int64_t>1 << 62
        cdef int key = <int>self.climbs.get(both)
        if key < 0:
            key = <int>self.climbs.size
            self.climbs.put(both, key)
        return key

    cdef int _climb(self, const Core* core, Vec[int64_t]* finished, Vec[Quad]* outcomes) except -1 nogil:
        """Carries each (symbol, cohort) through the predicted rules that begin with it.

        An outcome is (a rule, tokens that end inside it), or (an awaited symbol, NO_TOKENS, a cohort that finishes it).
        """
        cdef Vec[int64_t] parts
        cdef Vec[int] exits
        cdef Map seen
        cdef int64_t done
        cdef int i, dot
        while finished.size:
            done = finished.pop()
            if self.chart.awaits(core, head(done)):
                outcomes.push(quad(head(done), NO_TOKENS, tail(done), 0))
            i = first_pair_from(core.predicted, core.count, pair(head(done), 0))
            while i < core.count and head(core.predicted[i]) == head(done):
                dot = tail(core.predicted[i])
                self.chart.meter.spend(12)
                self.rest_of_rule(tail(done), dot + 1, 0, &parts, &exits)
                while parts.size:
                    outcomes.push(quad(self.rules.lhs[dot], head(parts.pop()), 0, 0))
                while exits.size:
                    if seen.put(pair(self.rules.lhs[dot], exits[exits.size - 1]), 0):
                        finished.push(pair(self.rules.lhs[dot], exits[exits.size - 1]))
                    exits.pop()
                i += 1
        return 0
