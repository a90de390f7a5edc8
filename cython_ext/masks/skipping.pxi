# Keeps a canonical matcher from wasting tokens on whitespace and on escapes.
#
# A model can fall into a run of whitespace that the grammar only skips, and use up its budget there. A token is
# *skipped* if it is whitespace that the text could do without, as a space is after `[1,`. The test is that each next
# byte other than whitespace leads to the same matcher state with or without the token. (Whitespace is left out because
# `[ ]{0,20}` counts spaces.) A space in a string or a comment can pass that test too, but it is text. So whitespace is
# not skipped where other characters, such as letters, also leave the matcher state unchanged.
#
# In the same way, a model that cannot write what it wants in a JSON string can fall into escapes, and write a plain
# letter as \u0061, in six tokens. An escape is *needless* where it could only stand for a printable ASCII character
# that can be written without one, as in a string of the pattern `^[a-z]+$`. In a string of any text, none is needless.

cdef enum:
    # After this many skipped tokens in a row, a canonical mask leaves out the tokens that would be skipped too. If
    # no other token is allowed and the text cannot end, it keeps all those of them that have the fewest bytes.
    MOST_SKIPPED = 4
    # Between terminals, whitespace does not count as skipped if at least this many different bytes other than
    # whitespace also leave the matcher state unchanged. A rule is then reading free text one character at a time, and
    # the whitespace is part of that text.
    IDLE_BYTES_OF_TEXT = 16

cdef ByteSet unsettled_bytes = no_bytes()
unsettled_bytes.words[CONTINUATION_WORD] = ~<uint64_t>0
add_byte(&unsettled_bytes, c"\n")


