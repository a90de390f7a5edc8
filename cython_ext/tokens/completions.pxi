# Finds a regex state's *completion*, the text that a token budget would write to finish it. The state's *cost* is the
# number of tokens that this text takes.
#
# The completion is normally the shortest text. But if the state has a known bound on its length, a small search
# looks for one that takes fewer tokens: of the choices "positive" and "N/A", the longer is one token, the shorter two.

cdef extern from *:
    ctypedef int SpellingId "ID(Spelling)"

cdef enum:
    # The search for a completion of fewer tokens runs for many states, so it gives up after this many trie nodes.
    MOST_TRIED_NODES = 512
    LONGEST_IMPROVED = 128  # That search is skipped for a shortest text of more bytes, as it would seldom succeed.
    # If a state is a fixed text of more bytes than this, `_record_literal_costs` tokenizes the text once, and caches
    # the costs of later states within that text too.
    LONG_LITERAL = 64
    # When `_record_literal_costs` tokenizes a long fixed text, it caches the cost of the rest of the text from each
    # character on. It does so only for the characters in this many leading bytes, since each needs a regex state.
    COSTS_AT_ONCE = 4096
    LONG_TEXT = 1024  # `_cost_of_text` may cut a text of more bytes than this into segments, whose costs it caches.
    SEGMENT = 256  # the length in bytes of the segments into which `_cost_of_text` cuts a long text


cdef struct Completion:
    # The cost and the end state of a regex state's completion. The text itself is not stored here, but comes from
    # `Completions.write`.
    int cost  # the number of tokens that is enough for the completion; ENDLESS if the vocabulary cannot write it
    # If the state is a lexeme: the state that it is in after the completion's text, which tells what context it leaves
    # to the next terminal. For any other state this is DEAD.
    StateId end


cdef struct Segment:
    uint8_t text[SEGMENT]


cdef struct Spelled:
    # A regex state that `_find_fewer_tokens` has reached by reading whole tokens. The first record of a search holds
    # the state that it starts from, and 0 in the other fields.
    StateId state
    TokenId last_token
    int source  # the index in `SpellingSearch.reached` of the record from whose state `last_token` was read
    int tokens  # how many tokens the search has read to reach `state`


cdef struct SpellingSearch:
    Vec[Spelled] reached
    Set seen
    int nodes_left


@cython.final
cdef class Completions:
    cdef Regexes regexes
    cdef Trie trie
    cdef ShortestTexts shortest
    # Whether each of the 64 UTF-8 continuation bytes is a token by itself. If so, a partial character can always be
    # finished with one token for each missing byte.
    cdef bint has_continuations
    cdef Map[Completion] known
    # Keyed by regex state: the tokens of the state's completion, as the id of a token list in `spellings`. A state is
    # here only if `_find_fewer_tokens` found a completion that takes fewer tokens than its shortest text does.
    cdef Map[SpellingId] fewest_tokens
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

    # The methods below require a live regex state, since a dead state has no completion.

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
            self._record_literal_costs(state, text.view())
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
        """Returns a number of tokens that is enough to write the text, or ENDLESS if it cannot be tokenized.

        That is normally the fewest tokens. But with `Trie.has_every_byte`, a text of over LONG_TEXT bytes is cut into
        segments from its end, and each segment's cost is cached, since the long completions of one terminal mostly end
        alike. The cuts can make the result a little too high.
        """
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

    cdef int _record_literal_costs(self, StateId state, Span[uint8_t] text) except -1 nogil:
        """Caches in `known` the cost of `state`, which matches only the long fixed `text`. From the same tokenization
        it caches the costs of the states further along the text, so that the rest is not tokenized anew at every step.

        It goes no further than COSTS_AT_ONCE bytes into the text. It also leaves out the last LONG_LITERAL bytes.
        """
        cdef Vec[Tokenization] best
        cdef int offset
        tokenize_suffixes(self.trie, self.regexes.work, text, span(<TokenId*>NULL, 0), &best)
        for offset in range(min(text.size - LONG_LITERAL, COSTS_AT_ONCE)):
            if text[offset] & 0xC0 != 0x80:  # A character begins here.
                self.known.put(state, Completion(best[text.size - offset].tokens, DEAD))
                state = self.regexes.rest_of_text(state)
        return 0

    cdef int find_mid_char(self, MidChar place, Completion* found) except -1 nogil:
        """Sets `found` to the cost and the end state of a completion from `place`, which is in the middle of a UTF-8
        character.

        A shortcut applies if every continuation byte is a token, and all accepted ways to finish the character lead to
        one state. The cost is then that state's cost plus one token for each missing byte, which may be too high.
        Otherwise a regex state is made for the partial character, and passed to `find`.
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
        """Appends the bytes of the state's completion to `text`."""
        cdef TokenId token
        if self._is_a_choice(state) and self.cost(state) and self.fewest_tokens.has(state):
            for token in self.spellings[self.fewest_tokens.get(state)]:
                text.extend(self.trie.bytes_of(token))
            return 0
        return self.shortest.write(state, text)

    # The methods below search for a completion that takes fewer tokens than the shortest text does.

    cdef inline bint _is_a_choice(self, StateId state) noexcept nogil:
        return self.regexes.nodes[state].kind != TEXT and self.regexes.nodes[state].longest < ENDLESS

    cdef int _find_fewer_tokens(self, StateId origin, int cost) except -1 nogil:
        """Searches breadth first for a completion of `origin` that takes fewer than `cost` tokens. It tries only ASCII
        tokens, and gives up after MOST_TRIED_NODES nodes of the trie.

        If it finds one, it records the tokens in `fewest_tokens` and returns their number. Otherwise it returns `cost`.
        """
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
        """Tries the ASCII tokens below `node` as the next token after `search.reached[source]`. If a token leads to a
        state that is new to the search, that state is appended to `search.reached`. `state` is the state after the
        bytes down to `node`.

        Returns True as soon as it appends a state that needs no more text (`is_complete`), as after the `ue` that
        finishes `true`. Returns False if the tokens or `search.nodes_left` run out first.
        """
        # The ASCII characters that the state may read next. The search tries no others: if it misses a completion of
        # fewer tokens that way, the shortest text still serves as the completion.
        cdef AsciiSet next_bytes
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
