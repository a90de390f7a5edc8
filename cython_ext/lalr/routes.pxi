# Searches for a *route*: a text that leads from a configuration of the LALR parser to the end of the output. After `[1`
# in a grammar of lists, a route ends the number and writes `]`.
#
# Lark resolves conflicts silently, and its lexer can shadow one terminal with another. So the rules alone cannot say
# whether a configuration can be finished. A route that the search finds has been run through the lexer and the parser,
# which makes its cost safe for the token budget. A search that has tried every reachable configuration proves a dead
# end. A search that reaches its limit first proves nothing. `Routes.route` serves to find dead ends, and
# budget_routes.pxi chooses the routes for the budget.
#
# The search is best-first, guided by estimates.pxi. A *candidate* is a terminal that can begin next (see lexers.pxi).

cdef extern from *:
    ctypedef int RouteId "ID(Route)"

cdef enum:
    # A search for a route gives up after SEARCH_BASE + SEARCH_PER_TERMINAL * n expansions of configurations, where n is
    # the estimated number of terminals that finish the stack it starts from.
    SEARCH_BASE = 300
    SEARCH_PER_TERMINAL = 24
    # The value of `Configuration.terminal` in every LALR configuration that is inside a terminal. Which terminal it is
    # no longer matters, because its symbol was fed to the stack when it began.
    SOME_TERMINAL = 0

cdef enum:  # the fixed values of a `RouteId`
    IMPOSSIBLE = 0  # The search proved that there is no route.
    NOT_FOUND = 1  # The search reached its limit, so it is unknown whether there is a route.
    # The empty route, for a configuration at which the text may end. This id and all higher ones are real routes.
    AT_THE_END = 2


cdef inline Configuration in_lexeme(StateId lexeme, StackStateId after_its_symbol) noexcept nogil:
    cdef ParserState parser
    parser.stack_state = after_its_symbol
    return config_inside(SOME_TERMINAL, DEAD, lexeme, parser)


cdef inline Configuration between_lexemes(ContextId context, StackStateId stack_state) noexcept nogil:
    cdef ParserState parser
    parser.stack_state = stack_state
    return config_between(Boundary(DEAD, context), parser)


cdef inline int64_t key_of_config(Configuration config) noexcept nogil:
    if config.terminal == BETWEEN:
        return key_of(~config.lexer.context, config.parser.stack_state)
    return key_of(config.lexer.state, config.parser.stack_state)


cdef struct Route:
    # One step of a route, which is a linked list: this step writes one piece of text, and `rest` is the next step.
    # Only budget_routes.pxi works out `cost` and `first_token`. The search for dead ends does not need them.
    int cost  # the tokens that the text takes from this step to the route's end; ENDLESS if there is no such route
    # The first token of the text from this step to the route's end. It is NO_TOKEN if that text is empty, or if there
    # is no route.
    TokenId first_token
    # A regex state whose completion is the text that this step writes. It is EMPTY for a step that writes nothing and
    # only begins a terminal. It is DEAD in IMPOSSIBLE, NOT_FOUND and AT_THE_END, which have no steps.
    StateId piece
    Configuration after_piece
    RouteId rest


cdef struct ReachedConfiguration:
    Configuration config
    int source  # the index in `RouteSearch.reached` of the configuration that this one came from
    # The regex state whose completion is the text that leads here from the source configuration. It is EMPTY if that
    # step only began a terminal, and for the search's first configuration.
    StateId piece


cdef struct Expansion:
    # The priority in the search's queue, where the lowest goes first: the estimated number of terminals that finish the
    # configuration's stack. A `thorough` expansion adds 2, so that it waits while the likeliest steps make progress.
    int rank
    # The configuration to expand, as minus its index in `RouteSearch.reached`. So among equal ranks, the one that was
    # reached last goes first.
    int newest_first
    # False on a configuration's first expansion, which tries only the likeliest next step. True on its second, which
    # tries every terminal or, inside a terminal, every block of characters.
    bint thorough


cdef struct RouteSearch:
    # Whether the search must give the same result whatever was searched before. It then ignores the cached routes.
    bint is_for_budget
    # The search may also stop between terminals, where the stack needs fewer terminals than this. With 0 it never does.
    int goal
    Vec[ReachedConfiguration] reached
    Vec[Expansion] queue
    Set seen
    # The index in `reached` of a configuration at which the text may end, whose route is already cached, or that meets
    # the goal. It is UNKNOWN until the search meets one, and then the search stops.
    int found


