# The binding for any context-free grammar. A thread's parser state is the Earley set in which its terminal began.

@cython.final
cdef class EarleyBinding(Binding):
    cdef Rules rules
    cdef Scanning scanning  # Usually None. With it, threads have contexts in place of guards, as in lalr.pxi.
    cdef Chart chart
    cdef SetPrices prices  # None, like `priced_summaries`, until a matcher has a token budget
    cdef Summaries summaries, priced_summaries

    def __init__(self, Gate gate, Splits splits, program, names):
        cdef ProgramReader reader = ProgramReader(splits, names)
        cdef int i
        Binding.__init__(self, gate, splits)
        self.rules = reader.read(program)
        self.scanning, self.inseparable = reader.scanning, reader.inseparable
        for i in range(self.rules.terminals.size):
            if self.rules.token_count(i) and self.rules.is_used(i):
                self.named_tokens.extend(self.rules.tokens_of(i), self.rules.token_count(i))
            if self.named_tokens.size > 2 * splits.trie.size:
                self.named_tokens.sort_unique()
        self.named_tokens.sort_unique()
        self.chart = Chart(self.rules)
        self.summaries = Summaries(splits, self.chart, self.scanning, None)
        self.is_empty = not self.rules.productive[self.rules.goal]
        if not self.is_empty:
            context = 0 if self.scanning is None else self.scanning.first_context
            self.threads.push(quad(BETWEEN, DEAD, context, self.chart.first_set()))
            self.start = self.intern_threads()

    cdef size_t state_bytes(self) noexcept nogil:
        cdef size_t priced = self.prices.bytes() if self.prices is not None else 0
        return Binding.state_bytes(self) + self.rules.bytes() + self.chart.bytes() + priced

    cdef size_t cached_bytes(self) noexcept nogil:
        cdef size_t priced = self.priced_summaries.bytes() if self.priced_summaries is not None else 0
        return Binding.cached_bytes(self) + self.summaries.bytes() + priced

    cdef void drop(self) noexcept nogil:
        Binding.drop(self)
        self.summaries.drop()
        if self.priced_summaries is not None:
            self.priced_summaries.drop()

    # Reading

    cdef int read_byte(self, Quad thread, int byte) except -1 nogil:
        if thread.a != BETWEEN:
            return self._move(thread, byte)
        cdef int i, core = self.chart.core(thread.d)
        self._begin(thread, self.chart.cores[core].terminals, self.chart.cores[core].terminal_count, byte)
        return self._begin(thread, self.rules.ignored.data, self.rules.ignored.size, byte)

    cdef inline int _begin(self, Quad thread, const int* terminals, int count, int byte) except -1 nogil:
        cdef int i, state
        for i in range(count):
            if has_byte(&self.rules.first[terminals[i]], byte):
                state = self.rules.terminals[terminals[i]].state
                if self.scanning is not None:
                    state = self.scanning.start(terminals[i], thread.c)
                self._move(quad(terminals[i], thread.b, state, thread.d), byte)
        return 0

    cdef inline int _move(self, Quad thread, int byte) except -1 nogil:
        cdef const Terminal* terminal = &self.rules.terminals[thread.a]
        thread.c = self.automata.step(thread.c, byte)
        if thread.c == DEAD:
            return 0
        if thread.c != EMPTY:
            self.moved.push(thread)
        if not self.automata.nullable(thread.c):
            return 0
        cdef int context = 0
        if self.scanning is not None:
            context = self.automata.context_after_scan(thread.c)
        elif terminal.guarded and thread.c != EMPTY:
            thread.b = self.automata.either(thread.b, thread.c)
        if not terminal.ignored:
            thread.d = self.chart.advance(thread.d, thread.a)
        return self.moved.push(quad(BETWEEN, thread.b, context, thread.d))

    cdef int read_token(self, Quad thread, int token) except -1 nogil:
        if thread.a != BETWEEN:
            return 0
        cdef int i, terminal, core = self.chart.core(thread.d)
        for i in range(self.chart.cores[core].terminal_count):
            terminal = self.chart.cores[core].terminals[i]
            if self.rules.token_count(terminal):
                if holds(self.rules.tokens_of(terminal), self.rules.token_count(terminal), token):
                    self.moved.push(quad(BETWEEN, DEAD, 0, self.chart.advance(thread.d, terminal)))
        return 0

    cdef int tidy(self) except -1 nogil:
        """Threads between terminals merge when their guards are equal, or each way to lex would have its own."""
        cdef Quad* moved = self.moved.data
        cdef int i, kept = 1
        if moved[1].a != BETWEEN:
            return 0
        for i in range(1, self.moved.size):
            if moved[i].a == BETWEEN and moved[i].b == moved[kept - 1].b and moved[i].c == moved[kept - 1].c:
                moved[kept - 1].d = self.chart.merge(moved[kept - 1].d, moved[i].d)
            else:
                moved[kept] = moved[i]
                kept += 1
        self.moved.size = kept
        return 0

    cdef int may_end(self, Quad thread) except -1 nogil:
        if thread.a != BETWEEN or thread.c and not self.automata.nullable(self.automata.context_condition(thread.c)):
            return False
        return self.chart.accepts(thread.d)

    # Masks

    cdef int describe(self, Quad thread, int cohort, bint priced, Vec[int64_t]* parts) except -1 nogil:
        if priced:
            return self._describe(thread, cohort, self.priced_summaries, parts)
        return self._describe(thread, cohort, self.summaries, parts)

    cdef int _describe(self, Quad thread, int cohort, Summaries summaries, Vec[int64_t]* parts) except -1 nogil:
        cdef Vec[Quad] finished  # (the set in which a symbol began, the symbol, the cohort that finished it)
        cdef Vec[int] exits
        cdef int i, price = self._price_after_terminal(thread) if summaries.priced else 0
        if thread.a == BETWEEN:
            if thread.c:
                cohort = self.splits.in_context(cohort, thread.c)
            summaries.absorb(summaries.ignored(cohort), price, parts, &exits)
        else:
            summaries.absorb(summaries.rest_of_terminal(cohort, thread.a, thread.c), price, parts, &exits)
        for i in range(exits.size):
            if thread.a == BETWEEN or self.rules.terminals[thread.a].ignored:
                self._enter(thread.d, exits[i], summaries, parts, &finished)
            else:
                finished.push(quad(thread.d, thread.a, exits[i], 0))
        return self._carry_up(&finished, summaries, parts) if finished.size else 0

    cdef int _enter(
        self, int earley_set, int cohort, Summaries summaries, Vec[int64_t]* parts, Vec[Quad]* finished
    ) except -1 nogil:
        """Runs a cohort that stands between terminals through each kernel item."""
        cdef const int64_t* kernel = self.chart.sets.items(earley_set)
        cdef Vec[int] exits
        cdef int64_t summary
        cdef int i
        self.chart.meter.spend(self.chart.sets.length(earley_set))
        for i in range(self.chart.sets.length(earley_set)):
            summary = summaries.item(cohort, head(kernel[i])) if head(kernel[i]) != self.chart.accepted_dot else 0
            if summary:
                summaries.absorb(summary, self.prices.after_item(kernel[i]) if summaries.priced else 0, parts, &exits)
                self._pass_on(kernel[i], &exits, finished)
        return 0

    cdef inline int _pass_on(self, int64_t item, Vec[int]* exits, Vec[Quad]* finished) except -1 nogil:
        self.chart.meter.spend(4 * exits.size)
        while exits.size and tail(item) != NO_SET:
            finished.push(quad(tail(item), self.rules.lhs[head(item)], exits.pop(), 0))
        exits.size = 0
        return 0

    cdef int _carry_up(self, Vec[Quad]* finished, Summaries summaries, Vec[int64_t]* parts) except -1 nogil:
        cdef Interner[Quad] seen
        cdef const Quad* outcomes
        cdef Quad done
        cdef int i, listed, price, count
        while finished.size:
            done, count = finished.pop(), seen.count()
            self.chart.meter.spend(8)
            if seen.intern(&done, 1) < count:
                continue
            listed = summaries.climb(self.chart.core(done.a), done.b, done.c)
            outcomes = summaries.climb_lists.items(listed)
            for i in range(summaries.climb_lists.length(listed)):
                if outcomes[i].b != NO_TOKENS:
                    price = self.prices.after_symbol(done.a, outcomes[i].a) if summaries.priced else 0
                    parts.push(pair(outcomes[i].b, price))
                else:
                    self._resume(done.a, outcomes[i].a, outcomes[i].c, summaries, parts, finished)
        return 0

    cdef int _resume(
        self, int earley_set, int symbol, int cohort, Summaries summaries, Vec[int64_t]* parts, Vec[Quad]* finished
    ) except -1 nogil:
        """Runs a cohort that has finished a symbol through the kernel items that wait for it."""
        cdef const int64_t* kernel = self.chart.sets.items(earley_set)
        cdef Vec[int] exits
        cdef int i, price
        self.chart.meter.spend(self.chart.sets.length(earley_set))
        for i in range(self.chart.sets.length(earley_set)):
            if self.rules.symbol[head(kernel[i])] == symbol:
                price = self.prices.after_item(kernel[i]) if summaries.priced else 0
                summaries.rest_of_rule(cohort, head(kernel[i]) + 1, price, parts, &exits)
                self._pass_on(kernel[i], &exits, finished)
        return 0

    # The token budget

    cdef int prepare_prices(self) except -1:
        if self.priced_summaries is None:
            self.prices = SetPrices(self.chart, SymbolPrices(self.rules, self.splits.completions, self.scanning))
            self.priced_summaries = Summaries(self.splits, self.chart, self.scanning, self.prices)
        return 0

    cdef int _price_after_terminal(self, Quad thread) except -1 nogil:
        if thread.a == BETWEEN or self.rules.terminals[thread.a].ignored:
            return min(head(self.prices.of_set(thread.d)), <int>ENDLESS)
        return min(self.prices.after_symbol(thread.d, thread.a), <int>ENDLESS)

    cdef int price(self, Quad thread) except -1 nogil:
        cdef int price = self._price_after_terminal(thread)
        if thread.a == BETWEEN:
            return plus(price, self.scanning.separator_price(thread.c) if thread.c else 0)
        return plus(plus(price, self.splits.completions.price(thread.c)), self.prices.symbols.of_separator[thread.a])

    cdef int write_ending(self, Quad thread, Vec[uint8_t]* text) except -1 nogil:
        cdef int previous = thread.c  # as `SymbolPrices.write_terminal` has it
        if thread.a != BETWEEN and self.scanning is not None:
            previous = self.scanning.write_scan(thread.c, text)
        elif thread.a != BETWEEN:
            self.splits.completions.write(thread.c, text)
            previous = thread.a + 1
        if thread.a == BETWEEN or self.rules.terminals[thread.a].ignored:
            previous = self.prices.write_from_set(thread.d, previous, text)
        else:
            previous = self.prices.write_after_symbol(thread.d, thread.a, previous, text)
        if self.scanning is not None and not self.automata.nullable(self.automata.context_condition(previous)):
            self.scanning.write_separator(previous, text)
        return 0
