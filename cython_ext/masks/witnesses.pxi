# Finds and stores witnesses. A *witness* is one ending of a matcher state (a text that finishes the output), as a list
# of tokens. After `{"a": [1`, a witness could be the single token `]}`.
#
# A cost adds up the tokens of an ending's terminals one by one, so it is only an upper bound, and the cost after a
# token need not be one lower than the cost before it. So under a budget, costs alone could leave a mask empty. A
# witness prevents that: if it fits in the budget, its next token is allowed whatever that token's cost, and the rest of
# it is a witness after that token.
#
# *The parser's own ending* is that of the matcher state's cheapest configuration. It may complete a duplicate, as `"]`
# does after `["a", "a` in a unique array. An ending must then begin with a *new value*: some bytes that make the
# current key or item differ from the earlier ones (see new_values.pxi).

cdef extern from *:
    ctypedef int WitnessId "ID(Witness)"

cdef enum:
    # The id of the empty list of tokens. It ends every other list, and also stands for "no witness is known".
    NO_WITNESS = 0


cdef struct WitnessLink:
    # One link of a linked list of tokens. Links are interned, so lists that end with the same tokens share those links.

    TokenId token
    WitnessId rest


cdef struct Witness:
    # The number of tokens in the witness. It is ENDLESS if no ending is known, or if the vocabulary cannot write it.
    int length
    WitnessId tokens


