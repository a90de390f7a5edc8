# Lark's contextual lexer as regex states.
#
# Each LR state has a lexer: terminals in the order in which Lark tries them. An outcome is one symbol that one of
# them can yield, as a name yields each keyword that it spells. Its state is a SCAN, whose context holds the
# condition that no terminal before it matches, along with whatever the last terminal left open.

cdef struct Outcome:
    int terminal
    int symbol  # or -1 if it is ignored
    int spelling  # what the text must match as well
    int rivals  # the first outcome of its lexer


@cython.final
cdef class Lexers:
    cdef Automata automata
    cdef Stacks stacks
    cdef Vec[int] patterns
    cdef Vec[int] slot  # of each terminal: its place in a context if it looks back, or 0
    cdef Vec[ByteSet] first  # of each terminal
    cdef Vec[Outcome] outcomes
    cdef Vec[int] outcome_starts, lexer_of_state
    cdef int tab, first_context
    cdef bint lines_repeat  # Whether a line break can always take in another line.
    cdef Interner[int64_t] scan_lists
    cdef Map scans  # (lexer, context) -> a list of (outcome, its first state), the live ones only

    def __init__(self, Splits splits, Stacks stacks, program):
        cdef Automata automata = splits.automata
        cdef Lowering lowering = Lowering(automata, splits.alphabet)
        cdef Vec[int] context
        cdef int pattern
        self.automata, self.stacks = automata, stacks
        context.push(ANY_TEXT)
        for regex in program.terminals:
            pattern = lowering.pattern(regex, True)
            self.patterns.push(pattern)
            self.first.push(automata.row(pattern).partition.first)
            self.slot.push(context.size if looks_back(automata, pattern, 0) else 0)
            if self.slot[self.slot.size - 1]:
                context.push(pattern)
        self.first_context = automata.make_list(CONTEXT, &context)
        for lexer in program.lexers:
            self.outcome_starts.push(self.outcomes.size)
            start = self.outcomes.size
            for terminal, symbol, spelling in lexer:
                pattern = ANY_TEXT if spelling is None else lowering.pattern(spelling, False)
                self.outcomes.push(Outcome(terminal, symbol, pattern, start))
        self.outcome_starts.push(self.outcomes.size)
        for state in program.states:
            self.lexer_of_state.push(state.lexer)
        if program.indenter is not None:
            self.tab, self.lines_repeat = min(program.indenter.tab, MAX_COLUMN + 1), program.indenter.lines_repeat

    cdef size_t bytes(self) noexcept nogil:
        return self.scan_lists.bytes() + self.scans.bytes()

    cdef inline int scans_at(self, int configuration, int context) except -1 nogil:
        cdef int lexer = self.lexer_of_state[self.stacks.lr_state(configuration)]
        cdef int listed = <int>self.scans.get(pair(lexer, context))
        if listed < 0:
            listed = self._scans(lexer, context)
            self.scans.put(pair(lexer, context), listed)
        return listed

    cdef inline int _pattern(self, int terminal, int context) noexcept nogil:
        if self.slot[terminal]:
            return self.automata.lists.items(self.automata.nodes[context].a)[self.slot[terminal]]
        return self.patterns[terminal]

    cdef int _scans(self, int lexer, int context) except -1 nogil:
        cdef Vec[int64_t] scans
        cdef int i, scan, terminal = -1, state = DEAD, own_context = DEAD
        for i in range(self.outcome_starts[lexer], self.outcome_starts[lexer + 1]):
            if self.outcomes[i].terminal != terminal:
                terminal = self.outcomes[i].terminal
                state = self.automata.ordered(self._pattern(terminal, context))
                own_context = self._unrivalled(i, context)
            scan = self.automata.scan(state, own_context, self.outcomes[i].spelling)
            if self.automata.alive(scan):
                scans.push(pair(i, scan))
        return self.scan_lists.intern(scans.data, scans.size)

    cdef int _unrivalled(self, int outcome, int context) except -1 nogil:
        """The context, with the condition that no terminal which is tried earlier matches."""
        cdef Vec[int] rivals
        cdef int i, terminal
        self.automata.meter.spend(outcome - self.outcomes[outcome].rivals)
        for i in range(self.outcomes[outcome].rivals, outcome):
            terminal = self.outcomes[i].terminal
            if share_a_byte(&self.first[terminal], &self.first[self.outcomes[outcome].terminal]):
                rivals.push(self.automata.cat(self._pattern(terminal, context), ANY_TEXT))
        cdef int unrivalled = self.automata.without(ANY_TEXT, self.automata.either_of(&rivals))
        unrivalled = self.automata.both(self.automata.context_condition(context), unrivalled)
        return self.automata.with_condition(context, unrivalled)

    cdef inline const ByteSet* first_of(self, int64_t scan) noexcept nogil:
        return &self.first[self.outcomes[head(scan)].terminal]

    cdef inline int symbol_of(self, int64_t scan) noexcept nogil:
        return self.outcomes[head(scan)].symbol

    cdef inline int state_of(self, int64_t scan, int configuration) except -1 nogil:
        """The first state of an (outcome, state), which for a line break also counts columns."""
        if not self.stacks.is_line_break(configuration, self.symbol_of(scan)):
            return tail(scan)
        cdef Vec[int] columns
        cdef int after = self.stacks.feed(configuration, self.symbol_of(scan)), most = MAX_COLUMN
        self.stacks.columns(configuration, &columns)
        # Too deep a line could not be taken back.
        if after and not self.lines_repeat and not self.stacks.go_to_column(after, columns[0] + 1):
            most = columns[0]
        return self.aimed(tail(scan), 0, most)

    cdef int aimed(self, int scan, int least, int most) except -1 nogil:
        """The scan of a line break that must end between these columns, or DEAD."""
        cdef Node of = self.automata.nodes[scan]
        cdef int column = self.automata.column(self.tab, least, most, self.automata.column_of_scan(scan))
        scan = self.automata.scan(of.a, of.b, column)
        return scan if self.automata.alive(scan) else DEAD
