# Where one terminal ends and the next begins.
#
# Lark ends a terminal where `re.match` does. So after "12", the terminal /[0-9]+/ has ended only if no digit follows:
# the text to come must bear the choice out. There are two ways to see to that, guards.pxi and carried_contexts.pxi.
# This is all that the Earley parser knows of either.

cdef struct Boundary:
    # What the terminals so far ask of the text to come. Each kind of lexing uses one of the two.
    StateId guard  # or DEAD
    ContextId context  # or NO_CONTEXT


cdef struct EndingWriter:
    Ending* ending
    # What has been written, as far as it decides whether the next terminal needs a separator
    SymbolId last_terminal  # or NO_SYMBOL
    ContextId context


cdef class Lexing:
    cdef Rules rules
    cdef TokenTables tables
    cdef Regexes regexes
    cdef Completions completions
    cdef ContextId first_context
    # Of each terminal, after `find_costs`. A *separator* is ignored text that keeps it apart from the next one.
    cdef Vec[int] terminal_costs  # its separator included
    cdef Vec[int] separator_costs

    def __init__(self, Rules rules, TokenTables tables):
        self.rules, self.tables, self.regexes, self.completions = rules, tables, tables.regexes, tables.completions

    cdef StateId first_state(self, SymbolId terminal, ContextId context) except -1 nogil:
        """A live state, or DEAD if the terminal cannot begin in that context."""
        return DEAD

    cdef int end_terminal(self, SymbolId terminal, StateId matched, Boundary* boundary) except -1 nogil:
        """Adds to the boundary what it takes for the terminal to have ended in this state."""
        return 0

    cdef int partition(
        self, SuffixSetId suffixes, SymbolId terminal, StateId state, bint with_costs, Vec[SetWithCost]* inside,
        Vec[SuffixSetId]* exits
    ) except -1 nogil:
        """Appends what the rest of a terminal does to a suffix set. Each exit stands in the context that was left."""
        return 0

    # The token budget

    cdef int find_costs(self) except -1 nogil:
        """A subclass calls this first, and fills in the terminals that are used."""
        self.terminal_costs.clear()
        self.separator_costs.clear()
        self.terminal_costs.pad(self.rules.terminals.size, ENDLESS)
        return self.separator_costs.pad(self.rules.terminals.size, 0)

    cdef int cost_of_rest(self, SymbolId terminal, StateId state) except -1 nogil:
        """For a terminal that has begun."""
        return plus(self.completions.cost(state), self.separator_costs[terminal])

    cdef int costliest_rest(self) except -1 nogil:
        """No less than any `cost_of_rest` or `cost_of_context`, if each byte is a token."""
        return ENDLESS

    cdef int cost_of_terminals(
        self, Span[uint8_t] before, Span[SymbolId] terminals, Span[uint8_t] after
    ) except -1 nogil:
        """Of their texts and those around them as one, with any separator that the last terminal may need."""
        return self.cost_after(NO_CONTEXT, before, terminals, after)

    cdef int cost_after(
        self, ContextId context, Span[uint8_t] before, Span[SymbolId] terminals, Span[uint8_t] after
    ) except -1 nogil:
        """As `cost_of_terminals`, for one context."""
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
        """What it takes, between terminals, before any terminal can begin at its usual cost."""
        return 0

    cdef int write_rest(self, EndingWriter* writer, SymbolId terminal, StateId state) except -1 nogil:
        """The completion of a terminal that has begun."""
        return 0

    cdef int write_terminal(self, EndingWriter* writer, SymbolId terminal) except -1 nogil:
        """A whole terminal, after a separator if it needs one."""
        return 0

    cdef int write_close(self, EndingWriter* writer) except -1 nogil:
        """Whatever it takes after the last terminal for the text to end."""
        return 0