@cython.final
cdef class Witnesses:
    cdef NewValues new_values
    cdef FirstSpace first_space
    cdef TokenTables tables
    # The links of all the witnesses, and of the lists of forced tokens (see forcing.pxi), indexed by WitnessId.
    cdef Numbering[WitnessLink] links
    # The cached witnesses, keyed by matcher state. A witness that depends on the seen values is not cached.
    cdef Map[Witness] known
    # The cached results of `needs_examples`, keyed by matcher state: whether the ending must write a further key or
    # item that differs from the earlier ones.
    cdef Map[bint] has_examples
    # `last_text` is the last ending without named tokens that `_tokenize` was given, and `last_suffixes` has the best
    # tokenization of each of its suffixes. The next ending usually has a long suffix in common with it, which then need
    # not be tokenized again.
    cdef Vec[uint8_t] last_text
    cdef Vec[Tokenization] last_suffixes

    def __init__(self, FirstSpace first_space, NewValues new_values):
        self.new_values, self.first_space, self.tables = new_values, first_space, first_space.tables
        # The first link gets the id NO_WITNESS. Its token is UNKNOWN, so it equals no real token.
        self.links.intern(WitnessLink(UNKNOWN, NO_WITNESS))

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.links.bytes() + self.known.bytes() + self.has_examples.bytes() + self.last_text.bytes()
            + self.last_suffixes.bytes()
        )

    cdef int find(self, MatcherStateId matcher_state, SeenValues* seen_values, Witness* found) except -1 nogil:
        """Sets `found` to a witness of the matcher state, one that avoids duplicates of the seen values. Its length is
        ENDLESS if none is found."""
        cdef Vec[TokenId] tokens
        cdef bint is_shared = seen_values == NULL or not may_be_duplicate(seen_values)
        found[0] = self.known.get(matcher_state)
        if is_shared and found.length != UNKNOWN:
            return 0
        if is_shared:
            found.length = self._tokenize_ending(matcher_state, seen_values, NO_NEW_VALUE, &tokens, &is_shared)
        else:
            found.length = self.tokenize_possible_duplicate(matcher_state, seen_values, 0, &tokens)
        found.tokens = NO_WITNESS
        while tokens.size:
            found.tokens = self.links.intern(WitnessLink(tokens.pop(), found.tokens))
        return self.known.put(matcher_state, found[0]) if is_shared else 0

    cdef int tokenize_possible_duplicate(
        self, MatcherStateId matcher_state, SeenValues* seen_values, int short_enough, Vec[TokenId]* tokens
    ) except -1 nogil:
        """Finds an ending for a text whose unfinished key or item may be a duplicate, and puts its tokens in `tokens`.
        Returns their number, or ENDLESS if it finds none.

        It tries one ending for each `Opening`: the parser's own, and then two that begin with a new value. It keeps the
        one with the fewest tokens, or the earlier in a tie. It stops early at an ending of at most `short_enough`
        tokens. Where the text can surely go on without a new value, as when the output can end here, it stops at the
        first ending that it finds.
        """
        cdef Vec[TokenId] other
        cdef bint is_shared
        cdef int opening, length, best = ENDLESS
        for opening in range(SHORT_NEW_VALUE + 1):
            other.clear()
            length = self._tokenize_ending(matcher_state, seen_values, <Opening>opening, &other, &is_shared)
            if length < best:
                best = length
                tokens.clear()
                tokens.extend(other.view())
            if (
                best <= short_enough
                or best < ENDLESS and not self.new_values.needs_new_value(matcher_state, seen_values)
            ):
                break
        return best

    cdef int _tokenize_ending(
        self, MatcherStateId matcher_state, SeenValues* seen_values, Opening opening, Vec[TokenId]* tokens,
        bint* is_shared
    ) except -1 nogil:
        """Writes one ending of the matcher state, and puts its tokens in `tokens` unless that is NULL. Returns their
        number, or ENDLESS if there is no such ending or the vocabulary cannot write it. `opening` says which kind of
        new value the ending begins with, if any.

        If there is such an ending, `is_shared` is set to whether it has no *example*: a further key or item, picked to
        differ from the seen values (see new_values.pxi). An ending with one cannot be cached for other sequences.
        """
        cdef bint is_first = self.first_space.is_ahead(matcher_state)
        cdef Ending ending
        cdef MatcherStateId start = self.new_values.matcher_states.start if is_first else matcher_state
        if not self.new_values.write_ending(start, seen_values, opening, &ending):
            return ENDLESS
        is_shared[0] = ending.examples.size == 0
        if is_first:
            return self.first_space.tokenize(matcher_state, &ending, tokens)
        return self._tokenize(ending.text.view(), ending.named_tokens.view(), tokens)

    cdef int needs_examples(self, MatcherStateId matcher_state) except -1 nogil:
        """Whether the parser's ending for the matcher state must write a further key or item that differs from the
        earlier ones (an *example*; see new_values.pxi)."""
        cdef Ending ending
        if not self.has_examples.has(matcher_state):
            self.new_values.matcher_states.write_ending(matcher_state, &ending)
            self.has_examples.put(matcher_state, ending.examples.size > 0)
        return self.has_examples.get(matcher_state)

    cdef int length_without_new_value(self, MatcherStateId matcher_state, SeenValues* seen_values) except -1 nogil:
        """Returns the number of tokens in the parser's own ending for the matcher state, with no new value before it.
        Returns ENDLESS if that ending would complete a duplicate, if the vocabulary cannot write it, or if none is
        known.

        The witness that `find` gives is never longer.
        """
        cdef bint is_shared
        return self._tokenize_ending(matcher_state, seen_values, NO_NEW_VALUE, NULL, &is_shared)

    cdef int _tokenize(self, Span[uint8_t] text, Span[TokenId] named_tokens, Vec[TokenId]* tokens) except -1 nogil:
        cdef Span[uint8_t] last = self.last_text.view()
        cdef int shared = 0, most = min(text.size, last.size)
        if named_tokens.size:
            return tokenize(self.tables.trie, self.tables.regexes.work, text, named_tokens, tokens)
        while shared < most and text[text.size - 1 - shared] == last[last.size - 1 - shared]:
            shared += 1
        self.last_suffixes.size = min(self.last_suffixes.size, shared + 1)
        self.last_text.clear()
        self.last_text.extend(text)
        tokenize_suffixes(self.tables.trie, self.tables.regexes.work, text, named_tokens, &self.last_suffixes)
        return list_tokens(self.tables.trie, text, self.last_suffixes.view(), tokens)
