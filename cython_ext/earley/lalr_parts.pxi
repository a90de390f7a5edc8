# The LALR parts of a composed grammar. A *part* is a whole grammar inside another. To the Earley parser an LALR part is
# one terminal, whose text an LALR parser reads.
#
# Take "```python\n" + python + "```". Inside the second terminal, the Earley parser's configuration holds no regex
# state. It holds instead the number of a configuration of Python's LALR parser. Wherever that parser's text may end,
# the terminal both ends and goes on.
#
# A part sees only its own text. The terminals around the part must not see into it either, so they may have no guards
# or contexts. In a composition they have none, because any other part that would need them is rewritten first (see
# grammar/programs.pxi).

cdef struct LalrPart:
    void* parser  # the part's `LalrParser`; NULL for a terminal that is no LALR part
    int first_config


cdef StateId start_of_part(LalrParser parser) except -1:
    """Returns a regex state that takes the part's place while the rules are analysed. It matches any one character
    whose first byte can begin the part, and also the empty text if the part's text may be empty. It is DEAD if the part
    is known to have no sentence."""
    cdef Regexes regexes = parser.regexes
    cdef ByteSet first_bytes = no_bytes()
    if parser.is_empty:
        return DEAD
    parser.add_next_bytes(parser.first_config, &first_bytes)
    cdef StateId first_char = regexes.one_of(regexes.classes.starting_with(&first_bytes))
    return regexes.either(first_char, EMPTY if parser.may_end(parser.first_config) else DEAD)


