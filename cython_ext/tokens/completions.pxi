# Finds a regex state's *completion*, the text that a token budget would write to finish it. The state's *cost* is the
# number of tokens that this text takes.
#
# The completion is the shortest text, unless the state is a choice among a few texts, of which a longer one takes
# fewer tokens: "positive" is one token, and "N/A" two.

cdef extern from *:
    ctypedef int SpellingId "ID(Spelling)"

cdef enum:
    MOST_TRIED_NODES = 512  # One search for fewer tokens visits at most this many trie nodes.
    LONGEST_IMPROVED = 128  # If the shortest text has more bytes, that search would seldom reach the end.
    LONG_LITERAL = 64  # For a literal of more bytes, the costs of its suffixes are recorded together.
    COSTS_AT_ONCE = 4096  # At most this many are recorded at once, since each needs a regex state.
    LONG_TEXT = 1024  # A completion of more bytes is tokenized in segments.
    SEGMENT = 256  # the bytes of one such segment


cdef struct Completion:
    int cost  # ENDLESS if the vocabulary cannot write the text
    StateId end  # for a lexeme, the state after the completion; otherwise DEAD


cdef struct Segment:
    uint8_t text[SEGMENT]


cdef struct Spelled:
    # A state that the search for fewer tokens has reached.
    StateId state
    TokenId last_token
    int source  # the index in `reached` of the state before `last_token`
    int tokens


cdef struct SpellingSearch:
    Vec[Spelled] reached
    Set seen
    int nodes_left


