# For the token budget: how many tokens are enough to finish each symbol, rule tail and Earley set.
#
# A price is that of one particular text, each terminal tokenized by itself and followed by its separator.
# Endings are written from the same choices, so tokenizing one whole can only take fewer tokens.

@cython.final
cdef class SymbolPrices:
    """The cheapest text of each symbol."""

    cdef Rules rules
    cdef Completions completions
    cdef Scanning scanning  # or None
    cdef Vec[int] of_symbol, of_dot  # the second is the price of all that follows a dot
    cdef Vec[int] cheapest  # of each rule: the first dot of that alternative; of each terminal: its opening state
    cdef Vec[int] separator_state, of_separator  # of each terminal

    def __init__(self, Rules rules, Completions completions, Scanning scanning):
        self.rules, self.completions, self.scanning = rules, completions, scanning
        self.of_symbol.pad(rules.symbols, ENDLESS)
        self.cheapest.pad(rules.symbols, UNKNOWN)
        self.separator_state.pad(rules.terminals.size, EMPTY)
        self.of_separator.pad(rules.terminals.size, 0)
        with nogil:
            if scanning is None:
                self._price_terminals()
            else:
                self._price_scans()
            self._price_rules()

    cdef int after(self, int dot) except -1 nogil:
        cdef int i, known = self.of_dot.size
        if dot >= known:
            self.of_dot.pad(self.rules.symbol.size, 0)
            for i in reversed(range(known, self.of_dot.size)):
                if self.rules.symbol[i] != END:
                    self.of_dot[i] = plus(self.of_symbol[self.rules.symbol[i]], self.of_dot[i + 1])
        return self.of_dot[dot]

    cdef int _opening_with(self, int state, const ByteSet* opening) except -1 nogil:
        """`state`, narrowed if its completion would begin with another byte."""
        cdef Vec[uint8_t] text
        self.completions.write(state, &text)
        if text.size == 0 or has_byte(opening, text[0]):
            return state
        cdef int first = self.rules.automata.one_of(self.rules.automata.classes.starting_with(opening))
        return self.rules.automata.both(state, self.rules.automata.cat(first, ANY_TEXT))

    cdef int _price_terminals(self) except -1 nogil:
        cdef const Terminal* terminal
        cdef ByteSet opening
        cdef int i, state
        for i in range(self.rules.terminals.size):
            terminal = &self.rules.terminals[i]
            if not self.rules.is_used(i):
                continue
            if terminal.ending == TOKENS:
                self.of_symbol[i] = 1
                continue
            if terminal.separator >= 0:
                opening = self.rules.terminals[terminal.separator].opening
                remove_bytes(&opening, &terminal.extension)
                self.separator_state[i] = self._opening_with(self.rules.terminals[terminal.separator].state, &opening)
                self.of_separator[i] = self.completions.price(self.separator_state[i])
            state = terminal.state
            if has_byte_outside(&self.rules.first[i], &terminal.opening):
                state = self._opening_with(state, &terminal.opening)
            self.cheapest[i] = state
            self.of_symbol[i] = plus(self.completions.price(state), self.of_separator[i])
        return 0

    cdef int _price_scans(self) except -1 nogil:
        """Each terminal at its dearest: in any free context, and with any separator that it may need."""
        cdef int i, terminal, price
        for i in range(self.scanning.handovers.size):
            terminal = head(self.scanning.handovers[i])
            price = self.scanning.separator_price(tail(self.scanning.handovers[i]))
            self.of_separator[terminal] = max(self.of_separator[terminal], price)
        for terminal in range(self.rules.terminals.size):
            if self.rules.is_used(terminal) and not self.rules.terminals[terminal].ignored:
                price = 0
                for i in range(self.scanning.free.size):
                    price = max(price, self.completions.price(self.scanning.start(terminal, self.scanning.free[i])))
                self.of_symbol[terminal] = plus(price, self.of_separator[terminal])
        return 0

    cdef int _price_rules(self) except -1 nogil:
        """Dijkstra's algorithm as Knuth extended it: an alternative is offered once all its symbols are settled."""
        cdef Vec[int64_t] offers  # (price, first dot)
        cdef Vec[int] first_dot, unsettled  # of each dot; the second only for first dots
        cdef int i, dot, first, rule
        cdef int64_t offer
        first_dot.pad(self.rules.symbol.size, 0)
        unsettled.pad(self.rules.symbol.size, 0)
        for i in range(self.rules.alternatives.size):
            first = dot = self.rules.alternatives[i]
            while self.rules.symbol[dot] != END:
                first_dot[dot] = first
                unsettled[first] += not self.rules.is_terminal(self.rules.symbol[dot])
                dot += 1
            if unsettled[first] == 0:
                offers.heap_push(self._offer(first))
        while offers.size:
            offer = offers.heap_pop()
            rule = self.rules.lhs[tail(offer)]
            if self.cheapest[rule] != UNKNOWN:
                continue
            self.of_symbol[rule], self.cheapest[rule] = head(offer), tail(offer)
            for i in range(self.rules.use_starts[rule], self.rules.use_starts[rule + 1]):
                first = first_dot[self.rules.uses[i]]
                unsettled[first] -= 1
                if unsettled[first] == 0:
                    offers.heap_push(self._offer(first))
        return 0

    cdef int64_t _offer(self, int first) noexcept nogil:
        cdef int price = 0, dot = first
        while self.rules.symbol[dot] != END:
            price, dot = plus(price, self.of_symbol[self.rules.symbol[dot]]), dot + 1
        return pair(price, first)

    cdef int write_terminal(self, int terminal, int previous, Vec[uint8_t]* text) except -1 nogil:
        """Appends its text, after a separator if the one before needs it. Returns `previous` for the next call.

        `previous` is 0 or the terminal before, plus one; or, when scanning, the context.
        """
        cdef Vec[uint8_t] piece
        if self.rules.terminals[terminal].ending == TOKENS:
            self.completions.whole_tokens.extend(self.rules.tokens_of(terminal), self.rules.token_count(terminal) > 0)
            return text.push(WHOLE_TOKEN)
        if self.scanning is not None:
            previous = self.scanning.write_separator(previous, text)
            return self.scanning.write_scan(self.scanning.start(terminal, previous), text)
        self.completions.write(self.cheapest[terminal], &piece)
        if previous and piece.size == 0:
            return previous
        if previous and has_byte(&self.rules.terminals[previous - 1].extension, piece[0]):
            self.completions.write(self.separator_state[previous - 1], text)
        text.extend(piece.data, piece.size)
        return terminal + 1

    cdef int write_after(self, int dot, int previous, Vec[uint8_t]* text) except -1 nogil:
        """Appends the cheapest text of all that follows a dot; `previous` as above."""
        cdef Vec[int] dots
        cdef int symbol
        dots.push(dot)
        while dots.size:
            dot = dots.pop()
            symbol = self.rules.symbol[dot]
            if symbol == END:
                continue
            self.rules.automata.meter.spend(4)
            dots.push(dot + 1)
            if self.rules.is_terminal(symbol):
                previous = self.write_terminal(symbol, previous, text)
            elif not self.rules.nullable[symbol]:
                dots.push(self.cheapest[symbol])
        return previous


