# Decides whether a terminal that the LALR table accepts leads to a dead end, reading as little of the stack as it can.
#
# A *route* is a text that finishes the output. The search for one (routes.pxi) reads the whole stack, and then no other
# stack can share the mask. So most terminals are checked only once for each LR state, on a *sample*: a shortest stack
# with that state on top.
#
# A terminal is *harmless* if the context after it keeps no terminal from following. A harmless terminal is *trusted*,
# and taken to be no dead end, if the search on the sample gives up, or finds a route with only harmless terminals.
#
# After an untrusted terminal, `_can_go_on` follows the real configurations until one ends the text or begins a trusted
# terminal. If none does, the terminal is a dead end. The search for a route on the real stack decides only if
# `_can_go_on` gives up, or finds a way on although the sample was a dead end.

cdef enum:
    # `_can_go_on`, which follows the real configurations after an untrusted terminal, gives up after about this many of
    # them. The search for a route then decides.
    NEARBY_CONFIGS = 200


@cython.final
cdef class DeadEnds:
    cdef Regexes regexes
    cdef Completions completions
    cdef Stacks stacks
    cdef Lexers lexers
    cdef Routes routes
    # Whether a terminal is trusted, and whether it is harmless (1 or 0), as `_is_trusted` and `_is_harmless` found. The
    # key is the terminal's lexeme before it has read a byte, and the top LR state after the terminal's symbol was fed.
    cdef Map[int] trusted, harmless
    cdef Map[Verdict] verdicts  # the results of `is_dead_end`, keyed by configuration

    def __init__(self, Routes routes):
        self.regexes, self.completions = routes.regexes, routes.completions
        self.stacks, self.lexers, self.routes = routes.stacks, routes.lexers, routes

    cdef size_t bytes(self) noexcept nogil:
        return self.trusted.bytes() + self.harmless.bytes() + self.verdicts.bytes()

    cdef int is_dead_end(self, Configuration begun, int* lowest) except -1 nogil:
        """Whether `begun`, a configuration at the start of a lexeme, is proven to have no text that finishes the
        output. False means that it has one, or is trusted to have one, or that the search gave up. It lowers
        `lowest[0]` to the height of the lowest stack entry that the answer depends on (see `Verdict`)."""
        if self._is_trusted(begun):
            return False
        cdef Verdict verdict = self.verdicts.get(key_of_config(begun))
        cdef int goes_on
        if verdict.lowest == UNKNOWN:
            verdict.lowest = ENDLESS
            goes_on = self._can_go_on(begun, &verdict.lowest)
            if goes_on == UNKNOWN or goes_on and self._route_on_sample(begun) == IMPOSSIBLE:
                goes_on, verdict.lowest = self.routes.route(begun) != IMPOSSIBLE, 0
            verdict.holds = not goes_on
            self.verdicts.put(key_of_config(begun), verdict)
        note_height(lowest, verdict.lowest)
        return verdict.holds

    cdef int _can_go_on(self, Configuration config, int* lowest) except -2 nogil:
        """Returns True if some text leads from the configuration to the end of the output or to the start of a trusted
        terminal, and False if none does.

        Returns UNKNOWN if it gives up first: after about NEARBY_CONFIGS configurations, or on meeting a newline
        terminal whose indentation counts, since this search does not follow indents and dedents.
        """
        cdef Numbering[Configuration] reached
        cdef Vec[Configuration] found
        cdef int done = 0
        reached.intern(config)
        while done < reached.count():
            config, done = reached[done], done + 1
            if config.terminal == BETWEEN:
                if self._begin_terminals(config, &found, lowest):
                    return True
            elif counts_columns(self.regexes, config.lexer.state) or done > NEARBY_CONFIGS:
                return UNKNOWN
            else:
                self._read_each_character(config.lexer.state, config.parser.stack_state, &found)
            self.regexes.work.spend(4 * found.size)
            while found.size:
                reached.intern(found.pop())
        return False

    cdef int _begin_terminals(self, Configuration between, Vec[Configuration]* found, int* lowest) except -1 nogil:
        """Returns whether a trusted terminal can begin at `between`, or the text may end there.

        For each untrusted terminal that can begin, it appends to `found` the configuration at that terminal's start. It
        returns at the first trusted terminal, so `found` may then be incomplete.
        """
        cdef StackStateId after, before = between.parser.stack_state
        cdef Span[Candidate] candidates
        cdef Candidate candidate
        cdef StateId lexeme
        self.lexers.find_candidates(before, between.lexer.context, &candidates)
        for candidate in candidates:
            after = self.stacks.feed(before, self.lexers.symbol_of(candidate), lowest)
            lexeme = self.lexers.first_state(candidate, before, lowest) if after != NO_STACK_STATE else DEAD
            if lexeme != DEAD:
                if self._is_trusted(in_lexeme(lexeme, after)):
                    return True
                found.push(in_lexeme(lexeme, after))
        return self.routes.may_end(between, lowest)

    cdef int _read_each_character(self, StateId lexeme, StackStateId after, Vec[Configuration]* found) except -1 nogil:
        cdef Transitions* moves = transitions_of(self.regexes, lexeme)
        cdef StateId target
        cdef int block
        for block in range(1, moves.partition.blocks):
            target = live_successor(self.regexes, lexeme, moves, block)
            if target != DEAD:
                found.push(in_lexeme(target, after))
        if self.regexes.nullable(lexeme):
            found.push(between_lexemes(context_after_lexeme(self.regexes, lexeme), after))
        return 0

    # The methods below decide whether a terminal is trusted. They work on the sample for the top LR state, so their
    # results do not depend on the rest of the real stack.

    cdef inline int64_t _key_by_top(self, Configuration begun) noexcept nogil:
        return key_of(begun.lexer.state, self.stacks.lr_state(begun.parser.stack_state))

    cdef int _is_trusted(self, Configuration begun) except -1 nogil:
        cdef int known = self.trusted.get(self._key_by_top(begun))
        cdef RouteId route
        cdef Route step
        if known == UNKNOWN:
            route = self._route_on_sample(begun)
            known = route != IMPOSSIBLE and self._is_harmless(begun)
            while known and route > AT_THE_END:
                step = self.routes.routes[route]
                route, known = step.rest, step.piece != EMPTY or self._is_harmless(step.after_piece)
            self.trusted.put(self._key_by_top(begun), known)
        return known

    cdef RouteId _route_on_sample(self, Configuration begun) except -1 nogil:
        return self.routes.route(in_lexeme(begun.lexer.state, self.stacks.sample_like(begun.parser.stack_state)))

    cdef int _is_harmless(self, Configuration begun) except -1 nogil:
        """Whether the terminal that begins at `begun` is harmless: the context after its completion keeps no terminal
        from following, as `_admits_all` judges on the sample stack.

        For example, a line comment is not harmless in a grammar that does not ignore line breaks, since only a line
        break can follow it. A newline terminal whose indentation counts is taken to be harmless without a check.
        """
        cdef int known = self.harmless.get(self._key_by_top(begun))
        if known == UNKNOWN:
            known = counts_columns(self.regexes, begun.lexer.state) or self._admits_all(
                self.completions.context_after(begun.lexer.state), self.stacks.sample_like(begun.parser.stack_state)
            )
            self.harmless.put(self._key_by_top(begun), known)
        return known

    cdef int _admits_all(self, ContextId context, StackStateId sample) except -1 nogil:
        """Whether the context's condition on the following text, such as "no letter next", does no harm.

        Returns True if two things hold. The condition lets the text end. And each terminal of the sample's lexer that
        is not ignored, and could begin without the condition, can also begin with it, at once or after one ignored
        terminal.
        """
        cdef StateId condition = condition_of(self.regexes, context)
        if condition == ANY_TEXT or not self.regexes.nullable(condition):
            return condition == ANY_TEXT
        cdef Span[Candidate] candidates
        cdef Candidate candidate
        cdef Vec[OutcomeId] admitted
        self._add_outcomes(sample, context, &admitted)
        self.lexers.find_candidates(sample, context, &candidates)
        for candidate in candidates:
            if self.lexers.symbol_of(candidate) == IGNORED:
                self._add_outcomes(sample, self.completions.context_after(candidate.lexeme), &admitted)
        admitted.sort_unique()
        cdef int count = admitted.size
        self._add_outcomes(sample, with_condition(self.regexes, context, ANY_TEXT), &admitted)
        admitted.sort_unique()
        return admitted.size == count

    cdef int _add_outcomes(self, StackStateId sample, ContextId context, Vec[OutcomeId]* outcomes) except -1 nogil:
        cdef Span[Candidate] candidates
        cdef Candidate candidate
        self.lexers.find_candidates(sample, context, &candidates)
        for candidate in candidates:
            if self.lexers.symbol_of(candidate) != IGNORED:
                outcomes.push(candidate.outcome)
        return 0
