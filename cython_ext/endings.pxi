# Searches for a way from an LALR thread to the end of the text.
#
# Lark resolves conflicts silently and its lexer can shadow a terminal, so the rules alone cannot say whether a
# thread has a future. A way that the search finds has been run through the lexer and the parser, which makes its
# price safe for the token budget. A search that runs out of threads proves a dead end.
#
# Here a thread is (regex state, configuration): a SCAN with the configuration after its symbol, or a CONTEXT.

cdef enum:
    SEARCH_BASE = 300  # threads that one search may try,
    SEARCH_PER_TERMINAL = 24  # and more for each terminal that the open rules need
    IMPOSSIBLE = 0  # the first entries of `ways`
    NOT_FOUND = 1
    AT_THE_END = 2


cdef struct Way:
    int price
    int piece  # the regex state whose completion comes first
    int rest  # the way on
    int64_t begun  # 0, or the thread of a terminal that begins here; then the piece is EMPTY


@cython.final
cdef class Endings:
    cdef Automata automata
    cdef Completions completions
    cdef Stacks stacks
    cdef Lexers lexers
    cdef Vec[Way] ways
    cdef Map way_of_thread
    # The search in progress
    cdef Vec[Quad] reached  # (state, configuration, the index that it came from, the piece that led here)
    cdef Vec[int64_t] queue  # (rank, 2 * (ENDLESS - 1 - index) + whether to try everything)
    cdef Map seen
    cdef int found  # an index whose way is known, or -1

    def __init__(self, Completions completions, Lexers lexers):
        self.automata, self.completions, self.stacks, self.lexers = lexers.automata, completions, lexers.stacks, lexers
        self.ways.pad(AT_THE_END, Way(ENDLESS, DEAD, 0, 0))
        self.ways.push(Way(0, DEAD, 0, 0))

    cdef size_t bytes(self) noexcept nogil:
        return self.ways.bytes() + self.way_of_thread.bytes()

    cdef inline int way(self, int state, int configuration) except -1 nogil:
        cdef int way = <int>self.way_of_thread.get(pair(state, configuration))
        if way < 0:
            way = self._search(state, configuration)
            self.way_of_thread.put(pair(state, configuration), way)
        return way

    cdef inline int price(self, int state, int configuration) except -1 nogil:
        cdef int way = self.way(state, configuration)
        return self.ways[way].price

    cdef int write(self, int state, int configuration, Vec[uint8_t]* text) except -1 nogil:
        cdef int way = self.way(state, configuration)
        while way > AT_THE_END:
            self.completions.write(self.ways[way].piece, text)
            way = self.ways[way].rest
        return 0

    cdef inline int may_end(self, int context, int configuration) except -1 nogil:
        return self.automata.nullable(self.automata.context_condition(context)) and self.stacks.may_end(configuration)

    cdef int _search(self, int state, int configuration) except -1 nogil:
        cdef int index, tries = SEARCH_BASE + times(SEARCH_PER_TERMINAL, head(self.stacks.estimate(configuration)))
        cdef int64_t entry
        self.reached.size = self.queue.size = 0
        self.seen.clear()
        self.found = -1
        self._reach(state, configuration, 0, EMPTY)
        while self.queue.size and self.found < 0:
            tries -= 1
            if tries < 0:
                return NOT_FOUND
            entry = self.queue.heap_pop()
            index = ENDLESS - 1 - (tail(entry) >> 1)
            if not entry & 1:  # The likely step first; the rest waits until that has failed.
                self.queue.heap_push(pair(plus(head(entry), 2), tail(entry) | 1))
            if self.automata.nodes[self.reached[index].a].kind == CONTEXT:
                self._begin_terminals(index, entry & 1)
            elif entry & 1:
                self._read_each_character(index)
            else:
                self._finish_terminal(index)
        if self.found >= 0:
            return self._record()
        for index in range(self.reached.size):
            self.way_of_thread.put(pair(self.reached[index].a, self.reached[index].b), IMPOSSIBLE)
        return IMPOSSIBLE

    cdef int _reach(self, int state, int configuration, int source, int piece) except -1 nogil:
        if state == DEAD or configuration == NO_CONFIGURATION or self.found >= 0:
            return 0
        cdef int way = <int>self.way_of_thread.get(pair(state, configuration))
        cdef int needed = head(self.stacks.estimate(configuration))
        if way == IMPOSSIBLE or needed >= ENDLESS or not self.seen.put(pair(state, configuration), 0):
            return 0
        self.automata.meter.spend(16)
        if way < 0 and self.automata.nodes[state].kind == CONTEXT and self.may_end(state, configuration):
            way = AT_THE_END
            self.way_of_thread.put(pair(state, configuration), way)
        if way >= AT_THE_END:
            self.found = self.reached.size
        self.queue.heap_push(pair(needed, 2 * (ENDLESS - 1 - self.reached.size)))
        return self.reached.push(quad(state, configuration, source, piece))

    cdef int _begin_terminals(self, int index, bint all_of_them) except -1 nogil:
        """At first only the terminal that the estimate names; or, if that cannot begin here, the ignored ones."""
        cdef Quad thread = self.reached[index]
        cdef int listed = self.lexers.scans_at(thread.b, thread.a), wanted = tail(self.stacks.estimate(thread.b)) - 1
        cdef const int64_t* scans = self.lexers.scan_lists.items(listed)
        cdef int i, symbol, after, count = self.lexers.scan_lists.length(listed), before = self.reached.size
        for i in range(2 * count):
            if i == count and (all_of_them or self.reached.size > before):
                break
            symbol = self.lexers.symbol_of(scans[i % count])
            if all_of_them or symbol == (wanted if i < count else -1):
                after = self.stacks.feed(thread.b, symbol)
                if after != NO_CONFIGURATION:
                    self._reach(self.lexers.state_of(scans[i % count], thread.b), after, index, EMPTY)
        return 0

    cdef int _finish_terminal(self, int index) except -1 nogil:
        cdef Quad thread = self.reached[index]
        cdef Vec[int] columns
        cdef int64_t best = pair(ENDLESS, 0)
        cdef int i, after
        if not self.automata.counts_columns(thread.a):
            return self._finish_with(index, thread.a)
        self.stacks.columns(thread.b, &columns)
        columns.push(max(columns[0] + 1, self.automata.column_of_scan(thread.a)))
        for i in range(columns.size):
            after = self.stacks.go_to_column(thread.b, columns[i]) if columns[i] <= MAX_COLUMN else NO_CONFIGURATION
            if after != NO_CONFIGURATION and self.lexers.aimed(thread.a, columns[i], columns[i]) != DEAD:
                best = min(best, pair(head(self.stacks.estimate(after)), columns[i]))
        return self._finish_with(index, self.lexers.aimed(thread.a, tail(best), tail(best)))

    cdef int _finish_with(self, int index, int piece) except -1 nogil:
        if piece == DEAD:
            return 0
        cdef int end = tail(self.completions.finish(piece))
        cdef int configuration = self.stacks.go_to_column(self.reached[index].b, self.automata.column_of_scan(end))
        return self._reach(self.automata.context_after_scan(end), configuration, index, piece)

    cdef int _read_each_character(self, int index) except -1 nogil:
        cdef Quad thread = self.reached[index]
        cdef Row* row = self.automata.row(thread.a)
        cdef int block, piece
        for block in range(1, row.partition.blocks):
            piece = self.automata.one_of(self.automata.classes.single(row.partition.samples[block]))
            self._reach(self.automata.move(thread.a, row, block), thread.b, index, piece)
        return self._finish_with(index, thread.a) if self.automata.nullable(thread.a) else 0

    cdef int _record(self) except -1 nogil:
        cdef Quad step = self.reached[self.found]
        cdef int index = self.found, way = <int>self.way_of_thread.get(pair(step.a, step.b))
        cdef int64_t begun
        while index:
            begun = pair(step.a, step.b) if step.d == EMPTY else 0
            self.ways.push(Way(plus(self.completions.price(step.d), self.ways[way].price), step.d, way, begun))
            way = self.ways.size - 1
            index, step = step.c, self.reached[step.c]
            self.way_of_thread.put(pair(step.a, step.b), way)
        return way
