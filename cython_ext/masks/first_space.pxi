# The first token of a text, for tokenizers whose decoder drops a leading space.
#
# SentencePiece decoders drop one space from the start of the text: there the token " Hi" is decoded as "Hi". The text
# that is matched must be the text that the user gets, so such a sequence starts in a special matcher state. That state
# has one configuration, of the kind BEFORE_FIRST_SPACE. It lists the tokens that may not come first because the decoder
# would change them there in some other way, such as by dropping several spaces.

@cython.final
cdef class FirstSpace:
    cdef MatcherStates matcher_states
    cdef Parser parser
    cdef TokenTables tables
    cdef Interner[TokenId] never_first_lists

    def __init__(self, MatcherStates matcher_states):
        self.matcher_states, self.parser = matcher_states, matcher_states.parser
        self.tables = self.parser.tables

    cdef size_t bytes(self) noexcept nogil:
        return self.never_first_lists.bytes()

    cdef MatcherStateId start(self, Vec[TokenId]* never_first) except -1 nogil:
        """Returns the matcher state before the first token. The tokens in `never_first` may not begin the text."""
        cdef Configuration config = self.parser.first_config
        never_first.sort_unique()
        config.terminal = BEFORE_FIRST_SPACE
        config.lexer.never_first = self.never_first_lists.intern(never_first.view())
        return self.matcher_states.intern(span(&config, 1))

    cdef inline bint is_ahead(self, MatcherStateId matcher_state) noexcept nogil:
        """Whether no token has come yet and the decoder will drop a leading space, that is, whether the method `start`
        made this matcher state. The methods below must be given such a state."""
        cdef Span[Configuration] configs = self.matcher_states.configs[matcher_state]
        return configs.size == 1 and configs[0].terminal == BEFORE_FIRST_SPACE

    cdef inline Span[TokenId] never_first(self, MatcherStateId matcher_state) noexcept nogil:
        return self.never_first_lists[self.matcher_states.configs[matcher_state][0].lexer.never_first]

    cdef int add_terms(self, MatcherStateId matcher_state, bint with_costs, Vec[MaskTerm]* mask_terms) except -1 nogil:
        """Appends to `mask_terms` the terms whose union is the tokens that may begin the text."""
        cdef Vec[SetWithCost] spaced, unspaced, left_out
        cdef StateId space = self.tables.regexes.one_char(c" ")
        cdef TokenSetId banned = self.tables.sets.of_ids(self.never_first(matcher_state))
        cdef TokenPartition partition
        # First the tokens that begin with a space, which the decoder drops. A token that is only a space
        # (`partition.inside`) leaves the whole text still to be written. A longer one (`partition.exits`) is read from
        # its second byte.
        self.tables.partition(EVERY_TOKEN, space, 0, &partition)
        spaced.push(SetWithCost(partition.inside, self.parser.cost(self.parser.first_config) if with_costs else 0))
        self.parser.add_allowed(self.parser.first_config, partition.exits, with_costs, &spaced)
        add_term(mask_terms, spaced.view(), banned)
        # The tokens that do not begin with a space are read whole. The parser is asked about every token, so `left_out`
        # collects what to remove from its answer: the tokens that may not come first, and all that begin with a space.
        left_out.push(SetWithCost(banned, 0))
        left_out.push(SetWithCost(self.tables.caught_by(space), 0))
        banned = self.tables.sets.unite(&left_out)
        self.parser.add_allowed(self.parser.first_config, EVERY_TOKEN, with_costs, &unspaced)
        return add_term(mask_terms, unspaced.view(), banned)

    cdef int tokenize(self, MatcherStateId matcher_state, Ending* ending, Vec[TokenId]* tokens) except -1 nogil:
        """Puts in `tokens` the tokens of an ending that is the whole text. Returns their number, or ENDLESS on failure.

        The decoder drops a first space, so it tries the text both as it is and with a space before it. It takes the try
        with fewer tokens, or the first on a tie. A try fails if the decoder would drop a space that belongs to the
        text, or if its first token is in `never_first`.
        """
        cdef Span[TokenId] named_tokens = ending.named_tokens.view()
        cdef Vec[uint8_t] spaced
        cdef Vec[TokenId] spaced_tokens
        cdef int cost = tokenize(self.tables.trie, self.tables.regexes.work, ending.text.view(), named_tokens, tokens)
        if tokens.size and (ending.text[0] == c" " or self.never_first(matcher_state).holds(tokens.data[0])):
            cost = ENDLESS
        spaced.push(c" ")
        spaced.extend(ending.text.view())
        cdef int spaced_cost = tokenize(
            self.tables.trie, self.tables.regexes.work, spaced.view(), named_tokens, &spaced_tokens
        )
        if spaced_cost >= cost or self.never_first(matcher_state).holds(spaced_tokens[0]):
            return cost
        tokens.clear()
        tokens.extend(spaced_tokens.view())
        return spaced_cost
