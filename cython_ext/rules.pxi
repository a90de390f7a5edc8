# A grammar's rules as flat tables, without the alternatives that can never match.
#
# Symbols are numbered terminals first; the last symbol is the goal, whose one alternative is the start symbol.
# A dot is a place in an alternative: `symbol[dot]` comes next, dot + 1 follows it, and END closes the alternative.
# Dots can be appended at any time.

cdef enum:
    END = -1


cdef struct Terminal:
    int pattern  # as lowered
    int state  # the first one
    int ending  # an Ending
    int origin  # its number in the program; an ignored terminal is a copy, so that it can also stand in rules
    bint ignored
    bint inner  # It is inside a part, so no ignored terminal stands before it.
    int tokens  # for the ending TOKENS: a sorted list of ids
    bint looks_out  # It has a lookaround that can see beyond its own text.
    # separation.pxi fills in the rest.
    bint guarded  # What follows it could make it go on.
    ByteSet extension  # the bytes that may make it go on after a match
    ByteSet opening  # With one of these first bytes, it can follow whatever may precede it.
    int separator  # an ignored terminal that may be needed after it, or -1


@cython.final
cdef class TokenLists:
    cdef Interner[int] lists


@cython.final
cdef class Rules:
    cdef Automata automata
    cdef Vec[Terminal] terminals
    cdef TokenLists token_lists  # shared with the rules that these were made from
    cdef Vec[int] ignored
    cdef int symbols, goal
    cdef Vec[int] symbol, lhs  # of each dot
    cdef Vec[uint8_t] nullable, productive  # of each symbol
    cdef Vec[ByteSet] first  # of each symbol: no fewer bytes than can begin it
    # For each symbol, a range of each table: the first dots of its alternatives, and the dots just before it.
    cdef Vec[int] alternative_starts, alternatives, use_starts, uses
    cdef Map bridges

    def __init__(self, Automata automata):
        self.automata, self.token_lists = automata, TokenLists()

    cdef size_t bytes(self) noexcept nogil:
        return self.terminals.bytes() + self.first.bytes() + 4 * self.symbol.bytes() + self.bridges.bytes()

    cdef inline bint is_terminal(self, int symbol) noexcept nogil:
        return symbol < self.terminals.size

    cdef inline bint passes(self, int dot) noexcept nogil:
        """Whether the symbol at the dot can be stepped over."""
        return self.symbol[dot] != END and self.nullable[self.symbol[dot]]

    cdef int add_terminal(self, int pattern, int state, int ending) except -1:
        cdef Terminal terminal
        memset(&terminal, 0, sizeof(terminal))
        terminal.pattern, terminal.state, terminal.ending = pattern, state, ending
        terminal.origin, terminal.separator = self.terminals.size, -1
        self.terminals.push(terminal)
        return terminal.origin

    cdef int copy_terminal(self, const Terminal* model) except -1:
        cdef int index = self.add_terminal(model.pattern, model.state, model.ending)
        self.terminals[index].tokens = model.tokens
        return index

    cdef inline const int* tokens_of(self, int terminal) noexcept nogil:
        return self.token_lists.lists.items(self.terminals[terminal].tokens)

    cdef inline int token_count(self, int terminal) noexcept nogil:
        if self.terminals[terminal].ending != TOKENS:
            return 0
        return self.token_lists.lists.length(self.terminals[terminal].tokens)

    cdef int load(self, rules, int start, ignored) except -1:
        """Reads the rules of an `ir.Program`, whose terminals have been added."""
        cdef Vec[int] starts
        cdef int declared = self.terminals.size, lhs
        cdef Terminal copy
        for symbol in ignored:
            if not 0 <= ~symbol < declared:
                raise ArgumentError(f"the ignored symbol {symbol} is no terminal")
            copy = self.terminals[~symbol]
            copy.ignored = True
            self.terminals.push(copy)
        lhs = self.terminals.size
        self.goal = lhs + len(rules)
        self.symbols = self.goal + 1
        for alternatives in rules:
            for alternative in alternatives:
                starts.push(self.symbol.size)
                for symbol in alternative:
                    self._push_dot(self._numbered(symbol, declared), lhs)
                self._push_dot(END, lhs)
            lhs += 1
        starts.push(self.symbol.size)
        self._push_dot(self._numbered(start, declared), self.goal)
        self._push_dot(END, self.goal)
        with nogil:
            self._analyse(&starts)
        return 0

    cdef int _numbered(self, int symbol, int declared) except -1:
        if not -declared <= symbol < self.goal - self.terminals.size:
            raise ArgumentError(f"the symbol {symbol} is not defined")
        return ~symbol if symbol < 0 else self.terminals.size + symbol

    cdef inline int _push_dot(self, int symbol, int lhs) except -1 nogil:
        self.lhs.pad(self.symbol.size + 1, lhs)
        self.lhs[self.symbol.size] = lhs
        return self.symbol.push(symbol)

    cdef int bridge(self, int symbol, int lhs) except -1 nogil:
        """A dot that waits for `symbol` and then completes `lhs`."""
        cdef int dot = <int>self.bridges.get(pair(symbol, lhs))
        if dot < 0:
            dot = self.symbol.size
            self._push_dot(symbol, lhs)
            self._push_dot(END, lhs)
            self.bridges.put(pair(symbol, lhs), dot)
        return dot

    cdef int _analyse(self, Vec[int]* starts) except -1 nogil:
        cdef int i, state
        self.nullable.pad(self.symbols, False)
        self.productive.pad(self.symbols, False)
        self.first.pad(self.symbols, no_bytes())
        for i in range(self.terminals.size):
            state = self.terminals[i].state
            if self.automata.alive(state):
                self.productive[i], self.nullable[i] = True, self.automata.nullable(state)
                if self.terminals[i].ending == TOKENS:
                    add_byte(&self.first[i], WHOLE_TOKEN)
                else:
                    self.first[i] = self.automata.row(state).partition.first
                if self.terminals[i].ignored:
                    self.ignored.push(i)
        self._index(starts)
        self._spread(starts, self.productive.data)
        self._spread(starts, self.nullable.data)
        if self._prune(starts):
            self._index(starts)
        return self._spread_first()

    cdef int _index(self, Vec[int]* starts) except -1 nogil:
        cdef Vec[int64_t] alternatives, uses
        cdef int i, dot
        for i in range(starts.size):
            dot = starts.data[i]
            alternatives.push(pair(self.lhs[dot], dot))
            while self.symbol[dot] != END:
                uses.push(pair(self.symbol[dot], dot))
                dot += 1
        group(&alternatives, self.symbols, &self.alternative_starts, &self.alternatives)
        return group(&uses, self.symbols, &self.use_starts, &self.uses)

    cdef int _spread(self, Vec[int]* starts, uint8_t* is_true) except -1 nogil:
        """Makes a property hold for each rule that has an alternative all of whose symbols have it."""
        cdef Vec[int] todo  # dots, all of whose earlier symbols have it
        cdef Vec[uint8_t] waiting
        cdef int i, dot
        waiting.pad(self.symbol.size, False)
        todo.extend(starts.data, starts.size)
        while todo.size:
            dot = todo.pop()
            while self.symbol[dot] != END and is_true[self.symbol[dot]]:
                dot += 1
            if self.symbol[dot] != END:
                waiting[dot] = True
            elif not is_true[self.lhs[dot]]:
                is_true[self.lhs[dot]] = True
                for i in range(self.use_starts[self.lhs[dot]], self.use_starts[self.lhs[dot] + 1]):
                    if waiting[self.uses[i]]:
                        todo.push(self.uses[i])
        return 0

    cdef int _prune(self, Vec[int]* starts) except -1 nogil:
        """Keeps the productive alternatives that the goal reaches. Returns whether any went."""
        cdef Vec[int] todo
        cdef Vec[uint8_t] reached
        cdef int i, dot, stop, symbol, before = starts.size
        reached.pad(self.symbols, False)
        todo.push(self.goal)
        starts.size = 0
        while todo.size:
            symbol = todo.pop()
            for i in range(self.alternative_starts[symbol], self.alternative_starts[symbol + 1]):
                stop = self.alternatives[i]
                while self.symbol[stop] != END and self.productive[self.symbol[stop]]:
                    stop += 1
                if self.symbol[stop] != END:
                    continue
                starts.push(self.alternatives[i])
                for dot in range(self.alternatives[i], stop):
                    if not reached[self.symbol[dot]]:
                        reached[self.symbol[dot]] = True
                        todo.push(self.symbol[dot])
        return starts.size < before

    cdef int _spread_first(self) except -1 nogil:
        cdef Vec[int] todo
        cdef Vec[uint8_t] leading  # dots that only nullable symbols precede
        cdef int i, dot, symbol, lhs
        leading.pad(self.symbol.size, False)
        for i in range(self.alternatives.size):
            dot = self.alternatives[i]
            leading[dot] = True
            while self.passes(dot):
                dot += 1
                leading[dot] = True
        for i in range(self.terminals.size):
            todo.push(i)
        while todo.size:
            symbol = todo.pop()
            for i in range(self.use_starts[symbol], self.use_starts[symbol + 1]):
                lhs = self.lhs[self.uses[i]]
                if leading[self.uses[i]] and has_byte_outside(&self.first[symbol], &self.first[lhs]):
                    add_bytes(&self.first[lhs], &self.first[symbol])
                    todo.push(lhs)
        return 0

    cdef inline bint is_used(self, int terminal) noexcept nogil:
        if self.terminals[terminal].ignored:
            return self.productive[terminal]
        return self.use_starts[terminal] < self.use_starts[terminal + 1]

    cdef int corners(self, int symbol, Vec[int]* dots) except -1 nogil:
        """Appends the dots of a rule's alternatives that only nullable symbols precede, other than their ends."""
        cdef int i, dot
        for i in range(self.alternative_starts[symbol], self.alternative_starts[symbol + 1]):
            dot = self.alternatives[i]
            while self.symbol[dot] != END:
                dots.push(dot)
                if not self.passes(dot):
                    break
                dot += 1
        return 0

    cdef int followers(self, Vec[int]* ended, Vec[int]* found) except -1 nogil:
        """Appends the terminals in rules that can come straight after one of `ended`, which it empties."""
        cdef Vec[uint8_t] ends, begins
        cdef Vec[int] begun  # dots
        cdef int i, dot, symbol
        ends.pad(self.symbols, False)
        begins.pad(self.symbols, False)
        self.automata.meter.spend(self.symbol.size)
        while ended.size:
            symbol = ended.pop()
            for i in range(self.use_starts[symbol], self.use_starts[symbol + 1]):
                dot = self.uses[i] + 1
                while self.passes(dot):
                    begun.push(dot)
                    dot += 1
                if self.symbol[dot] != END:
                    begun.push(dot)
                elif not ends[self.lhs[dot]]:
                    ends[self.lhs[dot]] = True
                    ended.push(self.lhs[dot])
        while begun.size:
            symbol = self.symbol[begun.pop()]
            if not begins[symbol]:
                begins[symbol] = True
                if self.is_terminal(symbol):
                    found.push(symbol)
                self.corners(symbol, &begun)
        return 0


cdef int group(Vec[int64_t]* pairs, int keys, Vec[int]* starts, Vec[int]* values) except -1 nogil:
    """Sorts (key, value) by key, stably. The values of a key lie from starts[key] to starts[key + 1]."""
    cdef int i
    starts.size = values.size = 0
    starts.pad(keys + 2, 0)
    values.pad(pairs.size, 0)
    for i in range(pairs.size):
        starts.data[head(pairs.data[i]) + 2] += 1
    for i in range(2, keys + 2):
        starts.data[i] += starts.data[i - 1]
    for i in range(pairs.size):
        values.data[starts.data[head(pairs.data[i]) + 1]] = tail(pairs.data[i])
        starts.data[head(pairs.data[i]) + 1] += 1
    return 0
