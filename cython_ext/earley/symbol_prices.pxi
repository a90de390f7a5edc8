# For the token budget: the cheapest text of each symbol, and of the rest of each alternative.
#
# Each terminal is tokenized by itself and followed by its separator, and those prices are added up. Endings are written
# from the same choices, so tokenizing one as a whole can only take fewer tokens.

cdef struct Offer:
    int price
    DotId dot


@cython.final
cdef class SymbolPrices:
    cdef Rules rules
    cdef Lexing lexing
    cdef Vec[int] of_symbol
    cdef Vec[DotId] cheapest_alternative  # of each rule; UNKNOWN for one that has no text
    cdef Vec[int] from_dots  # see `from_dot`

    def __init__(self, Lexing lexing):
        self.rules, self.lexing = lexing.rules, lexing
        with nogil:
            self.lexing.find_prices()
            self.of_symbol.extend(self.lexing.terminal_prices.view())
            self.of_symbol.pad(self.rules.symbol_count, ENDLESS)
            self.cheapest_alternative.pad(self.rules.symbol_count, UNKNOWN)
            self._price_rules()

    cdef int from_dot(self, DotId dot) except -1 nogil:
        """The price of the symbol at the dot and of all after it in its alternative."""
        cdef int i, known = self.from_dots.size
        if dot >= known:  # Bridges add dots at any time.
            self.from_dots.pad(self.rules.symbol_at.size, 0)
            for i in reversed(range(known, self.from_dots.size)):
                if self.rules.symbol_at[i] != END:
                    self.from_dots[i] = plus(self.of_symbol[self.rules.symbol_at[i]], self.from_dots[i + 1])
        return self.from_dots[dot]

    cdef int _price_rules(self) except -1 nogil:
        """Dijkstra's algorithm as Knuth extended it: an alternative is offered once all its symbols are settled."""
        cdef Vec[Offer] offers  # of alternatives
        cdef Vec[DotId] alternative_of  # each dot
        cdef Vec[int] unsettled  # of each alternative: how many of its symbols have no price yet
        cdef DotId dot, first
        cdef SymbolId rule
        cdef Offer offer
        alternative_of.pad(self.rules.symbol_at.size, 0)
        unsettled.pad(self.rules.symbol_at.size, 0)
        for first in self.rules.alternatives.dots.view():
            dot = first
            while self.rules.symbol_at[dot] != END:
                alternative_of[dot] = first
                unsettled[first] += not self.rules.is_terminal(self.rules.symbol_at[dot])
                dot += 1
            if unsettled[first] == 0:
                offers.heap_push(self._offer(first))
        while offers.size:
            offer = offers.heap_pop()
            rule = self.rules.rule_at[offer.dot]
            if self.cheapest_alternative[rule] != UNKNOWN:
                continue
            self.of_symbol[rule], self.cheapest_alternative[rule] = offer.price, offer.dot
            for dot in dots_of(&self.rules.uses, rule):
                first = alternative_of[dot]
                unsettled[first] -= 1
                if unsettled[first] == 0:
                    offers.heap_push(self._offer(first))
        return 0

    cdef Offer _offer(self, DotId first) noexcept nogil:
        cdef DotId dot = first
        cdef int price = 0
        while self.rules.symbol_at[dot] != END:
            price, dot = plus(price, self.of_symbol[self.rules.symbol_at[dot]]), dot + 1
        return Offer(price, first)

    cdef int write_from_dot(self, EndingWriter* writer, DotId dot) except -1 nogil:
        cdef Vec[DotId] todo
        cdef SymbolId symbol
        todo.push(dot)
        while todo.size:
            dot = todo.pop()
            symbol = self.rules.symbol_at[dot]
            if symbol == END:
                continue
            self.rules.regexes.work.spend(4)
            todo.push(dot + 1)
            if self.rules.is_terminal(symbol):
                self.lexing.write_terminal(writer, symbol)
            elif not self.rules.nullable[symbol]:
                todo.push(self.cheapest_alternative[symbol])
        return 0
