# The LALR parser's state: hash-consed stacks, driven by Lark's table, and the indentation of Lark's Indenter.
#
# A stack is (LR state, the stack below). A configuration is (stack, the open indentation levels, open brackets);
# levels are a linked list of (column, the levels outside). Number 0 of each stands for none.

cdef enum:
    NO_STACK = 0
    NO_CONFIGURATION = 0
    MAX_COLUMN = 4095
    IDLE_REDUCTIONS_PER_STATE = 64


@cython.final
cdef class Stacks:
    cdef Meter meter
    cdef Map actions  # (LR state, symbol) -> 2 * the next state, or 2 * a rule + 1
    cdef Vec[int64_t] rules  # (left-hand side, length)
    cdef Vec[Quad] items  # (symbols read, left-hand side, terminals enough for the rest, the first of them or -1)
    cdef Vec[int] item_starts  # of each LR state
    cdef int last_state, end_of_text
    cdef int newline, indent, dedent  # the Indenter's symbols; the first is -1 without one
    cdef Vec[int] nesting  # of each terminal: what it adds to the open brackets
    cdef Interner[int64_t] stacks, levels
    cdef Interner[Quad] configurations
    cdef Vec[int] depths  # of each stack
    cdef Map fed, estimates
    cdef int first
    cdef Vec[int] samples  # of each LR state: a short configuration that has it on top
    cdef int lowest  # the least depth that has been read since a caller set this

    def __init__(self, Meter meter, program):
        cdef int64_t nothing = -1
        cdef Quad no_configuration = quad(-1, 0, 0, 0)
        self.meter = meter
        self.stacks.intern(&nothing, 1)
        self.depths.push(0)
        self.levels.intern(&nothing, 1)
        self.configurations.intern(&no_configuration, 1)
        for lhs, length in program.rules:
            self.rules.push(pair(lhs, length))
        for number, state in enumerate(program.states):
            for symbol, action in state.actions:
                self.actions.put(pair(number, symbol), action)
            self.item_starts.push(self.items.size)
            for read, lhs, needed, first in state.items:
                self.items.push(quad(read, lhs, min(needed, ENDLESS), first))
        self.item_starts.push(self.items.size)
        self.last_state, self.end_of_text, self.newline = program.last_state, len(program.terminals), -1
        self.nesting.pad(self.end_of_text, 0)
        if program.indenter is not None:
            self.newline, self.indent, self.dedent = program.indenter[:3]
            for terminal in program.indenter.closing:
                self.nesting[terminal] = -1
            for terminal in program.indenter.opening:
                self.nesting[terminal] = 1
        self.first = self._configuration(self._push(program.first_state, NO_STACK), 0, 0)
        self._find_samples(program)

    cdef int _find_samples(self, program) except -1:
        cdef Quad of
        cdef int64_t level
        cdef int symbol, action
        self.samples.pad(len(program.states), NO_CONFIGURATION)
        self.samples[program.first_state] = self.first
        order = [program.first_state]
        for state in order:
            for symbol, action in sorted(program.states[state].actions):
                of = self.configurations.items(self.samples[state])[0]
                if action & 1 or self.samples[action >> 1] != NO_CONFIGURATION:
                    continue
                if self.newline >= 0 and symbol == self.indent:
                    level = pair(self._column(of.b) + 1, of.b)
                    of.b = self.levels.intern(&level, 1)
                elif self.newline >= 0 and symbol == self.dedent and of.b:
                    of.b = tail(self.levels.items(of.b)[0])
                elif symbol < self.end_of_text:
                    of.c = max(of.c + self.nesting[symbol], 0)
                self.samples[action >> 1] = self._configuration(self._push(action >> 1, of.a), of.b, of.c)
                order.append(action >> 1)
        return 0

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.stacks.bytes() + self.levels.bytes() + self.configurations.bytes() + self.fed.bytes()
            + self.estimates.bytes() + self.depths.bytes()
        )

    cdef inline int _push(self, int state, int below) except -1 nogil:
        cdef int64_t stack = pair(state, below)
        self.depths.reserve(self.depths.size + 1)
        cdef int number = self.stacks.intern(&stack, 1)
        if number == self.depths.size:
            self.depths.push(self.depths[below] + 1)
        return number

    cdef inline int _configuration(self, int stack, int levels, int brackets) except -1 nogil:
        cdef Quad made = quad(stack, levels, brackets, 0)
        return self.configurations.intern(&made, 1) if stack != NO_STACK and brackets >= 0 else NO_CONFIGURATION

    cdef inline int lr_state(self, int configuration) noexcept nogil:
        return head(self.stacks.items(self.configurations.items(configuration).a)[0])

    cdef inline bint is_line_break(self, int configuration, int symbol) noexcept nogil:
        """Whether the Indenter passes the symbol on, and measures what follows it."""
        return symbol == self.newline != -1 and self.configurations.items(configuration).c == 0

    cdef inline int _column(self, int levels) noexcept nogil:
        return head(self.levels.items(levels)[0]) if levels else 0

    cdef int columns(self, int configuration, Vec[int]* found) except -1 nogil:
        """Appends the open levels, the deepest first."""
        cdef int levels = self.configurations.items(configuration).b
        while levels:
            found.push(self._column(levels))
            levels = tail(self.levels.items(levels)[0])
        return found.push(0)

    cdef inline int64_t _reduce(self, int64_t top, int lhs, int length) except -2 nogil:
        """The top of the stack after a rule, not yet interned; -1 if there is no way on."""
        cdef int _, below = tail(top) if length else self._push(head(top), tail(top))
        for _ in range(length - 1):
            below = tail(self.stacks.items(below)[0])
        self.lowest = min(self.lowest, self.depths[below])
        cdef int64_t action = self.actions.get(pair(head(self.stacks.items(below)[0]), lhs))
        return pair(<int>action >> 1, below) if action >= 0 else -1

    cdef int _shift(self, int stack, int symbol) except -1 nogil:
        cdef int64_t action, rule, top = self.stacks.items(stack)[0]
        cdef int floor = ENDLESS, idle = 0
        # Where a priority settles a cycle, Lark reduces for ever without getting any deeper into the stack.
        while top >= 0 and idle < IDLE_REDUCTIONS_PER_STATE * self.samples.size:
            floor, idle = min(floor, self.depths[tail(top)]), 0 if self.depths[tail(top)] < floor else idle + 1
            self.meter.spend(2)
            action = self.actions.get(pair(head(top), symbol))
            if action < 0:
                break
            if not action & 1:
                return self._push(<int>action >> 1, self._push(head(top), tail(top)))
            rule = self.rules[<int>action >> 1]
            top = self._reduce(top, head(rule), tail(rule))
            if symbol == self.end_of_text and head(top) == self.last_state:
                return self._push(head(top), tail(top))
        return NO_STACK

    cdef int feed(self, int configuration, int symbol) except -1 nogil:
        """After a terminal; -1 stands for an ignored one."""
        if symbol < 0 or symbol == self.newline and not self.is_line_break(configuration, symbol):
            return configuration
        cdef Quad of = self.configurations.items(configuration)[0]
        cdef int result, lowest = self.lowest
        cdef int64_t known = self.fed.get(pair(configuration, symbol))
        if known < 0:
            self.lowest = ENDLESS
            result = self._configuration(self._shift(of.a, symbol), of.b, of.c + self.nesting[symbol])
            known = pair(result, self.lowest)
            self.fed.put(pair(configuration, symbol), known)
        self.lowest = min(lowest, tail(known))
        return head(known)

    cdef int go_to_column(self, int configuration, int column) except -1 nogil:
        """After the indents and dedents that a line break asks for; a column of -1 is no line break."""
        cdef Quad of = self.configurations.items(configuration)[0]
        cdef int64_t level = pair(column, of.b)
        if column < 0:
            return configuration
        if column > self._column(of.b):
            return self._configuration(self._shift(of.a, self.indent), self.levels.intern(&level, 1), of.c)
        while column < self._column(of.b) and of.a != NO_STACK:
            of.a, of.b = self._shift(of.a, self.dedent), tail(self.levels.items(of.b)[0])
        return self._configuration(of.a if column == self._column(of.b) else NO_STACK, of.b, of.c)

    cdef int may_end(self, int configuration) except -1 nogil:
        cdef int64_t key = pair(configuration, self.end_of_text), known = self.fed.get(key)
        cdef int result, lowest = self.lowest
        if known < 0:
            self.lowest = ENDLESS
            configuration = self.go_to_column(configuration, 0)
            result = configuration and self._shift(self.configurations.items(configuration).a, self.end_of_text) != 0
            known = pair(result, self.lowest)
            self.fed.put(key, known)
        self.lowest = min(lowest, tail(known))
        return head(known)

    cdef int64_t estimate(self, int configuration) except -1 nogil:
        """(the fewest terminals that finish the open rules, the first of them + 1). It knows nothing of conflicts."""
        cdef int stack = self.configurations.items(configuration).a
        if self.estimates.get(stack) < 0:
            self._estimate(stack)
        return self.estimates.get(stack)

    cdef int _estimate(self, int origin) except -1 nogil:
        """Dijkstra's algorithm down the stack, until it meets the end or a stack that is known."""
        cdef Vec[Quad] reached  # (stack, the index that it came from, the item that led here, terminals so far)
        cdef Vec[int64_t] queue  # (terminals so far, and to the end if that is known; index)
        cdef Map settled
        cdef int64_t top, below, known = -1
        cdef int i, index = 0, stack, total
        reached.push(quad(origin, 0, 0, 0))
        queue.push(0)
        while queue.size and known < 0:
            index = tail(queue.heap_pop())
            top = self.stacks.items(reached[index].a)[0]
            known = 0 if head(top) == self.last_state else self.estimates.get(reached[index].a)
            if known >= 0 or not settled.put(reached[index].a, 0):
                continue
            for i in range(self.item_starts[head(top)], self.item_starts[head(top) + 1]):
                self.meter.spend(4)
                below = self._reduce(top, self.items[i].b, self.items[i].a)
                if below >= 0:
                    stack, total = self._push(head(below), tail(below)), plus(reached[index].d, self.items[i].c)
                    queue.heap_push(pair(plus(total, max(head(self.estimates.get(stack)), 0)), reached.size))
                    reached.push(quad(stack, index, i, total))
        if known < 0:
            return self.estimates.put(origin, pair(ENDLESS, 0))
        while index:
            i, index = reached[index].c, reached[index].b
            known = pair(plus(head(known), self.items[i].c), self.items[i].d + 1 if self.items[i].c else tail(known))
            self.estimates.put(reached[index].a, known)
        return self.estimates.put(origin, known)