@cython.final
cdef class LalrParts(Lexing):
    cdef Lexing others  # the lexing that handles the terminals which are not LALR parts
    # Maps each terminal that is an LALR part to its `LalrParser`. These references keep the parsers alive, since
    # `parts` has only raw pointers to them.
    cdef dict parsers
    cdef Vec[LalrPart] parts  # one record for each terminal; its `parser` is NULL unless the terminal is an LALR part
    cdef Vec[SymbolId] terminals  # the terminals that are LALR parts
    # Gives a number to each configuration of the parts' LALR parsers. Inside a part, the Earley parser's configuration
    # holds that number in place of a regex state.
    cdef Numbering[Configuration] configs
    cdef bint skips_whitespace

    def __init__(self, ProgramReader reader, Lexing others, dict parsers):
        cdef LalrParser parser
        cdef int terminal
        if not reader.is_lexing_plain(others):
            raise GrammarError("an LALR program cannot stand among terminals that depend on their neighbours")
        Lexing.__init__(self, others.rules, others.tables)
        self.others, self.parsers = others, parsers
        self.parts.pad(self.rules.terminals.size, LalrPart(NULL, UNKNOWN))
        for terminal, parser in parsers.items():
            self.parts[terminal] = LalrPart(<void*>parser, self.configs.intern(parser.first_config))
            self.terminals.push(terminal)
            self.skips_whitespace |= parser.skips_whitespace
            self._note_followers(terminal, parser)

    cdef int _note_followers(self, SymbolId terminal, LalrParser parser) except -1:
        cdef Vec[SymbolId] followers
        cdef SymbolId follower
        self.rules.add_followers(span(&terminal, 1), &followers)
        for follower in followers.view():
            # `parser.following` collects the bytes with which a token can go on past the end of the part. A follower
            # that is a named token adds none, since it is always a whole token.
            if self.rules.terminals[follower].end_rule != TOKENS:
                add_bytes(&parser.following, &self.rules.first_bytes[follower])
        parser.is_followed = count_bytes(&parser.following) > 0
        return 0

    cdef size_t state_bytes(self) noexcept nogil:
        cdef size_t total = self.parts.bytes() + self.configs.bytes()
        cdef SymbolId terminal
        for terminal in self.terminals.view():
            total += (<LalrParser>self.parts[terminal].parser).state_bytes()
        return total

    cdef size_t cached_bytes(self) noexcept nogil:
        cdef size_t total = 0
        cdef SymbolId terminal
        for terminal in self.terminals.view():
            total += (<LalrParser>self.parts[terminal].parser).cached_bytes()
        return total

    cdef void drop_caches(self) noexcept nogil:
        cdef SymbolId terminal
        for terminal in self.terminals.view():
            (<LalrParser>self.parts[terminal].parser).drop_caches()

    cdef inline bint has(self, SymbolId terminal) noexcept nogil:
        """Whether the terminal is an LALR part. It is False for BETWEEN, which stands for no terminal at all."""
        return terminal >= 0 and self.parts[terminal].parser != NULL

    # Methods that take `outer`, a configuration of the Earley parser that is inside an LALR part

    cdef inline Configuration inner(self, Configuration outer) noexcept nogil:
        return self.configs[outer.lexer.state]

    cdef int read_byte(self, Configuration outer, int byte, Vec[Configuration]* after) except -1 nogil:
        """Has the part's LALR parser read the byte. For each LALR configuration that results, appends to `after` a copy
        of `outer` that holds its number. Returns whether the part's text may end after this byte."""
        cdef void* parser = self.parts[outer.terminal].parser
        cdef Roles roles = Roles(False, 0)
        cdef bint may_end = False
        cdef int i, first = after.size
        (<LalrParser>parser).read_byte(self.inner(outer), byte, &roles, after)
        for i in range(first, after.size):
            may_end = may_end or (<LalrParser>parser).may_end(after.data[i])
            outer.lexer.state = self.configs.intern(after.data[i])
            after.data[i] = outer
        return may_end

    cdef int add_next_bytes(self, Configuration outer, ByteSet* found) except -1 nogil:
        return (<LalrParser>self.parts[outer.terminal].parser).add_next_bytes(self.inner(outer), found)

    cdef int added_cost_bound(self, Configuration outer) except -1 nogil:
        """Returns what to add to the outer grammar's cost bound for a configuration inside a part. That is the amount
        by which the LALR parser's bound for this configuration exceeds its bound at the part's start, which the outer
        bound already includes (through `costliest_rest`). It is at least 0, and is ENDLESS if the LALR parser has no
        bound here."""
        cdef LalrPart part = self.parts[outer.terminal]
        cdef int cost_bound = (<LalrParser>part.parser).cost_bound(self.inner(outer))
        if cost_bound == ENDLESS:
            return ENDLESS
        return max(cost_bound - (<LalrParser>part.parser).cost_bound(self.configs[part.first_config]), 0)

    # Methods that override those of `Lexing`

    cdef StateId first_state(self, SymbolId terminal, ContextId context) except -1 nogil:
        if not self.has(terminal):
            return self.others.first_state(terminal, context)
        return self.parts[terminal].first_config

    cdef int partition(
        self, SuffixSetId suffixes, SymbolId terminal, StateId state, bint with_costs, Vec[SetWithCost]* inside,
        Vec[SuffixSetId]* exits
    ) except -1 nogil:
        if not self.has(terminal):
            return self.others.partition(suffixes, terminal, state, with_costs, inside, exits)
        return (<LalrParser>self.parts[terminal].parser).partition(
            self.configs[state], suffixes, with_costs, inside, exits
        )

    # Methods for the token budget

    cdef int prepare_costs(self) except -1:
        cdef LalrParser parser
        for parser in self.parsers.values():
            parser.prepare_costs()
        return 0

    cdef int find_costs(self) except -1 nogil:
        cdef SymbolId terminal
        Lexing.find_costs(self)
        self.others.find_costs()
        for terminal in range(self.rules.terminals.size):
            if self.has(terminal) and self.rules.is_used(terminal):
                self.terminal_costs[terminal] = self.cost_of_rest(terminal, self.parts[terminal].first_config)
            else:
                self.terminal_costs[terminal] = self.others.terminal_costs[terminal]
        return 0

    cdef int cost_of_rest(self, SymbolId terminal, StateId state) except -1 nogil:
        if not self.has(terminal):
            return self.others.cost_of_rest(terminal, state)
        return (<LalrParser>self.parts[terminal].parser).cost(self.configs[state])

    cdef int costliest_rest(self) except -1 nogil:
        cdef int costliest = self.others.costliest_rest()
        cdef SymbolId terminal
        cdef LalrPart part
        for terminal in self.terminals.view():
            part = self.parts[terminal]
            if self.rules.is_used(terminal):
                costliest = max(costliest, (<LalrParser>part.parser).cost_bound(self.configs[part.first_config]))
        return costliest

    cdef int write_rest(self, EndingWriter* writer, SymbolId terminal, StateId state) except -1 nogil:
        if not self.has(terminal):
            return self.others.write_rest(writer, terminal, state)
        writer.last_terminal = NO_SYMBOL
        return (<LalrParser>self.parts[terminal].parser).write_ending(self.configs[state], writer.ending)

    cdef int write_terminal(self, EndingWriter* writer, SymbolId terminal) except -1 nogil:
        if not self.has(terminal):
            return self.others.write_terminal(writer, terminal)
        return self.write_rest(writer, terminal, self.parts[terminal].first_config)
