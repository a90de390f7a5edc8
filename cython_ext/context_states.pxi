# The states of terminals that carry their context along.
#
# A context is what one terminal hands to the next: a condition on the rest of the text, which says that no earlier
# terminal goes on and that every open lookahead holds, and the trackers of terminals that look back. There are
# finitely many. scanning.pxi, contexts.pxi and lexers.pxi build on them.

cdef class ContextStates(OrderedStates):
    cdef Map contexts_after, plainest  # of scans, and of conditions

    cdef size_t bytes(self) noexcept nogil:
        return OrderedStates.bytes(self) + self.contexts_after.bytes() + self.plainest.bytes()

    cdef int _other_heads(self, Node of, Vec[int]* heads) except -1 nogil:
        if of.kind == COLUMN:
            heads.push(ALL_CHARS)
            heads.push(self.classes.single(c"\n"))
            heads.push(self.classes.single(c"\t"))
            return heads.push(self.classes.single(c" "))
        if of.kind != LEXEME and of.kind != SCAN:
            return OrderedStates._other_heads(self, of, heads)
        cdef Vec[int] context
        cdef int i
        self.operands(of.b, &context)
        if of.kind == SCAN and of.c >> 1 != ANY_TEXT:
            self._row_heads(of.c >> 1, heads)
        if context[0] != ANY_TEXT:
            self._row_heads(context[0], heads)
        for i in range(1, context.size):
            self._tracker_heads(context[i], heads)
        return self._row_heads(of.a, heads)

    cdef int _derive_other(self, Node of, int code) except -1 nogil:
        if of.kind == LEXEME:
            return self.lexeme(self.step_char(of.a, code), self._context_after(of.b, code), of.c >> 1)
        if of.kind == SCAN:
            return self._derive_scan(of, code)
        return self._derive_column(of, code) if of.kind == COLUMN else OrderedStates._derive_other(self, of, code)

    @cython.final
    cdef int _context_after(self, int context, int code) except -1 nogil:
        cdef Vec[int] parts
        cdef int i, part
        self.operands(context, &parts)
        for i in range(parts.size):
            part = self.age(parts[i], code) if i else self.step_char(parts[i], code)
            parts[i] = part
        return self.make_list(CONTEXT, &parts) if parts[0] != DEAD else DEAD

    @cython.final
    cdef int context_left(self, int state, int context, bint guarded) except -1 nogil:
        """The context after a terminal that ends in `state`, or DEAD if it cannot end there."""
        cdef int condition = self.ending_condition(state) if guarded else ANY_TEXT if self.nullable(state) else DEAD
        return self.with_condition(context, self._plainest(self.both(self.context_condition(context), condition)))

    @cython.final
    cdef int _plainest(self, int condition) except -1 nogil:
        """One form for all equal conditions that the next character decides, as most are. Contexts then merge."""
        cdef int segment, target, result = <int>self.plainest.get(condition)
        if result >= 0:
            return result
        cdef Row* row = self.row(condition)
        cdef Vec[int] bounds
        for segment in range(row.partition.segments):
            target = self.live_successor(condition, row, row.partition.owners[segment])
            if target != DEAD and target != ANY_TEXT:
                result = condition
                break
            if (target == ANY_TEXT) != bounds.size & 1:
                bounds.push(row.partition.starts[segment])
        if result < 0:
            if bounds.size & 1:
                bounds.push(CODE_POINTS)
            target = self.one_of(self.classes.bounds.intern(bounds.data, bounds.size))
            result = self.either(self.cat(target, ANY_TEXT), EMPTY if self.nullable(condition) else DEAD)
            if target == ANY_CHAR and self.nullable(condition):
                result = ANY_TEXT
        self.plainest.put(condition, result)
        return result

    @cython.final
    cdef int lexeme(self, int state, int context, int goal) except -1 nogil:
        """`goal` is a list: whether the terminal is guarded, then the sorted contexts that it may leave."""
        if state == DEAD or context == DEAD:
            return DEAD
        cdef const int* wanted = self.lists.items(goal)
        cdef int count = self.lists.length(goal) - 1, left = self.context_left(state, context, wanted[0])
        cdef int index = first_from(wanted + 1, count, left)
        return self.make(LEXEME, state, context, goal << 1 | (index < count and wanted[index + 1] == left))

    @cython.final
    cdef int scan(self, int state, int context, int spelling) except -1 nogil:
        if state == DEAD or context == DEAD or spelling == DEAD:
            return DEAD
        cdef bint may_end = self.nullable(spelling) and self.context_left(state, context, True) != DEAD
        return self.make(SCAN, state, context, spelling << 1 | may_end)

    @cython.final
    cdef int _derive_scan(self, Node of, int code) except -1 nogil:
        cdef int state = self.step_char(of.a, code), spelling = self.step_char(of.c >> 1, code)
        return self.scan(state, self._context_after(of.b, code), spelling) if state and spelling else DEAD

    @cython.final
    cdef inline int context_after_scan(self, int scan) except -1 nogil:
        cdef int context = <int>self.contexts_after.get(scan)
        if context < 0:
            context = self.context_left(self.nodes[scan].a, self.nodes[scan].b, True)
            self.contexts_after.put(scan, context)
        return context

    @cython.final
    cdef inline bint counts_columns(self, int scan) noexcept nogil:
        return self.nodes[self.nodes[scan].c >> 1].kind == COLUMN

    @cython.final
    cdef inline int column_of_scan(self, int scan) noexcept nogil:
        """The indentation so far, or -1."""
        return self.nodes[self.nodes[scan].c >> 1].b - 1 if self.counts_columns(scan) else -1

    @cython.final
    cdef int column(self, int tab, int least, int most, int now) except -1 nogil:
        """Text whose last line is indented that much; `now` is -1 before a newline. Only spaces reach a `least`."""
        cdef int[3] limits = [tab, least, most]
        return self.make(COLUMN, self.lists.intern(limits, 3), min(now, most + 1) + 1, 0)

    @cython.final
    cdef int _derive_column(self, Node of, int code) except -1 nogil:
        cdef const int* limits = self.lists.items(of.a)
        cdef int width = 1 if code == c" " else limits[0] if code == c"\t" else 0
        if code == c"\t" and limits[1]:
            return DEAD
        return self.column(limits[0], limits[1], limits[2], 0 if code == c"\n" else of.b - 1 + (width if of.b else 0))

    @cython.final
    cdef inline int context_condition(self, int context) noexcept nogil:
        return self.lists.items(self.nodes[context].a)[0]

    @cython.final
    cdef int with_condition(self, int context, int condition) except -1 nogil:
        cdef Vec[int] parts
        if condition == DEAD or condition == self.context_condition(context):
            return context if condition else DEAD
        self.operands(context, &parts)
        parts[0] = condition
        return self.make_list(CONTEXT, &parts)
