# Expresses Lark's contextual lexer as regex states.
#
# Each LR state has a lexer, which is a list of terminals in the order in which Lark tries them. An *outcome* is one
# such terminal together with one symbol that it can yield. For example, the terminal NAME yields the keyword IF for the
# text "if", and NAME for other texts, so it has two outcomes.
#
# An outcome is read as a lexeme (see regex/contexts.pxi). The lexeme's context has a condition on the text from the
# terminal's start on: no terminal that Lark tries earlier may match, and whatever the previous terminal required must
# hold too. A *candidate* is an outcome that can begin in a given context, together with its lexeme in that context.

cdef extern from *:
    ctypedef int OutcomeId "ID(Outcome)"
    ctypedef int CandidateListId "ID(CandidateList)"


cdef struct Outcome:
    int terminal
    SymbolId symbol  # the symbol that the parser is fed, or IGNORED for an ignored terminal
    # A pattern that the terminal's text must also match to yield `symbol`: "if" for the keyword IF, and "anything
    # except the keywords" for NAME. It is ANY_TEXT if the terminal always yields this symbol.
    StateId spelling
    OutcomeId first_of_lexer  # the index in `Lexers.outcomes` at which the outcomes of this one's lexer start


cdef struct Candidate:
    # An outcome that can begin in some context, and the lexeme that reads it there.
    OutcomeId outcome
    StateId lexeme


