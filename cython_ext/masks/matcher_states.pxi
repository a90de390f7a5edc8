# The table of one grammar's matcher states (see configurations.pxi), and how bytes and tokens lead from one state to
# the next. Matcher states live as long as their binding.

@cython.final
cdef class MatcherStates:
    cdef Parser parser
    cdef Regexes regexes
    cdef Interner[Configuration] configs  # the configurations of each matcher state
    # Indexed by matcher state: whether the text may end there. UNKNOWN if a call failed before that was worked out.
    cdef Vec[signed char] is_sentence
    # The cached results of the methods `cost_bound` and `cost`, indexed by matcher state. An entry is missing or
    # UNKNOWN until it is asked for.
    cdef Vec[int] cost_bounds, costs
    cdef MatcherStateId start  # the matcher state of the empty text; NOWHERE if the grammar has no sentence

    def __init__(self, Parser parser):
        self.parser, self.regexes = parser, parser.regexes
        # Intern the empty list of configurations first, so that it gets the id 0, which is NOWHERE.
        self.intern(span(&parser.first_config, 0))
        if not parser.is_empty:
            self.start = self.intern(span(&parser.first_config, 1))

    cdef size_t bytes(self) noexcept nogil:
        return self.configs.bytes() + self.is_sentence.bytes() + self.cost_bounds.bytes() + self.costs.bytes()

    cdef MatcherStateId intern(self, Span[Configuration] configs) except -1 nogil:
        cdef MatcherStateId matcher_state = self.configs.intern(configs)
        cdef Configuration config
        cdef bint may_end = False
        if matcher_state < self.is_sentence.size and self.is_sentence[matcher_state] != UNKNOWN:
            return matcher_state
        if matcher_state % 256 == 255:
            self.regexes.work.count_states()
        for config in configs:
            if self.parser.may_end(self.parser.first_config if config.terminal == BEFORE_FIRST_SPACE else config):
                may_end = True
        self.is_sentence.pad(matcher_state + 1, UNKNOWN)
        self.is_sentence[matcher_state] = may_end
        return matcher_state

    cdef MatcherStateId after_text(
        self, MatcherStateId matcher_state, SeenValues* seen_values, Span[uint8_t] text
    ) except -1 nogil:
        """Returns the matcher state after the text, or NOWHERE if the text is refused. It advances the seen values over
        the text, and does not restore them on a refusal.

        If `seen_values` is NULL, duplicates are not looked for. It is always NULL for a grammar without
        `Parser.has_roles`.
        """
        cdef Vec[Configuration] one, other
        cdef Vec[Configuration]* after = &one
        cdef Span[Configuration] configs = self.configs[matcher_state]
        cdef Configuration inside
        cdef Roles roles
        cdef uint8_t byte
        cdef int count
        # A shortcut for a single configuration without a guard: read in one call the bytes that stay inside its
        # terminal. For most tokens that is all of them.
        if configs.size == 1 and configs[0].guard == DEAD:
            inside = configs[0]
            count = self.parser.read_inside(&inside, text)
            self.regexes.work.spend(count)
            if seen_values and not note_bytes_inside(seen_values, text.between(0, count)):
                return NOWHERE
            if count == text.size and inside.lexer.state == configs[0].lexer.state:
                return matcher_state
            configs, text = span(&inside, 1), text.skip(count)
        for byte in text:
            if seen_values and duplicates_a_name(seen_values, byte):
                return NOWHERE
            roles = Roles(seen_values != NULL and ends_a_duplicate(seen_values, byte), 0)
            after.clear()
            self._read_byte(configs, byte, &roles, after)
            if seen_values:
                note_byte(seen_values, byte, roles.begun)
            configs, after = after.view(), &other if after == &one else &one
        return self.intern(configs)

    cdef MatcherStateId after_byte(self, MatcherStateId matcher_state, uint8_t byte, Roles* roles) except -1 nogil:
        cdef Vec[Configuration] after
        self._read_byte(self.configs[matcher_state], byte, roles, &after)
        return self.intern(after.view())

    cdef inline int _read_byte(
        self, Span[Configuration] configs, uint8_t byte, Roles* roles, Vec[Configuration]* after
    ) except -1 nogil:
        cdef Configuration config
        for config in configs:
            if config.guard != DEAD:
                config.guard = step_byte(self.regexes, config.guard, byte)
                if self.regexes.nullable(config.guard):
                    continue
            self.parser.read_byte(config, byte, roles, after)
        self.regexes.work.spend(configs.size + after.size)
        return self._tidy(after)

    cdef MatcherStateId read_forced(self, MatcherStateId matcher_state, int most, Vec[uint8_t]* text) except -1 nogil:
        """Appends the bytes that every continuation begins with, at most `most` of them, and returns the matcher state
        after them. It does not look for duplicates."""
        cdef Vec[Configuration] one, other
        cdef Vec[Configuration]* after = &one
        cdef Span[Configuration] configs = self.configs[matcher_state]
        cdef Roles roles
        cdef int byte, size = text.size
        while text.size - size < most:
            byte, roles = self._only_byte(configs), Roles(False, 0)
            if byte == NAMED_TOKEN:
                break
            after.clear()
            self._read_byte(configs, byte, &roles, after)
            if after.size == 0:
                break
            text.push(byte)
            configs, after = after.view(), &other if after == &one else &one
        return matcher_state if text.size == size else self.intern(configs)

    cdef int _only_byte(self, Span[Configuration] configs) except -1 nogil:
        """Returns the only byte that can come next. Returns NAMED_TOKEN, meaning that no byte is forced, if several
        bytes or none can come next, if a named token can, or if the text can end."""
        cdef ByteSet next_bytes = no_bytes()
        cdef Configuration config
        cdef uint64_t bits
        cdef int word, byte, only = NAMED_TOKEN
        for config in configs:
            if self.parser.may_end(config):
                return NAMED_TOKEN
            self.parser.add_next_bytes(config, &next_bytes)
        if has_byte(&next_bytes, NAMED_TOKEN):
            return NAMED_TOKEN
        for word in range(4):
            # Visit the four 64-bit words of `next_bytes` in the order 1, 0, 3, 2. Word 1 has the ASCII letters, so
            # inside a string it quickly gives a second possible byte, which ends the search.
            word ^= 1
            bits = next_bytes.words[word]
            while bits:
                byte, bits = 64 * word + lowest_bit(bits), bits & bits - 1
                if self.can_read(configs, byte):
                    if only != NAMED_TOKEN:
                        return NAMED_TOKEN
                    only = byte
        return only

    cdef int can_read(self, Span[Configuration] configs, uint8_t byte) except -1 nogil:
        cdef Configuration config
        self.regexes.work.spend(configs.size)
        for config in configs:
            if config.guard == DEAD or not self.regexes.nullable(step_byte(self.regexes, config.guard, byte)):
                if self.parser.can_read(config, byte):
                    return True
        return False

    cdef int add_next_bytes(self, MatcherStateId matcher_state, ByteSet* found) except -1 nogil:
        cdef Configuration config
        for config in self.configs[matcher_state]:
            self.parser.add_next_bytes(config, found)
        return 0

    cdef MatcherStateId between_terminals(self, MatcherStateId matcher_state) except -1 nogil:
        """Returns a matcher state that has only those of the given state's configurations that are between terminals.
        If there are none, it returns the given state."""
        cdef Span[Configuration] ended = self.configs[matcher_state].starting_with(BETWEEN)
        return self.intern(ended) if ended.size else matcher_state

    cdef MatcherStateId with_named_token(
        self, MatcherStateId as_text, MatcherStateId before, TokenId token
    ) except -1 nogil:
        """Returns the matcher state after a named token, which a grammar may take as bytes, by its id, or both. It has
        the configurations of `as_text`, and those that taking the token by its id leads to.

        `before` is the matcher state before the token, and `as_text` is the result of reading its bytes, or NOWHERE.
        """
        cdef Vec[Configuration] after
        cdef Configuration config
        after.extend(self.configs[as_text])
        for config in self.configs[before]:
            self.parser.read_named_token(config, token, &after)
        self.regexes.work.spend(after.size)
        self._tidy(&after)
        return self.intern(after.view())

    cdef inline int _tidy(self, Vec[Configuration]* configs) except -1 nogil:
        configs.sort_unique()
        return self.parser.merge(configs) if configs.size > 1 else 0

    cdef inline int cost_bound(self, MatcherStateId matcher_state) except -1 nogil:
        """Returns an upper bound on the cost of any token that can come next. For an LALR parser it is an estimate."""
        cdef Configuration config
        cdef int highest = 0
        if matcher_state >= self.cost_bounds.size or self.cost_bounds[matcher_state] == UNKNOWN:
            for config in self.configs[matcher_state]:
                highest = max(highest, self.parser.cost_bound(config))
            self.cost_bounds.pad(matcher_state + 1, UNKNOWN)
            self.cost_bounds[matcher_state] = highest
        return self.cost_bounds[matcher_state]

    cdef inline int _cost_of(self, Configuration config) except -1 nogil:
        """Returns the configuration's cost, or ENDLESS if it has a guard (see `find_cheapest`)."""
        return self.parser.cost(config) if config.guard == DEAD else ENDLESS

    cdef int find_cheapest(self, MatcherStateId matcher_state, Ranked* cheapest) except -1 nogil:
        """Among the matcher state's configurations that have no guard, finds one of the lowest cost. Sets
        `cheapest.rank` to that cost, or to ENDLESS if none has a known ending, and `cheapest.index` to its index in the
        state.

        A configuration with a guard is left out because the guard could reject its ending. A guard means that a
        terminal which has ended could also go on, so the configuration in which it does go on is counted instead.
        """
        cdef Span[Configuration] configs = self.configs[matcher_state]
        cdef Configuration best
        cdef int i, cost
        cheapest[0] = Ranked(ENDLESS, 0)
        for i in range(configs.size):
            cost, best = self._cost_of(configs[i]), configs[cheapest.index]
            # The choice must not depend on what the shard has seen before. In a tie the earlier terminal wins. Within
            # one terminal the endings decide, because the order there is by states' ids, which do depend on that.
            if cost < cheapest.rank or (
                cost == cheapest.rank < ENDLESS
                and configs[i].terminal == best.terminal
                and self._ending_precedes(configs[i], best)
            ):
                cheapest[0] = Ranked(cost, i)
        return 0

    cdef int _ending_precedes(self, Configuration one, Configuration other) except -1 nogil:
        """Whether the ending of `one` is shorter than that of `other`, or as long and earlier in the order of bytes."""
        cdef Ending ours, theirs
        self.parser.write_ending(one, &ours)
        self.parser.write_ending(other, &theirs)
        if ours.text.size != theirs.text.size or ours.text.size == 0:
            return ours.text.size < theirs.text.size
        return memcmp(ours.text.data, theirs.text.data, ours.text.size) < 0

    cdef int cost(self, MatcherStateId matcher_state) except -1 nogil:
        """Returns a number of tokens that is enough to finish the text, or ENDLESS if no ending is known."""
        cdef Configuration config
        cdef int lowest = ENDLESS
        self.costs.pad(matcher_state + 1, UNKNOWN)
        if self.costs[matcher_state] == UNKNOWN:
            for config in self.configs[matcher_state]:
                lowest = min(lowest, self._cost_of(config))
            self.costs[matcher_state] = lowest
        return self.costs[matcher_state]

    cdef int write_ending(self, MatcherStateId matcher_state, Ending* ending) except -1 nogil:
        """Appends to `ending` the ending of the configuration that `find_cheapest` picks. Returns False, and appends
        nothing, if no ending is known. It does not look at any seen values."""
        cdef Ranked cheapest
        self.find_cheapest(matcher_state, &cheapest)
        if cheapest.rank < ENDLESS:
            self.parser.write_ending(self.configs[matcher_state][cheapest.index], ending)
        return cheapest.rank < ENDLESS
