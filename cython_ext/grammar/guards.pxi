# Decides where terminals end by means of guards, which serve nearly every grammar.
#
# When /[0-9]+/ has matched "12", the parser goes on to the next terminal and keeps the old terminal's state as a
# *guard*. The guard reads the following bytes too. If it ever matches again, the old terminal had not ended, and that
# configuration is dropped.
#
# A terminal may swallow what must follow it, as in `INT INT`. Then a live regex state does not promise that the text
# can be finished. This cannot happen if each pair of neighbours can be kept apart: the second can begin with a byte
# that extends no match of the first, or an ignored terminal, the *separator*, can stand between them and is kept apart
# from both in that way. `settle` checks that.

cdef struct Neighbouring:
    # What `GuardedLexing` knows about one terminal, to keep it apart from the terminals before and after it.

    # Whether the terminal leaves a guard when it ends. Only a MATCH_END terminal does, and it need not if no text that
    # may follow could make it match again.
    bint needs_guard
    # The first bytes with which an ending may begin this terminal. For each terminal that may precede it, they cannot
    # extend that terminal, or else cannot extend its `separator`. An ignored terminal keeps all its first bytes here.
    ByteSet safe_first_bytes
    # The ignored terminal that an ending writes after this terminal if the next one would otherwise extend it. It is
    # NO_SYMBOL if this terminal never needs one.
    SymbolId separator
    # An ending writes the completion of `written_state` for this terminal, and that of `separator_state` for its
    # `separator`. Each is the first state of its terminal, restricted if necessary so that the completion begins with
    # one of `safe_first_bytes` or, for the separator, with a byte that cannot extend this terminal.
    StateId written_state, separator_state


