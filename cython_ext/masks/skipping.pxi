# A model can fall into a run of whitespace that the grammar only skips, and use up its budget there.
#
# A token is *skipped* if it is all whitespace and changes nothing: each byte leads to the same matcher state after it
# as
# before it. Only whitespace may lead elsewhere, since a repeat may be counting it. Inside a string or a comment other
# characters change nothing either, and there whitespace is text.
#
# A model that cannot write what it wants in a JSON string falls into escapes in the same way, and spells plain letters
# as \u0061, in six tokens each. An escape is *needless* where every character that can come next can stand as it is.

cdef enum:
    MOST_SKIPPED = 4  # tokens in a row, for a canonical matcher
    IDLE_BYTES_OF_TEXT = 16  # Where so many change nothing between terminals, a rule is spelling out free text.

cdef ByteSet unsettled_bytes = no_bytes()
unsettled_bytes.words[CONTINUATION_WORD] = ~<uint64_t>0
add_byte(&unsettled_bytes, c"\n")


@cython.final
cdef class Skipping:
    cdef MatcherStates matcher_states
    cdef Trie trie
    cdef Map[int] verdicts  # by matcher state and token

    def __init__(self, MatcherStates matcher_states):
        self.matcher_states, self.trie = matcher_states, matcher_states.parser.tables.trie

    cdef size_t bytes(self) noexcept nogil:
        return self.verdicts.bytes()

    cdef void drop(self) noexcept nogil:
        self.verdicts.release()

    cdef int is_skipped(self, MatcherStateId matcher_state, TokenId token) except -1 nogil:
        """For a blank token, and a matcher state that is not before the first space."""
        cdef int verdict = self.verdicts.get(key_of(matcher_state, token))
        cdef Span[uint8_t] text = self.trie.bytes_of(token)
        cdef MatcherStateId after
        if verdict == UNKNOWN:
            after = self._settled(self.matcher_states.after_text(matcher_state, NULL, text))
            verdict = self._changes_nothing(self._settled(matcher_state), after, text)
            self.verdicts.put(key_of(matcher_state, token), verdict)
        return verdict

    cdef MatcherStateId _settled(self, MatcherStateId matcher_state) except -1 nogil:
        """Past the rest of a character, or the line feed after a carriage return, where there is one such place."""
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
        """Where that would leave nothing, it keeps the shortest."""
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
        """For a matcher state that is not before the first space."""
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
    """Whether it is plain to see that any character can come next in a JSON string."""
    cdef const Node* node = &regexes.nodes[first_link(regexes, state).first]
    if node.kind != JSON_BODY:
        return False
    if node.fields.body == ANY_TEXT:
        return True
    return node.flags & EXCLUDES_WORDS and regexes.nodes[node.fields.body].kind == WITHOUT


cdef int escapes_only_plain(Regexes regexes, StateId state) except -1 nogil:
    """Whether the state has just begun an escape, which can only become a printable character of ASCII with no need."""
    cdef Node node = regexes.nodes[first_link(regexes, state).first]
    cdef int[8] needy = [0, 0x20, c'"', c'"' + 1, c"\\", c"\\" + 1, 0x7F, CODE_POINTS]
    cdef int i
    if node.kind != JSON_ESCAPE or node.fields.escape.phase != AFTER_BACKSLASH:
        return False
    for i in range(0, 8, 2):
        if reads_any(regexes, node.fields.escape.body, needy[i], needy[i + 1]):
            return False
    return True
