# A *counted rule* repeats one symbol, its `item`, from `least` to `most` times (see `ir.Counted`). The Earley chart
# does not predict such a rule's declared alternatives, and keeps a count instead.
#
# A *count* is the range of how many repetitions are still to come. Each count gets an alternative when a text first
# needs it: the repeated symbol and then, if more may come, a *jump*. That is a symbol for the remaining repetitions,
# whose range is the next lower count. For `x{2,3}`:
#
#     2 to 3:  x jump
#     1 to 2:  x jump     (this jump is nullable, since the list may end here)
#     1 to 1:  x
#
# An Earley item that reaches a jump moves straight to the first dot of the next lower count, and keeps the origin of
# the whole list. So two Earley items of one list whose counts overlap can be merged.

cdef struct Count:
    SymbolId rule
    # The fewest and the most repetitions that may still come. Both include the one that is about to be read, so both
    # are at least 1.
    int least, most


cdef struct CountedRule:
    SymbolId item
    int least, most
    # The first of the rule's two jump symbols. It is nullable, and is used where the list may end after the current
    # repetition. The second, `jump + 1`, is used where more repetitions are required.
    SymbolId jump


@cython.final
cdef class CountedRules:
    cdef Map[CountedRule] rules
    cdef Vec[SymbolId] listed
    cdef SymbolId first_jump, stop_jump
    cdef Numbering[Count] counts
    # Indexed by a count's number in `counts`: the first dot of that count's alternative, or UNKNOWN until it is made.
    cdef Vec[DotId] dots
    cdef Map[Count] count_at  # maps the first dot of a count's alternative back to that count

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
        """Appends to `dots` the first dot of the alternative for the counted rule's first repetition, unless the
        repeated symbol is unproductive. The dot before the jump is never appended, since no repetition needs to be
        empty: if `x` is nullable, `finish_analysis` has turned `x{2,3}` into `x{0,3}`."""
        cdef CountedRule counted = self.rules.get(rule)
        if rules.productive[counted.item]:
            dots.push(self.dot_of(rules, Count(rule, max(counted.least, 1), counted.most)))
        return 0

    cdef inline DotId follow(self, Rules rules, DotId jump) except -1 nogil:
        """Given the dot before a jump, returns the first dot of the alternative for the count with one repetition
        fewer. That alternative is made if it does not exist yet."""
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
