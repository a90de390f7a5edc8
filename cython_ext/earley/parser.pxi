# The Earley parser, which takes any context-free grammar. It implements the `Parser` of masks/parser.pxi.
#
# A configuration inside a terminal holds the Earley set in which that terminal began. A configuration between terminals
# holds the set after the last terminal.

cdef enum:
    # For a grammar with more terminals than this, `prepare_cost_bounds` computes the exact costs at once, instead of
    # leaving them until a budget needs them. If that work exceeds the limit, the error then comes before the first
    # token, and not in the middle of an output.
    MANY_TERMINALS = 2048


cdef struct ExitFromSet:
    # The id of the Earley set in which the exit's symbol began. It is negated, so that a heap that pops its smallest
    # element gives the newest set first.
    int negated_origin
    Exit exit


cdef struct MaskSearch:
    # The working data of one call of `EarleyParser.add_allowed`, which finds the tokens that a configuration allows.

    bint with_costs
    Vec[SetWithCost]* allowed
    # A heap of the exits that have yet to be carried up through their origins. It may hold an exit several times.
    Vec[ExitFromSet] todo


cdef inline ParserState in_set(EarleySetId earley_set) noexcept nogil:
    cdef ParserState parser
    parser.earley_set = earley_set
    return parser


@cython.final
cdef class EarleyParser(Parser):
    cdef Rules rules
    cdef Lexing lexing
    # This is the same object as `lexing` if the grammar embeds an LALR grammar (see lalr_parts.pxi), and otherwise
    # None.
    cdef LalrParts lalr_parts
    cdef Chart chart
    cdef Summaries summaries
    # The summaries whose tokens carry costs. This field and `costs` are None until `prepare_costs` is called.
    cdef Summaries summaries_with_costs
    cdef SetCosts costs
    cdef CostBounds cost_bounds

    def __init__(self, TokenTables tables, program, token_names):
        cdef ProgramReader reader = ProgramReader(tables, token_names, tables.new_lowering(), TokenLists())
        cdef SymbolId terminal
        Parser.__init__(self, tables)
        parsers = {
            number: LalrParser(tables, part)
            for number, (part, end_rule) in enumerate(program.terminals) if end_rule == LALR_PART
        }
        reader.lalr_starts = {number: <int>start_of_part(parser) for number, parser in parsers.items()}
        self.lexing = reader.read(program)
        if parsers:
            self.lexing = self.lalr_parts = LalrParts(reader, self.lexing, parsers)
            reader.skips_whitespace |= self.lalr_parts.skips_whitespace
        self.rules, self.inseparable, self.has_parts = self.lexing.rules, reader.inseparable, reader.has_parts
        self.skips_whitespace, self.usable_terminals = reader.skips_whitespace, reader.usable_terminals
        for terminal in range(self.rules.terminals.size):
            if self.rules.is_used(terminal):
                self.named_tokens.extend(self.rules.tokens_of(terminal))
                self.has_roles |= self.rules.terminals[terminal].role != 0
                self.has_later_names |= self.rules.terminals[terminal].role >= LATER_NAME
            if self.named_tokens.size > 2 * tables.trie.size:  # Many terminals may each list nearly every token.
                self.named_tokens.sort_unique()
        self.named_tokens.sort_unique()
        self.has_examples = self.has_roles and self.rules.examples.size > 0
        # `alike_chars` groups the characters that no terminal tells apart. If it is set, the shortcut of masks/runs.pxi
        # allows tokens of letters by their length alone.
        # That length is kept in one byte, so every token must be shorter than TALL (255). The lexing must be
        # `GuardedLexing`, because contexts and embedded LALR grammars can tell characters apart that the terminals'
        # patterns do not.
        if tables.walker.shortcuts and tables.trie.longest < TALL and isinstance(self.lexing, GuardedLexing):
            find_alike_chars(self.rules, &self.alike_chars)
        self.chart = Chart(self.rules)
        self.summaries = Summaries(self.lexing, self.chart, None)
        self.is_empty = not self.rules.productive[self.rules.goal]
        self.first_config = config_between(Boundary(DEAD, self.lexing.first_context), in_set(self.chart.first_set()))

    cdef size_t state_bytes(self) noexcept nogil:
        cdef size_t of_costs = self.costs.bytes() if self.costs is not None else 0
        of_costs += self.cost_bounds.bytes() if self.cost_bounds is not None else 0
        cdef size_t of_parts = self.lalr_parts.state_bytes() if self.lalr_parts is not None else 0
        return self.rules.bytes() + self.chart.bytes() + of_costs + of_parts

    cdef size_t cached_bytes(self) noexcept nogil:
        cdef size_t of_costs = self.summaries_with_costs.bytes() if self.summaries_with_costs is not None else 0
        cdef size_t of_parts = self.lalr_parts.cached_bytes() if self.lalr_parts is not None else 0
        return self.summaries.bytes() + of_costs + of_parts

    cdef void drop_caches(self) noexcept nogil:
        self.summaries.drop()
        if self.summaries_with_costs is not None:
            self.summaries_with_costs.drop()
        if self.lalr_parts is not None:
            self.lalr_parts.drop_caches()

    cdef inline bint _is_in_lalr_part(self, Configuration config) noexcept nogil:
        return self.lalr_parts is not None and self.lalr_parts.has(config.terminal)

    cdef inline bint _is_in_rule(self, Configuration config) noexcept nogil:
        """Whether the configuration is inside a terminal that is not ignored. Only such a terminal advances the Earley
        set when it ends."""
        return config.terminal != BETWEEN and not self.rules.terminals[config.terminal].ignored

    # Methods for reading a text

    cdef int read_byte(self, Configuration config, int byte, Roles* roles, Vec[Configuration]* after) except -1 nogil:
        if config.terminal != BETWEEN:
            return self._step(config, byte, after)
        cdef PredictionId prediction = self.chart.prediction_of(config.parser.earley_set)
        self._begin_each(config, self.chart.predictions[prediction].terminals, byte, roles, after)
        return self._begin_each(config, self._ignored_in(config.parser.earley_set), byte, roles, after)

    cdef int can_read(self, Configuration config, int byte) except -1 nogil:
        if self.lalr_parts is not None:
            return Parser.can_read(self, config, byte)
        if config.terminal != BETWEEN:
            return step_byte(self.regexes, config.lexer.state, byte) != DEAD
        cdef PredictionId prediction = self.chart.prediction_of(config.parser.earley_set)
        return self._can_begin_any(config, self.chart.predictions[prediction].terminals, byte) or (
            self._can_begin_any(config, self._ignored_in(config.parser.earley_set), byte)
        )

    cdef inline int _can_begin_any(self, Configuration between, Span[SymbolId] terminals, int byte) except -1 nogil:
        cdef SymbolId terminal
        for terminal in terminals:
            if has_byte(&self.rules.first_bytes[terminal], byte):
                if step_byte(self.regexes, self.lexing.first_state(terminal, between.lexer.context), byte) != DEAD:
                    return True
        return False

    cdef int read_inside(self, Configuration* config, Span[uint8_t] text) except -1 nogil:
        cdef StateId state
        cdef int i
        if config.terminal == BETWEEN or self._is_in_lalr_part(config[0]):
            return 0
        for i in range(text.size):
            state = step_byte(self.regexes, config.lexer.state, text[i])
            if state == DEAD or self.regexes.nullable(state):
                return i
            config.lexer.state = state
        return text.size

    cdef inline Span[SymbolId] _ignored_in(self, EarleySetId earley_set) noexcept nogil:
        return self.rules.ignored.view().between(0, self.rules.ignored.size if self.chart.may_ignore(earley_set) else 0)

    cdef inline int _begin_each(
        self, Configuration between, Span[SymbolId] terminals, int byte, Roles* roles, Vec[Configuration]* after
    ) except -1 nogil:
        cdef SymbolId terminal
        cdef StateId state
        cdef int role
        for terminal in terminals:
            if has_byte(&self.rules.first_bytes[terminal], byte):
                role = self.rules.terminals[terminal].role
                if role & AFTER_NEW_VALUE and roles.after_duplicate:
                    continue
                roles.begun |= role
                state = self.lexing.first_state(terminal, between.lexer.context)
                self._step(config_inside(terminal, between.guard, state, between.parser), byte, after)
        return 0

    cdef inline int _step(self, Configuration config, int byte, Vec[Configuration]* after) except -1 nogil:
        """Reads a byte inside a terminal, and appends up to two configurations to `after`: one still inside the
        terminal, unless the byte leaves it nothing more to read, and one after the terminal, if it has matched. In an
        LALR part there may be several of the first kind."""
        if self._is_in_lalr_part(config):
            return self._step_in_lalr_part(config, byte, after)
        cdef StateId state = step_byte(self.regexes, config.lexer.state, byte)
        if state == DEAD:
            return 0
        if state != EMPTY:
            after.push(config_inside(config.terminal, config.guard, state, config.parser))
        if not self.regexes.nullable(state):
            return 0
        cdef Boundary boundary = Boundary(config.guard, NO_CONTEXT)
        cdef EarleySetId earley_set = config.parser.earley_set
        self.lexing.end_terminal(config.terminal, state, &boundary)
        if self._is_in_rule(config):
            earley_set = self.chart.advance(earley_set, config.terminal)
        return after.push(config_between(boundary, in_set(earley_set)))

    cdef int _step_in_lalr_part(self, Configuration config, int byte, Vec[Configuration]* after) except -1 nogil:
        cdef EarleySetId earley_set
        if not self.lalr_parts.read_byte(config, byte, after):
            return 0
        earley_set = self.chart.advance(config.parser.earley_set, config.terminal)
        return after.push(config_between(Boundary(DEAD, NO_CONTEXT), in_set(earley_set)))

    cdef StateId state_of(self, Configuration config) noexcept nogil:
        return Parser.state_of(self, self.lalr_parts.inner(config) if self._is_in_lalr_part(config) else config)

    cdef int roles_ahead(self, Configuration config) except -1 nogil:
        if config.terminal != BETWEEN:
            return 0
        cdef PredictionId prediction = self.chart.prediction_of(config.parser.earley_set)
        cdef Span[SymbolId] terminals = self.chart.predictions[prediction].terminals
        cdef SymbolId terminal
        cdef int roles = 0
        for terminal in terminals:
            roles |= self.rules.terminals[terminal].role
        return roles

    cdef int add_next_bytes(self, Configuration config, ByteSet* found) except -1 nogil:
        cdef SymbolId terminal
        cdef Item item
        if self._is_in_lalr_part(config):
            return self.lalr_parts.add_next_bytes(config, found)
        if config.terminal != BETWEEN:
            return Parser.add_next_bytes(self, config, found)
        for item in self.chart.items[config.parser.earley_set]:
            self.rules.add_first_bytes_from(item.dot, found)
        for terminal in self._ignored_in(config.parser.earley_set):
            add_bytes(found, &self.rules.first_bytes[terminal])
        return 0

    cdef int add_states_in_order(self, Span[Configuration] configs, Vec[StateId]* states) except -1 nogil:
        cdef Vec[EarleySetId] origins
        cdef Span[SymbolId] terminals
        cdef PredictionId prediction
        cdef EarleySetId origin
        cdef Configuration config
        cdef int i
        for config in configs:
            if self._is_in_rule(config):
                origins.push(config.parser.earley_set)
        origins.sort_unique()
        for origin in origins.view():
            prediction = self.chart.prediction_of(origin)
            terminals = self.chart.predictions[prediction].terminals
            # A prediction lists the terminals of a rule's last alternative first, so going backwards follows the
            # grammar's order.
            for i in reversed(range(terminals.size)):
                for config in configs.starting_with(terminals[i]):
                    if config.parser.earley_set == origin and not self._is_in_lalr_part(config):
                        states.push(config.lexer.state)
        return 0

    cdef int read_named_token(self, Configuration config, TokenId token, Vec[Configuration]* after) except -1 nogil:
        if config.terminal != BETWEEN:
            return 0
        cdef PredictionId prediction = self.chart.prediction_of(config.parser.earley_set)
        cdef Span[SymbolId] terminals = self.chart.predictions[prediction].terminals
        cdef EarleySetId earley_set
        cdef SymbolId terminal
        for terminal in terminals:
            if self.rules.tokens_of(terminal).holds(token):
                earley_set = self.chart.advance(config.parser.earley_set, terminal)
                after.push(config_between(Boundary(DEAD, NO_CONTEXT), in_set(earley_set)))
        return 0

    cdef int merge(self, Vec[Configuration]* configs) except -1 nogil:
        """Merges, in place, the sorted configurations that differ only in their Earley sets, unless only one of the
        sets allows ignored text. Without this, each way to cut a text into terminals would keep a configuration of its
        own. Then it drops the redundant ones that `_drop_covered` finds."""
        cdef Configuration* last = configs.data
        cdef Configuration config
        cdef bint has_runs = False
        for config in configs.view().skip(1):
            if config.terminal == last.terminal and config.guard == last.guard and (
                # Between terminals, `lexer.state` shares its storage with `lexer.context`, so this compares contexts.
                config.lexer.state == last.lexer.state
                and self.chart.may_ignore(config.parser.earley_set) == self.chart.may_ignore(last.parser.earley_set)
            ):
                last.parser.earley_set = self.chart.merge(last.parser.earley_set, config.parser.earley_set)
            else:
                has_runs |= config.terminal == last.terminal and self._is_in_a_run(config)
                last += 1
                last[0] = config
        configs.size = last - configs.data + 1
        return self._drop_covered(configs) if has_runs else 0

    cdef inline bint _is_in_a_run(self, Configuration config) noexcept nogil:
        """Whether the configuration is inside a terminal whose rest is an optional repeat of one character class, like
        /[a-z]{0,5}/. It is False for a terminal that ends only where `re.match` ends it (MATCH_END), since such a
        terminal cannot stop after just any number of those characters."""
        if config.terminal == BETWEEN or self.rules.terminals[config.terminal].end_rule == MATCH_END:
            return False
        if self._is_in_lalr_part(config):
            return False
        cdef const Node* node = &self.regexes.nodes[config.lexer.state]
        return node.kind == REPEAT and node.shortest == 0 and self.regexes.nodes[node.fields.body].kind == CLASS

    cdef int _drop_covered(self, Vec[Configuration]* configs) except -1 nogil:
        """Among the configurations whose terminal has a rest like /[a-z]{0,n}/, drops each that another makes
        redundant. The other one has the same terminal, guard and character class, a higher n, and an Earley set that
        covers all the items of the dropped one.

        For example, in a list of /.{1,80}/ the current terminal may have begun at each of the last 80 characters, and
        the one that began last can read the most.
        """
        cdef Vec[Configuration] runs
        cdef Configuration config
        cdef int kept = 0
        for config in configs.view():
            if self._is_in_a_run(config):
                runs.push(config)
        self.chart.work.spend(runs.size * runs.size)
        for config in configs.view():
            if not (self._is_in_a_run(config) and self._is_covered(config, runs.view())):
                configs.data[kept] = config
                kept += 1
        configs.size = kept
        return 0

    cdef int _is_covered(self, Configuration config, Span[Configuration] runs) except -1 nogil:
        cdef Counted theirs, own = self.regexes.nodes[config.lexer.state].fields.counted
        cdef Configuration other
        for other in runs:
            theirs = self.regexes.nodes[other.lexer.state].fields.counted
            if other.terminal == config.terminal and other.guard == config.guard and theirs.body == own.body:
                if theirs.most > own.most and (
                    self.chart.merge(other.parser.earley_set, config.parser.earley_set) == other.parser.earley_set
                ):
                    return True
        return False

    cdef int may_end(self, Configuration config) except -1 nogil:
        if config.terminal != BETWEEN or not lets_text_end(self.regexes, config.lexer.context):
            return False
        return self.chart.is_sentence(config.parser.earley_set)

    # The methods below make masks. The tokens that exit the configuration's terminal are carried up through the Earley
    # sets, from each item to its origin, until each token has ended inside some rule or has met a symbol that cannot
    # read it.

    cdef int add_allowed(
        self, Configuration config, SuffixSetId suffixes, bint with_costs, Vec[SetWithCost]* allowed
    ) except -1 nogil:
        cdef MaskSearch search
        search.with_costs, search.allowed = with_costs, allowed
        if with_costs:
            return self._search(self.summaries_with_costs, &search, config, suffixes)
        return self._search(self.summaries, &search, config, suffixes)

    cdef int _search(
        self, Summaries summaries, MaskSearch* search, Configuration config, SuffixSetId suffixes
    ) except -1 nogil:
        cdef Vec[SuffixSetId] exits
        cdef Vec[Exit] of_one_set
        cdef ExitFromSet carried
        cdef Summary summary
        cdef int cost = self._cost_after_terminal(config) if search.with_costs else 0
        if config.terminal == BETWEEN:
            suffixes = self.tables.suffix_sets.in_context(suffixes, config.lexer.context)
            if not self.chart.may_ignore(config.parser.earley_set):
                self._enter_set(summaries, search, config.parser.earley_set, suffixes)
                summary = Summary(NO_TOKENS, NO_EXITS)
            else:
                summaries.find_ignored(suffixes, &summary)
        else:
            summaries.find_rest_of_terminal(suffixes, config.terminal, config.lexer.state, &summary)
        summaries.add(summary, cost, search.allowed, &exits)
        if self._is_in_rule(config):
            self._pass_to_origin(search, Finished(config.parser.earley_set, config.terminal), &exits)
        for suffixes in exits.view():
            self._enter_set(summaries, search, config.parser.earley_set, suffixes)
        # The heap gives the newest set first, and exits only move on to older sets. So each set is handled once, with
        # all of its exits.
        while search.todo.size:
            carried = search.todo.heap_pop()
            if of_one_set.size == 0 or precedes[Exit](of_one_set.last(), carried.exit):
                of_one_set.push(carried.exit)
            if search.todo.size == 0 or search.todo[0].negated_origin != carried.negated_origin:
                self._carry_up(summaries, search, <EarleySetId>-carried.negated_origin, &of_one_set)
                of_one_set.clear()
        return 0

    cdef int _enter_set(
        self, Summaries summaries, MaskSearch* search, EarleySetId earley_set, SuffixSetId suffixes
    ) except -1 nogil:
        """Runs a suffix set, whose remaining bytes begin a new terminal, through the rest of each kernel item of the
        Earley set. Tokens that end inside an item's rule are appended to `search.allowed`. The exits from that rule are
        queued on `search.todo` for the item's origin."""
        cdef Vec[SuffixSetId] exits
        cdef Summary summary
        cdef Item item
        self.chart.work.spend(self.chart.items[earley_set].size)
        for item in self.chart.items[earley_set]:
            if item.dot == self.chart.last_dot:
                continue
            summaries.find_from_dot(suffixes, item.dot, &summary)
            if not is_nothing(summary):
                summaries.add(
                    summary, self.costs.after_rule_of(item) if search.with_costs else 0, search.allowed, &exits
                )
                self._pass_to_origin(search, Finished(item.origin, self.rules.rule_at[item.dot]), &exits)
        return 0

    cdef int _carry_up(
        self, Summaries summaries, MaskSearch* search, EarleySetId origin, Vec[Exit]* climbing
    ) except -1 nogil:
        """Runs `climbing`, the exits from symbols that began in `origin`, through the items of that set which wait for
        those symbols: first the predicted items, then the kernel items. Tokens that end inside an item's rule are
        appended to `search.allowed`. Exits from a kernel item's rule are queued on `search.todo` for that item's
        origin."""
        cdef Vec[EndInside] in_rules
        cdef Vec[Exit] arrived
        cdef Vec[SuffixSetId] exits
        cdef EndInside end
        cdef Exit exit
        cdef Item item
        cdef int cost
        summaries.climb(self.chart.prediction_of(origin), climbing, &in_rules, &arrived)
        for end in in_rules.view():
            cost = self.costs.after(Finished(origin, end.rule)) if search.with_costs else 0
            search.allowed.push(SetWithCost(end.tokens, cost))
        if arrived.size == 0:
            return 0
        self.chart.work.spend(self.chart.items[origin].size)
        for item in self.chart.items[origin]:
            cost = UNKNOWN
            for exit in arrived.view().starting_with(self.rules.symbol_at[item.dot]):
                if cost == UNKNOWN:
                    cost = self.costs.after_rule_of(item) if search.with_costs else 0
                summaries.add_rest_of_alternative(exit.suffixes, item.dot + 1, cost, search.allowed, &exits)
            if exits.size:
                self._pass_to_origin(search, Finished(item.origin, self.rules.rule_at[item.dot]), &exits)
        return 0

    cdef inline int _pass_to_origin(self, MaskSearch* search, Finished done, Vec[SuffixSetId]* exits) except -1 nogil:
        """Moves `exits`, the suffix sets that leave the symbol `done.symbol`, to the heap `search.todo`, to be carried
        on in `done.origin`. If that origin is NO_SET, the symbol is the whole text and nothing can follow, so the exits
        are dropped instead."""
        cdef SuffixSetId suffixes
        self.chart.work.spend(8 * exits.size)
        if done.origin != NO_SET:
            exits.sort_unique()
            for suffixes in exits.view():
                search.todo.heap_push(ExitFromSet(-<int>done.origin, Exit(done.symbol, suffixes)))
        exits.clear()
        return 0

    # Methods for the token budget

    cdef int prepare_costs(self) except -1:
        cdef SymbolCosts symbols
        if self.summaries_with_costs is None:
            if self.lalr_parts is not None:
                self.lalr_parts.prepare_costs()
            symbols = SymbolCosts(self.lexing, False)
            self.costs, self.cost_bounds = SetCosts(self.chart, RestCosts(symbols)), CostBounds(self.chart, symbols)
            self.summaries_with_costs = Summaries(self.lexing, self.chart, self.costs)
        return 0

    cdef int prepare_cost_bounds(self) except -1:
        """Makes `cost_bounds`, unless it exists. It is usually made from quick overestimates that count a terminal's
        bytes instead of its tokens, because exact costs take a third of the time to the first mask, and an ample budget
        never needs them.

        The exact costs are computed now if there are no such overestimates. That is so if the grammar requires keys or
        items that all differ (`has_examples`), or if its lexing is not `GuardedLexing`. They are also computed now for
        more than MANY_TERMINALS terminals, so that the limit on work is met here, and not in the middle of an output.
        """
        if self.cost_bounds is not None:
            return 0
        is_huge = self.rules.terminals.size > MANY_TERMINALS
        if is_huge or self.has_examples or not isinstance(self.lexing, GuardedLexing):
            return self.prepare_costs()
        self.cost_bounds = CostBounds(self.chart, SymbolCosts(self.lexing, True))
        return 0

    cdef int cost_bound(self, Configuration config) except -1 nogil:
        cdef int cost_bound = self.cost_bounds.of_set(config.parser.earley_set)
        return (
            plus(cost_bound, self.lalr_parts.added_cost_bound(config)) if self._is_in_lalr_part(config) else cost_bound
        )

    cdef int _cost_after_terminal(self, Configuration config) except -1 nogil:
        if self._is_in_rule(config):
            return min(self.costs.after(Finished(config.parser.earley_set, config.terminal)), <int>ENDLESS)
        return min(self.costs.of_set(config.parser.earley_set), <int>ENDLESS)

    cdef int cost(self, Configuration config) except -1 nogil:
        cdef int cost = self._cost_after_terminal(config)
        if config.terminal == BETWEEN:
            return plus(cost, self.lexing.cost_of_context(config.lexer.context))
        return plus(cost, self.lexing.cost_of_rest(config.terminal, config.lexer.state))

    cdef int write_ending(self, Configuration config, Ending* ending) except -1 nogil:
        cdef EndingWriter writer = EndingWriter(ending, NO_SYMBOL, NO_CONTEXT)
        if config.terminal == BETWEEN:
            writer.context = config.lexer.context
        else:
            self.lexing.write_rest(&writer, config.terminal, config.lexer.state)
        if self._is_in_rule(config):
            self.costs.write_after(&writer, Finished(config.parser.earley_set, config.terminal))
        else:
            self.costs.write_from_set(&writer, config.parser.earley_set)
        return self.lexing.write_close(&writer)
