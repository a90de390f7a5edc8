# The binding for Lark's LALR parser. Its threads need no guards, because their regex states carry contexts.
#
# A thread is (0, DEAD, a SCAN, the configuration after its symbol) or (BETWEEN, DEAD, a CONTEXT, configuration).
# A terminal begins only if the parser takes its symbol, and no dead end is found beyond it.

@cython.final
cdef class LalrBinding(Binding):
    cdef Stacks stacks
    cdef Lexers lexers
    cdef Endings endings
    cdef DeadEnds dead_ends
    # The tokens that can go on from a boundary depend only on the top of its stack. They are kept in a tree that
    # branches on one LR state after another, as far down as was read to find them.
    cdef Interner[Quad] roots  # (context, cohort, indentation levels, 2 * open brackets + whether priced)
    cdef Map branches  # (node, LR state) -> 2 * a node, or 2 * tokens + 1; node ~n is root n
    cdef Map priced_tokens  # (root, stack) -> tokens; a price depends on all of the stack

    def __init__(self, Gate gate, Splits splits, program):
        Binding.__init__(self, gate, splits)
        self.stacks = Stacks(gate.meter, program)
        self.lexers = Lexers(splits, self.stacks, program)
        self.endings = Endings(splits.completions, self.lexers)
        self.dead_ends = DeadEnds(self.endings)
        self.is_empty = self.endings.way(self.lexers.first_context, self.stacks.first) == IMPOSSIBLE
        if not self.is_empty:
            self.threads.push(quad(BETWEEN, DEAD, self.lexers.first_context, self.stacks.first))
            self.start = self.intern_threads()

    cdef size_t state_bytes(self) noexcept nogil:
        cdef size_t searches = self.endings.bytes() + self.dead_ends.bytes()
        return Binding.state_bytes(self) + self.stacks.bytes() + self.lexers.bytes() + searches

    cdef size_t cached_bytes(self) noexcept nogil:
        return Binding.cached_bytes(self) + self.roots.bytes() + self.branches.bytes() + self.priced_tokens.bytes()

    cdef void drop(self) noexcept nogil:
        Binding.drop(self)
        self.roots.release()
        self.branches.release()
        self.priced_tokens.release()

    cdef int _take(self, int64_t scan, int configuration, int context) except -1 nogil:
        """The configuration after the scan's symbol, or NO_CONFIGURATION."""
        cdef int after = self.stacks.feed(configuration, self.lexers.symbol_of(scan))
        if after == NO_CONFIGURATION:
            return after
        # Without the context's condition, which a mask may already have settled: it must agree with `read_byte`.
        cdef int listed = self.lexers.scans_at(configuration, self.automata.with_condition(context, ANY_TEXT))
        cdef const int64_t* scans = self.lexers.scan_lists.items(listed)
        scan = scans[first_pair_from(scans, self.lexers.scan_lists.length(listed), pair(head(scan), 0))]
        cdef int state = self.lexers.state_of(scan, configuration)
        return NO_CONFIGURATION if state == DEAD or self.dead_ends.is_dead_end(state, after) else after

    # Reading

    cdef int read_byte(self, Quad thread, int byte) except -1 nogil:
        if thread.a != BETWEEN:
            return self._move(self.automata.step(thread.c, byte), thread.d)
        cdef int i, state, listed = self.lexers.scans_at(thread.d, thread.c)
        cdef const int64_t* scans = self.lexers.scan_lists.items(listed)
        for i in range(self.lexers.scan_lists.length(listed)):
            if has_byte(self.lexers.first_of(scans[i]), byte):
                state = self.automata.step(self.lexers.state_of(scans[i], thread.d), byte)
                if state != DEAD:
                    self._move(state, self._take(scans[i], thread.d, thread.c))
        return 0

    cdef int _move(self, int scan, int configuration) except -1 nogil:
        cdef int after
        if scan == DEAD or configuration == NO_CONFIGURATION:
            return 0
        if self.automata.nullable(scan):
            after = self.stacks.go_to_column(configuration, self.automata.column_of_scan(scan))
            if after != NO_CONFIGURATION:
                self.moved.push(quad(BETWEEN, DEAD, self.automata.context_after_scan(scan), after))
                if self.automata.nodes[scan].a == EMPTY:
                    return 0
        return self.moved.push(quad(0, DEAD, scan, configuration))

    cdef int may_end(self, Quad thread) except -1 nogil:
        return thread.a == BETWEEN and self.endings.may_end(thread.c, thread.d)

    # Masks

    cdef int describe(self, Quad thread, int cohort, bint priced, Vec[int64_t]* parts) except -1 nogil:
        if thread.a == BETWEEN:
            return parts.push(pair(self._tokens_at(quad(thread.d, thread.c, cohort, priced)), 0))
        return self._go_on(self.splits.split_scan(cohort, thread.c, priced), thread.d, priced, parts)

    cdef int _tokens_at(self, Quad boundary) except -1 nogil:
        """`boundary` is (configuration, context, cohort, whether priced)."""
        cdef Quad of = self.stacks.configurations.items(boundary.a)[0]
        cdef Quad key = quad(boundary.b, boundary.c, of.b, 2 * of.c + boundary.d)
        cdef int root = self.roots.intern(&key, 1), lowest = self.stacks.lowest
        cdef int tokens = <int>self.priced_tokens.get(pair(root, of.a)) if boundary.d else self._recall(root, of.a)
        if tokens >= 0:
            return tokens
        self.stacks.lowest = self.stacks.depths[of.a]
        tokens = self._find_tokens(boundary)
        if boundary.d:
            self.priced_tokens.put(pair(root, of.a), tokens)
        else:
            self._remember(root, of.a, tokens)
        self.stacks.lowest = min(lowest, self.stacks.lowest)
        return tokens

    cdef int _recall(self, int root, int stack) noexcept nogil:
        """The tokens, or -1."""
        cdef int64_t top, branch = -2 - 2 * root
        while True:
            top = self.stacks.stacks.items(stack)[0]
            branch = self.branches.get(pair(<int>(branch >> 1), head(top)))
            if branch < 0:
                return -1
            if branch & 1:
                self.stacks.lowest = min(self.stacks.lowest, self.stacks.depths[stack])
                return <int>(branch >> 1)
            stack = tail(top)

    cdef int _remember(self, int root, int stack, int tokens) except -1 nogil:
        cdef int64_t key, branch = -2 - 2 * root
        while True:
            key = pair(<int>(branch >> 1), head(self.stacks.stacks.items(stack)[0]))
            if self.stacks.depths[stack] <= max(self.stacks.lowest, 1):
                return self.branches.put(key, 2 * <int64_t>tokens + 1)
            branch, stack = self.branches.get(key), tail(self.stacks.stacks.items(stack)[0])
            if branch < 0:
                branch = 2 * <int64_t>self.branches.size + 2
                self.branches.put(key, branch)

    cdef int _find_tokens(self, Quad boundary) except -1 nogil:
        cdef int i, split, state, after, listed = self.lexers.scans_at(boundary.a, boundary.b)
        cdef const int64_t* scans = self.lexers.scan_lists.items(listed)
        cdef Vec[int64_t] parts
        self.automata.meter.spend(self.lexers.scan_lists.length(listed))
        for i in range(self.lexers.scan_lists.length(listed)):
            if not share_a_byte(self.lexers.first_of(scans[i]), &self.splits.next_bytes[boundary.c]):
                continue
            state = self.lexers.state_of(scans[i], boundary.a)
            split = self.splits.split_scan(boundary.c, state, boundary.d)
            after = self._take(scans[i], boundary.a, boundary.b) if self.splits.scan_lists.length(split) else 0
            if after != NO_CONFIGURATION:
                self._go_on(split, after, boundary.d, &parts)
        return self.splits.sets.unite(&parts)

    cdef int _go_on(self, int split, int configuration, bint priced, Vec[int64_t]* parts) except -1 nogil:
        cdef const Quad* found = self.splits.scan_lists.items(split)
        cdef int i, after, price
        for i in range(self.splits.scan_lists.length(split)):
            if found[i].a != NO_TOKENS:
                price = plus(found[i].b, self.endings.price(found[i].c, configuration)) if priced else 0
                parts.push(pair(found[i].a, price))
                continue
            after = self.stacks.go_to_column(configuration, found[i].d - 1)
            if after != NO_CONFIGURATION:
                parts.push(pair(self._tokens_at(quad(after, found[i].c, found[i].b, priced)), 0))
        return 0

    # The token budget

    cdef int price(self, Quad thread) except -1 nogil:
        cdef int64_t finish = self.splits.completions.finish(thread.c) if thread.a != BETWEEN else pair(0, thread.c)
        return plus(head(finish), self.endings.price(tail(finish), thread.d))

    cdef int write_ending(self, Quad thread, Vec[uint8_t]* text) except -1 nogil:
        if thread.a == BETWEEN:
            return self.endings.write(thread.c, thread.d, text)
        self.splits.completions.write(thread.c, text)
        return self.endings.write(tail(self.splits.completions.finish(thread.c)), thread.d, text)
