# *Forced bytes* are the text that every continuation begins with. *Forced tokens* are the tokenizer's own spelling of
# them, less the *tail* that a longer allowed token could span: before a free string, `":` may yet become `":"`.
#
# A list of forced tokens is kept as a witness is, so that a matcher follows one without asking the tokenizer again.

cdef enum:
    MOST_FORCED = 256  # bytes at a time. A grammar can force any number.
    TAIL_TOKENS = 4  # A merge with what follows does not reach further back.
    FEW_NAMED = 16  # Among more named tokens, none is taken to be forced.
    NO_TOKEN = -1


@cython.final
cdef class Forcing:
    cdef MatcherStates matcher_states
    cdef NewValues new_values
    cdef Witnesses witnesses
    cdef FirstSpace first_space
    cdef Trie trie
    cdef object encode  # text -> ids, or None
    # Of each matcher state: whether nothing is known to be forced there, whatever came before.
    cdef Vec[uint8_t] is_open
    cdef Map[WitnessId] known  # by matcher state and last token

    def __init__(self, Witnesses witnesses, encode):
        self.witnesses, self.new_values, self.first_space = witnesses, witnesses.new_values, witnesses.first_space
        self.matcher_states, self.trie, self.encode = self.new_values.matcher_states, witnesses.tables.trie, encode

    cdef size_t bytes(self) noexcept nogil:
        return self.is_open.bytes() + self.known.bytes()

    # Bytes

    cdef MatcherStateId step(self, MatcherStateId matcher_state, SeenValues* seen_values, uint8_t byte) except -1 nogil:
        """NOWHERE unless the text can go on after the byte. Without a ledger, repeats are not looked for."""
        cdef Roles roles = Roles(False, 0)
        cdef NewValueSearch search
        cdef Vec[uint8_t] escape
        if seen_values == NULL:
            return self.matcher_states.after_byte(matcher_state, byte, &roles)
        matcher_state = self.new_values.after_byte(matcher_state, seen_values, byte)
        if matcher_state == NOWHERE or not self.new_values.needs_new_value(matcher_state, seen_values):
            return matcher_state
        lift_bounds(&search)
        return (
            matcher_state if self.new_values.find_new_value(matcher_state, seen_values, &search, &escape) != NOWHERE
            else NOWHERE
        )

    cdef int add_options(
        self, MatcherStateId matcher_state, SeenValues* seen_values, int most, Vec[uint8_t]* options
    ) except -1 nogil:
        """The bytes that can come next, until there are more than `most`. NAMED_TOKEN is one of them."""
        cdef ByteSet next_bytes = no_bytes()
        cdef SeenValuesMark before
        cdef uint64_t bits
        cdef int word, byte
        if seen_values:
            before = mark_of(seen_values)[0]
        self.matcher_states.add_next_bytes(matcher_state, &next_bytes)
        for word in range(4):
            word ^= 1  # The letters first, since a string tests control characters only to refuse them.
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
        """Appends the forced bytes, and returns the matcher state after them. The ledger moves on too."""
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

    # Tokens

    cdef WitnessId tokens_at(self, MatcherStateId matcher_state, SeenValues* seen_values, TokenId last) except -1 nogil:
        """`last` is the token before, or NO_TOKEN. The ledger is left anywhere."""
        if seen_values and may_be_duplicate(seen_values):
            return self._find_tokens(matcher_state, seen_values, last)
        if matcher_state < self.is_open.size and self.is_open[matcher_state]:
            return NO_WITNESS
        cdef WitnessId tokens = self.known.get(key_of(matcher_state, last))
        if tokens == UNKNOWN:
            tokens = self._find_tokens(matcher_state, NULL, last)
            if matcher_state >= self.is_open.size or not self.is_open[matcher_state]:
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
            self.is_open.pad(matcher_state + 1, False)
            self.is_open[matcher_state] = True
        while tokens.size:
            listed = self.witnesses.links.intern(WitnessLink(tokens.pop(), listed))
        return listed

    cdef int _add_only_named(self, MatcherStateId matcher_state, Vec[TokenId]* tokens) except -1 nogil:
        """The token, if nothing but one named token can come next."""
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
        """The tokenizer's tokens for the text's whole characters, or none if it has no such spelling.

        How a text is cut depends on what precedes it, and some tokenizers put a space before any text. So it is encoded
        after the last token; and where that merges with it, alone or after a line break.
        """
        cdef bytes whole = (<char*>text.data)[:text.size]
        cdef str wanted = whole.decode(errors="ignore")
        cdef bytes spelled = wanted.encode()
        if not wanted or not whole.startswith(spelled):
            return 0
        cdef Span[uint8_t] before = self.trie.bytes_of(last) if last != NO_TOKEN else text.between(0, 0)
        contexts = [(<char*>before.data)[:before.size].decode(errors="ignore"), "", "\n"]
        cdef bint needs_space = is_first and spelled.startswith(b" ")  # The decoder would drop its own.
        for context in contexts if contexts[0] else contexts[1:]:
            ids = self.encode(context + wanted)
            if not needs_space and self._take_end(ids, spelled, tokens):
                break
            if is_first and self._take_end(ids, b" " + spelled, tokens):
                break
        return 0

    cdef int _take_end(self, ids, bytes text, Vec[TokenId]* tokens) except -1:
        """The last ids, if they spell just this text. Returns whether they do."""
        cdef Span[uint8_t] piece
        cdef int token, left = len(text)
        try:
            for each in reversed(ids):
                token = each
                if not 0 <= token < self.trie.size:  # An added token that the model lacks.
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
        cdef Vec[uint8_t] spelled  # It may have a first space more than the text, or a part of a character less.
        cdef TokenId token
        cdef int i, offset, stop
        for token in tokens.view():
            spelled.extend(self.trie.bytes_of(token))
        if tokens.size == 0:
            return 0
        stop, offset = spelled.size, text.size
        while offset and not ends_with_char(text.between(0, offset)):
            offset -= 1
        spelled.extend(text.skip(offset))
        cdef int kept = tokens.size
        for i in reversed(range(max(tokens.size - TAIL_TOKENS, 0), tokens.size)):
            for offset in range(stop - self.trie.bytes_of(tokens.data[i]).size, stop):
                if self._is_spanned(spelled.view().skip(offset), end):
                    kept = i
                    break
            stop -= self.trie.bytes_of(tokens.data[i]).size
        tokens.size = kept
        return 0

    cdef int _is_spanned(self, Span[uint8_t] tail, MatcherStateId end) except -1 nogil:
        """Whether some allowed token begins with all of the tail and goes on. `end` is the matcher state after the
        tail."""
        cdef TrieNodeId node = ROOT
        cdef uint8_t byte
        cdef int i
        for i in reversed(range(1, tail.size)):  # This table is small, and the trie is not.
            if not self.trie.has_pair(tail[i - 1], tail[i]):
                return False
        for byte in tail:
            node = self.trie.child(node, byte)
            if node == ROOT:
                return False
        return self._has_token_below(node, end)

    cdef int _has_token_below(self, TrieNodeId parent, MatcherStateId matcher_state) except -1 nogil:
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
    cdef int lead = text.size - 1
    while lead and text[lead] & 0xC0 == 0x80:
        lead -= 1
    return text[lead] < 128 or missing_bytes(open_char(text[lead])) == text.size - 1 - lead
