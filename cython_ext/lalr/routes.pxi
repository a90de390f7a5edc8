# Searches for a *route*: a way from an LALR reading to the end of the text.
#
# Lark resolves conflicts silently and its lexer can shadow a terminal, so the rules alone cannot say whether a reading
# has a future. A route that the search finds has been run through the lexer and the parser, which makes its price safe
# for the token budget. A search that runs out of readings to try proves a dead end.

cdef extern from *:
    ctypedef int RouteId "ID(Route)"

cdef enum:
    SEARCH_BASE = 300  # readings that one search may try,
    SEARCH_PER_TERMINAL = 24  # and more for each terminal that the open rules need
    SOME_TERMINAL = 0  # A reading inside a terminal need not say which, for the parser has taken its symbol already.

cdef enum:  # routes
    IMPOSSIBLE = 0
    NOT_FOUND = 1
    AT_THE_END = 2  # This and all that are higher are real.


cdef inline Reading in_lexeme(StateId lexeme, ConfigurationId after_its_symbol) noexcept nogil:
    cdef ParserState parser
    parser.configuration = after_its_symbol
    return reading_inside(SOME_TERMINAL, DEAD, lexeme, parser)


cdef inline Reading between_lexemes(ContextId context, ConfigurationId configuration) noexcept nogil:
    cdef ParserState parser
    parser.configuration = configuration
    return reading_between(Boundary(DEAD, context), parser)


cdef inline int64_t key_of_reading(Reading reading) noexcept nogil:
    if reading.terminal == BETWEEN:
        return key_of(~reading.lexer.context, reading.parser.configuration)
    return key_of(reading.lexer.state, reading.parser.configuration)


cdef struct Route:
    int price
    TokenId first_token  # or NO_TOKEN
    StateId piece  # Its completion is the route's first text. EMPTY where a terminal begins.
    Reading after_piece
    RouteId rest


cdef struct ReachedReading:
    Reading reading
    int source  # the index of the reading that it came from
    StateId piece  # that led here


cdef struct Expansion:
    int rank  # the terminals that are still needed
    int newest_first  # minus the index of the reading
    bint thorough  # whether to try every next step, and not just the likely one


cdef struct RouteSearch:
    Vec[ReachedReading] reached
    Vec[Expansion] queue
    Set seen
    int found  # the index of a reading that has a route, or UNKNOWN


