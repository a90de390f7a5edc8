# A rule that repeats an item so many times (see `ir.Counted`) is parsed with a count, and not by its alternatives.
#
# Each *count* is a range of how many items are still to come. It gets an alternative as a text needs it: the item, and
# then a *jump*, a symbol that stands for the next lower count. No Earley set waits for a jump, but goes straight on to
# that count. So an item of a list keeps the list's own origin, and two counts that overlap can become one.

cdef struct Count:
    SymbolId rule
    int least, most  # from 1 up


cdef struct CountedRule:
    SymbolId item
    int least, most
    SymbolId jump  # It is nullable. The next symbol is the jump to a count that must still be met.


@cython.final
cdef class CountedRules:
    cdef Map[CountedRule] rules
    cdef Vec[SymbolId] listed
    cdef SymbolId first_jump, stop_jump
    cdef Numbering[Count] counts
    cdef Vec[DotId] dots  # of each count; UNKNOWN until it is made
    cdef Map[Count] count_at  # by dot

    cdef size_t bytes(self) noexcept nogil:
        return self.counts.bytes() + self.dots.bytes() + self.count_at.bytes()

    cdef int add(self, SymbolId rule, SymbolId item, int least, int most) except -1:
        self.listed.push(rule)
        return self.rules.put(rule, CountedRule(item, least, most, NO_SYMBOL))

    cdef int finish_analysis(self, Rules rules) except -1 nogil:
        cdef CountedRule counted
        cdef ByteSet first_bytes
        cdef SymbolId rule
        self.first_jump = rules.symbol_count
        for rule in self.listed.view():
            counted = self.rules.get(rule)
            first_bytes = rules.first_bytes[counted.item]
            counted.least = 0 if rules.nullable[counted.item] else counted.least
            counted.jump = rules.add_symbol(True, &first_bytes)
            rules.add_symbol(False, &first_bytes)
            self.rules.put(rule, counted)
        self.stop_jump = rules.symbol_count
        return 0

    cdef inline bint is_jump(self, SymbolId symbol) noexcept nogil:
        return self.first_jump <= symbol < self.stop_jump

    cdef int add_corner(self, Rules rules, SymbolId rule, Vec[DotId]* dots) except -1 nogil:
        """Only an item that has read something counts, so the jump after a nullable one is no corner."""
        cdef CountedRule counted = self.rules.get(rule)
        if rules.productive[counted.item]:
            dots.push(self.dot_of(rules, Count(rule, max(counted.least, 1), counted.most)))
        return 0

    cdef inline DotId follow(self, Rules rules, DotId jump) except -1 nogil:
        cdef Count count = self.count_at.get(jump - 1)
        return self.dot_of(rules, Count(count.rule, max(count.least - 1, 1), one_less(count.most)))

    cdef DotId dot_of(self, Rules rules, Count count) except -1 nogil:
        cdef int index = self.counts.intern(count)
        cdef CountedRule counted
        cdef SymbolId[2] symbols
        cdef DotId dot
        self.dots.pad(index + 1, UNKNOWN)
        if self.dots[index] == UNKNOWN:
            counted = self.rules.get(count.rule)
            symbols[0], symbols[1] = counted.item, counted.jump + (count.least > 1)
            dot = rules.add_dots(count.rule, span(&symbols[0], 1 + (count.most > 1)))
            self.count_at.put(dot, count)
            self.dots[index] = dot
        return self.dots[index]