@cython.final
cdef class Lexers:
    cdef Regexes regexes
    cdef Stacks stacks
    cdef Vec[StateId] patterns  # for each terminal, the regex state of its whole pattern
    # For each terminal, the bytes that it can begin with. With whitespace="compact", ignored text stands only where
    # terminals would run together, as in `not x`. That text is read as part of the next terminal, so its first bytes
    # are in each set too.
    cdef Vec[ByteSet] first_bytes
    cdef Lookbehinds lookbehinds
    # None unless the grammar is compact. Such a grammar allows ignored text only as a *required separator*, between
    # terminals that would otherwise run together, like the space in `not x` (see grammar/required_separators.pxi).
    cdef RequiredSeparators required_separators
    cdef Vec[Outcome] outcomes
    cdef Vec[int] outcome_starts  # The outcomes of lexer n are `outcomes[outcome_starts[n]:outcome_starts[n + 1]]`.
    cdef Vec[int] lexer_of_state
    cdef int tab_width
    # Whether one match of the newline terminal of Lark's Indenter can span several lines, as with /(\n *)+/. If so, a
    # line that is indented too deeply is no dead end, because it can be left blank and the terminal can go on.
    cdef bint lines_repeat
    cdef Interner[Candidate] candidate_lists
    cdef Map[CandidateListId] known  # keyed by lexer and context: the list of the lexer's candidates in that context

    def __init__(self, TokenTables tables, Stacks stacks, program):
        cdef Lowering lowering = tables.new_lowering()
        cdef StateId pattern
        cdef OutcomeId first
        self.regexes, self.stacks = tables.regexes, stacks
        for regex in program.terminals:
            pattern = lowering.pattern(regex, True)
            self.patterns.push(pattern)
            self.first_bytes.push(first_bytes_of(self.regexes, pattern)[0])
        self.lookbehinds = Lookbehinds.among(self.regexes, self.patterns.view())
        for lexer in program.lexers:
            first = self.outcomes.size
            self.outcome_starts.push(first)
            for terminal, symbol, spelling in lexer:
                pattern = ANY_TEXT if spelling is None else lowering.pattern(spelling, False)
                self.outcomes.push(Outcome(terminal, symbol, pattern, first))
        self.outcome_starts.push(self.outcomes.size)
        if program.is_compact:
            self._prepare_required_separators(tables.completions)
        for state in program.states:
            self.lexer_of_state.push(state.lexer)
        if program.indenter is not None:
            self.tab_width, self.lines_repeat = min(program.indenter.tab, MAX_COLUMN + 1), program.indenter.lines_repeat

    cdef int _prepare_required_separators(self, Completions completions) except -1:
        cdef Outcome outcome
        cdef int terminal
        first_states = {}
        for outcome in self.outcomes.view():
            if outcome.symbol == IGNORED and not self.lookbehinds.has(outcome.terminal):
                first_states[outcome.terminal] = ordered_state(self.regexes, self.patterns[outcome.terminal])
        self.required_separators = RequiredSeparators(completions, first_states)
        for terminal in range(self.first_bytes.size):
            add_bytes(&self.first_bytes[terminal], &self.required_separators.first_bytes)
        return 0

    cdef size_t bytes(self) noexcept nogil:
        return self.candidate_lists.bytes() + self.known.bytes()

    cdef inline int find_candidates(
        self, StackStateId stack_state, ContextId context, Span[Candidate]* found
    ) except -1 nogil:
        """Sets `found` to the candidates that the lexer of the top LR state has in this context, sorted by outcome.
        Some of them may yield a symbol that the parser rejects; the caller has to check that."""
        cdef int lexer = self.lexer_of_state[self.stacks.lr_state(stack_state)]
        cdef CandidateListId listed = self.known.get(key_of(lexer, context))
        if listed == UNKNOWN:
            listed = self._list_candidates(lexer, context)
            self.known.put(key_of(lexer, context), listed)
        found[0] = self.candidate_lists[listed]
        return 0

    cdef inline StateId _pattern(self, int terminal, ContextId context) noexcept nogil:
        if self.lookbehinds.has(terminal):
            return self.lookbehinds.pattern_in(context, terminal)
        return self.patterns[terminal]

    cdef CandidateListId _list_candidates(self, int lexer, ContextId context) except -1 nogil:
        cdef Vec[Candidate] candidates
        cdef StateId lexeme, state = DEAD
        cdef ContextId unrivalled = NO_CONTEXT
        cdef int outcome, terminal = UNKNOWN
        for outcome in range(self.outcome_starts[lexer], self.outcome_starts[lexer + 1]):
            if self.outcomes[outcome].terminal != terminal:
                terminal = self.outcomes[outcome].terminal
                state = ordered_state(self.regexes, self._pattern(terminal, context))
                unrivalled = self._unrivalled(outcome, context)
            lexeme = make_lexeme(self.regexes, state, unrivalled, self.outcomes[outcome].spelling)
            if (
                (self.required_separators is None or self.outcomes[outcome].symbol != IGNORED)
                and is_alive(self.regexes, lexeme)
            ):
                candidates.push(Candidate(outcome, lexeme))
        if self.required_separators is not None:
            self._add_separated(lexer, context, &candidates)
            candidates.sort()
        return self.candidate_lists.intern(candidates.view())

    cdef int _add_separated(self, int lexer, ContextId context, Vec[Candidate]* candidates) except -1 nogil:
        """Appends the candidates that read a separator and then a terminal, as one lexeme. In a compact grammar, that
        is how a terminal follows one that it would otherwise run into, as `x` follows `not` in `not x`.

        Nothing is appended if the context needs no separator, or none would help. Each lexeme has two conditions, so
        that it agrees with Lark's lexer: no terminal that Lark tries earlier wins over the separator, and none wins
        over the terminal after it. The local contexts `before` and `after` hold these conditions.
        """
        cdef StateId needing, lexeme, condition = condition_of(self.regexes, context)
        cdef ContextId before = NO_CONTEXT, after = NO_CONTEXT
        cdef RequiredSeparator required_separator
        cdef Outcome own = Outcome(UNKNOWN, IGNORED, DEAD, UNKNOWN)
        cdef int outcome
        if not self.required_separators.choose(condition, &required_separator):
            return 0
        needing = self.required_separators.needing(required_separator, condition)
        if needing == DEAD:
            return 0
        for outcome in range(self.outcome_starts[lexer], self.outcome_starts[lexer + 1]):
            if self.outcomes[outcome].terminal == required_separator.terminal:
                before = self._unrivalled(outcome, context)
        for outcome in range(self.outcome_starts[lexer], self.outcome_starts[lexer + 1]):
            if self.outcomes[outcome].terminal != own.terminal:
                after = self._unrivalled(outcome, with_condition(self.regexes, context, needing))
            own = self.outcomes[outcome]
            if own.symbol != IGNORED and after != NO_CONTEXT:
                lexeme = self.regexes.ahead(condition_of(self.regexes, after))
                lexeme = self.regexes.cat(
                    required_separator.text, self.regexes.cat(lexeme, self._pattern(own.terminal, context))
                )
                lexeme = ordered_state(self.regexes, lexeme)
                lexeme = make_lexeme(
                    self.regexes, lexeme, before, self.regexes.cat(required_separator.text, own.spelling)
                )
                if is_alive(self.regexes, lexeme):
                    candidates.push(Candidate(outcome, lexeme))
        return 0

    cdef ContextId _unrivalled(self, OutcomeId outcome, ContextId context) except -1 nogil:
        """Returns the context with one more condition: the following text does not begin with a match of any terminal
        that this outcome's lexer lists before it. Returns NO_CONTEXT if the combined condition is DEAD."""
        cdef Outcome own = self.outcomes[outcome], earlier
        cdef Vec[StateId] rivals
        self.regexes.work.spend(outcome - own.first_of_lexer)
        for earlier in self.outcomes.view().between(own.first_of_lexer, outcome):
            if share_a_byte(&self.first_bytes[earlier.terminal], &self.first_bytes[own.terminal]):
                rivals.push(self.regexes.cat(self._pattern(earlier.terminal, context), ANY_TEXT))
        cdef StateId condition = self.regexes.without(ANY_TEXT, self.regexes.either_of(rivals.view()))
        return with_condition(self.regexes, context, self.regexes.both(condition_of(self.regexes, context), condition))

    cdef inline const ByteSet* first_bytes_of(self, Candidate candidate) noexcept nogil:
        return &self.first_bytes[self.outcomes[candidate.outcome].terminal]

    cdef inline SymbolId symbol_of(self, Candidate candidate) noexcept nogil:
        return self.outcomes[candidate.outcome].symbol

    cdef inline StateId first_state(
        self, Candidate candidate, StackStateId stack_state, int* lowest
    ) except -1 nogil:
        """Returns `candidate.lexeme`, unless the candidate is the newline terminal of Lark's Indenter and no bracket is
        open. Then it returns a version of that lexeme that also counts the next line's indentation, or DEAD if the
        lexeme cannot end within the limit on that. The limit is MAX_COLUMN, or the current level's column if a deeper
        line would be a dead end."""
        if not self.stacks.is_line_break(stack_state, self.symbol_of(candidate)):
            return candidate.lexeme
        cdef Vec[int] columns
        cdef StackStateId after = self.stacks.feed(stack_state, self.symbol_of(candidate), lowest)
        cdef int most = MAX_COLUMN
        self.stacks.add_columns(stack_state, &columns)
        # If the parser accepts no indent after this newline, a line that is indented more deeply than the current level
        # (`columns[0]`) would be a dead end, so allow no more columns than that. The exception is a terminal that can
        # span several lines (`lines_repeat`), since the deeper line could then stay blank.
        if after != NO_STACK_STATE and not self.lines_repeat:
            if self.stacks.indent_to(after, columns[0] + 1, lowest) == NO_STACK_STATE:
                most = columns[0]
        return self.bound_to_columns(candidate.lexeme, 0, most)

    cdef StateId bound_to_columns(self, StateId line_break, int least, int most) except -1 nogil:
        """Returns the lexeme of a newline terminal, restricted so that its last line is indented by `least` to `most`
        columns. Returns DEAD if it cannot end that way."""
        cdef Lexeme lexeme = self.regexes.nodes[line_break].fields.lexeme
        cdef ColumnRange wanted = ColumnRange(self.tab_width, least, most)
        cdef StateId spelling = column_state(self.regexes, wanted, indentation_of(self.regexes, line_break))
        line_break = make_lexeme(self.regexes, lexeme.state, lexeme.context, spelling)
        return line_break if is_alive(self.regexes, line_break) else DEAD