@cython.final
cdef class Routes:
    cdef Regexes regexes
    cdef Completions completions
    cdef Stacks stacks
    cdef Lexers lexers
    cdef Estimates estimates
    cdef Vec[Route] routes
    cdef Map[RouteId] known  # by reading

    def __init__(self, Completions completions, Lexers lexers):
        self.regexes, self.completions, self.stacks, self.lexers = lexers.regexes, completions, lexers.stacks, lexers
        self.estimates = Estimates(self.stacks)
        self.routes.pad(AT_THE_END, Route(ENDLESS, NO_TOKEN, DEAD, in_lexeme(DEAD, NO_CONFIGURATION), IMPOSSIBLE))
        self.routes.push(Route(0, NO_TOKEN, DEAD, in_lexeme(DEAD, NO_CONFIGURATION), IMPOSSIBLE))

    cdef size_t bytes(self) noexcept nogil:
        return self.estimates.bytes() + self.routes.bytes() + self.known.bytes()

    cdef inline RouteId route(self, Reading reading) except -1 nogil:
        cdef RouteId route = self.known.get(key_of_reading(reading))
        if route == UNKNOWN:
            route = self._search(reading)
            self.known.put(key_of_reading(reading), route)
        return route

    cdef inline int price(self, Reading reading) except -1 nogil:
        cdef RouteId route = self.route(reading)
        return self.routes[route].price

    cdef int write(self, Reading reading, Vec[uint8_t]* text) except -1 nogil:
        cdef RouteId route = self.route(reading)
        while route > AT_THE_END:
            self.completions.write(self.routes[route].piece, text)
            route = self.routes[route].rest
        return 0

    cdef inline int may_end(self, Reading reading, int* lowest) except -1 nogil:
        if reading.terminal != BETWEEN or not lets_text_end(self.regexes, reading.lexer.context):
            return False
        return self.stacks.may_end(reading.parser.configuration, lowest)

    cdef RouteId _search(self, Reading origin) except -1 nogil:
        cdef RouteSearch search
        cdef Expansion step
        cdef ReachedReading reached
        cdef int index, needed = self.estimates.terminals_needed(origin.parser.configuration)
        cdef int tries = SEARCH_BASE + times(SEARCH_PER_TERMINAL, needed)
        search.found = UNKNOWN
        self._reach(&search, origin, 0, EMPTY)
        while search.queue.size and search.found == UNKNOWN:
            tries -= 1
            if tries < 0:
                return NOT_FOUND
            step = search.queue.heap_pop()
            index = -step.newest_first
            if not step.thorough:  # The other steps wait until the likely one has failed.
                search.queue.heap_push(Expansion(plus(step.rank, 2), step.newest_first, True))
            if search.reached[index].reading.terminal == BETWEEN:
                self._begin_terminals(&search, index, step.thorough)
            elif step.thorough:
                self._read_each_character(&search, index)
            else:
                self._finish_terminal(&search, index)
        if search.found != UNKNOWN:
            return self._record(&search)
        for reached in search.reached.view():
            self.known.put(key_of_reading(reached.reading), IMPOSSIBLE)
        return IMPOSSIBLE

    cdef int _reach(self, RouteSearch* search, Reading reading, int source, StateId piece) except -1 nogil:
        if search.found != UNKNOWN or reading.parser.configuration == NO_CONFIGURATION:
            return 0
        if reading.lexer.context == NO_CONTEXT if reading.terminal == BETWEEN else reading.lexer.state == DEAD:
            return 0
        cdef RouteId route = self.known.get(key_of_reading(reading))
        cdef int needed = self.estimates.terminals_needed(reading.parser.configuration)
        if route == IMPOSSIBLE or needed >= ENDLESS or not search.seen.add(key_of_reading(reading)):
            return 0
        self.regexes.work.spend(16)
        if route == UNKNOWN and self.may_end(reading, NULL):
            route = AT_THE_END
            self.known.put(key_of_reading(reading), route)
        if route >= AT_THE_END:
            search.found = search.reached.size
        search.queue.heap_push(Expansion(needed, -search.reached.size, False))
        return search.reached.push(ReachedReading(reading, source, piece))

    cdef int _begin_terminals(self, RouteSearch* search, int index, bint thorough) except -1 nogil:
        """The likely terminal is the one that the estimate names; or, if that cannot begin here, an ignored one."""
        cdef Reading reading = search.reached[index].reading
        cdef Span[Candidate] candidates
        cdef Candidate candidate
        cdef int before = search.reached.size
        self.lexers.find_candidates(reading.parser.configuration, reading.lexer.context, &candidates)
        cdef SymbolId likely = self.estimates.first_terminal(reading.parser.configuration)
        for candidate in candidates:
            if thorough or self.lexers.symbol_of(candidate) == likely:
                self._begin(search, index, candidate)
        if not thorough and search.reached.size == before:
            for candidate in candidates:
                if self.lexers.symbol_of(candidate) == IGNORED:
                    self._begin(search, index, candidate)
        return 0

    cdef int _begin(self, RouteSearch* search, int index, Candidate candidate) except -1 nogil:
        cdef ConfigurationId before = search.reached[index].reading.parser.configuration
        cdef ConfigurationId after = self.stacks.feed(before, self.lexers.symbol_of(candidate), NULL)
        if after == NO_CONFIGURATION:
            return 0
        return self._reach(search, in_lexeme(self.lexers.first_state(candidate, before, NULL), after), index, EMPTY)

    cdef int _finish_terminal(self, RouteSearch* search, int index) except -1 nogil:
        """By its completion. A line break goes to the column from which the fewest terminals are needed."""
        cdef StateId lexeme = search.reached[index].reading.lexer.state
        cdef ConfigurationId after, before = search.reached[index].reading.parser.configuration
        cdef Vec[int] columns
        cdef Ranked best = Ranked(ENDLESS, 0)
        cdef int column
        if not counts_columns(self.regexes, lexeme):
            return self._finish_with(search, index, lexeme)
        self.stacks.add_columns(before, &columns)
        columns.push(max(columns[0] + 1, indentation_of(self.regexes, lexeme)))
        for column in columns.view():
            after = self.stacks.indent_to(before, column, NULL) if column <= MAX_COLUMN else NO_CONFIGURATION
            if after != NO_CONFIGURATION and self.lexers.bound_to_columns(lexeme, column, column) != DEAD:
                keep_best(&best, self.estimates.terminals_needed(after), column)
        return self._finish_with(search, index, self.lexers.bound_to_columns(lexeme, best.index, best.index))

    cdef int _finish_with(self, RouteSearch* search, int index, StateId piece) except -1 nogil:
        if piece == DEAD:
            return 0
        cdef StateId end = self.completions.end_of(piece)
        cdef ConfigurationId before = search.reached[index].reading.parser.configuration
        cdef ConfigurationId after = self.stacks.indent_to(before, indentation_of(self.regexes, end), NULL)
        return self._reach(search, between_lexemes(context_after_lexeme(self.regexes, end), after), index, piece)

    cdef int _read_each_character(self, RouteSearch* search, int index) except -1 nogil:
        cdef Reading reading = search.reached[index].reading
        cdef Transitions* moves = transitions_of(self.regexes, reading.lexer.state)
        cdef StateId piece, target
        cdef int block
        for block in range(1, moves.partition.blocks):
            piece = self.regexes.one_char(moves.partition.samples[block])
            target = live_successor(self.regexes, reading.lexer.state, moves, block)
            self._reach(search, in_lexeme(target, reading.parser.configuration), index, piece)
        if self.regexes.nullable(reading.lexer.state):
            self._finish_with(search, index, reading.lexer.state)
        return 0

    cdef RouteId _record(self, RouteSearch* search) except -1 nogil:
        """Gives a route to each reading on the way to the one that was found, from the last to the first."""
        cdef int index = search.found
        cdef ReachedReading step = search.reached[index]
        cdef RouteId route = self.known.get(key_of_reading(step.reading))
        while index:
            self._add_route(step, route)
            route, index = self.routes.size - 1, step.source
            step = search.reached[index]
            self.known.put(key_of_reading(step.reading), route)
        return route

    cdef int _add_route(self, ReachedReading step, RouteId rest) except -1 nogil:
        """The piece is tokenized together with the next token, since " a" is one token and two pieces."""
        cdef Route route = self.routes[rest]
        cdef Vec[uint8_t] text
        cdef Vec[TokenId] tokens
        cdef int price
        if step.piece != EMPTY and route.price < ENDLESS:
            self.completions.write(step.piece, &text)
            if route.first_token != NO_TOKEN:
                text.extend(self.completions.trie.bytes_of(route.first_token))
                route.price -= 1
            price = tokenize(self.completions.trie, self.regexes.work, text.view(), tokens.view(), &tokens)
            route.price, route.first_token = plus(price, route.price), tokens[0] if tokens.size else NO_TOKEN
        return self.routes.push(Route(route.price, route.first_token, step.piece, step.reading, rest))
