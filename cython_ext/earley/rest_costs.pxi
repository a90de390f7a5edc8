# For the token budget: the cheapest text for the rest of an alternative, and its cost.
#
# Adding up the symbols' own costs would give far too much, because one token can span terminals: " the" is an ignored
# space and a word. So the text of the rest is tokenized as a whole, unless it is very long. The cost of an ending is
# then too high by only about one token for each rule that is open.

cdef enum:
    # If the costs of a list of symbols add up to more than this, `_cost_of_symbols` returns that sum, and does not
    # tokenize their text. In a grammar with *examples* (sample texts for keys or items that must be new; see
    # example_costs.pxi) it tokenizes the text anyway, unless that has more than this many terminals and examples.
    COSTLIEST_TO_TOKENIZE = 1 << 12
    # To find the cost of the required repetitions of a rule such as `x{100}`, `_cost_from` tokenizes this many
    # repetitions once, and multiplies that cost. The repetitions that are left over are tokenized separately.
    ITEMS_IN_A_BLOCK = 32


@cython.final
cdef class RestCosts:
    cdef Rules rules
    cdef Lexing lexing
    cdef SymbolCosts symbols
    cdef MemberSetCosts members
    cdef Vec[int] from_dots  # the result of `from_dot` for each dot; UNKNOWN until it is asked for
    # The results of `_cost_of_items` (so many repetitions of a symbol), keyed by symbol and count.
    cdef Map[int] of_items

    def __init__(self, SymbolCosts symbols):
        self.rules, self.lexing, self.symbols, self.members = symbols.rules, symbols.lexing, symbols, symbols.members

    cdef size_t bytes(self) noexcept nogil:
        return self.from_dots.bytes() + self.of_items.bytes()

    cdef inline int from_dot(self, DotId dot) except -1 nogil:
        """Returns the cost of the rest of the alternative, from the dot on. In a counted rule such as `x{2,5}`, that is
        the cost of the repetitions that must still come."""
        self.from_dots.pad(dot + 1, UNKNOWN)
        if self.from_dots[dot] == UNKNOWN:
            self.from_dots[dot] = self._cost_from(dot)
        return self.from_dots[dot]

    cdef inline void _find_needed(self, DotId dot, SymbolId* item, int* needed) noexcept nogil:
        """An alternative of a counted rule is the repeated symbol and perhaps a *jump*, a symbol for the remaining
        repetitions (see grammar/counted_rules.pxi). If the dot stands before either, sets `item` to the repeated
        symbol, and `needed` to how often it must still come. For any other dot, sets `needed` to UNKNOWN."""
        cdef bint is_jump = self.rules.is_jump(dot)
        needed[0] = self.rules.counted.count_at.get(dot - is_jump).least if self.rules.counted is not None else UNKNOWN
        if needed[0] != UNKNOWN:
            item[0], needed[0] = self.rules.symbol_at[dot - is_jump], needed[0] - is_jump

    cdef int _cost_from(self, DotId first) except -1 nogil:
        cdef SymbolId item = NO_SYMBOL
        cdef DotId stop = first
        cdef int needed, cost = 0
        self._find_needed(first, &item, &needed)
        if needed != UNKNOWN:
            if needed >= ITEMS_IN_A_BLOCK:
                cost = times(needed // ITEMS_IN_A_BLOCK, self._cost_of_items(item, ITEMS_IN_A_BLOCK))
            return plus(cost, self._cost_of_items(item, needed % ITEMS_IN_A_BLOCK))
        while END < self.rules.symbol_at[stop] <= self.rules.goal:
            stop += 1
        # If the loop stopped before END, it stopped at the alternative's last symbol. That is a symbol which
        # grammar/set_rules.pxi has made for the rest of a member set.
        if self.rules.symbol_at[stop] != END:
            # Usually that symbol's cost is simply added. But that cost is a plain sum, which is far too high where many
            # new keys are missing, since a token such as `,"` spans their edges. So in a grammar with examples (see
            # example_costs.pxi), the symbol's text is tokenized with the others.
            if self.rules.examples.size:
                stop += 1
            else:
                cost = self.members.of_symbol(self.rules.symbol_at[stop])
        return plus(cost, self._cost_of_symbols(self.rules.symbol_at.view().between(first, stop)))

    cdef int _cost_of_items(self, SymbolId item, int count) except -1 nogil:
        """Returns the cost of `count` repetitions of `item`, raised if necessary to the result for any lower count. So
        when the chart merges two ranges of counts, and keeps the lower minimum, the result here cannot rise."""
        cdef int cost = self.of_items.get(key_of(item, count)) if count else 0
        cdef Vec[SymbolId] items
        if cost == UNKNOWN:
            items.pad(count, item)
            cost = max(self._cost_of_symbols(items.view()), self._cost_of_items(item, count - 1))
            self.of_items.put(key_of(item, count), cost)
        return cost

    cdef int _cost_of_symbols(self, Span[SymbolId] symbols) except -1 nogil:
        cdef Vec[SymbolId] todo, pieces
        cdef SymbolId symbol
        cdef int summed = 0
        self.rules.regexes.work.spend(symbols.size)
        for symbol in symbols:
            summed = plus(
                summed, self.symbols.of_symbol[symbol] if symbol <= self.rules.goal else self.members.of_symbol(symbol)
            )
        # Return the plain sum if it is at most 1, or ENDLESS, or so high that the text is too long to tokenize. The
        # last test is skipped in a grammar with examples (see example_costs.pxi). There the sum counts the costliest
        # example for each value that must be new, so even a short text can have a high sum.
        if summed <= 1 or summed >= ENDLESS or summed > COSTLIEST_TO_TOKENIZE and self.rules.examples.size == 0:
            return summed
        todo.extend(symbols)
        todo.reverse()
        self._expand(&todo, &pieces, COSTLIEST_TO_TOKENIZE if summed > COSTLIEST_TO_TOKENIZE else ENDLESS)
        return summed if todo.size else min(summed, self._cost_of_pieces(pieces.view()))

    cdef int _cost_of_pieces(self, Span[SymbolId] pieces) except -1 nogil:
        """Returns the cost of the text of `pieces`, each of which is a terminal or a rule that has example texts (see
        example_costs.pxi). The middle of an example, such as the letter of `"a"`, is charged separately. Each stretch
        of text before, between and after the middles is tokenized as a whole."""
        cdef Span[uint8_t] before = span(<uint8_t*>NULL, 0)
        cdef ExampleCosts examples
        cdef int i, start = 0, cost = 0, rank = 0
        for i in range(pieces.size):
            if not self.rules.is_terminal(pieces[i]):
                examples = self.symbols.examples.get(pieces[i])
                # `rank` chooses the cost to charge for this example's middle; rank 0 is the costliest. Examples of one
                # rule with a single terminal (the comma) between them are items of one array, so they all differ. At
                # worst, three of them have the three costliest middles, so they get the ranks 0, 1 and 2.
                rank = rank + 1 if i >= 2 and start == i - 1 and pieces[i - 2] == pieces[i] else 0
                # Start again at the costliest middle if the middles have run out. Examples that are names of a tool's
                # parameters (see masks/parameter_names.pxi) are no array's items, so they always get rank 0.
                if rank == examples.middles.size or self.rules.examples.get(pieces[i]).are_names:
                    rank = 0
                cost = plus(cost, self.lexing.cost_of_terminals(before, pieces.between(start, i), examples.before))
                cost, start, before = plus(cost, examples.middles[rank]), i + 1, examples.after
        return plus(cost, self.lexing.cost_of_terminals(before, pieces.skip(start), before.between(0, 0)))

    # Finding and writing the cheapest texts

    cdef int _expand(self, Vec[SymbolId]* todo, Vec[SymbolId]* pieces, int most) except -1 nogil:
        """Pops symbols from the stack `todo`, and appends the *pieces* of their cheapest texts to `pieces`, in order. A
        piece is a terminal, or a rule that has example texts (see example_costs.pxi), which is not expanded. It stops
        when the stack is empty or `pieces` has `most` elements."""
        cdef Vec[DotId] alternatives
        cdef SymbolId symbol
        cdef DotId dot
        while todo.size and pieces.size < most:
            symbol = todo.pop()
            self.rules.regexes.work.spend(4)
            if self.rules.is_terminal(symbol) or self.rules.examples.has(symbol):
                pieces.push(symbol)
            elif self.rules.nullable[symbol]:
                continue
            elif symbol > self.rules.goal or self.rules.set_of(symbol) != UNKNOWN:
                alternatives.clear()
                self.members.push_text(symbol, &alternatives)
                for dot in alternatives.view():
                    self._push_symbols(dot, todo)
            else:
                self._push_symbols(self.symbols.cheapest_alternative[symbol], todo)
        return 0

    cdef int _push_symbols(self, DotId first, Vec[SymbolId]* todo) except -1 nogil:
        cdef DotId dot = first
        while self.rules.symbol_at[dot] != END:
            dot += 1
        while dot > first:
            dot -= 1
            todo.push(self.rules.symbol_at[dot])
        return 0

    cdef int write_from_dot(self, EndingWriter* writer, DotId dot) except -1 nogil:
        cdef Vec[SymbolId] todo, pieces
        cdef SymbolId symbol = NO_SYMBOL
        cdef int needed
        self._find_needed(dot, &symbol, &needed)
        if needed == UNKNOWN:
            self._push_symbols(dot, &todo)
        else:
            self.rules.regexes.work.spend(needed)
            todo.pad(needed, symbol)
        self._expand(&todo, &pieces, ENDLESS)
        for symbol in pieces.view():
            if self.rules.is_terminal(symbol):
                self.lexing.write_terminal(writer, symbol)
            else:
                writer.ending.examples.push(self.rules.examples.get(symbol))
                writer.ending.text.push(EXAMPLE)
        return 0
