# Decides whether a terminal that the LALR parser takes is a dead end, reading as little of the stack as it can.
#
# The search of endings.pxi reads all of it, and then no other stack shares the mask. So a terminal is trusted if it
# has a way on a sample stack along which each terminal leaves the lexer free. Past any other, the real threads are
# followed until one begins a trusted terminal, or none is left.

cdef enum:
    NEARBY_THREADS = 200


@cython.final
cdef class DeadEnds:
    cdef Automata automata
    cdef Completions completions
    cdef Stacks stacks
    cdef Lexers lexers
    cdef Endings endings
    cdef Map trusted, free  # (scan, LR state) -> whether it is
    cdef Map verdicts  # (scan, configuration) -> (whether it is a dead end, the least depth that was read)

    def __init__(self, Endings endings):
        self.automata, self.completions = endings.automata, endings.completions
        self.stacks, self.lexers, self.endings = endings.stacks, endings.lexers, endings

    cdef size_t bytes(self) noexcept nogil:
        return self.trusted.bytes() + self.free.bytes() + self.verdicts.bytes()

    cdef int is_dead_end(self, int scan, int configuration) except -1 nogil:
        """True only with a proof."""
        if self._is_trusted(scan, configuration):
            return False
        cdef int escapes, lowest = self.stacks.lowest
        cdef int64_t verdict = self.verdicts.get(pair(scan, configuration))
        if verdict < 0:
            self.stacks.lowest = ENDLESS
            escapes = self._escapes(scan, configuration)
            if escapes == UNKNOWN or escapes and self._way_on_sample(scan, configuration) == IMPOSSIBLE:
                escapes = self.endings.way(scan, configuration) != IMPOSSIBLE
                self.stacks.lowest = 0
            verdict = pair(not escapes, self.stacks.lowest)
            self.verdicts.put(pair(scan, configuration), verdict)
        self.stacks.lowest = min(lowest, tail(verdict))
        return head(verdict)

    cdef int _escapes(self, int scan, int configuration) except -2 nogil:
        """Whether a thread nearby ends the text or begins a trusted terminal; UNKNOWN if there are too many."""
        cdef Interner[int64_t] reached
        cdef Vec[int64_t] found
        cdef int64_t thread = pair(scan, configuration)
        cdef int index = reached.intern(&thread, 1)
        while index < reached.count():
            thread, index = reached.items(index)[0], index + 1
            if self.automata.nodes[head(thread)].kind == CONTEXT:
                if self._begin_terminals(head(thread), tail(thread), &found):
                    return True
            elif self.automata.counts_columns(head(thread)) or index > NEARBY_THREADS:
                return UNKNOWN
            else:
                self._read_each_character(head(thread), tail(thread), &found)
            self.automata.meter.spend(4 * found.size)
            while found.size:
                thread = found.pop()
                reached.intern(&thread, 1)
        return False

    cdef int _begin_terminals(self, int context, int configuration, Vec[int64_t]* found) except -1 nogil:
        """Returns whether that is an escape."""
        cdef int i, after, scan, listed = self.lexers.scans_at(configuration, context)
        cdef const int64_t* scans = self.lexers.scan_lists.items(listed)
        for i in range(self.lexers.scan_lists.length(listed)):
            after = self.stacks.feed(configuration, self.lexers.symbol_of(scans[i]))
            scan = self.lexers.state_of(scans[i], configuration) if after != NO_CONFIGURATION else DEAD
            if scan != DEAD:
                if self._is_trusted(scan, after):
                    return True
                found.push(pair(scan, after))
        return self.endings.may_end(context, configuration)

    cdef int _read_each_character(self, int scan, int configuration, Vec[int64_t]* found) except -1 nogil:
        cdef Row* row = self.automata.row(scan)
        cdef int block, target
        for block in range(1, row.partition.blocks):
            target = self.automata.move(scan, row, block)
            if target != DEAD:
                found.push(pair(target, configuration))
        if self.automata.nullable(scan):
            found.push(pair(self.automata.context_after_scan(scan), configuration))
        return 0

    # Trusted terminals

    cdef int _is_trusted(self, int scan, int configuration) except -1 nogil:
        cdef int lr_state = self.stacks.lr_state(configuration), known = <int>self.trusted.get(pair(scan, lr_state))
        cdef int way
        cdef Way step
        if known < 0:
            way = self._way_on_sample(scan, configuration)
            known = way != IMPOSSIBLE and self._leaves_free(scan, configuration)
            while known and way > AT_THE_END:
                step = self.endings.ways[way]
                way, known = step.rest, not step.begun or self._leaves_free(head(step.begun), tail(step.begun))
            self.trusted.put(pair(scan, lr_state), known)
        return known

    cdef int _way_on_sample(self, int scan, int configuration) except -1 nogil:
        cdef int lowest = self.stacks.lowest
        cdef int way = self.endings.way(scan, self.stacks.samples[self.stacks.lr_state(configuration)])
        self.stacks.lowest = lowest
        return way

    cdef int _leaves_free(self, int scan, int configuration) except -1 nogil:
        cdef int lr_state = self.stacks.lr_state(configuration), known = <int>self.free.get(pair(scan, lr_state))
        if known < 0:
            known = self.automata.counts_columns(scan) or self._admits_all(
                self._context_left(scan), self.stacks.samples[lr_state]
            )
            self.free.put(pair(scan, lr_state), known)
        return known

    cdef inline int _context_left(self, int scan) except -1 nogil:
        return self.automata.context_after_scan(tail(self.completions.finish(scan)))

    cdef int _admits_all(self, int context, int sample) except -1 nogil:
        """Whether each terminal of the lexer can begin, at once or after an ignored one. Not so after a comment."""
        cdef int condition = self.automata.context_condition(context)
        if condition == ANY_TEXT or not self.automata.nullable(condition):
            return condition == ANY_TEXT
        cdef int i, listed = self.lexers.scans_at(sample, context)
        cdef const int64_t* scans = self.lexers.scan_lists.items(listed)
        cdef Vec[int] admitted
        self._add_outcomes(listed, &admitted)
        for i in range(self.lexers.scan_lists.length(listed)):
            if self.lexers.symbol_of(scans[i]) < 0:
                self._add_outcomes(self.lexers.scans_at(sample, self._context_left(tail(scans[i]))), &admitted)
        admitted.sort_unique()
        cdef int count = admitted.size
        self._add_outcomes(self.lexers.scans_at(sample, self.automata.with_condition(context, ANY_TEXT)), &admitted)
        admitted.sort_unique()
        return admitted.size == count

    cdef int _add_outcomes(self, int listed, Vec[int]* outcomes) except -1 nogil:
        cdef const int64_t* scans = self.lexers.scan_lists.items(listed)
        cdef int i
        for i in range(self.lexers.scan_lists.length(listed)):
            if self.lexers.symbol_of(scans[i]) >= 0:
                outcomes.push(head(scans[i]))
        return 0
