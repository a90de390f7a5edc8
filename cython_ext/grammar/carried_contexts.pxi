# Decides where terminals end in grammars that guards (guards.pxi) cannot serve. Above all, those have lookarounds that
# see past a terminal's own text, such as keywords that end in \b. Each terminal is read as a lexeme, and hands a
# context to the next terminal (see regex/contexts.pxi).
#
# A context is *free* if every terminal that the rules use can begin in it (ignored ones need not), and the text can end
# in it. The context after /if\b/ is not free, since no name can follow, but a space leads from there to a free context.
# Such ignored text is the context's *separator*. If every context is free or has a separator, then no live state is a
# dead end, and masks are exact. `survey` checks that.
#
# rewriting.pxi would give the same masks for these grammars. But it makes each token of a programming language several
# times slower, and a grammar as large as SQLite's would exceed the limit on work.

cdef struct TerminalEnd:
    SymbolId terminal
    ContextId context  # one of the contexts that `terminal` can leave for the next terminal when it ends


cdef struct Separator:
    int first_char
    # The lexeme of the separator's ignored terminal after it has read `first_char`. The separator's text is
    # `first_char` and then the completion of this lexeme. It is DEAD for a free context, which needs no separator.
    StateId rest


cdef Lookbehinds lookbehinds_of(Rules rules):
    cdef Vec[StateId] patterns
    cdef SymbolId terminal
    for terminal in range(rules.terminals.size):
        sees_whole_text = rules.is_used(terminal) and rules.terminals[terminal].end_rule == MATCH_END
        patterns.push(rules.terminals[terminal].pattern if sees_whole_text else DEAD)
    return Lookbehinds.among(rules.regexes, patterns.view())


cdef StateId state_in_context(
    Regexes regexes, Rules rules, Lookbehinds lookbehinds, SymbolId terminal, ContextId context
) except -1 nogil:
    """Returns the terminal's first state, with its lookbehinds advanced over the text that the context has seen.

    A compact grammar allows ignored text only between terminals that would run together, like the space in `not x` (see
    required_separators.pxi). In such a grammar, the state also matches that ignored text followed by any of the
    terminal's texts that need it in this context.
    """
    cdef const Terminal* own = &rules.terminals[terminal]
    cdef StateId pattern = lookbehinds.pattern_in(context, terminal) if lookbehinds.has(terminal) else own.pattern
    cdef StateId state = own.first_state
    cdef StateId[2] forms
    cdef RequiredSeparator required_separator
    if lookbehinds.has(terminal):
        state = real_first_state(regexes, own, pattern)
    if (
        rules.required_separators is None
        or own.in_part
        or not rules.required_separators.choose(condition_of(regexes, context), &required_separator)
    ):
        return state
    # `needing` matches the texts that can follow the required separator, and without it might break the context's
    # condition (such as "no letter next"). If a lookbehind has made `state` dead, as for /(?<![a-z])-/ after a name,
    # then no text can do without the separator. So the condition is DEAD, which every text breaks.
    cdef StateId needing = rules.required_separators.needing(
        required_separator, condition_of(regexes, context) if is_alive(regexes, state) else DEAD
    )
    if needing == DEAD:
        return state
    # An ANY_END terminal matches its own texts, or the separator and then one of its texts that need it. The empty
    # terminal that `_splice` in programs.pxi puts next to an embedded grammar has the state EMPTY, and so has no first
    # character for `needing` to test. It matches the empty text, or the separator alone.
    if own.end_rule == ANY_END:
        return regexes.either(
            state, regexes.cat(required_separator.text, EMPTY if state == EMPTY else regexes.both(state, needing))
        )
    cdef StateId spelling = own.spelling
    if spelling != ANY_TEXT:
        spelling = regexes.without(spelling, regexes.cat(required_separator.text, ANY_TEXT))
        spelling = regexes.either(spelling, regexes.cat(required_separator.text, own.spelling))
    if own.is_longest or regexes.nodes[state].kind == ORDERED and regexes.nodes[state].fields.ordered.is_longest:
        state = regexes.cat(required_separator.text, regexes.both(pattern, needing))
        return regexes.both(longest_state(regexes, regexes.either(pattern, state)), spelling)
    forms[0], forms[1] = pattern, regexes.cat(required_separator.text, regexes.cat(regexes.ahead(needing), pattern))
    return regexes.both(ordered_state(regexes, regexes.make_list(CHOICE, span(&forms[0], 2))), spelling)