@cython.final
cdef class SetPrices:
    """The cheapest way from an Earley set to the end of the text."""

    cdef Rules rules
    cdef Chart chart
    cdef SymbolPrices symbols
    cdef Map rises  # (rule, a left corner of it) -> (the price from the corner's end to the rule's, the corner's dot)
    cdef Map endings  # (set, symbol) -> (the price once the symbol is finished there, the kernel item to go through)

    def __init__(self, Chart chart, SymbolPrices symbols):
        self.rules, self.chart, self.symbols = chart.rules, chart, symbols

    cdef size_t bytes(self) noexcept nogil:
        return self.rises.bytes() + self.endings.bytes()

    cdef int rise(self, int rule, int corner) except -1 nogil:
        """The price from the end of `corner` to the end of `rule`; ENDLESS + 1 if the rule cannot begin with it."""
        if rule == corner or self.rules.is_terminal(rule):
            return 0 if rule == corner else ENDLESS + 1
        if self.rises.get(pair(rule, self.rules.symbols)) < 0:
            self._find_rises(rule)
        cdef int64_t known = self.rises.get(pair(rule, corner))
        return head(known) if known >= 0 else ENDLESS + 1

    cdef int _find_rises(self, int rule) except -1 nogil:
        cdef Vec[int64_t] offers  # (price, the corner's dot)
        cdef Vec[int] dots
        cdef Map settled
        cdef int64_t offer = 0
        cdef int symbol = rule, dot
        while True:
            if settled.put(symbol, 0):
                self.rises.put(pair(rule, symbol), offer)
                self.rules.corners(symbol, &dots)
                self.chart.meter.spend(4 * dots.size)
                while dots.size:
                    dot = dots.pop()
                    offers.heap_push(pair(plus(head(offer), self.symbols.after(dot + 1)), dot))
            if offers.size == 0:
                return self.rises.put(pair(rule, self.rules.symbols), 0)
            offer = offers.heap_pop()
            symbol = self.rules.symbol[tail(offer)]

    cdef int after_item(self, int64_t item) except -1 nogil:
        """The price once a kernel item's rule is finished."""
        return self.after_symbol(tail(item), self.rules.lhs[head(item)]) if tail(item) != NO_SET else 0

    cdef int after_symbol(self, int earley_set, int symbol) except -1 nogil:
        """The price once a symbol that began in the set is finished."""
        cdef Vec[int64_t] todo  # A text can nest more deeply than the C stack.
        cdef int64_t key = pair(earley_set, symbol), known = self.endings.get(key)
        if known >= 0:
            return head(known)
        todo.push(key)
        while todo.size:
            if self.endings.get(todo[todo.size - 1]) >= 0 or self._settle(todo[todo.size - 1], &todo):
                todo.pop()
        return head(self.endings.get(key))

    cdef int _settle(self, int64_t key, Vec[int64_t]* todo) except -1 nogil:
        """Stores an entry of `endings`, or pushes those that it needs first and returns False."""
        cdef const int64_t* kernel = self.chart.sets.items(head(key))
        cdef int64_t best = pair(ENDLESS + 1, 0), rest
        cdef int i, dot, rise, before = todo.size
        self.chart.meter.spend(2 * self.chart.sets.length(head(key)))
        for i in range(self.chart.sets.length(head(key))):
            dot = head(kernel[i])
            rise = self.rise(self.rules.symbol[dot], tail(key)) if dot != self.chart.accepted_dot else ENDLESS + 1
            if rise > ENDLESS:
                continue
            rest = self.endings.get(pair(tail(kernel[i]), self.rules.lhs[dot])) if tail(kernel[i]) != NO_SET else 0
            if rest < 0:
                todo.push(pair(tail(kernel[i]), self.rules.lhs[dot]))
            else:
                best = min(best, pair(plus(plus(rise, head(rest)), self.symbols.after(dot + 1)), i))
        if todo.size > before:
            return False
        self.endings.put(key, best)
        return True

    cdef int64_t of_set(self, int earley_set) except -1 nogil:
        """(the price from the set to the end, the kernel item to go through)"""
        cdef const int64_t* kernel = self.chart.sets.items(earley_set)
        cdef int64_t best = pair(ENDLESS + 1, 0)
        cdef int i
        for i in range(self.chart.sets.length(earley_set)):
            best = min(best, pair(plus(self.symbols.after(head(kernel[i])), self.after_item(kernel[i])), i))
        return best

    cdef int write_from_set(self, int earley_set, int previous, Vec[uint8_t]* text) except -1 nogil:
        cdef int64_t item = self.chart.sets.items(earley_set)[tail(self.of_set(earley_set))]
        previous = self.symbols.write_after(head(item), previous, text)
        return self.write_after_symbol(tail(item), self.rules.lhs[head(item)], previous, text)

    cdef int write_after_symbol(self, int earley_set, int symbol, int previous, Vec[uint8_t]* text) except -1 nogil:
        cdef int64_t item
        cdef int awaited, dot
        while earley_set != NO_SET:
            self.after_symbol(earley_set, symbol)
            item = self.chart.sets.items(earley_set)[tail(self.endings.get(pair(earley_set, symbol)))]
            awaited = self.rules.symbol[head(item)]
            while symbol != awaited:
                dot = tail(self.rises.get(pair(awaited, symbol)))
                previous, symbol = self.symbols.write_after(dot + 1, previous, text), self.rules.lhs[dot]
            previous = self.symbols.write_after(head(item) + 1, previous, text)
            earley_set, symbol = tail(item), self.rules.lhs[head(item)]
        return previous
