# What a regex state does to a cohort: the tokens that leave it alive, and where the others leave the terminal.
#
# A cohort is an interned, sorted list of entries. An entry stands for the tokens of one subtree, read up to an
# offset above the subtree's node. Splits mention no grammar, so all grammars of a vocabulary share them.

cdef enum:
    NO_COHORT = 0
    ROOT = 1  # every token, at offset 0
    WORTH_LOOKING_AHEAD = 48  # tokens in a subtree
    WORTH_A_TWIN = 48  # live ASCII characters

cdef enum:  # How to split
    EVERY_END = 1  # The terminal may end wherever it matches, and not only at its last match.
    PRICED = 2


cdef inline int64_t make_entry(int next_byte, int node, int offset, int depth) noexcept nogil:
    return <int64_t>next_byte << 54 | <int64_t>node << 22 | offset << 11 | depth


cdef inline int entry_byte(int64_t entry) noexcept nogil:
    return <int>(entry >> 54)


@cython.final
cdef class Splits(Cache):
    cdef Trie trie
    cdef Automata automata
    cdef TokenSets sets
    cdef Completions completions
    cdef int alphabet
    cdef bint shortcuts  # Tests turn them off to show that they change no mask.
    cdef Interner[int64_t] cohorts
    cdef Vec[ByteSet] next_bytes  # of each cohort
    cdef Map known  # (cohort and how, state) -> (tokens, cohort)
    cdef Map evenly_priced  # state -> whether all states within its reach have its price
    # The walk in progress
    cdef int how
    cdef Vec[Quad] accepted  # (price, start, stop) in the trie's order
    cdef Vec[int64_t] exits
    cdef uint8_t path[MAX_TOKEN_BYTES]
    cdef int matches[MAX_TOKEN_BYTES + 1]  # the depths along `path` at which the state matched

    def __init__(self, Trie trie, Meter meter, bint shortcuts):
        self.trie, self.shortcuts = trie, shortcuts
        self.automata = Automata(meter, trie.longest if shortcuts else ENDLESS)
        self.sets = TokenSets(trie, meter)
        self.completions = Completions(self.automata, trie)
        self.alphabet = self.automata.classes.combine(trie.alphabet.data, trie.alphabet.size, ALL_CHARS, 2)

    cdef size_t cached_bytes(self) noexcept nogil:
        return (
            self.sets.bytes() + self.completions.bytes() + self.cohorts.bytes() + self.next_bytes.bytes()
            + self.known.bytes() + self.evenly_priced.bytes() + self.accepted.bytes() + self.exits.bytes()
        )

    cdef void drop(self) noexcept nogil:
        self.sets.drop()
        self.completions.drop()
        self.cohorts.release()
        self.next_bytes.release()
        self.known.release()
        self.evenly_priced.release()
        self.accepted.release()
        self.exits.release()

    cdef int prepare(self) except -1 nogil:
        """Makes the entries with fixed numbers, which a drop takes with it."""
        cdef int child
        if self.next_bytes.size > ROOT:
            return 0
        self.sets.prepare()
        self.exits.size = 0
        self._intern_exits()
        for child in range(1, 1 + self.trie.nodes[0].children):
            self.exits.push(make_entry(self.trie.labels[child], child, 0, 1))
        self._intern_exits()
        return self.next_bytes.pad(ROOT + 1, no_bytes())

    cdef int64_t split(self, int cohort, int state, int how) except -1 nogil:
        """(the tokens that leave the state alive, the cohort of the others at the offsets where it matched)"""
        state = self.automata.clamp(state)
        cdef int64_t key = pair(cohort << 2 | how, state), result = self.known.get(key)
        cdef int twin
        if result < 0:
            twin = self._twin(state, how) if cohort == ROOT and self.shortcuts else DEAD
            result = self._walk(cohort, state, how) if twin == DEAD else self._walk_once(twin, how)
            self.known.put(key, result)
        return result

    cdef int caught_by(self, int guard) except -1 nogil:
        """The tokens that make a guard match again, or that end before that is settled.

        The second kind may go too: the thread that the guard came from is still alive after them, and allows them.
        """
        cdef Node of = self.automata.nodes[guard]
        cdef int64_t key = pair(NO_COHORT, guard)
        cdef int state, tokens = <int>self.known.get(key)
        if tokens < 0:
            state = self.automata.cat(self.automata.without(of.a if of.kind == PENDING else guard, EMPTY), ANY_TEXT)
            if of.kind == PENDING:
                state = self.automata.make(PENDING, state, of.b, 0)
            tokens = head(self.split(ROOT, state, 0))
            self.known.put(key, tokens)
        return tokens

    # Walking

    cdef int64_t _walk_once(self, int state, int how) except -1 nogil:
        cdef int64_t key = pair(ROOT << 2 | how, state), result = self.known.get(key)
        if result < 0:
            result = self._walk(ROOT, state, how)
            self.known.put(key, result)
        return result

    cdef int64_t _walk(self, int cohort, int state, int how) except -1 nogil:
        cdef const int64_t* entries = self.cohorts.items(cohort)
        cdef int i = 0, word, byte, partial = 0, count = self.cohorts.length(cohort)
        cdef ByteSet wanted
        cdef uint64_t bits
        if self.automata.nodes[state].kind == PENDING:
            state, partial = self.automata.nodes[state].a, self.automata.nodes[state].b
            wanted = no_bytes()
            wanted.words[2] = ~<uint64_t>0
        else:
            wanted = self.automata.row(state).partition.first
        self.how, self.accepted.size, self.exits.size = how, 0, 0
        for word in range(4):
            bits = wanted.words[word] & self.next_bytes[cohort].words[word]
            while bits:
                byte, bits = 64 * word + lowest_bit(bits), bits & bits - 1
                if entry_byte(entries[i]) != byte:
                    i += first_pair_from(entries + i, count - i, make_entry(byte, 0, 0, 0))
                while i < count and entry_byte(entries[i]) == byte:
                    self._follow(entries[i], state, partial)
                    i += 1
        return pair(self._accepted_tokens(cohort == ROOT), self._intern_exits())

    cdef int _follow(self, int64_t entry, int state, int partial) except -1 nogil:
        """Reads from the entry's offset down to its node, and then what is below."""
        cdef int node = <int>(entry >> 22 & 0x7FFFFFFF), offset = entry >> 11 & 0x7FF, depth = entry & 0x7FF
        cdef int i, matched = 0
        self.path[offset] = entry_byte(entry)
        if depth > offset + 1:
            memcpy(self.path, self.trie.bytes_of(self.trie.order[self.trie.nodes[node].start]), depth)
        self.automata.meter.spend(depth - offset)
        for i in range(offset, depth):
            if i > offset and not partial and self.automata.nullable(state):
                self.matches[matched] = i
                matched += 1
            state = self._read(state, &partial, self.path[i])
            if state == DEAD:
                return self._leave(node, depth, matched)
        return self._visit(node, depth, state, partial, matched)

    cdef inline int _read(self, int state, int* partial, int byte) except -1 nogil:
        """As `Automata.step`, but inside a character it makes no state and may not notice that it is dead."""
        cdef Row* row = self.automata.row(state)
        if partial[0]:
            partial[0] = extend_char(partial[0], byte)
            if partial[0] == 0 or partial[0] & 3:
                return state if partial[0] else DEAD
            byte, partial[0] = partial[0] >> 4, 0
        elif byte >= 128:
            partial[0] = open_char(byte)
            return state if has_byte(&row.partition.first, byte) else DEAD
        return self.automata.move(state, row, block_of(row.partition, byte))

    cdef int _visit(self, int index, int depth, int state, int partial, int matched) except -1 nogil:
        cdef const TrieNode* node = &self.trie.nodes[index]
        cdef int child, target, rest, own_stop
        if not partial:
            if node.children == 0 or self._accepts_all(node, state):
                return self._accept(node.start, node.stop, state)
            if self.automata.nullable(state):
                self.matches[matched] = depth
                matched += 1
        own_stop = self.trie.own_stop(node)
        if own_stop > node.start:
            if partial and not self.automata.reads_any(state, partial_start(partial), partial_stop(partial)):
                return self._leave(index, depth, matched)
            target = self.automata.make(PENDING, state, partial, 0) if partial and self.how & PRICED else state
            self._accept(node.start, own_stop, target)
        self.automata.meter.spend(node.children)
        for child in range(node.first_child, node.first_child + node.children):
            self.path[depth] = self.trie.labels[child]
            rest = partial
            target = self._read(state, &rest, self.path[depth])
            if target != DEAD:
                self._visit(child, depth + 1, target, rest, matched)
            elif matched:
                self._leave(child, depth + 1, matched)
        return 0

    cdef inline int _accepts_all(self, const TrieNode* node, int state) except -1 nogil:
        cdef Row* row = self.automata.row(state)
        if row.reach == UNKNOWN:
            if node.stop - node.start < WORTH_LOOKING_AHEAD or not self.shortcuts:
                return False
            self._look_ahead(state, row)
        if node.height > row.reach or node.below[0] & ~row.safe[0] or node.below[1] & ~row.safe[1]:
            return False
        if node.flags & (HAS_MALFORMED if row.safe_beyond_ascii else HAS_NON_ASCII):
            return False
        return not self.how & PRICED or not node.flags & HAS_RAGGED and self._is_evenly_priced(state, row)

    cdef int _look_ahead(self, int state, Row* row) except -1 nogil:
        cdef Vec[int] states
        if count_bytes(&row.partition.first) < 8:
            row.reach = 0
            return 0
        return self.automata.look_ahead(state, row, &states)

    cdef int _is_evenly_priced(self, int state, Row* row) except -1 nogil:
        cdef Vec[int] states
        cdef int i = 1, even = <int>self.evenly_priced.get(state)
        if even < 0:
            self.automata.look_ahead(state, row, &states)
            while i < states.size and self.completions.price(states[i]) == self.completions.price(state):
                i += 1
            even = i == states.size
            self.evenly_priced.put(state, even)
        return even

    cdef inline int _accept(self, int start, int stop, int state) except -1 nogil:
        cdef int price = self.completions.price(state) if self.how & PRICED else 0, last = self.accepted.size - 1
        if last >= 0 and self.accepted[last].c == start and self.accepted[last].a == price:
            self.accepted[last].c = stop
            return 0
        return self.accepted.push(quad(price, start, stop, 0))

    cdef inline int _leave(self, int node, int depth, int matched) except -1 nogil:
        cdef int i
        for i in range(0 if self.how & EVERY_END else max(matched - 1, 0), matched):
            self.exits.push(make_entry(self.path[self.matches[i]], node, self.matches[i], depth))
        return 0

    cdef int _accepted_tokens(self, bint from_root) except -1 nogil:
        cdef Vec[int64_t] grades
        cdef int i, start = 0
        if self.how & PRICED:
            self.accepted.sort()
        for i in range(1, self.accepted.size + 1):
            if i == self.accepted.size or self.accepted[i].a != self.accepted[start].a:
                grades.push(pair(self.sets.of_ranges(&self.accepted[start], i - start, from_root), self.accepted[start].a))
                start = i
        return self.sets.unite(&grades)

    cdef int _intern_exits(self) except -1 nogil:
        cdef int i, cohort
        self.automata.meter.spend(4 * self.exits.size)
        self.exits.sort_unique()
        self.next_bytes.reserve(self.cohorts.count() + 1)
        cohort = self.cohorts.intern(self.exits.data, self.exits.size)
        if cohort == self.next_bytes.size:
            self.next_bytes.push(no_bytes())
            for i in range(self.exits.size):
                add_byte(&self.next_bytes[cohort], entry_byte(self.exits[i]))
        return cohort

    # Twins: "any key but these" splits the vocabulary as "any key" does, and that is quick to show.

    cdef int _twin(self, int state, int how) except -1 nogil:
        """The looping state that most characters lead to, if no token can tell it from `state`; else DEAD."""
        if self.automata.nodes[state].kind == PENDING:
            return DEAD
        cdef Row* row = self.automata.row(state)
        cdef Vec[int] sizes
        cdef int code, twin, usual = 0
        if count_bytes(&row.partition.first) < WORTH_A_TWIN:
            return DEAD
        sizes.pad(min(row.partition.blocks, 129), 0)
        for code in range(0x20, 128):
            sizes[row.partition.ascii[code]] += 1
            if sizes[row.partition.ascii[code]] > sizes[row.partition.ascii[usual]]:
                usual = code
        twin = self.automata.step(state, usual)
        if twin == DEAD or twin == state or self.automata.step(twin, usual) != twin:
            return DEAD
        self.how = how
        return twin if self._agree_below(0, state, twin) else DEAD

    cdef int _agree_below(self, int index, int state, int twin) except -1 nogil:
        cdef const TrieNode* node = &self.trie.nodes[index]
        cdef int child, a, b
        self.automata.meter.spend(node.children)
        for child in range(node.first_child, node.first_child + node.children):
            if self.trie.labels[child] >= 128:
                a = self._beyond_ascii(state)
                return a != ENDLESS and a == self._beyond_ascii(twin)
            a = self.automata.step(state, self.trie.labels[child])
            b = self.automata.step(twin, self.trie.labels[child])
            if a == b:
                continue
            if a == DEAD or b == DEAD or self.automata.nullable(a) != self.automata.nullable(b):
                return False
            if self.how & PRICED and self.completions.price(a) != self.completions.price(b):
                return False
            if not self._agree_below(child, a, b):
                return False
        return True

    cdef int _beyond_ascii(self, int state) except -1 nogil:
        """The state that every character beyond ASCII leads to, or ENDLESS if they differ."""
        cdef Row* row = self.automata.row(state)
        cdef int segment, block = block_of(row.partition, 128)
        for segment in range(segment_of(row.partition, 128), row.partition.segments):
            if row.partition.owners[segment] != block and not is_surrogate_gap(row.partition, segment):
                return ENDLESS
        return self.automata.move(state, row, block)