@cython.final
cdef class Skipping:
    cdef MatcherStates matcher_states
    cdef Trie trie
    # Cached answers, keyed by matcher state and token. For a token of whitespace it is that of `is_skipped`, and for
    # the token that is a single backslash, that of `is_escape_needless`.
    cdef Map[int] verdicts

    def __init__(self, MatcherStates matcher_states):
        self.matcher_states, self.trie = matcher_states, matcher_states.parser.tables.trie

    cdef size_t bytes(self) noexcept nogil:
        return self.verdicts.bytes()

    cdef void drop(self) noexcept nogil:
        self.verdicts.release()

    cdef int is_skipped(self, MatcherStateId matcher_state, TokenId token) except -1 nogil:
        """Whether the token, which must be all whitespace, is skipped in this matcher state (as the top of this file
        defines it). The state must not be the one that awaits a dropped leading space (see first_space.pxi)."""
        cdef int verdict = self.verdicts.get(key_of(matcher_state, token))
        cdef Span[uint8_t] text = self.trie.bytes_of(token)
        cdef MatcherStateId after
        if verdict == UNKNOWN:
            after = self._settled(self.matcher_states.after_text(matcher_state, NULL, text))
            verdict = self._changes_nothing(self._settled(matcher_state), after, text)
            self.verdicts.put(key_of(matcher_state, token), verdict)
        return verdict

    cdef MatcherStateId _settled(self, MatcherStateId matcher_state) except -1 nogil:
        """If only the rest of a UTF-8 character or a line feed can come next, returns the matcher state after that. So
        a token that stops halfway through a whitespace character, or through CR LF, is judged as if it were whole.

        It returns the given state if any other byte can come next, if the text can end, or if the possible bytes lead
        to different states.
        """
        cdef ByteSet next_bytes = no_bytes()
        cdef Roles roles = Roles(False, 0)
        cdef MatcherStateId target, only = NOWHERE
        cdef int byte
        self.matcher_states.add_next_bytes(matcher_state, &next_bytes)
        if self.matcher_states.is_sentence[matcher_state] or has_byte_outside(&next_bytes, &unsettled_bytes):
            return matcher_state
        for byte in range(NAMED_TOKEN):
            target = (
                self.matcher_states.after_byte(matcher_state, byte, &roles) if has_byte(&next_bytes, byte) else NOWHERE
            )
            if target != NOWHERE and byte != c"\n" and self._is_mid_char(target):
                target = self._settled(target)
            if target != NOWHERE and only != NOWHERE and target != only:
                return matcher_state
            only = only if target == NOWHERE else target
        return only

    cdef bint _is_mid_char(self, MatcherStateId matcher_state) noexcept nogil:
        cdef StateId state = self.matcher_states.parser.state_of(self.matcher_states.configs[matcher_state][0])
        return self.matcher_states.regexes.nodes[state].kind == MID_CHAR

    cdef int _changes_nothing(self, MatcherStateId before, MatcherStateId after, Span[uint8_t] text) except -1 nogil:
        """Whether the whitespace `text`, which leads from the matcher state `before` to `after`, is skipped (as the top
        of this file defines it)."""
        cdef ByteSet next_bytes = no_bytes()
        cdef Roles roles = Roles(False, 0)
        cdef MatcherStateId target
        cdef bint goes_on_alike = self.matcher_states.is_sentence[after]
        cdef int byte, idle_bytes = 0
        if after == NOWHERE or goes_on_alike != self.matcher_states.is_sentence[before]:
            return False
        self.matcher_states.add_next_bytes(before, &next_bytes)
        self.matcher_states.add_next_bytes(after, &next_bytes)
        goes_on_alike |= has_byte(&next_bytes, NAMED_TOKEN)
        cdef Span[Configuration] configs = self.matcher_states.configs[after]
        cdef bint is_inside = configs[configs.size - 1].terminal != BETWEEN
        for byte in range(NAMED_TOKEN):
            if not has_byte(&next_bytes, byte):
                continue
            target = self.matcher_states.after_byte(after, byte, &roles)
            idle_bytes += target == after and not has_byte(&blank_bytes, byte)
            if idle_bytes >= (1 if is_inside else IDLE_BYTES_OF_TEXT):
                return False
            if target == self.matcher_states.after_byte(before, byte, &roles):
                goes_on_alike |= target != NOWHERE and not memchr(text.data, byte, text.size)
            elif not has_byte(&blank_bytes, byte):
                return False
        return goes_on_alike

    cdef int remove_skipped(self, MatcherStateId matcher_state, uint32_t* mask) except -1 nogil:
        """Clears the skipped tokens in the mask. But if the mask has no other token and the text cannot end here, it
        keeps all the skipped tokens that have the fewest bytes."""
        cdef Vec[TokenId] skipped
        cdef TokenId token
        cdef int word, allowed = self.matcher_states.is_sentence[matcher_state], shortest = ENDLESS
        for token in self.trie.blank_tokens.view():
            if has_bit(mask, token) and self.is_skipped(matcher_state, token):
                skipped.push(token)
                shortest = min(shortest, self.trie.bytes_of(token).size)
        for word in range(self.trie.words):
            allowed += count_bits(mask[word])
        for token in skipped.view():
            if allowed > skipped.size or self.trie.bytes_of(token).size > shortest:
                clear_bit(mask, token)
        return 0

    cdef int is_escape_needless(self, MatcherStateId matcher_state) except -1 nogil:
        """Whether a backslash here could begin nothing except a needless escape (see the top of this file). The matcher
        state must not be the one that awaits a dropped leading space (see first_space.pxi)."""
        cdef Roles roles = Roles(False, 0)
        cdef Configuration config
        for config in self.matcher_states.configs[matcher_state]:
            if is_in_free_string(self.matcher_states.regexes, self.matcher_states.parser.state_of(config)):
                if config.guard == DEAD:
                    return False
        cdef int verdict = self.verdicts.get(key_of(matcher_state, self.trie.backslash))
        if verdict == UNKNOWN:
            verdict = True
            for config in self.matcher_states.configs[self.matcher_states.after_byte(matcher_state, c"\\", &roles)]:
                if not escapes_only_plain(self.matcher_states.regexes, self.matcher_states.parser.state_of(config)):
                    verdict = False
            self.verdicts.put(key_of(matcher_state, self.trie.backslash), verdict)
        return verdict

    cdef int remove_needless_escapes(self, MatcherStateId matcher_state, uint32_t* mask) except -1 nogil:
        cdef const TrieNode* node = &self.trie.nodes[self.trie.child(ROOT, c"\\")]
        cdef TokenId token
        if self.is_escape_needless(matcher_state):
            for token in self.trie.order.view().between(node.start, node.stop):
                clear_bit(mask, token)
        return 0


cdef inline bint is_in_free_string(Regexes regexes, StateId state) noexcept nogil:
    """Whether the regex state is inside a JSON string, and its form alone shows that any character can come next."""
    cdef const Node* node = &regexes.nodes[first_link(regexes, state).first]
    if node.kind != JSON_BODY:
        return False
    if node.fields.body == ANY_TEXT:
        return True
    return node.flags & EXCLUDES_WORDS and regexes.nodes[node.fields.body].kind == WITHOUT


cdef int escapes_only_plain(Regexes regexes, StateId state) except -1 nogil:
    """Whether the regex state has just read the backslash of a JSON escape, and the escape can only stand for a
    printable ASCII character that needs no escaping."""
    cdef Node node = regexes.nodes[first_link(regexes, state).first]
    cdef int[8] needy = [0, 0x20, c'"', c'"' + 1, c"\\", c"\\" + 1, 0x7F, CODE_POINTS]
    cdef int i
    if node.kind != JSON_ESCAPE or node.fields.escape.phase != AFTER_BACKSLASH:
        return False
    for i in range(0, 8, 2):
        if reads_any(regexes, node.fields.escape.body, needy[i], needy[i + 1]):
            return False
    return True
