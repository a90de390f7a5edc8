# What a binding needs of a parser. earley/parser.pxi and lalr/parser.pxi each provide it.
#
# A parser deals with one reading at a time, and leaves the reading's guard to the binding.

cdef struct Roles:
    # What the ledger and the parser tell each other about one byte.
    bint after_duplicate
    int begun  # the roles of the terminals that begin with it


cdef class Parser:
    cdef TokenTables tables
    cdef Regexes regexes
    cdef bint is_empty  # The grammar has no sentence that the vocabulary can spell.
    cdef bint has_roles  # Some terminal has one, so each sequence needs a ledger.
    cdef bint has_examples  # Some key or item must be there, and differ from the others.
    cdef bint has_later_names  # Some terminal has the role of one (see parameter_names.pxi).
    cdef bint has_parts  # It was composed of several programs.
    cdef bint skips_whitespace  # It may have some that means nothing (see skipping.pxi).
    cdef CharPartition* alike_chars  # NULL, unless the grammar cuts words into short terminals (see runs.pxi)
    cdef Configuration first_config  # BETWEEN, and without a guard
    cdef Vec[TokenId] named_tokens  # sorted: those that some terminal takes by id, whatever their bytes
    cdef object inseparable  # None, or two terminals of the program that may be impossible to keep apart
    cdef object usable_terminals  # None, or where such terminals are, the numbers of all that some sentence has

    def __init__(self, TokenTables tables):
        self.tables, self.regexes = tables, tables.regexes

    cdef size_t state_bytes(self) noexcept nogil:
        return 0

    cdef size_t cached_bytes(self) noexcept nogil:
        return 0

    cdef void drop_caches(self) noexcept nogil:
        pass

    # Reading

    cdef int read_byte(self, Configuration config, int byte, Roles* roles, Vec[Configuration]* after) except -1 nogil:
        """Appends what becomes of a reading. Each one that is appended can still lead to a sentence."""
        return 0

    cdef int can_read(self, Configuration config, int byte) except -1 nogil:
        """Whether `read_byte` would append anything."""
        cdef Roles roles = Roles(False, 0)
        cdef Vec[Configuration] after
        self.read_byte(config, byte, &roles, &after)
        return after.size > 0

    cdef int read_inside(self, Configuration* config, Span[uint8_t] text) except -1 nogil:
        """May move a reading on by some of the text's bytes, if its terminal neither ends nor dies at any of them.
        Returns how many."""
        return 0

    cdef StateId state_of(self, Configuration config) noexcept nogil:
        """That of the terminal which the reading is inside; DEAD between terminals."""
        return config.lexer.state if config.terminal != BETWEEN else DEAD

    cdef int roles_ahead(self, Configuration config) except -1 nogil:
        """Those of the terminals that can begin with the next byte."""
        return 0

    cdef int add_next_bytes(self, Configuration config, ByteSet* found) except -1 nogil:
        """No fewer than can follow. This serves a reading inside a terminal; a subclass adds those between."""
        if self.regexes.nodes[config.lexer.state].kind == MID_CHAR:
            found.words[CONTINUATION_WORD] = ~<uint64_t>0
        else:
            add_bytes(found, first_bytes_of(self.regexes, config.lexer.state))
        return 0

    cdef int add_states_in_order(self, Span[Configuration] configs, Vec[StateId]* states) except -1 nogil:
        """Those of the configurations inside terminals, in the order in which the grammar offers them, if it has
        one."""
        return 0

    cdef int read_named_token(self, Configuration config, TokenId token, Vec[Configuration]* after) except -1 nogil:
        return 0

    cdef int merge(self, Vec[Configuration]* configs) except -1 nogil:
        """May replace several configurations by one. There are at least two, they are sorted, and they stay so."""
        return 0

    cdef int may_end(self, Configuration config) except -1 nogil:
        return False

    # Masks

    cdef int add_allowed(
        self, Configuration config, SuffixSetId suffixes, bint with_costs, Vec[SetWithCost]* allowed
    ) except -1 nogil:
        """Appends the tokens of a suffix set that can follow the reading."""
        return 0

    # The token budget

    cdef int prepare_costs(self) except -1:
        """It is called before anything that is priced."""
        return 0

    cdef int prepare_cost_bounds(self) except -1:
        """Either this or `prepare_costs` is called before `cost_bound`. After this alone, cost bounds may be higher."""
        return self.prepare_costs()

    cdef int cost_bound(self, Configuration config) except -1 nogil:
        """No token that can follow the reading has a higher cost."""
        return ENDLESS

    cdef int cost(self, Configuration config) except -1 nogil:
        """So many tokens are enough to spell the reading's ending. ENDLESS if it knows of none."""
        return ENDLESS

    cdef int write_ending(self, Configuration config, Ending* ending) except -1 nogil:
        """Only for a reading whose cost is not ENDLESS."""
        return 0
