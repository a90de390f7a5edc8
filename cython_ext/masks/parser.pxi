# The base class that says what a binding needs of a parser. earley/parser.pxi and lalr/parser.pxi each implement it.
# A docstring here says what those subclasses do. Most of the bodies are only placeholders that they override.
#
# Except in `merge` and `add_states_in_order`, a parser deals with one configuration at a time (see configurations.pxi).
# It does not check a configuration's guard: its callers in this folder do that.

cdef struct Roles:
    # What a caller of `Parser.read_byte` and the parser tell each other about one byte, for the check for duplicates
    # (see seen_values.pxi).

    # The caller sets this to tell the parser that the byte comes directly after a duplicate key or item.
    bint after_duplicate
    # The caller sets this to 0, and the parser adds the role bits of the terminals that begin with the byte.
    int begun


cdef class Parser:
    cdef TokenTables tables
    cdef Regexes regexes
    cdef bint is_empty  # The grammar was found to have no sentence, given the characters that the vocabulary has.
    cdef bint has_roles  # Some terminal has a role, so each sequence must keep its seen values to find duplicates.
    # Whether an ending may have to write keys, items or names of parameters that differ from the earlier ones. It picks
    # those from a list of sample values (the *examples* of new_values.pxi).
    cdef bint has_examples
    # Whether the grammar has a tool call that is written as tags, and may have a second parameter whose name the schema
    # does not declare. That name could repeat the first such name (see parameter_names.pxi).
    cdef bint has_later_names
    # Whether the grammar has other whole grammars embedded in it, such as a JSON schema between two tags.
    cdef bint has_parts
    # Whether the grammar may allow whitespace that means nothing, as JSON does between values. Only then does a
    # canonical matcher limit runs of whitespace (see skipping.pxi).
    cdef bint skips_whitespace
    # The blocks of characters that no terminal of the grammar tells apart, for the shortcut of runs.pxi. It is NULL
    # unless that shortcut is used, which is only for a grammar that cuts words into short terminals.
    cdef CharPartition* alike_chars
    cdef Configuration first_config  # the configuration of the empty text; it is BETWEEN terminals, and has no guard
    cdef Vec[TokenId] named_tokens  # the tokens that some terminal takes by id, whatever their bytes; sorted
    # For diagnostics: None, or two terminals (as `ir` symbols) of which the first may swallow the start of the second,
    # with no ignored text to prevent it, as in `INT INT`. Only the Earley parser sets it.
    cdef object inseparable
    # For diagnostics: None, unless the grammar was rewritten because guards could not keep its terminals apart. Then it
    # has the indexes of the terminals that occur in some sentence, except in member sets or as named tokens.
    cdef object usable_terminals

    def __init__(self, TokenTables tables):
        self.tables, self.regexes = tables, tables.regexes

    cdef size_t state_bytes(self) noexcept nogil:
        return 0

    cdef size_t cached_bytes(self) noexcept nogil:
        return 0

    cdef void drop_caches(self) noexcept nogil:
        pass

    # Reading text

    cdef int read_byte(self, Configuration config, int byte, Roles* roles, Vec[Configuration]* after) except -1 nogil:
        """Appends the configurations that follow `config` after the byte. It leaves out those that cannot lead to a
        sentence, though an LALR parser does so only where it can prove that."""
        return 0

    cdef int can_read(self, Configuration config, int byte) except -1 nogil:
        """Whether `read_byte` would append anything."""
        cdef Roles roles = Roles(False, 0)
        cdef Vec[Configuration] after
        self.read_byte(config, byte, &roles, &after)
        return after.size > 0

    cdef int read_inside(self, Configuration* config, Span[uint8_t] text) except -1 nogil:
        """A shortcut: advances `config` in place over a prefix of the text, and returns the length of that prefix.

        An override stops before any byte at which the terminal could end or would fail, and may stop sooner. This
        default reads nothing, which is always correct.
        """
        return 0

    cdef StateId state_of(self, Configuration config) noexcept nogil:
        """Returns the regex state of the terminal that the configuration is inside, or DEAD between terminals. The
        Earley parser overrides this to look inside an embedded LALR grammar."""
        return config.lexer.state if config.terminal != BETWEEN else DEAD

    cdef int roles_ahead(self, Configuration config) except -1 nogil:
        """Returns the union of the roles of the terminals that can begin here. It is 0 inside a terminal."""
        return 0

    cdef int add_next_bytes(self, Configuration config, ByteSet* found) except -1 nogil:
        """Adds to `found` every byte that can come next, and perhaps some that cannot.

        This body handles only a configuration inside a terminal. The subclasses handle the other configurations.
        """
        if self.regexes.nodes[config.lexer.state].kind == MID_CHAR:
            found.words[CONTINUATION_WORD] = ~<uint64_t>0
        else:
            add_bytes(found, first_bytes_of(self.regexes, config.lexer.state))
        return 0

    cdef int add_states_in_order(self, Span[Configuration] configs, Vec[StateId]* states) except -1 nogil:
        """Appends the regex states of the configurations that are inside a terminal, leaving out ignored terminals and
        embedded LALR grammars. They usually come in the order of the grammar's alternatives, so that a draft can guess
        an object's next key. An LALR parser appends nothing."""
        return 0

    cdef int read_named_token(self, Configuration config, TokenId token, Vec[Configuration]* after) except -1 nogil:
        return 0

    cdef int merge(self, Vec[Configuration]* configs) except -1 nogil:
        """Lets a subclass replace several configurations in the list by one that stands for them all. This default
        changes nothing.

        The list has at least two configurations and is sorted, and an override must leave it sorted.
        """
        return 0

    cdef int may_end(self, Configuration config) except -1 nogil:
        return False

    # Finding the tokens that can come next

    cdef int add_allowed(
        self, Configuration config, SuffixSetId suffixes, bint with_costs, Vec[SetWithCost]* allowed
    ) except -1 nogil:
        """Finds the tokens of the suffix set whose unread bytes can follow the configuration, and appends them to
        `allowed` as token sets. With `with_costs`, the sets carry the cost of finishing the text after each token."""
        return 0

    # Costs and endings, for the token budget

    cdef int prepare_costs(self) except -1:
        """Builds the tables for costs. It is called before any cost is asked for."""
        return 0

    cdef int prepare_cost_bounds(self) except -1:
        """Prepares what `cost_bound` needs. This default calls `prepare_costs`; a subclass may do less, and its bounds
        may then be higher until `prepare_costs` has run. One of the two must be called before `cost_bound`."""
        return self.prepare_costs()

    cdef int cost_bound(self, Configuration config) except -1 nogil:
        """Returns an upper bound on the cost of finishing the text after whichever token comes next. For an LALR parser
        it is only an estimate."""
        return ENDLESS

    cdef int cost(self, Configuration config) except -1 nogil:
        """Returns a number of tokens that is enough for the configuration's ending, or ENDLESS if none is known."""
        return ENDLESS

    cdef int write_ending(self, Configuration config, Ending* ending) except -1 nogil:
        """Appends a text that finishes the output from the configuration, whose cost must not be ENDLESS."""
        return 0