@cython.final
cdef class CarriedContexts(Lexing):
    cdef Lookbehinds lookbehinds
    cdef Map[StateId] first_states  # the cached results of `first_state`, keyed by terminal and context
    cdef Vec[TerminalEnd] terminal_ends
    cdef Vec[ContextId] free
    # The separator of each context that `_find_contexts` found, keyed by that context. A free context has an entry too,
    # whose `rest` is DEAD. If a context has no entry, `cost_of_context` returns ENDLESS for it.
    cdef Map[Separator] separators
    # The largest number of distinct lexemes that `_find_contexts` reached in any one terminal. It bounds the number of
    # characters that are needed to finish a terminal.
    cdef int most_lexemes

    def __init__(self, Rules rules, TokenTables tables):
        Lexing.__init__(self, rules, tables)
        self.lookbehinds = lookbehinds_of(rules)
        self.first_context = self.lookbehinds.first_context

    cdef int survey(self) except -1 nogil:
        """Finds the contexts and their separators, and returns whether this lexing suits the grammar. It must be called
        once, before any other method.

        The result is True if three things hold. The grammar has ignored text. No used terminal is nullable or has the
        end rule EARLY_END. Every context is free or has a separator.
        """
        cdef Vec[ContextId] contexts
        cdef ContextId context
        cdef SymbolId terminal
        for terminal in range(self.rules.terminals.size):
            if self.rules.is_used(terminal):
                if self.rules.terminals[terminal].end_rule == EARLY_END or self.rules.nullable[terminal]:
                    return False
        if self.rules.ignored.size == 0 and self.rules.required_separators is None:
            return False
        self._find_contexts(&contexts)
        for context in contexts.view():
            if self._admits_everything(context):
                self.free.push(context)
                self.separators.put(context, Separator(0, DEAD))
        for context in contexts.view():
            if not self._is_free(context) and not self._find_separator(context):
                return False
        return True

    cdef int _find_contexts(self, Vec[ContextId]* contexts) except -1 nogil:
        r"""Appends to `contexts` the context at the start of the text, and those that used terminals can leave in any
        order, whatever the rules allow. Fills `terminal_ends` and `most_lexemes`.

        It skips a match that an ending would write past: the lazy string `'a\'` has matched, but an ending adds one
        more quote (see regex/extensions.pxi).
        """
        cdef Vec[StateId] todo
        cdef Set seen_contexts, seen_lexemes
        cdef Transitions* moves
        cdef SymbolId terminal
        cdef StateId lexeme
        cdef ContextId left
        # Indexed by terminal: how many distinct lexemes of that terminal this search has reached.
        cdef Vec[int] lexemes
        cdef int block, done = 0
        lexemes.pad(self.rules.terminals.size, 0)
        contexts.push(self.first_context)
        seen_contexts.add(self.first_context)
        while done < contexts.size:
            for terminal in range(self.rules.terminals.size):
                if self.rules.is_used(terminal):
                    todo.push(self.first_state(terminal, contexts.data[done]))
                while todo.size:
                    lexeme = todo.pop()
                    if lexeme == DEAD or not seen_lexemes.add(key_of(terminal, lexeme)):
                        continue
                    lexemes[terminal] += 1
                    self.most_lexemes = max(self.most_lexemes, lexemes[terminal])
                    if is_complete(self.regexes, lexeme):
                        left = context_after_lexeme(self.regexes, lexeme)
                        self.terminal_ends.push(TerminalEnd(terminal, left))
                        if seen_contexts.add(left):
                            contexts.push(left)
                    moves = transitions_of(self.regexes, lexeme)
                    self.regexes.work.spend(moves.partition.blocks)
                    for block in range(1, moves.partition.blocks):
                        todo.push(live_successor(self.regexes, lexeme, moves, block))
            done += 1
        self.terminal_ends.sort_unique()
        return 0

    cdef int _admits_everything(self, ContextId context) except -1 nogil:
        cdef SymbolId terminal
        for terminal in range(self.rules.terminals.size):
            if self.rules.is_used(terminal) and not self.rules.terminals[terminal].ignored:
                if self.first_state(terminal, context) == DEAD:
                    return False
        return lets_text_end(self.regexes, context)

    cdef inline bint _is_free(self, ContextId context) noexcept nogil:
        return self.separators.get(context).rest == DEAD

    cdef int _find_separator(self, ContextId context) except -1 nogil:
        """Stores a separator for the context in `separators`, and returns whether one was found. For each ignored
        terminal, it tries one first character from each block, followed by the terminal's completion. Of the texts that
        leave a free context, it keeps the first one whose completion costs least."""
        cdef Transitions* moves
        cdef SymbolId terminal
        cdef StateId lexeme, rest
        cdef int block, cost, best = ENDLESS
        for terminal in self.rules.ignored.view():
            lexeme = self.first_state(terminal, context)
            moves = transitions_of(self.regexes, lexeme)
            for block in range(1, moves.partition.blocks):
                rest = live_successor(self.regexes, lexeme, moves, block)
                cost = self.completions.cost(rest) if rest != DEAD else ENDLESS
                if cost < best and self._is_free(self.completions.context_after(rest)):
                    best = cost
                    self.separators.put(context, Separator(moves.partition.samples[block], rest))
        return best < ENDLESS

    # Methods for reading a text and for making masks

    cdef StateId first_state(self, SymbolId terminal, ContextId context) except -1 nogil:
        cdef StateId lexeme = self.first_states.get(key_of(terminal, context))
        if lexeme == UNKNOWN:
            lexeme = state_in_context(self.regexes, self.rules, self.lookbehinds, terminal, context)
            lexeme = make_lexeme(self.regexes, lexeme, context, ANY_TEXT)
            if not is_alive(self.regexes, lexeme):
                lexeme = DEAD
            self.first_states.put(key_of(terminal, context), lexeme)
        return lexeme

    cdef int end_terminal(self, SymbolId terminal, StateId matched, Boundary* boundary) except -1 nogil:
        boundary.context = context_after_lexeme(self.regexes, matched)
        return 0

    cdef int partition(
        self, SuffixSetId suffixes, SymbolId terminal, StateId state, bint with_costs, Vec[SetWithCost]* inside,
        Vec[SuffixSetId]* exits
    ) except -1 nogil:
        cdef int how = WITH_COSTS * with_costs | KEEPS_CONDITION * (self.rules.required_separators is not None)
        cdef LexemePartition partition
        cdef InsideGroup group
        cdef ExitGroup exit_group
        # The lexeme `state` already includes its context, so the suffix set's own context is removed first.
        self.tables.partition_lexeme(self.tables.suffix_sets.in_context(suffixes, NO_CONTEXT), state, how, &partition)
        for group in self.tables.inside_lists[partition.inside]:
            inside.push(SetWithCost(group.tokens, self._cost_of(group.completion, terminal) if with_costs else 0))
        for exit_group in self.tables.exit_group_lists[partition.exit_groups]:
            exits.push(self.tables.suffix_sets.in_context(exit_group.suffixes, exit_group.context))
        return 0

    # Methods for the token budget

    cdef int find_costs(self) except -1 nogil:
        """Fills `separator_costs` with the cost of the costliest separator that may have to follow each terminal. Fills
        `terminal_costs`, for the used terminals that are not ignored, with that cost plus the terminal's own highest
        cost in any free context."""
        cdef TerminalEnd end
        cdef SymbolId terminal
        cdef ContextId context
        cdef int cost
        Lexing.find_costs(self)
        for end in self.terminal_ends.view():
            cost = self.cost_of_context(end.context)
            self.separator_costs[end.terminal] = max(self.separator_costs[end.terminal], cost)
        for terminal in range(self.rules.terminals.size):
            if self.rules.is_used(terminal) and not self.rules.terminals[terminal].ignored:
                cost = 0
                for context in self.free.view():
                    cost = max(cost, self.completions.cost(self.first_state(terminal, context)))
                self.terminal_costs[terminal] = plus(cost, self.separator_costs[terminal])
        return 0

    cdef int _cost_of(self, Completion completion, SymbolId terminal) except -1 nogil:
        if not self.separators.has(context_after_lexeme(self.regexes, completion.end)):
            return ENDLESS
        return plus(completion.cost, self.separator_costs[terminal])

    cdef int cost_of_rest(self, SymbolId terminal, StateId state) except -1 nogil:
        cdef Completion completion
        self.completions.find(state, &completion)
        return self._cost_of(completion, terminal)

    cdef int costliest_rest(self) except -1 nogil:
        cdef int cost, separator = 0
        for cost in self.separator_costs.view():
            separator = max(separator, cost)
        return plus(times(self.most_lexemes + 1, LONGEST_CHAR), separator)

    cdef int cost_of_terminals(
        self, Span[uint8_t] before, Span[SymbolId] terminals, Span[uint8_t] after
    ) except -1 nogil:
        cdef ContextId context
        cdef int cost = 0
        for context in self.free.view():
            cost = max(cost, self.cost_after(context, before, terminals, after))
        return cost

    cdef int cost_of_context(self, ContextId context) except -1 nogil:
        if not self.separators.has(context):
            return ENDLESS
        cdef Ending separator
        cdef EndingWriter writer = EndingWriter(&separator, NO_SYMBOL, context)
        self._write_separator(&writer)
        return cost_of_text(self.tables.trie, self.regexes.work, separator.text.view())

    cdef int _write_separator(self, EndingWriter* writer) except -1 nogil:
        cdef Separator separator = self.separators.get(writer.context)
        if separator.rest == DEAD:
            return 0
        push_char(&writer.ending.text, separator.first_char)
        return self.write_rest(writer, NO_SYMBOL, separator.rest)

    cdef int write_rest(self, EndingWriter* writer, SymbolId terminal, StateId state) except -1 nogil:
        self.completions.write(state, &writer.ending.text)
        writer.context = self.completions.context_after(state)
        return 0

    cdef int write_terminal(self, EndingWriter* writer, SymbolId terminal) except -1 nogil:
        self._write_separator(writer)
        return self.write_rest(writer, terminal, self.first_state(terminal, writer.context))

    cdef int write_close(self, EndingWriter* writer) except -1 nogil:
        return 0 if lets_text_end(self.regexes, writer.context) else self._write_separator(writer)