@cython.final
cdef class Routes:
    cdef Regexes regexes
    cdef Completions completions
    cdef Stacks stacks
    cdef Lexers lexers
    cdef Estimates estimates
    cdef Vec[Route] routes
    cdef Map[RouteId] known  # keyed by configuration: its route, or IMPOSSIBLE or NOT_FOUND

    def __init__(self, Completions completions, Lexers lexers):
        self.regexes, self.completions, self.stacks, self.lexers = lexers.regexes, completions, lexers.stacks, lexers
        self.estimates = Estimates(self.stacks)
        self.routes.pad(AT_THE_END, Route(ENDLESS, NO_TOKEN, DEAD, in_lexeme(DEAD, NO_STACK_STATE), IMPOSSIBLE))
        self.routes.push(Route(0, NO_TOKEN, DEAD, in_lexeme(DEAD, NO_STACK_STATE), IMPOSSIBLE))

    cdef size_t bytes(self) noexcept nogil:
        return self.estimates.bytes() + self.routes.bytes() + self.known.bytes()

    cdef inline RouteId route(self, Configuration config) except -1 nogil:
        cdef RouteId route = self.known.get(key_of_config(config))
        if route == UNKNOWN:
            route = self._search(config)
            self.known.put(key_of_config(config), route)
        return route

    cdef inline int may_end(self, Configuration config, int* lowest) except -1 nogil:
        if config.terminal != BETWEEN or not lets_text_end(self.regexes, config.lexer.context):
            return False
        return self.stacks.may_end(config.parser.stack_state, lowest)

    cdef RouteId _search(self, Configuration origin) except -1 nogil:
        cdef RouteSearch search
        cdef ReachedConfiguration reached
        search.is_for_budget, search.goal = False, 0
        if self.explore(&search, origin):
            return self._record(&search)
        if search.queue.size:
            return NOT_FOUND
        for reached in search.reached.view():
            self.known.put(key_of_config(reached.config), IMPOSSIBLE)
        return IMPOSSIBLE

    cdef int explore(self, RouteSearch* search, Configuration origin) except -1 nogil:
        """Runs a new search from `origin`, and returns whether it has set `search.found`. If it has not, the queue is
        empty after a search that tried everything, and not empty after one that reached its limit."""
        cdef Expansion step
        cdef int index, needed = self.estimates.terminals_needed(origin.parser.stack_state)
        cdef int tries = SEARCH_BASE + times(SEARCH_PER_TERMINAL, needed)
        search.found = UNKNOWN
        self._reach(search, origin, 0, EMPTY)
        while search.queue.size and search.found == UNKNOWN and tries > 0:
            tries -= 1
            step = search.queue.heap_pop()
            index = -step.newest_first
            if not step.thorough:  # Try only the likeliest step now, and queue a second expansion that tries them all.
                search.queue.heap_push(Expansion(plus(step.rank, 2), step.newest_first, True))
            if search.reached[index].config.terminal == BETWEEN:
                self._begin_terminals(search, index, step.thorough)
            elif step.thorough:
                self._read_each_character(search, index)
            else:
                self._finish_terminal(search, index)
        return search.found != UNKNOWN

    cdef int _reach(self, RouteSearch* search, Configuration config, int source, StateId piece) except -1 nogil:
        if search.found != UNKNOWN or config.parser.stack_state == NO_STACK_STATE:
            return 0
        if config.lexer.context == NO_CONTEXT if config.terminal == BETWEEN else config.lexer.state == DEAD:
            return 0
        cdef RouteId route = UNKNOWN if search.is_for_budget else self.known.get(key_of_config(config))
        cdef int needed = self.estimates.terminals_needed(config.parser.stack_state)
        if route == IMPOSSIBLE or needed >= ENDLESS or not search.seen.add(key_of_config(config)):
            return 0
        self.regexes.work.spend(16)
        if route == UNKNOWN and self.may_end(config, NULL):
            route = AT_THE_END
            self.known.put(key_of_config(config), route)
        if route >= AT_THE_END or config.terminal == BETWEEN and needed < search.goal:
            search.found = search.reached.size
        search.queue.heap_push(Expansion(needed, -search.reached.size, False))
        return search.reached.push(ReachedConfiguration(config, source, piece))

    cdef int _begin_terminals(self, RouteSearch* search, int index, bint thorough) except -1 nogil:
        """Adds to the search the configurations that begin a terminal after `search.reached[index]`.

        If `thorough`, every candidate is tried. Otherwise it tries those that yield the symbol that estimates.pxi would
        write first. If that adds no new configuration, it also tries the ignored terminals.
        """
        cdef Configuration config = search.reached[index].config
        cdef Span[Candidate] candidates
        cdef Candidate candidate
        cdef int before = search.reached.size
        self.lexers.find_candidates(config.parser.stack_state, config.lexer.context, &candidates)
        cdef SymbolId likely = (
            self.estimates.first_terminal_by_table(config.parser.stack_state) if search.is_for_budget
            else self.estimates.first_terminal(config.parser.stack_state)
        )
        for candidate in candidates:
            if thorough or self.lexers.symbol_of(candidate) == likely:
                self._begin(search, index, candidate)
        if not thorough and search.reached.size == before:
            for candidate in candidates:
                if self.lexers.symbol_of(candidate) == IGNORED:
                    self._begin(search, index, candidate)
        return 0

    cdef int _begin(self, RouteSearch* search, int index, Candidate candidate) except -1 nogil:
        cdef StackStateId before = search.reached[index].config.parser.stack_state
        cdef StackStateId after = self.stacks.feed(before, self.lexers.symbol_of(candidate), NULL)
        if after == NO_STACK_STATE:
            return 0
        return self._reach(search, in_lexeme(self.lexers.first_state(candidate, before, NULL), after), index, EMPTY)

    cdef int _finish_terminal(self, RouteSearch* search, int index) except -1 nogil:
        """Finishes the terminal that `search.reached[index]` is inside, by its completion, and passes the resulting
        configuration to `_reach`.

        For a newline terminal whose indentation counts, it first chooses the next line's column, among those of the
        open levels and one deeper column. It takes one that is allowed and leaves the fewest terminals to write.
        """
        cdef StateId lexeme = search.reached[index].config.lexer.state
        cdef StackStateId after, before = search.reached[index].config.parser.stack_state
        cdef Vec[int] columns
        cdef Ranked best = Ranked(ENDLESS, 0)
        cdef int column
        if not counts_columns(self.regexes, lexeme):
            return self._finish_with(search, index, lexeme)
        self.stacks.add_columns(before, &columns)
        columns.push(max(columns[0] + 1, indentation_of(self.regexes, lexeme)))
        for column in columns.view():
            after = self.stacks.indent_to(before, column, NULL) if column <= MAX_COLUMN else NO_STACK_STATE
            if after != NO_STACK_STATE and self.lexers.bound_to_columns(lexeme, column, column) != DEAD:
                keep_best(&best, self.estimates.terminals_needed(after), column)
        return self._finish_with(search, index, self.lexers.bound_to_columns(lexeme, best.index, best.index))

    cdef int _finish_with(self, RouteSearch* search, int index, StateId piece) except -1 nogil:
        if piece == DEAD:
            return 0
        cdef StateId end = self.completions.end_of(piece)
        cdef StackStateId before = search.reached[index].config.parser.stack_state
        cdef StackStateId after = self.stacks.indent_to(before, indentation_of(self.regexes, end), NULL)
        return self._reach(search, between_lexemes(context_after_lexeme(self.regexes, end), after), index, piece)

    cdef int _read_each_character(self, RouteSearch* search, int index) except -1 nogil:
        cdef Configuration config = search.reached[index].config
        cdef Transitions* moves = transitions_of(self.regexes, config.lexer.state)
        cdef StateId piece, target
        cdef int block
        for block in range(1, moves.partition.blocks):
            piece = self.regexes.one_char(moves.partition.samples[block])
            target = live_successor(self.regexes, config.lexer.state, moves, block)
            self._reach(search, in_lexeme(target, config.parser.stack_state), index, piece)
        if self.regexes.nullable(config.lexer.state):
            self._finish_with(search, index, config.lexer.state)
        return 0

    cdef RouteId _record(self, RouteSearch* search) except -1 nogil:
        """Stores in `known` a route for each configuration on the path from the search's first configuration to
        `search.found`. Returns the route of that first configuration."""
        cdef int index = search.found
        cdef ReachedConfiguration step = search.reached[index]
        cdef RouteId route = self.known.get(key_of_config(step.config))
        while index:
            self.routes.push(Route(ENDLESS, NO_TOKEN, step.piece, step.config, route))
            route, index = self.routes.size - 1, step.source
            step = search.reached[index]
            self.known.put(key_of_config(step.config), route)
        return route