@cython.final
cdef class Completions:
    cdef Regexes regexes
    cdef Trie trie
    cdef ShortestTexts shortest
    cdef bint has_continuations  # whether each UTF-8 continuation byte is a token by itself
    cdef Map[Completion] known
    cdef Map[SpellingId] fewest_tokens  # keyed by state; only where it beats the shortest text
    cdef Interner[TokenId] spellings
    cdef Numbering[Segment] segments
    cdef Map[int] segment_costs

    def __init__(self, Regexes regexes, Trie trie):
        self.regexes, self.trie, self.shortest = regexes, trie, ShortestTexts(regexes)
        self.has_continuations = all([trie.is_token(trie.child(ROOT, byte)) for byte in range(0x80, 0xC0)])

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.shortest.bytes() + self.known.bytes() + self.fewest_tokens.bytes() + self.spellings.bytes()
            + self.segments.bytes() + self.segment_costs.bytes()
        )

    cdef void drop(self) noexcept nogil:
        self.shortest.drop()
        self.known.release()
        self.fewest_tokens.release()
        self.spellings.release()
        self.segments.release()
        self.segment_costs.release()

    # Every state that is passed to these methods must be live.

    cdef inline int cost(self, StateId state) except -1 nogil:
        cdef Completion completion
        self.find(state, &completion)
        return completion.cost

    cdef inline StateId end_of(self, StateId lexeme) except -1 nogil:
        cdef Completion completion
        self.find(lexeme, &completion)
        return completion.end

    cdef inline ContextId context_after(self, StateId lexeme) except -1 nogil:
        return context_after_lexeme(self.regexes, self.end_of(lexeme))

    cdef int find(self, StateId state, Completion* found) except -1 nogil:
        cdef Vec[uint8_t] text
        cdef uint8_t byte
        cdef StateId end = state if self.regexes.nodes[as_mid_char(self.regexes, state).state].kind == LEXEME else DEAD
        found[0] = Completion(0, end) if is_complete(self.regexes, state) else self.known.get(state)
        if found.cost != UNKNOWN:
            return 0
        self.shortest.write(state, &text)
        if self.regexes.nodes[state].kind == TEXT and text.size > LONG_LITERAL:
            self._cost_of_literal(state, text.view())
            found[0] = self.known.get(state)
            return 0
        if end != DEAD:
            for byte in text.view():
                end = step_byte(self.regexes, end, byte)
        found[0] = Completion(self._cost_of_text(text.view()), end)
        if found.cost > 1 and text.size <= LONGEST_IMPROVED and self._is_a_choice(state):
            found.cost = self._find_fewer_tokens(state, found.cost)
        return self.known.put(state, found[0])

    cdef int _cost_of_text(self, Span[uint8_t] text) except -1 nogil:
        """The long completions of one terminal mostly end alike. So they are cut into segments from the end, and each
        segment is tokenized once. A cut can add a token to the cost."""
        cdef Segment segment
        cdef int index, cost = 0
        if text.size > LONG_TEXT and self.trie.has_every_byte:
            self.regexes.work.spend(text.size // 32)
            while text.size >= SEGMENT:
                text.size -= SEGMENT
                memcpy(segment.text, text.data + text.size, SEGMENT)
                index = self.segments.intern(segment)
                if not self.segment_costs.has(index):
                    self.segment_costs.put(
                        index, cost_of_text(self.trie, self.regexes.work, span(&segment.text[0], <int>SEGMENT))
                    )
                cost = plus(cost, self.segment_costs.get(index))
        return plus(cost, cost_of_text(self.trie, self.regexes.work, text))

    cdef int _cost_of_literal(self, StateId state, Span[uint8_t] text) except -1 nogil:
        """Tokenizing a text gives the cost of each suffix too. Those costs are recorded for the states that follow,
        or else a literal would be tokenized anew at every step."""
        cdef Vec[Tokenization] best
        cdef int offset
        tokenize_suffixes(self.trie, self.regexes.work, text, span(<TokenId*>NULL, 0), &best)
        for offset in range(min(text.size - LONG_LITERAL, COSTS_AT_ONCE)):
            if text[offset] & 0xC0 != 0x80:  # A character begins here.
                self.known.put(state, Completion(best[text.size - offset].tokens, DEAD))
                state = self.regexes.rest_of_text(state)
        return 0

    cdef int find_mid_char(self, MidChar place, Completion* found) except -1 nogil:
        """Finds the completion from inside a character. It avoids making a MID_CHAR state for each partial character.

        Where every way to finish the character leads to one state, it takes a token for each missing byte and then
        that state's completion. That cost can be higher than the true one, but never lower.
        """
        cdef Transitions* moves = transitions_of(self.regexes, place.state)
        cdef StateId target, only = DEAD
        cdef int block
        if not self.has_continuations:
            return self.find(mid_char_state(self.regexes, place), found)
        for block in blocks_between(moves.partition, partial_start(place.partial), partial_stop(place.partial)):
            target = live_successor(self.regexes, place.state, moves, block)
            if only == DEAD:
                only = target
            elif target != only and target != DEAD:
                return self.find(mid_char_state(self.regexes, place), found)
        self.find(only, found)
        found.cost = plus(found.cost, missing_bytes(place.partial))
        return 0

    cdef int write(self, StateId state, Vec[uint8_t]* text) except -1 nogil:
        """Appends the completion."""
        cdef TokenId token
        if self._is_a_choice(state) and self.cost(state) and self.fewest_tokens.has(state):
            for token in self.spellings[self.fewest_tokens.get(state)]:
                text.extend(self.trie.bytes_of(token))
            return 0
        return self.shortest.write(state, text)

    # The search for fewer tokens

    cdef inline bint _is_a_choice(self, StateId state) noexcept nogil:
        return self.regexes.nodes[state].kind != TEXT and self.regexes.nodes[state].longest < ENDLESS

    cdef int _find_fewer_tokens(self, StateId origin, int cost) except -1 nogil:
        """Searches breadth first for a completion of fewer than `cost` tokens. Returns the lowest cost found."""
        cdef SpellingSearch search
        cdef Vec[TokenId] tokens
        cdef int index = 0
        search.reached.push(Spelled(origin, 0, 0, 0))
        search.nodes_left = MOST_TRIED_NODES
        while index < search.reached.size and search.reached[index].tokens + 1 < cost and search.nodes_left > 0:
            if self._reach_below(&search, index, ROOT, search.reached[index].state):
                index = search.reached.size - 1
                while index:
                    tokens.push(search.reached[index].last_token)
                    index = search.reached[index].source
                tokens.reverse()
                self.fewest_tokens.put(origin, self.spellings.intern(tokens.view()))
                return tokens.size
            index += 1
        return cost

    cdef int _reach_below(self, SpellingSearch* search, int source, TrieNodeId node, StateId state) except -1 nogil:
        """Adds the states that the tokens below a node lead to. Stops and returns True at a complete state."""
        cdef AsciiSet next_bytes  # ASCII is enough for a search that may give up.
        cdef TrieNodeId child
        cdef StateId after
        cdef uint64_t bits
        cdef int word, byte
        if self.trie.nodes[node].children == 0:
            return False
        find_live_ascii(self.regexes, state, &next_bytes)
        for word in range(2):
            bits = next_bytes.high if word else next_bytes.low
            while bits and search.nodes_left > 0:
                byte, bits = 64 * word + lowest_bit(bits), bits & bits - 1
                child = self.trie.child(node, byte)
                after = step_byte(self.regexes, state, byte) if child != ROOT else DEAD
                if after == DEAD:
                    continue
                search.nodes_left -= 1
                if self.trie.is_token(child) and search.seen.add(after):
                    search.reached.push(
                        Spelled(after, self.trie.first_token(child), source, search.reached[source].tokens + 1)
                    )
                    if is_complete(self.regexes, after):
                        return True
                if self._reach_below(search, source, child, after):
                    return True
        return False
