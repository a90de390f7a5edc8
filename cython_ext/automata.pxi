# Regex states as a byte automaton: every state that `step` returns is DEAD or can still reach a match.

@cython.final
cdef class Automata(ContextStates):
    cdef Map clamped
    cdef Map extension_index  # a terminal's first state -> its index in `extensions`; separation.pxi fills both
    cdef Vec[ByteSet] extensions

    cdef size_t bytes(self) noexcept nogil:
        return ContextStates.bytes(self) + self.clamped.bytes() + self.extension_index.bytes() + self.extensions.bytes()

    cdef inline int move(self, int state, Row* row, int block) except -1 nogil:
        cdef int known = row.next[block]
        return known if known >= 0 else self._settle(state, row, block)

    cdef int live_successor(self, int state, Row* row, int block) except -1 nogil:
        return self.move(state, row, block)

    cdef int _settle(self, int state, Row* row, int block) except -1 nogil:
        cdef int target = self.successor(state, row, block)
        if not self.alive(target):
            target = DEAD
        row.next[block] = target
        return target

    cdef inline int step(self, int state, int byte) except -1 nogil:
        cdef Row* row = self.nodes[state].row
        if row and byte < 128:
            return self.move(state, row, row.partition.ascii[byte])
        return self._step_slowly(state, byte)

    cdef int _step_slowly(self, int state, int byte) except -1 nogil:
        cdef Row* row
        cdef int partial = 0, code = byte
        if self.nodes[state].kind == PENDING:
            state, partial = self.nodes[state].a, self.nodes[state].b
        if partial or byte >= 128:
            partial = extend_char(partial, byte) if partial else open_char(byte)
            if partial == 0 or partial & 3:
                return self.pending(state, partial) if partial else DEAD
            code = partial >> 4
        row = self.row(state)
        return self.move(state, row, block_of(row.partition, code))

    cdef int pending(self, int state, int partial) except -1 nogil:
        if not self.reads_any(state, partial_start(partial), partial_stop(partial)):
            return DEAD
        return self.make(PENDING, state, partial, 0)

    cdef int reads_any(self, int state, int start, int stop) except -1 nogil:
        """Whether some character from `start` to before `stop` keeps the state alive."""
        cdef Row* row = self.row(state)
        cdef int segment = segment_of(row.partition, start)
        while start < stop and row.partition.starts[segment] < stop:
            if self.move(state, row, row.partition.owners[segment]):
                return True
            segment += 1
        return False

    cdef int add_live_bytes(self, ByteSet* leads, int state) except -1 nogil:
        cdef Row* row = self.row(state)
        cdef const Partition* partition = row.partition
        cdef int segment
        for segment in range(partition.segments):
            if self.move(state, row, partition.owners[segment]):
                add_lead_bytes(leads, partition.starts[segment], partition.starts[segment + 1])
        return 0

    # Liveness

    cdef inline int alive(self, int node) except -1 nogil:
        cdef int known = self.nodes[node].alive
        if known == UNKNOWN:
            known = self._decide(node)
            self.nodes[node].alive = known
        return known

    cdef int _decide(self, int node) except -1 nogil:
        cdef Node of = self.nodes[node]
        cdef Vec[int] operands
        cdef int i
        if of.flags & (ASSERTS | AGES):
            return self._search(node)
        if of.kind in (JSON_BODY, REPEAT, LAZY_REPEAT):
            return self.alive(of.a)
        if of.kind == JSON_ESCAPE:
            return self._escape_is_alive(of)
        if of.kind in (CAT, EITHER, CHOICE):
            self.operands(node, &operands)
            for i in range(operands.size):
                if self.alive(operands[i]) != (of.kind == CAT):
                    return of.kind != CAT
            return of.kind == CAT
        return self._plainly_alive(of) or self._search(node)

    cdef bint _plainly_alive(self, Node of) noexcept nogil:
        cdef const Node* body
        cdef const int* threads
        cdef int i
        if of.kind == ORDERED:
            # A thread that asks for nothing either matches, or is cut by one that does.
            threads = self.lists.items(of.a)
            for i in range(0, self.lists.length(of.a), 2):
                if threads[i] != ANY_TEXT or not self.nodes[threads[i + 1]].flags & PLAIN:
                    return False
            return True
        if of.kind != WITHOUT and of.kind != LENGTH:
            return False
        body = &self.nodes[of.a]
        if not body.flags & PLAIN:
            return False
        if of.kind == WITHOUT:
            return body.longest > self.nodes[of.b].longest
        return body.shortest >= of.b or body.longest <= of.c

    cdef int _escape_is_alive(self, Node of) except -1 nogil:
        cdef int phase = of.b, start = of.c & 0xFFFF, stop, base
        if phase <= FIRST_UNIT:
            return self.reads_any(of.a, 0, CODE_POINTS)
        if phase < BEFORE_PAIR:
            stop = start + (1 << 4 * (BEFORE_PAIR - phase))
            return self.reads_any(of.a, start, stop) or stop > FIRST_SURROGATE and self.reads_any(
                of.a,
                FIRST_ASTRAL + (min(max(start - FIRST_SURROGATE, 0), 0x400) << 10),
                FIRST_ASTRAL + (min(stop - FIRST_SURROGATE, 0x400) << 10),
            )
        base = FIRST_ASTRAL + (of.c >> 16 << 10)
        if phase <= SECOND_UNIT + 1:
            return self.reads_any(of.a, base, base + 0x400)
        start += base - FIRST_LOW_SURROGATE
        return self.reads_any(of.a, start, start + (1 << 4 * (SECOND_UNIT + 4 - phase)))

    cdef int _search(self, int origin) except -1 nogil:
        """Looks for a match, trying first the states that promise the shortest."""
        cdef Vec[int64_t] found  # (state, the index of the state that it came from)
        cdef Vec[int64_t] queue  # (shortest, index)
        cdef Map seen
        cdef Row* row
        cdef int index, state, block, target
        found.push(pair(origin, 0))
        queue.push(0)
        seen.put(origin, 0)
        while queue.size:
            index = tail(queue.heap_pop())
            state = head(found[index])
            row = self.row(state)
            self.meter.spend(16 * row.partition.blocks)
            for block in range(1, row.partition.blocks):
                target = self.successor(state, row, block)
                if self.nodes[target].alive == 1:
                    while index:
                        self.nodes[head(found[index])].alive = 1
                        index = tail(found[index])
                    return True
                if self.nodes[target].alive == UNKNOWN and seen.put(target, 0):
                    queue.heap_push(pair(self.nodes[target].shortest, found.size))
                    found.push(pair(target, index))
        for index in range(found.size):
            self.nodes[head(found[index])].alive = 0
        return False

    # Counters

    cdef int clamp(self, int node) except -1 nogil:
        """A state that treats every token as `node` does, without the counters that no token can exhaust."""
        cdef Node of = self.nodes[node]
        cdef Vec[int] operands
        cdef int i, result
        if of.flags & (COUNTS | ASSERTS | AGES) != COUNTS:
            return node
        result = <int>self.clamped.get(node)
        if result >= 0:
            return result
        if of.kind == LENGTH:
            result = node
            if of.b == 0 and of.c > plus(self.horizon, self._detour(of.a)):
                result = self.clamp(of.a)
        elif of.kind == WITHOUT:
            result = self.without(self.clamp(of.a), of.b)
        else:
            self.operands(node, &operands)
            for i in range(operands.size):
                result = self.clamp(operands[i])
                operands[i] = result
            if (of.kind == REPEAT or of.kind == LAZY_REPEAT) and of.c > self.horizon:
                result = self.repeat(of.kind, operands[0], of.b, ENDLESS)
            else:
                result = self.rebuild(node, &operands)
        self.clamped.put(node, result)
        return result

    cdef int _detour(self, int node) except -1 nogil:
        """A bound on the shortest match of any live derivative of a PLAIN expression."""
        cdef Node of = self.nodes[node]
        cdef Vec[int] operands
        cdef int i, part, bound = of.shortest
        self.operands(node, &operands)
        self.meter.spend(operands.size)
        if of.kind == REPEAT or of.kind == LAZY_REPEAT:
            return plus(self._detour(of.a), of.shortest)
        if of.kind == CAT:
            bound = 0
        for i in range(operands.size):
            part = self._detour(operands[i])
            bound = max(part, plus(bound, self.nodes[operands[i]].shortest) if of.kind == CAT else bound)
        return bound