@cython.final
cdef class GuardedLexing(Lexing):
    cdef Vec[Neighbouring] neighbouring  # one record for each terminal, indexed by terminal
    # These are set only if `settle` returns False. The second terminal can follow the first, and `settle` found no way
    # to keep the first from swallowing the start of the second.
    cdef SymbolId inseparable_first, inseparable_second
    # If the start symbol is a terminal and the grammar ignores nothing, this is that terminal. It is the whole text, so
    # `partition` need not find the tokens that go past its end. Otherwise this is a rule or NO_SYMBOL, which equals no
    # terminal.
    cdef SymbolId lone_terminal

    cdef int settle(self) except -1 nogil:
        """Decides which terminals need a guard or a separator. Returns whether it found a way to keep every pair of
        neighbouring terminals apart. It must be called once, before any other method."""
        cdef Vec[SymbolId] extensible
        cdef const Terminal* terminal
        cdef ByteSet* first_bytes
        cdef SymbolId symbol
        self.lone_terminal = self.rules.symbol_at[self.rules.goal_dot] if self.rules.ignored.size == 0 else NO_SYMBOL
        self.neighbouring.pad(self.rules.terminals.size, Neighbouring(False, no_bytes(), NO_SYMBOL, DEAD, EMPTY))
        for symbol in range(self.rules.terminals.size):
            terminal = &self.rules.terminals[symbol]
            if terminal.end_rule == MATCH_END and count_bytes(&terminal.extension) and self.rules.is_used(symbol):
                extensible.push(symbol)
            if terminal.end_rule == MATCH_END and is_closing(self.regexes, terminal.first_state):
                self.neighbouring[symbol].needs_guard = True
        for symbol in range(self.rules.terminals.size):
            first_bytes = &self.neighbouring[symbol].safe_first_bytes
            if extensible.size and self.rules.is_used(symbol):
                add_live_bytes(self.regexes, self.rules.terminals[symbol].first_state, first_bytes)
            else:
                first_bytes[0] = self.rules.first_bytes[symbol]
        while extensible.size:
            if not self._settle_alike(&extensible):
                return False
        return True

    cdef bint needs_any_guard(self) noexcept nogil:
        cdef Neighbouring each
        for each in self.neighbouring.view():
            if each.needs_guard:
                return True
        return False

    cdef int _settle_alike(self, Vec[SymbolId]* extensible) except -1 nogil:
        """Decides the guards and separators for one group of terminals, and narrows the `safe_first_bytes` of the
        terminals that can follow them. Returns False if some follower cannot be kept apart from them.

        The group is removed from `extensible`. It is the last terminal there, and all the others with the same
        `extension` and the same value of `ignored`.
        """
        cdef Terminal model = self.rules.terminals[extensible.last()]
        cdef Vec[SymbolId] alike, followers
        cdef ByteSet following = no_bytes()
        cdef ByteSet* safe
        cdef SymbolId terminal, separator = self._best_separator(&model.extension)
        cdef bint needs_separator = False
        cdef int kept = 0
        for terminal in extensible.view():
            if are_alike(&self.rules.terminals[terminal], &model):
                alike.push(terminal)
            else:
                extensible.data[kept] = terminal
                kept += 1
        extensible.size = kept
        self.rules.add_followers(alike.view(), &followers)
        if model.ignored:
            for terminal in range(self.rules.terminals.size):
                if self.rules.is_used(terminal) and not self.rules.terminals[terminal].ignored:
                    followers.push(terminal)
        for terminal in self.rules.ignored.view():
            add_bytes(&following, &self.rules.first_bytes[terminal])
        for terminal in followers.view():
            add_bytes(&following, &self.rules.first_bytes[terminal])
            safe = &self.neighbouring[terminal].safe_first_bytes
            if not share_a_byte(safe, &model.extension):
                continue
            if separator != NO_SYMBOL and narrow(safe, &self.rules.terminals[separator].extension):
                needs_separator = True
            elif not narrow(safe, &model.extension):
                self.inseparable_first = alike[0] if model.ignored else self._one_before(terminal, alike.view())
                self.inseparable_second = terminal
                return False
        for terminal in alike.view():
            self.neighbouring[terminal].needs_guard |= share_a_byte(&following, &model.extension)
            self.neighbouring[terminal].separator = separator if needs_separator else NO_SYMBOL
        return True

    cdef SymbolId _one_before(self, SymbolId follower, Span[SymbolId] candidates) except -1 nogil:
        """Returns the first of `candidates` that `follower` can directly follow. There must be one."""
        cdef Vec[SymbolId] followers
        cdef Span[SymbolId] half
        # Each call of `add_followers` goes over the whole grammar, so bisect instead of trying each candidate.
        while candidates.size > 1:
            half = candidates.between(0, candidates.size // 2)
            followers.clear()
            self.rules.add_followers(half, &followers)
            followers.sort()
            candidates = half if followers.view().holds(follower) else candidates.skip(half.size)
        return candidates[0]

    cdef SymbolId _best_separator(self, const ByteSet* extension) noexcept nogil:
        """Returns an ignored terminal that has one of its `safe_first_bytes` outside `extension`, or NO_SYMBOL if there
        is none. It prefers the one with the shortest match, and then the one whose own extension has the fewest
        bytes."""
        cdef const Terminal* candidate
        cdef SymbolId terminal, best = NO_SYMBOL
        cdef int64_t rank, best_rank = 0
        for terminal in self.rules.ignored.view():
            candidate = &self.rules.terminals[terminal]
            rank = key_of(self.regexes.nodes[candidate.first_state].shortest, count_bytes(&candidate.extension))
            if has_byte_outside(&self.neighbouring[terminal].safe_first_bytes, extension):
                if best == NO_SYMBOL or rank < best_rank:
                    best, best_rank = terminal, rank
        return best

    # Methods for reading a text and for making masks

    cdef StateId first_state(self, SymbolId terminal, ContextId context) except -1 nogil:
        return self.rules.terminals[terminal].first_state

    cdef int end_terminal(self, SymbolId terminal, StateId matched, Boundary* boundary) except -1 nogil:
        if self.neighbouring[terminal].needs_guard and matched != EMPTY:
            boundary.guard = self.regexes.either(boundary.guard, matched)
        return 0

    cdef int partition(
        self, SuffixSetId suffixes, SymbolId terminal, StateId state, bint with_costs, Vec[SetWithCost]* inside,
        Vec[SuffixSetId]* exits
    ) except -1 nogil:
        cdef int how = (
            0 if self.rules.terminals[terminal].end_rule == MATCH_END else EVERY_END
        ) | WITH_COSTS * with_costs
        cdef TokenPartition partition
        self.tables.partition(suffixes, state, how | NO_EXITS_WANTED * (terminal == self.lone_terminal), &partition)
        inside.push(SetWithCost(partition.inside, self.separator_costs[terminal] if with_costs else 0))
        if partition.odd_exits != NO_SUFFIXES:
            exits.push(partition.odd_exits)
        return exits.push(partition.exits) if partition.exits != NO_SUFFIXES else 0

    # Methods for the token budget

    cdef int find_costs(self) except -1 nogil:
        cdef SymbolId terminal
        Lexing.find_costs(self)
        for terminal in range(self.rules.terminals.size):
            if self.rules.is_used(terminal):
                self.terminal_costs[terminal] = self._cost_with_separator(terminal)
        return 0

    cdef int find_rough_costs(self) except -1 nogil:
        """A quick substitute for `find_costs`, which fills `terminal_costs` and `separator_costs` with upper bounds on
        the bytes that an ending writes. If each byte is a token, these are at least the costs of `find_costs`."""
        cdef SymbolId terminal, separator
        Lexing.find_costs(self)
        for terminal in range(self.rules.terminals.size):
            if self.rules.is_used(terminal):
                separator = self.neighbouring[terminal].separator
                if separator != NO_SYMBOL:
                    self.separator_costs[terminal] = plus(LONGEST_CHAR, self._most_bytes_to_finish(separator))
                self.terminal_costs[terminal] = plus(self._most_bytes(terminal), self.separator_costs[terminal])
        return 0

    cdef int _most_bytes(self, SymbolId terminal) except -1 nogil:
        """Returns an upper bound on the bytes that an ending writes for the whole terminal, without a separator. A
        named token counts as 1. The bound holds even if the ending has to choose a first character that does not extend
        the previous terminal."""
        cdef const Terminal* own = &self.rules.terminals[terminal]
        if own.end_rule == TOKENS:
            return 1
        if own.first_state == own.pattern and self.regexes.nodes[own.pattern].flags & PLAIN:
            if not has_byte_outside(&self.rules.first_bytes[terminal], &self.neighbouring[terminal].safe_first_bytes):
                return times(self.regexes.nodes[own.pattern].shortest, LONGEST_CHAR)
        return plus(LONGEST_CHAR, self._most_bytes_to_finish(terminal))

    cdef int _most_bytes_to_finish(self, SymbolId terminal) except -1 nogil:
        cdef const Terminal* own = &self.rules.terminals[terminal]
        cdef bint is_plain = self.regexes.nodes[own.pattern].flags & PLAIN
        return most_bytes_to_finish(
            self.regexes, own.pattern if is_plain and not is_closing(self.regexes, own.first_state) else own.first_state
        )

    cdef int costliest_rest(self) except -1 nogil:
        cdef SymbolId terminal
        cdef int longest, costliest = 0
        for terminal in range(self.rules.terminals.size):
            if self.rules.is_used(terminal) and self.rules.terminals[terminal].end_rule != TOKENS:
                longest = times(self.regexes.nodes[self.rules.terminals[terminal].first_state].longest, LONGEST_CHAR)
                # `longest`, a bound on the bytes of the terminal's longest match, also bounds the cost of its rest. If
                # even that cannot raise `costliest`, as for most literals, skip the tighter but slower
                # `_most_bytes_to_finish`.
                if plus(longest, self.separator_costs[terminal]) > costliest:
                    longest = min(longest, self._most_bytes_to_finish(terminal))
                    costliest = max(costliest, plus(longest, self.separator_costs[terminal]))
        return costliest

    cdef int _cost_with_separator(self, SymbolId terminal) except -1 nogil:
        cdef Neighbouring* own = &self.neighbouring[terminal]
        cdef ByteSet separator_starts
        if self.rules.terminals[terminal].end_rule == TOKENS:
            return 1
        if own.separator != NO_SYMBOL:
            separator_starts = self.neighbouring[own.separator].safe_first_bytes
            remove_bytes(&separator_starts, &self.rules.terminals[terminal].extension)
            own.separator_state = self._beginning_with(
                self.rules.terminals[own.separator].first_state, &separator_starts
            )
            self.separator_costs[terminal] = self.completions.cost(own.separator_state)
        own.written_state = self.rules.terminals[terminal].first_state
        if has_byte_outside(&self.rules.first_bytes[terminal], &own.safe_first_bytes):
            own.written_state = self._beginning_with(own.written_state, &own.safe_first_bytes)
        return plus(self.completions.cost(own.written_state), self.separator_costs[terminal])

    cdef StateId _beginning_with(self, StateId state, const ByteSet* first_bytes) except -1 nogil:
        """Returns the state unchanged if its completion is empty or begins with one of `first_bytes`. Otherwise
        restricts it to the texts that begin with one of them."""
        cdef Vec[uint8_t] text
        self.completions.write(state, &text)
        if text.size == 0 or has_byte(first_bytes, text[0]):
            return state
        cdef StateId first_char = self.regexes.one_of(self.regexes.classes.starting_with(first_bytes))
        return self.regexes.both(state, self.regexes.cat(first_char, ANY_TEXT))

    cdef int write_rest(self, EndingWriter* writer, SymbolId terminal, StateId state) except -1 nogil:
        writer.last_terminal = terminal
        return self.completions.write(state, &writer.ending.text)

    cdef int write_terminal(self, EndingWriter* writer, SymbolId terminal) except -1 nogil:
        cdef SymbolId before = writer.last_terminal
        cdef Vec[uint8_t] piece
        if self.rules.terminals[terminal].end_rule == TOKENS:
            writer.last_terminal = NO_SYMBOL
            # The ending uses the first of the terminal's named tokens. Without a vocabulary the terminal has no tokens,
            # so only the marker NAMED_TOKEN is written.
            if self.rules.tokens_of(terminal).size:
                writer.ending.named_tokens.push(self.rules.tokens_of(terminal)[0])
            return writer.ending.text.push(NAMED_TOKEN)
        self.completions.write(self.neighbouring[terminal].written_state, &piece)
        if before != NO_SYMBOL:
            if piece.size == 0:
                return 0
            if has_byte(&self.rules.terminals[before].extension, piece[0]):
                self.completions.write(self.neighbouring[before].separator_state, &writer.ending.text)
        writer.last_terminal = terminal
        return writer.ending.text.extend(piece.view())


cdef inline bint are_alike(const Terminal* one, const Terminal* other) noexcept nogil:
    return one.ignored == other.ignored and memcmp(&one.extension, &other.extension, sizeof(ByteSet)) == 0


cdef bint narrow(ByteSet* members, const ByteSet* unwanted) noexcept nogil:
    """Removes the `unwanted` bytes from `members` and returns True, if `members` has some other byte. Otherwise leaves
    `members` unchanged and returns False."""
    if not has_byte_outside(members, unwanted):
        return False
    remove_bytes(members, unwanted)
    return True
