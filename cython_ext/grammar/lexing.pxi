# The interface that tells the Earley parser where one terminal ends and the next begins.
#
# Lark ends a terminal where `re.match` does. So after "12", the terminal /[0-9]+/ has ended only if no digit follows,
# and the later text has to confirm that. guards.pxi and carried_contexts.pxi check this in two subclasses of `Lexing`.
# A third subclass, in earley/lalr_parts.pxi, adds terminals whose text an LALR parser reads.
#
# A *separator* is ignored text that an ending writes to keep a terminal apart from the next one.

cdef struct Boundary:
    # What the terminals that have ended require of the text that follows them. `GuardedLexing` sets only `guard`, and
    # `CarriedContexts` only `context`.

    StateId guard  # the guards of the ended terminals, united in one state; DEAD if there is no guard
    ContextId context  # the context that the last terminal left; NO_CONTEXT if the lexing uses no contexts


cdef struct EndingWriter:
    Ending* ending
    # The terminal that was written last, from which `GuardedLexing` decides whether a separator must come next. It is
    # NO_SYMBOL at first, and after a named token or an embedded LALR grammar, which nothing can extend.
    SymbolId last_terminal
    # The context after the text written so far, from which `CarriedContexts` decides whether a separator must come
    # next.
    ContextId context


cdef class Lexing:
    cdef Rules rules
    cdef TokenTables tables
    cdef Regexes regexes
    cdef Completions completions
    cdef ContextId first_context
    # The next two arrays are indexed by terminal, and are filled by `find_costs` (or by
    # `GuardedLexing.find_rough_costs`). `separator_costs` has the cost of the separator that may have to follow each
    # terminal, or 0 if it needs none.
    cdef Vec[int] terminal_costs  # the cost of the terminal's own text, plus its entry in `separator_costs`
    cdef Vec[int] separator_costs

    def __init__(self, Rules rules, TokenTables tables):
        self.rules, self.tables, self.regexes, self.completions = rules, tables, tables.regexes, tables.completions

    cdef StateId first_state(self, SymbolId terminal, ContextId context) except -1 nogil:
        """Returns the state in which the terminal begins after `context`, or DEAD if it cannot begin there. Every
        subclass overrides this. For a terminal that an LALR parser reads, `LalrParts` returns the number of an LALR
        configuration instead."""
        return DEAD

    cdef int end_terminal(self, SymbolId terminal, StateId matched, Boundary* boundary) except -1 nogil:
        """Records in `boundary` what the later text has to satisfy if the terminal ends in the state `matched`.
        `GuardedLexing` adds a guard if the terminal needs one, `CarriedContexts` sets the context, and this default
        records nothing."""
        return 0

    cdef int partition(
        self, SuffixSetId suffixes, SymbolId terminal, StateId state, bint with_costs, Vec[SetWithCost]* inside,
        Vec[SuffixSetId]* exits
    ) except -1 nogil:
        """Runs a suffix set through the rest of a terminal, from `state` on. Every subclass overrides this. It appends
        the sets of tokens that end inside the terminal to `inside`, and the suffix sets that leave it to `exits`. In
        `CarriedContexts`, each of those suffix sets carries the context after the terminal.

        If `with_costs` is true, a token's own cost in its set, plus that set's `cost`, covers the rest of the terminal
        and the separator that may have to follow it.
        """
        return 0

    # Methods for the token budget

    cdef int find_costs(self) except -1 nogil:
        """Sets every entry of `terminal_costs` to ENDLESS, and of `separator_costs` to 0. Each subclass's override
        calls this first, and then fills in the real costs."""
        self.terminal_costs.clear()
        self.separator_costs.clear()
        self.terminal_costs.pad(self.rules.terminals.size, ENDLESS)
        return self.separator_costs.pad(self.rules.terminals.size, 0)

    cdef int cost_of_rest(self, SymbolId terminal, StateId state) except -1 nogil:
        """Returns the cost of finishing a terminal from `state`, plus that of the separator that may have to follow the
        terminal, whether or not an ending turns out to need it."""
        return plus(self.completions.cost(state), self.separator_costs[terminal])

    cdef int costliest_rest(self) except -1 nogil:
        """Returns an upper bound on the finite results of `cost_of_rest` and `cost_of_context`, which holds if each
        byte is a token. Every subclass overrides this. For a terminal that an LALR parser reads, `LalrParts` bounds
        only the cost from that terminal's start, and the cost from a later place can be higher."""
        return ENDLESS

    cdef int cost_of_terminals(
        self, Span[uint8_t] before, Span[SymbolId] terminals, Span[uint8_t] after
    ) except -1 nogil:
        """Returns the result of `cost_after` for a text whose context is not known. This default uses NO_CONTEXT.
        `CarriedContexts` takes the highest cost over all the contexts that need no separator."""
        return self.cost_after(NO_CONTEXT, before, terminals, after)

    cdef int cost_after(
        self, ContextId context, Span[uint8_t] before, Span[SymbolId] terminals, Span[uint8_t] after
    ) except -1 nogil:
        """Returns the cost of one text: `before`, then what `write_terminal` writes for each of `terminals` when it
        starts in `context`, then `after`. The cost of the separator that may have to follow the last terminal is
        added."""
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
        """Returns the cost of the separator that an ending writes in this context, before its next terminal. This
        default, for a lexing without contexts, returns 0. `CarriedContexts` returns 0 if the context needs no
        separator, and ENDLESS if it does not know the context."""
        return 0

    cdef int write_rest(self, EndingWriter* writer, SymbolId terminal, StateId state) except -1 nogil:
        """Appends to the writer's ending the completion of a terminal that has begun and is in `state`. Every subclass
        overrides this."""
        return 0

    cdef int write_terminal(self, EndingWriter* writer, SymbolId terminal) except -1 nogil:
        """Appends to the writer's ending a whole text of the terminal, with a separator in front if the text before it
        calls for one. Every subclass overrides this."""
        return 0

    cdef int write_close(self, EndingWriter* writer) except -1 nogil:
        """Appends a separator to the writer's ending if the text cannot end without one. Only `CarriedContexts` ever
        needs that, so this default writes nothing."""
        return 0
