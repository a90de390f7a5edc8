# Finds the bytes and the tokens about which the grammar leaves no choice.
#
# *Forced bytes* are the text that every continuation begins with. *Forced tokens* are the tokens that the tokenizer
# itself gives for those bytes, except the last few if a longer allowed token could take their place. For example, if
# `name":` is forced and a string comes next, then `name` is a forced token. But `":` is not, since the model may prefer
# the token `":"`.
#
# A list of forced tokens is stored as a linked list, as a witness is (see witnesses.pxi), and so its type is WitnessId.
# A matcher follows the list token by token, without asking the tokenizer again.

cdef enum:
    # `read_forced` stops after this many forced bytes, and `Matcher.forced_tokens` after this many tokens. A grammar
    # can force any number of them.
    MOST_FORCED = 256
    # To save work, `_drop_tail` looks for a longer token only in place of this many of the last forced tokens.
    TAIL_TOKENS = 4
    # A named token is found to be forced only if the grammar has at most this many named tokens, since
    # `_add_only_named` has to try each of them.
    FEW_NAMED = 16
    NO_TOKEN = -1


@cython.final
cdef class Forcing:
    cdef MatcherStates matcher_states
    cdef NewValues new_values
    cdef Witnesses witnesses
    cdef FirstSpace first_space
    cdef Trie trie
    cdef object encode  # the tokenizer's function from a text to token ids, or None
    # Indexed by matcher state: True if no token is forced there, whatever the last token was. False only means that
    # this is not known. It is not consulted while the current key or item may be a duplicate.
    cdef Vec[uint8_t] forces_nothing
    # The cached lists of forced tokens, keyed by matcher state and last token. It is not used while the current key or
    # item may be a duplicate, since the seen values then affect what is forced.
    cdef Map[WitnessId] known

    def __init__(self, Witnesses witnesses, encode):
        self.witnesses, self.new_values, self.first_space = witnesses, witnesses.new_values, witnesses.first_space
        self.matcher_states, self.trie, self.encode = self.new_values.matcher_states, witnesses.tables.trie, encode

    cdef size_t bytes(self) noexcept nogil:
        return self.forces_nothing.bytes() + self.known.bytes()

    # Finding the forced bytes

    cdef MatcherStateId step(self, MatcherStateId matcher_state, SeenValues* seen_values, uint8_t byte) except -1 nogil:
        """Returns the matcher state after the byte, and advances the seen values over it. Returns NOWHERE if the
        grammar refuses the byte, or if a forbidden duplicate can no longer be avoided.

        If `seen_values` is NULL, duplicates are not looked for.
        """
        cdef Roles roles = Roles(False, 0)
        cdef NewValueSearch search
        cdef Vec[uint8_t] new_value
        if seen_values == NULL:
            return self.matcher_states.after_byte(matcher_state, byte, &roles)
        matcher_state = self.new_values.after_byte(matcher_state, seen_values, byte)
        if matcher_state == NOWHERE or not self.new_values.needs_new_value(matcher_state, seen_values):
            return matcher_state
        lift_bounds(&search)
        return (
            matcher_state if self.new_values.find_new_value(matcher_state, seen_values, &search, &new_value) != NOWHERE
            else NOWHERE
        )

    cdef int add_options(
        self, MatcherStateId matcher_state, SeenValues* seen_values, int most, Vec[uint8_t]* options
    ) except -1 nogil:
        """Puts in the empty list `options` the bytes that can come next, sorted. It stops early once it has `most + 1`
        of them, which tells the caller that there are more than `most`.

        The byte NAMED_TOKEN among them means that a named token can come next.
        """
        cdef ByteSet next_bytes = no_bytes()
        cdef SeenValuesMark before
        cdef uint64_t bits
        cdef int word, byte
        if seen_values:
            before = mark_of(seen_values)[0]
        self.matcher_states.add_next_bytes(matcher_state, &next_bytes)
        for word in range(4):
            # Visit the four 64-bit words of `next_bytes` in the order 1, 0, 3, 2. Word 1 has the ASCII letters, so
            # inside a string it quickly gives more than `most` options, which ends the search.
            word ^= 1
            bits = next_bytes.words[word]
            while bits and options.size <= most:
                byte, bits = 64 * word + lowest_bit(bits), bits & bits - 1
                if byte == NAMED_TOKEN or self.step(matcher_state, seen_values, byte) != NOWHERE:
                    options.push(byte)
                if seen_values:
                    go_back(seen_values, &before)
        options.sort()
        return 0

    cdef MatcherStateId read_forced(
        self, MatcherStateId matcher_state, SeenValues* seen_values, Vec[uint8_t]* text
    ) except -1 nogil:
        """Appends the forced bytes, at most MOST_FORCED of them, and returns the matcher state after them. The seen
        values advance over them too."""
        cdef Vec[uint8_t] options
        cdef int _
        if self.first_space.is_ahead(matcher_state):
            matcher_state = self.matcher_states.start
        if seen_values == NULL:
            return self.matcher_states.read_forced(matcher_state, MOST_FORCED, text)
        for _ in range(MOST_FORCED):
            if self.matcher_states.is_sentence[matcher_state]:
                break
            options.clear()
            self.add_options(matcher_state, seen_values, 1, &options)
            if options.size != 1 or options[0] == NAMED_TOKEN:
                break
            text.push(options[0])
            matcher_state = self.step(matcher_state, seen_values, options[0])
        return matcher_state

    # Finding the forced tokens

    cdef WitnessId tokens_at(self, MatcherStateId matcher_state, SeenValues* seen_values, TokenId last) except -1 nogil:
        """Returns the id of the linked list of the tokens that are forced next, or NO_WITNESS if none is. `last` is the
        previous token, or NO_TOKEN at the start.

        This may advance the seen values, so the caller must restore them.
        """
        if seen_values and may_be_duplicate(seen_values):
            return self._find_tokens(matcher_state, seen_values, last)
        if matcher_state < self.forces_nothing.size and self.forces_nothing[matcher_state]:
            return NO_WITNESS
        cdef WitnessId tokens = self.known.get(key_of(matcher_state, last))
        if tokens == UNKNOWN:
            tokens = self._find_tokens(matcher_state, NULL, last)
            if matcher_state >= self.forces_nothing.size or not self.forces_nothing[matcher_state]:
                self.known.put(key_of(matcher_state, last), tokens)
        return tokens

    cdef WitnessId _find_tokens(
        self, MatcherStateId matcher_state, SeenValues* seen_values, TokenId last
    ) except -1 nogil:
        cdef Vec[uint8_t] text
        cdef Vec[TokenId] tokens
        cdef WitnessId listed = NO_WITNESS
        cdef bint is_first = self.first_space.is_ahead(matcher_state)
        cdef MatcherStateId end = self.read_forced(matcher_state, seen_values, &text)
        if text.size == 0:
            self._add_only_named(end, &tokens)
        if text.size and (is_first or not self._is_spanned(text.view(), end)):
            self.spell(text.view(), last, is_first, &tokens)
            self._drop_tail(text.view(), end, &tokens)
            if is_first and tokens.size and self.first_space.never_first(matcher_state).holds(tokens[0]):
                return NO_WITNESS
        elif tokens.size == 0 and seen_values == NULL:
            self.forces_nothing.pad(matcher_state + 1, False)
            self.forces_nothing[matcher_state] = True
        while tokens.size:
            listed = self.witnesses.links.intern(WitnessLink(tokens.pop(), listed))
        return listed

    cdef int _add_only_named(self, MatcherStateId matcher_state, Vec[TokenId]* tokens) except -1 nogil:
        """If one named token is all that can come next, and the text cannot end here, puts that token in the empty list
        `tokens`. It does nothing if the grammar has more than FEW_NAMED named tokens."""
        cdef Span[TokenId] named = self.matcher_states.parser.named_tokens.view()
        cdef Vec[uint8_t] options
        cdef TokenId token
        if not 0 < named.size <= FEW_NAMED or self.matcher_states.is_sentence[matcher_state]:
            return 0
        self.add_options(matcher_state, NULL, 1, &options)
        if options.size == 1 and options[0] == NAMED_TOKEN:
            for token in named:
                if self.matcher_states.with_named_token(NOWHERE, matcher_state, token) != NOWHERE:
                    tokens.push(token)
        if tokens.size > 1:
            tokens.clear()
        return 0

    cdef int spell(self, Span[uint8_t] text, TokenId last, bint is_first, Vec[TokenId]* tokens) except -1 with gil:
        """Puts in the empty list `tokens` the tokenizer's own tokens for the text, leaving out an unfinished character
        at its end. The list stays empty if the tokenizer gives no tokens with exactly those bytes.

        How a text is cut into tokens depends on what precedes it, and some tokenizers put a space before any text. So
        it makes up to three tries: it encodes the text with the text of the token `last` before it, then alone, then
        with a line break before it. It takes the first try in which a token begins exactly where the text does.

        `last` is NO_TOKEN at the start. `is_first` says that the decoder will drop a leading space here, so the tokens
        may have one more space before the text.
        """
        cdef bytes whole = (<char*>text.data)[:text.size]
        cdef str wanted = whole.decode(errors="ignore")
        cdef bytes token_bytes = wanted.encode()
        if not wanted or not whole.startswith(token_bytes):
            return 0
        cdef Span[uint8_t] before = self.trie.bytes_of(last) if last != NO_TOKEN else text.between(0, 0)
        contexts = [(<char*>before.data)[:before.size].decode(errors="ignore"), "", "\n"]
        # The decoder drops a space at the start of the output. So if the output really begins with a space, its tokens
        # must have a second one before it.
        cdef bint needs_space = is_first and token_bytes.startswith(b" ")
        for context in contexts if contexts[0] else contexts[1:]:
            ids = self.encode(context + wanted)
            if not needs_space and self._take_end(ids, token_bytes, tokens):
                break
            if is_first and self._take_end(ids, b" " + token_bytes, tokens):
                break
        return 0

    cdef int _take_end(self, ids, bytes text, Vec[TokenId]* tokens) except -1:
        """If the last few of `ids` together have exactly the bytes of `text`, puts those ids in `tokens`, which must be
        empty, and returns True. Otherwise it returns False."""
        cdef Span[uint8_t] piece
        cdef int token, left = len(text)
        try:
            for each in reversed(ids):
                token = each
                # The tokenizer gave an id that the vocabulary lacks, such as that of a token that was added later.
                if not 0 <= token < self.trie.size:
                    break
                if not self.trie.is_text(token):
                    break
                piece = self.trie.bytes_of(token)
                if piece.size > left or memcmp(piece.data, <char*>text + left - piece.size, piece.size):
                    break
                tokens.push(token)
                left -= piece.size
                if left == 0:
                    tokens.reverse()
                    return True
        except (TypeError, OverflowError):
            raise VocabularyError(f"encode must give a list of token ids; got {ids!r:.80}") from None
        tokens.clear()
        return False

    cdef int _drop_tail(self, Span[uint8_t] text, MatcherStateId end, Vec[TokenId]* tokens) except -1 nogil:
        """Drops the last of the forced `tokens` where the model might prefer a longer token.

        A forced token is dropped, with all those after it, if an allowed token could begin at one of its bytes and run
        past the end of the forced `text`. Only the last TAIL_TOKENS tokens are checked. `end` is the matcher state
        after `text`.
        """
        # The bytes of `tokens`, joined. Unlike `text`, they may begin with the space that the decoder drops. If `text`
        # ends inside a character, the tokens lack those last bytes, so they are appended below.
        cdef Vec[uint8_t] token_bytes
        cdef TokenId token
        cdef int i, offset, stop
        for token in tokens.view():
            token_bytes.extend(self.trie.bytes_of(token))
        if tokens.size == 0:
            return 0
        stop, offset = token_bytes.size, text.size
        while offset and not ends_with_char(text.between(0, offset)):
            offset -= 1
        token_bytes.extend(text.skip(offset))
        cdef int kept = tokens.size
        for i in reversed(range(max(tokens.size - TAIL_TOKENS, 0), tokens.size)):
            for offset in range(stop - self.trie.bytes_of(tokens.data[i]).size, stop):
                if self._is_spanned(token_bytes.view().skip(offset), end):
                    kept = i
                    break
            stop -= self.trie.bytes_of(tokens.data[i]).size
        tokens.size = kept
        return 0

    cdef int _is_spanned(self, Span[uint8_t] tail, MatcherStateId end) except -1 nogil:
        """Whether some token begins with the bytes `tail`, and goes on with one or more bytes that the grammar allows.

        `end` is the matcher state after `tail`. Duplicates are not looked for.
        """
        cdef TrieNodeId node = ROOT
        cdef uint8_t byte
        cdef int i
        # A quick test before the walk of the trie: each pair of neighbouring bytes must occur in some token.
        for i in reversed(range(1, tail.size)):
            if not self.trie.has_pair(tail[i - 1], tail[i]):
                return False
        for byte in tail:
            node = self.trie.child(node, byte)
            if node == ROOT:
                return False
        return self._has_token_below(node, end)

    cdef int _has_token_below(self, TrieNodeId parent, MatcherStateId matcher_state) except -1 nogil:
        """Whether some token begins with the bytes of the trie node `parent`, and has one or more further bytes, all of
        which can be read from the matcher state."""
        cdef const TrieNode* node = &self.trie.nodes[parent]
        cdef ByteSet next_bytes = no_bytes()
        cdef int child, label
        if node.children:
            self.matcher_states.add_next_bytes(matcher_state, &next_bytes)
        for child in range(node.first_child, node.first_child + node.children):
            label = self.trie.labels[child]
            if (
                has_byte(&next_bytes, label)
                and self.matcher_states.can_read(self.matcher_states.configs[matcher_state], label)
            ):
                if self.trie.is_token(child) or self._has_token_below(child, self.step(matcher_state, NULL, label)):
                    return True
        return False


cdef bint ends_with_char(Span[uint8_t] text) noexcept nogil:
    """Whether the text, which is not empty, ends with a whole UTF-8 character."""
    cdef int lead = text.size - 1
    while lead and text[lead] & 0xC0 == 0x80:
        lead -= 1
    return text[lead] < 128 or missing_bytes(open_char(text[lead])) == text.size - 1 - lead
