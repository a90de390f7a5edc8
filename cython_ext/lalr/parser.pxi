# The parser for `parser="lalr"`, which accepts what Lark's LALR parser and contextual lexer accept. Its configurations
# need no guards, because every terminal is a lexeme, which carries its context.
#
# A terminal's symbol is fed to the LR stack as soon as the terminal begins. So the terminal may begin only if the table
# accepts the symbol, and dead_ends.pxi finds no dead end beyond it.
#
# A *candidate* is a terminal that can begin in a given context, with the symbol that it yields (see lexers.pxi). A
# *route* is an ending that has been run through the lexer and the parser (see routes.pxi).

cdef enum:
    # `cost_bound` never returns less than this. For an LALR parser that bound is only an estimate, and a matcher relies
    # on it only while the slack is at least as high. So with less slack than this, real costs are always computed, and
    # a token is allowed only if an ending after it has been found.
    LEAST_COST_BOUND = 1024
    # `prepare_costs` adds to the cost bound a number of bytes that is enough to finish a terminal from anywhere inside
    # it, such as 3 for /a*end/. It uses this number for a terminal for which none is known.
    UNBOUNDED_REST = 1024


@cython.final
cdef class LalrParser(Parser):
    cdef Stacks stacks
    cdef Lexers lexers
    cdef Routes routes
    cdef BudgetRoutes budget_routes
    cdef DeadEnds dead_ends
    cdef StackTops tops
    # `cost_bound` returns (terminals that the stack still needs) * `costliest_terminal` + `most_added`, in tokens.
    # `costliest_terminal` is the highest cost of any terminal, plus 1. `most_added` estimates how much one more token
    # can raise the cost, or is ENDLESS to force real costs. Both are 0 until `prepare_costs` sets them.
    cdef int costliest_terminal, most_added
    # If this grammar is an LALR part of a composed one: the bytes that the text after the part can begin with.
    # Otherwise it is empty. `is_followed` is True if this set is not empty.
    cdef ByteSet following
    cdef bint is_followed

    def __init__(self, TokenTables tables, program):
        Parser.__init__(self, tables)
        self.stacks = Stacks(self.regexes.work, program)
        self.lexers = Lexers(tables, self.stacks, program)
        self.routes = Routes(tables.completions, self.lexers)
        self.budget_routes = BudgetRoutes(self.routes)
        self.dead_ends = DeadEnds(self.routes)
        self.tops = StackTops(self.stacks)
        self.first_config = between_lexemes(self.lexers.lookbehinds.first_context, self.stacks.first)
        self.skips_whitespace = not program.is_compact
        self.is_empty = self.routes.route(self.first_config) == IMPOSSIBLE

    cdef size_t state_bytes(self) noexcept nogil:
        return (
            self.stacks.bytes() + self.lexers.bytes() + self.routes.bytes() + self.budget_routes.bytes()
            + self.dead_ends.bytes()
        )

    cdef size_t cached_bytes(self) noexcept nogil:
        return self.tops.bytes()

    cdef void drop_caches(self) noexcept nogil:
        self.tops.drop()

    cdef StackStateId _take(self, Configuration between, Candidate candidate, int* lowest) except -1 nogil:
        """Feeds the candidate's symbol to the parser, and returns the new stack state. Returns NO_STACK_STATE if the
        parser rejects the symbol, or if beginning the candidate's terminal here is a proven dead end."""
        cdef StackStateId before = between.parser.stack_state
        cdef StackStateId after = self.stacks.feed(before, self.lexers.symbol_of(candidate), lowest)
        cdef Span[Candidate] candidates
        if after == NO_STACK_STATE:
            return after
        # Look the candidate up again without the context's condition on the following text, such as "no letter next",
        # and check that version for a dead end. A mask's trie walk may drop the condition once a token has met it,
        # whereas `read_byte` still has it. Dropping it here for both makes them agree on what is a dead end.
        self.lexers.find_candidates(before, with_condition(self.regexes, between.lexer.context, ANY_TEXT), &candidates)
        candidates = candidates.starting_with(candidate.outcome)
        # If the lookup finds nothing, keep the original candidate. That happens for /(?<= )x/ after a name in a compact
        # grammar. There the space is read as part of the candidate, and is offered only because of the condition "no
        # letter next" (see grammar/required_separators.pxi). Without the condition, the terminal cannot begin.
        if candidates.size:
            candidate = candidates[0]
        cdef StateId lexeme = self.lexers.first_state(candidate, before, lowest)
        if lexeme == DEAD or self.dead_ends.is_dead_end(in_lexeme(lexeme, after), lowest):
            return NO_STACK_STATE
        return after

    # The methods below read a text byte by byte.

    cdef int read_byte(self, Configuration config, int byte, Roles* roles, Vec[Configuration]* after) except -1 nogil:
        cdef StackStateId stack_state = config.parser.stack_state
        if config.terminal != BETWEEN:
            return self._arrive(step_byte(self.regexes, config.lexer.state, byte), stack_state, after)
        cdef Span[Candidate] candidates
        cdef Candidate candidate
        cdef StateId lexeme
        self.lexers.find_candidates(stack_state, config.lexer.context, &candidates)
        for candidate in candidates:
            if has_byte(self.lexers.first_bytes_of(candidate), byte):
                lexeme = step_byte(self.regexes, self.lexers.first_state(candidate, stack_state, NULL), byte)
                if lexeme != DEAD:
                    self._arrive(lexeme, self._take(config, candidate, NULL), after)
        return 0

    cdef int _arrive(self, StateId lexeme, StackStateId stack_state, Vec[Configuration]* after) except -1 nogil:
        """Appends to `after` up to two configurations for a lexeme that has just read a byte. It appends none if the
        lexeme is DEAD or the stack state is NO_STACK_STATE.

        The first ends the terminal. It is appended if the lexeme matches, and the parser accepts any indent or dedents
        that follow. The second stays inside the terminal. It is left out only if the first was appended and nothing is
        left of the terminal's pattern.
        """
        cdef StackStateId indented
        if lexeme == DEAD or stack_state == NO_STACK_STATE:
            return 0
        if self.regexes.nullable(lexeme):
            indented = self.stacks.indent_to(stack_state, indentation_of(self.regexes, lexeme), NULL)
            if indented != NO_STACK_STATE:
                after.push(between_lexemes(context_after_lexeme(self.regexes, lexeme), indented))
                if self.regexes.nodes[lexeme].fields.lexeme.state == EMPTY:
                    return 0
        return after.push(in_lexeme(lexeme, stack_state))

    cdef int add_next_bytes(self, Configuration config, ByteSet* found) except -1 nogil:
        cdef Span[Candidate] candidates
        cdef Candidate candidate
        if config.terminal != BETWEEN:
            return Parser.add_next_bytes(self, config, found)
        self.lexers.find_candidates(config.parser.stack_state, config.lexer.context, &candidates)
        for candidate in candidates:
            add_bytes(found, self.lexers.first_bytes_of(candidate))
        return 0

    cdef int may_end(self, Configuration config) except -1 nogil:
        return self.routes.may_end(config, NULL)

    # The methods below find the tokens that a configuration allows, for a mask.

    cdef inline int _how(self, bint with_costs) noexcept nogil:
        return WITH_COSTS * with_costs | KEEPS_CONDITION * (
            self.lexers.required_separators is not None
        ) | MAY_END_PART * self.is_followed

    cdef int add_allowed(
        self, Configuration config, SuffixSetId suffixes, bint with_costs, Vec[SetWithCost]* allowed
    ) except -1 nogil:
        cdef Vec[SuffixSetId] exits
        return self.partition(config, suffixes, with_costs, allowed, &exits)

    cdef int partition(
        self, Configuration config, SuffixSetId suffixes, bint with_costs, Vec[SetWithCost]* allowed,
        Vec[SuffixSetId]* exits
    ) except -1 nogil:
        """Appends to `allowed` the tokens of `suffixes` that the configuration allows within this grammar's text.

        If the grammar is embedded in a composed one and other text can follow it, this also appends to `exits` the
        suffix sets that run past the end of this grammar's text.
        """
        cdef LexemePartition partition
        if config.terminal == BETWEEN:
            return self._add_between(config, suffixes, with_costs, allowed, exits, NULL)
        self.tables.partition_lexeme(suffixes, config.lexer.state, self._how(with_costs), &partition)
        return self._add_partition(partition, config.parser.stack_state, with_costs, allowed, exits, NULL)

    cdef int _add_between(
        self, Configuration between, SuffixSetId suffixes, bint with_costs, Vec[SetWithCost]* allowed,
        Vec[SuffixSetId]* exits, int* lowest
    ) except -1 nogil:
        cdef StackState now = self.stacks.stack_states[between.parser.stack_state]
        cdef QuestionId question = self.tops.questions.intern(
            Question(between.lexer.context, suffixes, now.level, now.brackets, with_costs)
        )
        cdef Answer answer = self.tops.recall(question, now.stack, lowest)
        cdef int own_lowest = self.stacks.heights[now.stack]
        if answer.tokens == UNKNOWN:
            self._find_answer(between, suffixes, with_costs, &own_lowest, &answer)
            self.tops.remember(question, now.stack, own_lowest, answer)
            note_height(lowest, own_lowest)
        if self.is_followed:
            exits.extend(self.tops.exit_lists[answer.exits])
        return allowed.push(SetWithCost(answer.tokens, 0))

    cdef int _find_answer(
        self, Configuration between, SuffixSetId suffixes, bint with_costs, int* lowest, Answer* answer
    ) except -1 nogil:
        cdef Span[Candidate] candidates
        cdef Candidate candidate
        cdef Vec[SetWithCost] allowed
        cdef Vec[SuffixSetId] exits
        cdef LexemePartition partition
        cdef StateId lexeme
        cdef StackStateId after
        self.lexers.find_candidates(between.parser.stack_state, between.lexer.context, &candidates)
        self.regexes.work.spend(candidates.size)
        for candidate in candidates:
            if not share_a_byte(self.lexers.first_bytes_of(candidate), &self.tables.suffix_sets.next_bytes[suffixes]):
                continue
            lexeme = self.lexers.first_state(candidate, between.parser.stack_state, lowest)
            self.tables.partition_lexeme(suffixes, lexeme, self._how(with_costs), &partition)
            if (
                self.tables.inside_lists[partition.inside].size
                or self.tables.exit_group_lists[partition.exit_groups].size
            ):
                after = self._take(between, candidate, lowest)
                if after != NO_STACK_STATE:
                    self._add_partition(partition, after, with_costs, &allowed, &exits, lowest)
        if self.is_followed:
            exits.sort_unique()
            answer.exits = self.tops.exit_lists.intern(exits.view())
        answer.tokens = self.tables.sets.unite(&allowed)
        return 0

    cdef int _add_partition(
        self, LexemePartition partition, StackStateId stack_state, bint with_costs, Vec[SetWithCost]* allowed,
        Vec[SuffixSetId]* exits, int* lowest
    ) except -1 nogil:
        """Appends to `allowed` the partition's inside tokens, and those of its exits whose remaining bytes the
        following terminals can read. `stack_state` is the one after the lexeme's symbol.

        In an LALR part of a composed grammar, it also appends to `exits` the suffix sets that run past the part's end.
        """
        cdef InsideGroup group
        cdef ExitGroup exit_group
        cdef StackStateId after
        for group in self.tables.inside_lists[partition.inside]:
            allowed.push(SetWithCost(group.tokens, self._cost_from(group.completion, stack_state) if with_costs else 0))
        for exit_group in self.tables.exit_group_lists[partition.exit_groups]:
            if exit_group.context == NO_CONTEXT:
                if self._can_leave(exit_group, stack_state, lowest):
                    exits.push(exit_group.suffixes)
                continue
            after = self.stacks.indent_to(stack_state, exit_group.indentation, lowest)
            if after != NO_STACK_STATE:
                self._add_between(
                    between_lexemes(exit_group.context, after), exit_group.suffixes, with_costs, allowed, exits, lowest
                )
        return 0

    cdef int _can_leave(self, ExitGroup exit_group, StackStateId stack_state, int* lowest) except -1 nogil:
        """Whether this LALR part of a composed grammar can end at these exits, and at least one of them goes on with a
        byte that the text after the part can begin with (`following`).

        The bytes are tested first, because testing the end may read the whole stack, and then no other stack could
        share the cached tokens (see stack_tops.pxi).
        """
        if not share_a_byte(&self.tables.suffix_sets.next_bytes[exit_group.suffixes], &self.following):
            return False
        stack_state = self.stacks.indent_to(stack_state, exit_group.indentation, lowest)
        return stack_state != NO_STACK_STATE and self.stacks.may_end(stack_state, lowest)

    # The methods below give the costs and endings for a token budget. An ending is the completion of the current
    # lexeme, if there is one, followed by a route from there to the end of the output (see budget_routes.pxi).

    cdef int prepare_costs(self) except -1:
        """Sets `costliest_terminal` and `most_added`, once. `cost_bound` uses them to estimate the highest cost of an
        ending after any one more token.

        The estimate is generous but not proven. It assumes that the token opens the construct that takes most terminals
        to finish, and one more rule with each of its bytes. If some byte occurs in tokens but is no token by itself, or
        if dead ends may go unnoticed, `most_added` is ENDLESS, so that a budget always computes real costs.
        """
        cdef StackStateId sample
        cdef StateId pattern
        cdef int deepest = 0, longest = 0, costliest = 0, longest_rest = 0, needed
        cdef LrItem item
        cdef LrStateId state
        if self.costliest_terminal:
            return 0
        for state in range(self.stacks.samples.size):
            sample, needed = self.stacks.samples[state], ENDLESS
            if sample != NO_STACK_STATE and self.routes.estimates.terminals_needed(sample) < ENDLESS:
                deepest = max(deepest, self.routes.estimates.terminals_needed(sample))
                for item in self.stacks.items_of(state):
                    needed = min(needed, item.terminals_needed)
                longest = max(longest, needed if needed < ENDLESS else 0)
        for pattern in self.lexers.patterns.view():
            if is_alive(self.regexes, pattern):
                costliest = max(costliest, self.tables.completions.cost(pattern))
                needed = most_bytes_to_finish(self.regexes, ordered_state(self.regexes, pattern))
                longest_rest = max(longest_rest, needed if needed < ENDLESS else UNBOUNDED_REST)
        needed = times(plus(deepest, times(longest, self.tables.trie.longest)), plus(costliest, 1))
        self.most_added = max(plus(needed, longest_rest), LEAST_COST_BOUND)
        if not self.tables.trie.has_every_byte or self._may_hide_dead_ends():
            self.most_added = ENDLESS
        self.costliest_terminal = plus(costliest, 1)  # The extra token is for ignored text between two terminals.
        return 0

    cdef int _may_hide_dead_ends(self) except -1:
        """Whether the search for an ending (routes.pxi) gives up on at least one of `Stacks.samples`, which has a short
        stack for each reachable LR state.

        Such a stack may be a dead end that dead_ends.pxi cannot prove. A budget then has to compute real costs. Those
        are ENDLESS wherever no ending is found, so the tokens that lead there are not allowed.
        """
        cdef StackStateId sample
        for sample in self.stacks.samples.view():
            if sample != NO_STACK_STATE:
                if self.budget_routes.route(between_lexemes(self.first_config.lexer.context, sample)) == NOT_FOUND:
                    return True
        return False

    cdef int cost_bound(self, Configuration config) except -1 nogil:
        cdef int needed = self.routes.estimates.terminals_needed(config.parser.stack_state)
        return plus(times(needed, self.costliest_terminal), self.most_added)

    cdef inline int _cost_from(self, Completion completion, StackStateId stack_state) except -1 nogil:
        return plus(completion.cost, self.budget_routes.cost(in_lexeme(completion.end, stack_state)))

    cdef int cost(self, Configuration config) except -1 nogil:
        cdef Completion completion
        if config.terminal == BETWEEN:
            return self.budget_routes.cost(config)
        self.tables.completions.find(config.lexer.state, &completion)
        return self._cost_from(completion, config.parser.stack_state)

    cdef int write_ending(self, Configuration config, Ending* ending) except -1 nogil:
        if config.terminal != BETWEEN:
            self.tables.completions.write(config.lexer.state, &ending.text)
            config.lexer.state = self.tables.completions.end_of(config.lexer.state)
        return self.budget_routes.write(config, &ending.text)
