# Runs a regex state over parts of the trie. This is the one expensive operation, so it skips what it can.
#
# An entry stands for the tokens of one subtree, read up to an offset above the subtree's node. Entries sort by the
# byte at that offset.

cdef enum:
    WORTH_LOOKING_AHEAD = 48  # tokens in a subtree
    WORTH_A_TWIN = 48  # first bytes of a state
    OWN_TOKENS_BIT = 53  # An entry with it stands only for the tokens that end at its node.

cdef enum:  # How to walk
    EVERY_END = 1  # The terminal may end wherever it matches, and not only at its last match.
    PRICED = 2
    SCANNING = 4  # The state is a SCAN: it may end wherever the context that it leaves admits the next bytes.


cdef inline int64_t make_entry(int next_byte, int node, int offset, int depth) noexcept nogil:
    return <int64_t>next_byte << 54 | <int64_t>node << 22 | offset << 11 | depth


cdef inline int entry_byte(int64_t entry) noexcept nogil:
    return <int>(entry >> 54)


@cython.final
cdef class Walker:
    cdef Trie trie
    cdef Automata automata
    cdef Completions completions
    cdef bint shortcuts  # Tests turn them off to show that they change no mask.
    cdef Map even_reaches  # see `is_even`
    # What the last walk found
    cdef Vec[Quad] accepted  # (price, end state, start, stop): ranges of the trie's order that leave the state alive
    cdef Vec[int64_t] exits  # entries for the other tokens, at the offsets where the state matched
    cdef Vec[Quad] handovers  # in place of exits when SCANNING: (context, column + 1, the two halves of an entry)
    # The walk in progress
    cdef int how
    cdef uint8_t path[MAX_TOKEN_BYTES]
    cdef int64_t matches[MAX_TOKEN_BYTES + 1]  # (depth, state) wherever the state matched along `path`

    def __init__(self, Trie trie, Completions completions, bint shortcuts):
        self.trie, self.automata, self.completions, self.shortcuts = trie, completions.automata, completions, shortcuts

    cdef size_t bytes(self) noexcept nogil:
        return self.even_reaches.bytes() + self.accepted.bytes() + self.exits.bytes() + self.handovers.bytes()

    cdef void drop(self) noexcept nogil:
        self.even_reaches.release()
        self.accepted.release()
        self.exits.release()
        self.handovers.release()

    cdef int walk(self, const int64_t* entries, int count, const ByteSet* present, int state, int how) except -1 nogil:
        """`present` holds the entries' next bytes."""
        cdef int i = 0, word, byte, partial = 0
        cdef ByteSet wanted = no_bytes()
        cdef uint64_t bits
        if self.automata.nodes[state].kind == PENDING:
            state, partial = self.automata.nodes[state].a, self.automata.nodes[state].b
            wanted.words[2] = ~<uint64_t>0
        else:
            wanted = self.automata.row(state).partition.first
        self.how = how
        self.accepted.size = self.exits.size = self.handovers.size = 0
        for word in range(4):
            bits = wanted.words[word] & present.words[word]
            while bits:
                byte, bits = 64 * word + lowest_bit(bits), bits & bits - 1
                if entry_byte(entries[i]) != byte:
                    i += first_pair_from(entries + i, count - i, make_entry(byte, 0, 0, 0))
                while i < count and entry_byte(entries[i]) == byte:
                    self._follow(entries[i], state, partial)
                    i += 1
        return 0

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
                self.matches[matched] = pair(i, state)
                matched += 1
            state = self._read(state, &partial, self.path[i])
            if state == DEAD:
                return self._leave(node, depth, matched)
        return self._visit(node, depth, state, partial, matched, not entry >> OWN_TOKENS_BIT & 1)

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

    cdef int _visit(self, int index, int depth, int state, int partial, int matched, bint deep) except -1 nogil:
        """Without `deep`, only the tokens that end at the node."""
        cdef const TrieNode* node = &self.trie.nodes[index]
        cdef Row* row = self.automata.row(state)
        cdef int child, label, target, rest, own_stop = self.trie.own_stop(node)
        if not partial:
            if node.children == 0 or deep and self._accepts_all(node, state, row):
                if self.how & PRICED and node.flags & HAS_RAGGED:
                    return self._accept_ragged(node.start, node.stop, state)
                return self._accept(node.start, node.stop, state, 0)
            if self.automata.nullable(state):
                self.matches[matched] = pair(depth, state)
                matched += 1
        if own_stop > node.start:
            if partial and not self.automata.reads_any(state, partial_start(partial), partial_stop(partial)):
                return self._leave(index, depth, matched)
            self._accept(node.start, own_stop, state, partial)
        self.automata.meter.spend(node.children)
        for child in range(node.first_child, node.first_child + node.children if deep else 0):
            label, rest = self.trie.labels[child], partial
            self.path[depth] = label
            if label < 128 and not partial:
                target = self.automata.move(state, row, row.partition.ascii[label])
            else:
                target = self._read(state, &rest, label)
            if target != DEAD:
                self._visit(child, depth + 1, target, rest, matched, True)
            elif matched:
                self._leave(child, depth + 1, matched)
        return 0

    cdef inline int _accept(self, int start, int stop, int state, int partial) except -1 nogil:
        cdef int64_t finish = 0
        if self.how & PRICED:
            finish = self.completions.finish_inside(state, partial) if partial else self.completions.finish(state)
        return self._accept_at(start, stop, finish)

    cdef int _accept_ragged(self, int start, int stop, int state) except -1 nogil:
        """All of an even run's subtree. A token that ends inside a character costs the missing bytes more."""
        cdef const int64_t* ragged = self.trie.ragged.data
        cdef int64_t finish = self.completions.finish(state)
        cdef int place, i = first_pair_from(ragged, self.trie.ragged.size, pair(start, 0))
        while i < self.trie.ragged.size and head(ragged[i]) < stop:
            place = head(ragged[i])
            if start < place:
                self._accept_at(start, place, finish)
            self._accept_at(place, place + 1, pair(plus(head(finish), tail(ragged[i])), tail(finish)))
            start, i = place + 1, i + 1
        return self._accept_at(start, stop, finish) if start < stop else 0

    cdef inline int _accept_at(self, int start, int stop, int64_t finish) except -1 nogil:
        cdef Quad* last = self.accepted.data + self.accepted.size - 1
        if self.accepted.size and last.d == start and pair(last.a, last.b) == finish:
            last.d = stop
            return 0
        return self.accepted.push(quad(head(finish), tail(finish), start, stop))

    cdef inline int _leave(self, int node, int depth, int matched) except -1 nogil:
        cdef int64_t entry
        cdef int i, offset
        for i in range(0 if self.how & (EVERY_END | SCANNING) else max(matched - 1, 0), matched):
            offset = head(self.matches[i])
            entry = make_entry(self.path[offset], node, offset, depth)
            if self.how & SCANNING:
                self._hand_over(entry, tail(self.matches[i]), offset, depth)
            else:
                self.exits.push(entry)
        return 0

    cdef int _hand_over(self, int64_t entry, int scan, int offset, int depth) except -1 nogil:
        cdef int context = self.automata.context_after_scan(scan), condition = self.automata.context_condition(context)
        while offset < depth and condition != ANY_TEXT:
            condition, offset = self.automata.step(condition, self.path[offset]), offset + 1
            if condition == DEAD:
                return 0
        if condition == ANY_TEXT:
            context = self.automata.with_condition(context, ANY_TEXT)
        return self.handovers.push(quad(context, self.automata.column_of_scan(scan) + 1, head(entry), tail(entry)))

    # Whole subtrees

    cdef inline int _accepts_all(self, const TrieNode* node, int state, Row* row) except -1 nogil:
        cdef const Run* run = row.run
        if not run:
            if node.stop - node.start < WORTH_LOOKING_AHEAD or not self.shortcuts:
                return False
            run = self.run(state)
        cdef int height = node.height if node.height < 255 else self.trie.longest
        if height > run.reach or node.below[0] & ~run.ascii[0] or node.below[1] & ~run.ascii[1]:
            return False
        if node.flags & (HAS_MALFORMED | (WIDE_WORD | WIDE_OTHER) & ~run.wide):
            return False
        if not self.how & PRICED:
            return True
        return (self.completions.has_continuations or not node.flags & HAS_RAGGED) and self.is_even(state, height)

    cdef const Run* run(self, int state) except NULL nogil:
        cdef Row* row = self.automata.row(state)
        if not row.run:
            find_run(self.automata, state)
        return row.run

    cdef int is_even(self, int state, int wanted) except -1 nogil:
        """Whether the next `wanted` states along its run finish as this one does."""
        cdef int64_t known = max(self.even_reaches.get(state), 0)  # (states that do, the last of them)
        cdef int count = head(known), last = tail(known) if count else state, target
        while count < wanted:
            target = self.run(last).target
            if target == last:
                count = ENDLESS
            elif self.completions.finish(target) == self.completions.finish(state):
                count, last = count + 1, target
            else:
                return False
            self.even_reaches.put(state, pair(count, last))
        return count >= wanted

    # Twins: "any key but these" splits the vocabulary as "any key" does, and that is quick to show.

    cdef int twin(self, int state, int how) except -1 nogil:
        """The looping state that most characters lead to, if no whole token can tell it from `state`; else DEAD."""
        if self.automata.nodes[state].kind == PENDING or not self.shortcuts:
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
        cdef const uint8_t* wide = self.automata.classes.wide_kinds(row.partition)
        cdef int block, target = self.automata.move(state, row, block_of(row.partition, 128))
        for block in range(row.partition.blocks):
            if wide[block] and self.automata.move(state, row, block) != target:
                return ENDLESS
        return target
