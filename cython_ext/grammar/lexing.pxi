# The interface that tells the Earley parser where one terminal ends and the next begins.
#
# Lark ends a terminal where `re.match` does. So after "12", the terminal /[0-9]+/ has ended only if no digit follows,
# and the later text has to confirm that. guards.pxi and carried_contexts.pxi each check this in a subclass of `Lexing`.
# The parser uses only the methods below.
#
# A *separator* is ignored text that an ending writes to keep a terminal apart from the next one.

cdef struct Boundary:
    # What the finished terminals require of the text that follows. Each subclass of `Lexing` uses one of the fields.
    StateId guard  # or DEAD
    ContextId context  # or NO_CONTEXT


cdef struct EndingWriter:
    Ending* ending
    # These fields describe the text written so far, to decide whether the next terminal needs a separator.
    SymbolId last_terminal  # or NO_SYMBOL
    ContextId context


cdef class Lexing:
    cdef Rules rules
    cdef TokenTables tables
    cdef Regexes regexes
    cdef Completions completions
    cdef ContextId first_context
    # `find_costs` fills these two arrays, which are indexed by terminal.
    cdef Vec[int] terminal_costs  # the cost of the terminal's text plus that of its separator
    cdef Vec[int] separator_costs

    def __init__(self, Rules rules, TokenTables tables):
        self.rules, self.tables, self.regexes, self.completions = rules, tables, tables.regexes, tables.completions

    cdef StateId first_state(self, SymbolId terminal, ContextId context) except -1 nogil:
        """Returns the terminal's live first state, or DEAD if the terminal cannot begin in that context."""
        return DEAD

    cdef int end_terminal(self, SymbolId terminal, StateId matched, Boundary* boundary) except -1 nogil:
        """Adds to the boundary what the later text must satisfy for the terminal to have ended in state `matched`."""
        return 0

    cdef int partition(
        self, SuffixSetId suffixes, SymbolId terminal, StateId state, bint with_costs, Vec[SetWithCost]* inside,
        Vec[SuffixSetId]* exits
    ) except -1 nogil:
        """Runs a suffix set through the rest of a terminal. Appends the tokens that end inside the terminal to
        `inside`, and the suffix sets that leave it to `exits`. Each exit carries the context that the terminal left."""
        return 0

    # The token budget

    cdef int find_costs(self) except -1 nogil:
        """Resets the arrays of costs. A subclass calls this first, and then fills in the terminals that are used."""
        self.terminal_costs.clear()
        self.separator_costs.clear()
        self.terminal_costs.pad(self.rules.terminals.size, ENDLESS)
        return self.separator_costs.pad(self.rules.terminals.size, 0)

    cdef int cost_of_rest(self, SymbolId terminal, StateId state) except -1 nogil:
        """Returns the cost of finishing a terminal from `state`, including its separator."""
        return plus(self.completions.cost(state), self.separator_costs[terminal])

    cdef int costliest_rest(self) except -1 nogil:
        """Returns an upper bound on every `cost_of_rest` and `cost_of_context`, provided that each byte is a token."""
        return ENDLESS

    cdef int cost_of_terminals(
        self, Span[uint8_t] before, Span[SymbolId] terminals, Span[uint8_t] after
    ) except -1 nogil:
        """Returns the cost of `before`, the terminals' texts and `after`, tokenized as one text, plus the cost of any
        separator that the last terminal may need."""
        return self.cost_after(NO_CONTEXT, before, terminals, after)

    cdef int cost_after(
        self, ContextId context, Span[uint8_t] before, Span[SymbolId] terminals, Span[uint8_t] after
    ) except -1 nogil:
        """Does the same as `cost_of_terminals`, for a text that begins in the given context."""
        cdef Ending ending
        cdef EndingWriter writer = EndingWriter(&ending, NO_SYMBOL, context)
        cdef SymbolId terminal
        cdef int separator = 0
        ending.text.extend(before)
        for terminal in terminals:
            self.write_terminal(&writer, terminal)
            separator = self.separator_costs[terminal]
        ending.text.extend(after)
        return plus(
            tokenize(self.tables.trie, self.regexes.work, ending.text.view(), ending.named_tokens.view(), NULL),
            separator,
        )

    cdef int cost_of_context(self, ContextId context) except -1 nogil:
        """Returns the cost of the separator needed in this context before any terminal can begin at its usual cost."""
        return 0

    cdef int write_rest(self, EndingWriter* writer, SymbolId terminal, StateId state) except -1 nogil:
        """Writes the completion of a terminal that has begun and is in `state`."""
        return 0

    cdef int write_terminal(self, EndingWriter* writer, SymbolId terminal) except -1 nogil:
        """Writes a whole terminal, after a separator if it needs one."""
        return 0

    cdef int write_close(self, EndingWriter* writer) except -1 nogil:
        """Writes any separator that is needed after the last terminal before the text may end."""
        return 0
