# What a regex state does to a cohort: the tokens that leave it alive, and where the others leave the terminal.
#
# A cohort is an interned, sorted list of entries (see walks.pxi). Splits mention no grammar, so all grammars of a
# vocabulary share them.

cdef enum:
    NO_COHORT = 0
    ROOT = 1  # every token, at offset 0


@cython.final
cdef class Splits(Cache):
    cdef Trie trie
    cdef Automata automata
    cdef TokenSets sets
    cdef Completions completions
    cdef Walker walker
    cdef int alphabet
    cdef Interner[int64_t] cohorts
    cdef Vec[ByteSet] next_bytes  # of each cohort
    cdef Interner[Quad] scan_lists
    cdef Slicer slicer
    cdef Interner[int64_t] slice_keys
    cdef Vec[Slice] slices  # parallel to the keys; `lengths` is NULL until one is cut
    cdef Map sliced  # (slice, length) -> tokens
    cdef Map known  # (cohort and how, state) -> (tokens, cohort), or a list in `scan_lists`

    def __init__(self, Trie trie, Meter meter, bint shortcuts):
        self.trie = trie
        self.automata = Automata(meter, trie.longest if shortcuts else ENDLESS)
        self.sets = TokenSets(trie, meter)
        self.completions = Completions(self.automata, trie)
        self.walker = Walker(trie, self.completions, shortcuts)
        self.slicer = Slicer(trie)
        self.automata.classes.words.extend(trie.words_beyond_ascii.data, trie.words_beyond_ascii.size)
        self.alphabet = self.automata.classes.combine(trie.alphabet.data, trie.alphabet.size, ALL_CHARS, 2)

    cdef size_t state_bytes(self) noexcept nogil:
        return self.automata.bytes()

    cdef size_t cached_bytes(self) noexcept nogil:
        return (
            self.sets.bytes() + self.completions.bytes() + self.walker.bytes() + self.cohorts.bytes()
            + self.next_bytes.bytes() + self.scan_lists.bytes() + self.known.bytes() + self.sliced.bytes()
        )

    cdef void drop(self) noexcept nogil:
        self.sets.drop()
        self.completions.drop()
        self.walker.drop()
        self.cohorts.release()
        self.next_bytes.release()
        self.scan_lists.release()
        self.known.release()
        self.slice_keys.release()
        self.slices.release()
        self.sliced.release()

    cdef inline int prepare(self) except -1 nogil:
        """Makes the entries with fixed numbers, which a drop takes with it."""
        return self._prepare() if self.next_bytes.size <= ROOT else 0

    cdef int _prepare(self) except -1 nogil:
        cdef Vec[int64_t] entries
        cdef int child
        self.sets.prepare()
        self._cohort(&entries)
        for child in range(1, 1 + self.trie.nodes[0].children):
            entries.push(make_entry(self.trie.labels[child], child, 0, 1))
        self._cohort(&entries)
        self.next_bytes.pad(ROOT + 1, no_bytes())
        add_byte(&self.next_bytes[ROOT], WHOLE_TOKEN)
        return 0

    cdef int64_t split(self, int cohort, int state, int how) except -1 nogil:
        """(the tokens that leave the state alive, the cohort of the others at the offsets where it matched)"""
        state = self.automata.clamp(state)
        cdef int64_t key = pair(cohort << 3 | how, state), result = self.known.get(key)
        cdef int twin
        if result >= 0:
            return result
        twin = self.walker.twin(state, how) if cohort == ROOT else DEAD
        if twin != DEAD:
            state, result = twin, self.known.get(pair(head(key), twin))
        if result < 0:
            result = self._split(cohort, state, how)
            self.known.put(pair(head(key), state), result)
        self.known.put(key, result)
        return result

    cdef int64_t _split(self, int cohort, int state, int how) except -1 nogil:
        cdef Vec[Quad] grades
        cdef Vec[int64_t] parts
        cdef int i
        if cohort == ROOT and self.walker.shortcuts and self.automata.nodes[state].kind != PENDING:
            cohort = self._take_slice(state, how, &parts)
        self._walk(cohort, state, how, &grades)
        for i in range(grades.size):
            parts.push(pair(grades[i].a, grades[i].b))
        return pair(self.sets.unite(&parts), self._cohort(&self.walker.exits) if self.walker.exits.size else NO_COHORT)

    cdef int _take_slice(self, int state, int how, Vec[int64_t]* parts) except -1 nogil:
        """Appends the tokens that a counted run accepts. Returns the cohort that is left to walk."""
        cdef const Run* run = self.walker.run(state)
        # A slice holds lengths in a byte, so it cannot tell longer ones apart.
        if not run.counted or not 2 <= run.reach < OUTSIDE - 1 or ascii_count(run) < WORTH_A_SLICE:
            return ROOT
        cdef int64_t[3] key = [run.ascii[0], run.ascii[1], run.wide]
        cdef int index = self.slice_keys.intern(key, 3)
        cdef Vec[int64_t] outside
        cdef Slice made = Slice(NULL, NO_COHORT)
        self.slices.pad(index + 1, made)
        if not self.slices[index].lengths:
            made.lengths = <uint8_t*>self.sets.arena.take(32 * self.trie.words)
            self.slicer.cut(run, made.lengths, &outside)
            made.outside = self._cohort(&outside)
            self.slices[index] = made
        if how & PRICED:
            self._add_by_price(index, state, run.reach, parts)
        else:
            parts.push(pair(self._up_to_length(index, run.reach), 0))
        return self.slices[index].outside

    cdef int _up_to_length(self, int index, int length) except -1 nogil:
        cdef int tokens = <int>self.sliced.get(pair(index, length))
        if tokens < 0:
            tokens = self.sets.of_lengths(self.slices[index].lengths, length) if length else NO_TOKENS
            self.sliced.put(pair(index, length), tokens)
        return tokens

    cdef int _add_by_price(self, int index, int state, int reach, Vec[int64_t]* parts) except -1 nogil:
        """A token's length decides the state that it leaves. Neighbouring lengths with one price make one part."""
        cdef int length, price, tokens, done = 0
        state = self.walker.run(state).target
        for length in range(1, reach + 1):
            price = self.completions.price(state)
            state = self.walker.run(state).target if length < reach else DEAD
            if state == DEAD or self.completions.price(state) != price:
                tokens = self.sets.without(self._up_to_length(index, length), self._up_to_length(index, done))
                parts.push(pair(tokens, price))
                done = length
        return 0

    cdef int split_scan(self, int cohort, int scan, bint priced) except -1 nogil:
        """A list in `scan_lists`, of (tokens, price, end state) and of (NO_TOKENS, cohort, context, column + 1)."""
        cdef int how = SCANNING | PRICED * priced, listed = <int>self.known.get(pair(cohort << 3 | how, scan))
        if listed >= 0:
            return listed
        cdef Vec[Quad] found
        cdef Vec[int64_t] entries
        cdef const Quad* handover
        cdef int i
        self._walk(cohort, scan, how, &found)
        self.walker.handovers.sort()
        for i in range(self.walker.handovers.size):
            handover = &self.walker.handovers[i]
            entries.push(pair(handover.c, handover.d))
            if i + 1 == self.walker.handovers.size or handover[1].a != handover.a or handover[1].b != handover.b:
                found.push(quad(NO_TOKENS, self._cohort(&entries), handover.a, handover.b))
                entries.size = 0
        listed = self.scan_lists.intern(found.data, found.size)
        self.known.put(pair(cohort << 3 | how, scan), listed)
        return listed

    cdef int in_context(self, int cohort, int context) except -1 nogil:
        """A cohort that only stands for another in a context; its one entry is (~context, cohort)."""
        cdef int64_t entry = pair(~context, cohort)
        self.next_bytes.reserve(self.cohorts.count() + 1)
        cdef int result = self.cohorts.intern(&entry, 1)
        if result == self.next_bytes.size:
            self.next_bytes.push(self.next_bytes[cohort])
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

    cdef int _walk(self, int cohort, int state, int how, Vec[Quad]* grades) except -1 nogil:
        """Appends (tokens, price, end state) for the accepted tokens, and leaves the others in the walker."""
        cdef int i, tokens, start = 0
        self.walker.walk(self.cohorts.items(cohort), self.cohorts.length(cohort), &self.next_bytes[cohort], state, how)
        cdef const Quad* ranges = self.walker.accepted.data
        if how & PRICED:
            self.walker.accepted.sort()
        for i in range(1, self.walker.accepted.size + 1):
            if i == self.walker.accepted.size or ranges[i].a != ranges[start].a or ranges[i].b != ranges[start].b:
                tokens = self.sets.of_ranges(ranges + start, i - start, cohort == ROOT)
                grades.push(quad(tokens, ranges[start].a, ranges[start].b, 0))
                start = i
        return 0

    cdef int _cohort(self, Vec[int64_t]* entries) except -1 nogil:
        cdef int i, cohort
        self.automata.meter.spend(4 * entries.size)
        entries.sort_unique()
        self.next_bytes.reserve(self.cohorts.count() + 1)
        cohort = self.cohorts.intern(entries.data, entries.size)
        if cohort == self.next_bytes.size:
            self.next_bytes.push(no_bytes())
            for i in range(entries.size):
                add_byte(&self.next_bytes[cohort], entry_byte(entries.data[i]))
        return cohort
