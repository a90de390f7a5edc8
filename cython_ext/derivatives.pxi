# What is left of an expression after one character.
#
# A lookahead that is still open stays in the result, as a lookahead for the rest of its condition. A lookbehind
# holds a tracker, and `after` ages every tracker in the result by the character. So states need no context.

cdef class Derivatives(Expressions):
    # Rows: `after`, remembered for each block of characters that a state cannot tell apart

    @cython.final
    cdef inline Row* row(self, int state) except NULL nogil:
        return self.nodes[state].row if self.nodes[state].row else self._new_row(state)

    @cython.final
    cdef Row* _new_row(self, int state) except NULL nogil:
        cdef Vec[int] heads
        self._heads(state, &heads)
        if self.nodes[state].flags & AGES:
            self._tracker_heads(state, &heads)
        self.meter.spend(heads.size)
        cdef Partition* partition = self.classes.partition(&heads)
        cdef Row* row = <Row*>self.rows.take(sizeof(Row) + (partition.blocks - 1) * sizeof(int))
        row.partition = partition
        row.run = NULL
        memset(row.next, 0xFF, partition.blocks * sizeof(int))
        row.next[0] = DEAD
        self.nodes[state].row = row
        return row

    @cython.final
    cdef inline int successor(self, int state, Row* row, int block) except -1 nogil:
        """The state after a block's characters. It may be dead without being DEAD."""
        cdef int known = row.next[block]
        if known == UNKNOWN:
            known = row.next[block] = -2 - self.after(state, row.partition.samples[block])
        return known if known >= 0 else -2 - known

    cdef int live_successor(self, int state, Row* row, int block) except -1 nogil:
        """As `successor`, but DEAD for any dead state; automata.pxi overrides it."""
        return self.successor(state, row, block)

    @cython.final
    cdef int step_char(self, int state, int code) except -1 nogil:
        cdef Row* row = self.row(state)
        return self.successor(state, row, block_of(row.partition, code))

    @cython.final
    cdef int _row_heads(self, int state, Vec[int]* heads) except -1 nogil:
        cdef int classes = self.row(state).partition.classes
        return heads.extend(self.classes.lists.items(classes), self.classes.lists.length(classes))

    @cython.final
    cdef int _heads(self, int node, Vec[int]* heads) except -1 nogil:
        """Appends the classes that `derive` may test. A character in none of them gives DEAD."""
        cdef Node of = self.nodes[node]
        cdef Vec[int] operands
        cdef int i
        self.meter.spend(1)
        while of.kind == CAT:
            self._heads(of.a, heads)
            if self.nodes[of.a].shortest:
                return 0
            node, of = of.b, self.nodes[of.b]
        if of.kind == CLASS:
            return heads.push(of.a)
        if of.kind == TEXT:
            return heads.push(self.classes.single(self.lists.items(of.a)[of.b]))
        if of.kind >= JSON_BODY:
            return self._other_heads(of, heads)
        self.operands(node, &operands)
        for i in range(operands.size):
            if of.kind in (BOTH, WITHOUT, LENGTH):
                self._row_heads(operands[i], heads)
            else:
                self._heads(operands[i], heads)
        return 0

    @cython.final
    cdef int _tracker_heads(self, int node, Vec[int]* heads) except -1 nogil:
        cdef Vec[int] operands
        cdef int i
        if not self.nodes[node].flags & AGES:
            return 0
        if self.nodes[node].kind == BEHIND:
            return self._row_heads(self.nodes[node].a, heads)
        self.operands(node, &operands)
        self.meter.spend(operands.size)
        for i in range(operands.size):
            self._tracker_heads(operands[i], heads)
        return 0

    # Derivatives

    @cython.final
    cdef int after(self, int node, int code) except -1 nogil:
        return self.age(self.derive(node, code), code)

    @cython.final
    cdef int age(self, int node, int code) except -1 nogil:
        cdef Node of = self.nodes[node]
        cdef Vec[int] operands
        cdef int i, aged
        if not of.flags & AGES:
            return node
        if of.kind == BEHIND:
            return self.behind(self.step_char(of.a, code), of.b)
        self.operands(node, &operands)
        self.meter.spend(operands.size)
        for i in range(operands.size):
            aged = self.age(operands[i], code)
            operands[i] = aged
        return self.rebuild(node, &operands)

    @cython.final
    cdef int condition(self, int node) except -1 nogil:
        """What must follow for `node` to match no characters here."""
        cdef Node of = self.nodes[node]
        cdef Vec[int] operands
        cdef int i, part
        if of.shortest or not of.flags & ASSERTS:
            return ANY_TEXT if of.flags & NULLABLE else DEAD
        if of.kind == AHEAD:
            return of.a
        if of.kind == BEHIND:
            return self.condition(of.a) if of.b else self.without(ANY_TEXT, self.condition(of.a))
        if of.kind == REPEAT or of.kind == LAZY_REPEAT:
            return self.condition(of.a) if of.b else ANY_TEXT
        self.operands(node, &operands)
        self.meter.spend(operands.size)
        for i in range(operands.size):
            part = self.condition(operands[i])
            operands[i] = part
        return self.both_of(&operands) if of.kind == CAT else self.either_of(&operands)

    @cython.final
    cdef int derive(self, int node, int code) except -1 nogil:
        cdef Node of = self.nodes[node]
        self.meter.spend(1)
        if of.kind == CLASS:
            return EMPTY if self.classes.holds(of.a, code) else DEAD
        if of.kind == TEXT:
            return self.rest_of_text(node) if self.lists.items(of.a)[of.b] == code else DEAD
        if of.kind == CAT:
            return self._derive_chain(node, code)
        if of.kind == REPEAT or of.kind == LAZY_REPEAT:
            return self._derive_repeat(of, code)
        if of.kind in (EITHER, CHOICE, BOTH):
            return self._derive_list(of, code)
        if of.kind == WITHOUT:
            return self.without(self._derive_operand(of.a, code), self._derive_operand(of.b, code))
        if of.kind == LENGTH:
            return self.length(self._derive_operand(of.a, code), max(of.b - 1, 0), one_less(of.c))
        return self._derive_other(of, code) if of.kind >= JSON_BODY else DEAD

    # Subclasses bring the kinds from JSON_BODY on. Each passes on those that are not its own.

    cdef int _other_heads(self, Node of, Vec[int]* heads) except -1 nogil:
        return 0

    cdef int _derive_other(self, Node of, int code) except -1 nogil:
        return DEAD

    @cython.final
    cdef int _derive_operand(self, int node, int code) except -1 nogil:
        """An operand meets many partners and counts, so use its row, unless that would age it twice."""
        return self.derive(node, code) if self.nodes[node].flags & AGES else self.step_char(node, code)

    @cython.final
    cdef int _derive_chain(self, int node, int code) except -1 nogil:
        cdef Vec[int] ways
        cdef Node of
        cdef int pending = ANY_TEXT  # what the parts that were passed over ask of the text after `code`
        cdef int condition
        while pending != DEAD:
            of = self.nodes[node]
            if of.kind != CAT:
                ways.push(self.provided(pending, self.derive(node, code)))
                break
            ways.push(self.provided(pending, self.cat(self.derive(of.a, code), of.b)))
            condition = self.condition(of.a)
            if condition != ANY_TEXT:
                pending = self.both(pending, self.derive(condition, code)) if condition != DEAD else DEAD
            node = of.b
        return ways[0] if ways.size == 1 else self.either_of(&ways)

    @cython.final
    cdef int _derive_repeat(self, Node of, int code) except -1 nogil:
        cdef int begun = self.derive(of.a, code), pending, in_full
        if begun == DEAD:
            return DEAD
        in_full = self.cat(begun, self.repeat(REPEAT, of.a, max(of.b - 1, 0), one_less(of.c)))
        # Required iterations can be spent on the empty text first.
        pending = self.derive(self.condition(of.a), code) if of.b > 1 else DEAD
        if pending == DEAD:
            return in_full
        begun = self.cat(begun, self.repeat(REPEAT, of.a, 0, one_less(of.c)))
        return begun if pending == ANY_TEXT else self.either(in_full, self.provided(pending, begun))

    @cython.final
    cdef int _derive_list(self, Node of, int code) except -1 nogil:
        cdef const int* members = self.lists.items(of.a)
        cdef Vec[int] ways
        cdef int i, way
        for i in range(self.lists.length(of.a)):
            way = self._derive_operand(members[i], code) if of.kind == BOTH else self.derive(members[i], code)
            if way != DEAD:
                ways.push(way)
            elif of.kind == BOTH:
                return DEAD
        return self.both_of(&ways) if of.kind == BOTH else self.either_of(&ways)


cdef inline int one_less(int count) noexcept nogil:
    return count - (count != ENDLESS)
