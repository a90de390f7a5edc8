# For grammars whose terminals look outside themselves, such as keywords that end in \b: terminals carry contexts.
#
# A context (see context_states.pxi) is *free* if any terminal can follow it and the text can end. If an ignored
# terminal leads from every other context to a free one, no live state is a dead end, and masks are exact.
# Otherwise see contexts.pxi.

cdef enum:
    NO_SEPARATOR = 0


@cython.final
cdef class Scanning:
    cdef Rules rules
    cdef Automata automata
    cdef Completions completions
    cdef int first_context
    cdef bint looks_back
    cdef Vec[int] slot  # of each terminal: its place in a context if it looks back, or 0
    cdef Map starts  # (terminal, context) -> its first state
    cdef Vec[int] free
    cdef Vec[int64_t] handovers  # (terminal, a context that it can leave)
    cdef Map separators  # context -> (a first character, the scan after it), or NO_SEPARATOR if it is free

    def __init__(self, Rules rules, Completions completions):
        cdef Vec[int] context
        cdef int i
        self.rules, self.automata, self.completions = rules, rules.automata, completions
        self.slot.pad(rules.terminals.size, 0)
        context.push(ANY_TEXT)
        for i in range(rules.terminals.size):
            if rules.is_used(i) and rules.terminals[i].ending == MATCH_END:
                if looks_back(self.automata, rules.terminals[i].pattern, 0):
                    self.slot[i] = context.size
                    context.push(rules.terminals[i].pattern)
        self.first_context, self.looks_back = self.automata.make_list(CONTEXT, &context), context.size > 1

    cdef int state_in(self, int terminal, int context) except -1 nogil:
        """The terminal's own first state, after the text that the context has seen."""
        if not self.slot[terminal]:
            return self.rules.terminals[terminal].state
        return self.automata.ordered(self.automata.lists.items(self.automata.nodes[context].a)[self.slot[terminal]])

    cdef int start(self, int terminal, int context) except -1 nogil:
        """A live SCAN, or DEAD."""
        cdef int scan = <int>self.starts.get(pair(terminal, context))
        if scan < 0:
            scan = self.automata.scan(self.state_in(terminal, context), context, ANY_TEXT)
            if not self.automata.alive(scan):
                scan = DEAD
            self.starts.put(pair(terminal, context), scan)
        return scan

    cdef int survey(self) except -1 nogil:
        """Returns whether every context is free or has a separator."""
        cdef Vec[int] contexts
        cdef int i
        for i in range(self.rules.terminals.size):
            if self.rules.is_used(i) and (self.rules.terminals[i].ending == EARLY_END or self.rules.nullable[i]):
                return False
        if self.rules.ignored.size == 0:
            return False
        self._find_contexts(&contexts)
        for i in range(contexts.size):
            if self._is_free(contexts[i]):
                self.free.push(contexts[i])
                self.separators.put(contexts[i], NO_SEPARATOR)
        for i in range(contexts.size):
            if self.separators.get(contexts[i]) < 0 and not self._find_separator(contexts[i]):
                return False
        return True

    cdef int _find_contexts(self, Vec[int]* contexts) except -1 nogil:
        """All that any order of terminals can leave."""
        cdef Vec[int] scans
        cdef Map seen  # (terminal, scan), and (END, context)
        cdef Row* row
        cdef int terminal, scan, block, left, done = 0
        contexts.push(self.first_context)
        seen.put(pair(END, self.first_context), 0)
        while done < contexts.size:
            for terminal in range(self.rules.terminals.size):
                if self.rules.is_used(terminal):
                    scans.push(self.start(terminal, contexts.data[done]))
                while scans.size:
                    scan = scans.pop()
                    if scan == DEAD or not seen.put(pair(terminal, scan), 0):
                        continue
                    if self.automata.nullable(scan):
                        left = self.automata.context_after_scan(scan)
                        self.handovers.push(pair(terminal, left))
                        if seen.put(pair(END, left), 0):
                            contexts.push(left)
                    row = self.automata.row(scan)
                    self.automata.meter.spend(row.partition.blocks)
                    for block in range(1, row.partition.blocks):
                        scans.push(self.automata.move(scan, row, block))
            done += 1
        self.handovers.sort_unique()
        return 0

    cdef int _is_free(self, int context) except -1 nogil:
        cdef int i
        for i in range(self.rules.terminals.size):
            if self.rules.is_used(i) and not self.rules.terminals[i].ignored and self.start(i, context) == DEAD:
                return False
        return self.automata.nullable(self.automata.context_condition(context))

    cdef int _find_separator(self, int context) except -1 nogil:
        cdef int i, block, scan, rest, best = ENDLESS
        cdef int64_t finish
        cdef Row* row
        for i in range(self.rules.ignored.size):
            scan = self.start(self.rules.ignored[i], context)
            row = self.automata.row(scan)
            for block in range(1, row.partition.blocks):
                rest = self.automata.move(scan, row, block)
                finish = self.completions.finish(rest) if rest != DEAD else pair(ENDLESS, DEAD)
                if head(finish) < best and self.separators.get(self.automata.context_after_scan(tail(finish))) == 0:
                    best = head(finish)
                    self.separators.put(context, pair(row.partition.samples[block], rest))
        return best < ENDLESS

    # The token budget

    cdef int write_scan(self, int scan, Vec[uint8_t]* text) except -1 nogil:
        """Appends the completion, and returns the context after it."""
        self.completions.write(scan, text)
        return self.automata.context_after_scan(tail(self.completions.finish(scan)))

    cdef int write_separator(self, int context, Vec[uint8_t]* text) except -1 nogil:
        """Returns the free context after it."""
        cdef int64_t separator = self.separators.get(context)
        if separator == NO_SEPARATOR:
            return context
        push_char(text, head(separator))
        return self.write_scan(tail(separator), text)

    cdef int separator_price(self, int context) except -1 nogil:
        cdef Vec[uint8_t] text
        self.write_separator(context, &text)
        return self.completions.tokenize(&text, NULL)
