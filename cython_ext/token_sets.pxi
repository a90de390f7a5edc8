# Sets of tokens: leaves that hold bits, and interned unions of other sets that get their bits on first use.
#
# A flat set is a dense mask, shared with others, plus a short list of words. So most masks cost one copy and a few
# ORs to write, and little to keep. In a union each part has a price: the tokens that it takes to end the text
# after one of its tokens, beyond the prices inside the part. Without a token budget every price is 0.

cdef enum:
    NO_TOKENS = 0
    NO_BASE = -1


cdef struct Word:
    uint32_t index, bits


cdef struct TokenSet:
    int parts  # a list of (set, price), or -1 for a leaf
    int most  # the highest price of a token
    int visit  # the last traversal that met it
    int base  # an index into `bases`, or NO_BASE
    int count  # of `words`; UNKNOWN until the set is flat
    Word* words


@cython.final
cdef class TokenSets:
    cdef Trie trie
    cdef Meter meter
    cdef int width  # words in a dense mask
    cdef Vec[TokenSet] sets  # empty after a drop, until `prepare`
    cdef Vec[uint32_t*] bases
    cdef Arena arena
    cdef Interner[int64_t] part_lists
    cdef Interner[int] base_lists
    cdef Map unions, merged_bases, dense_forms, differences, base_differences, cheap_parts
    cdef int visits
    # A set under construction. `scratch` is zero but for the words in `touched`.
    cdef Vec[uint32_t] scratch
    cdef Vec[int] touched

    def __init__(self, Trie trie, Meter meter):
        self.trie, self.meter, self.width = trie, meter, trie.words
        self.scratch.pad(self.width, 0)
        self.touched.reserve(self.width + 1)

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.sets.bytes() + self.bases.bytes() + self.arena.bytes() + self.part_lists.bytes()
            + self.base_lists.bytes() + self.unions.bytes() + self.merged_bases.bytes() + self.dense_forms.bytes()
            + self.differences.bytes() + self.base_differences.bytes() + self.cheap_parts.bytes()
        )

    cdef void drop(self) noexcept nogil:
        self.sets.release()
        self.bases.release()
        self.arena.release()
        self.part_lists.release()
        self.base_lists.release()
        self.unions.release()
        self.merged_bases.release()
        self.dense_forms.release()
        self.differences.release()
        self.base_differences.release()
        self.cheap_parts.release()
        self.visits = 0

    cdef int prepare(self) except -1 nogil:
        return self.sets.pad(1, TokenSet(-1, 0, 0, NO_BASE, 0, NULL))

    # Making sets

    cdef int of_ranges(self, const Quad* ranges, int count, bint ascending) except -1 nogil:
        """The tokens in the ranges (c, d) of the trie's order. `ascending` promises that they do not overlap."""
        cdef const int* order = self.trie.order.data
        cdef uint32_t* dense
        cdef int i, j, stop, base
        cdef int64_t total = 0
        for i in range(count):
            total += ranges[i].d - ranges[i].c
        self.meter.spend(total // 4)
        self._begin()
        if total <= self.width // 2:
            for i in range(count):
                for j in range(ranges[i].c, ranges[i].d):
                    self._add_word(order[j] >> 5, <uint32_t>1 << (order[j] & 31))
            return self._leaf(NO_BASE)
        base = self._new_base()
        dense = self.bases[base]
        if ascending and 2 * total > self.trie.order.size:
            memcpy(dense, self.trie.text_tokens.data, 4 * self.width)
            for i in range(count + 1):
                stop = ranges[i].c if i < count else self.trie.order.size
                for j in range(ranges[i - 1].d if i else 0, stop):
                    dense[order[j] >> 5] &= ~(<uint32_t>1 << (order[j] & 31))
        else:
            memset(dense, 0, 4 * self.width)
            for i in range(count):
                for j in range(ranges[i].c, ranges[i].d):
                    dense[order[j] >> 5] |= <uint32_t>1 << (order[j] & 31)
        return self._leaf(base)

    cdef int of_lengths(self, const uint8_t* lengths, int most) except -1 nogil:
        """The tokens whose entry in `lengths` is at most `most`."""
        cdef int i, base = self._new_base()
        words_at_most(self.bases[base], lengths, most, self.width)
        self._begin()
        for i in range(self.width):
            if self.bases[base][i]:
                return self._leaf(base)
        return NO_TOKENS

    cdef int of_ids(self, const int* tokens, int count) except -1 nogil:
        cdef int i
        self._begin()
        for i in range(count):
            self._add_word(tokens[i] >> 5, <uint32_t>1 << (tokens[i] & 31))
        return self._leaf(NO_BASE)

    cdef int unite(self, Vec[int64_t]* parts) except -1 nogil:
        """Of (set, price). It reorders `parts`."""
        cdef int i, kept = 0, most = 0, listed, known
        parts.sort_unique()
        for i in range(parts.size):
            if head(parts.data[i]) != (head(parts.data[kept - 1]) if kept else NO_TOKENS):
                parts.data[kept] = parts.data[i]
                most = max(most, plus(tail(parts.data[i]), self.sets[head(parts.data[i])].most))
                kept += 1
        if kept == 0 or kept == 1 and tail(parts.data[0]) == 0:
            return head(parts.data[0]) if kept else NO_TOKENS
        listed = self.part_lists.intern(parts.data, kept)
        known = <int>self.unions.get(listed)
        if known < 0:
            known = self.sets.size
            self.sets.push(TokenSet(listed, most, 0, NO_BASE, UNKNOWN, NULL))
            self.unions.put(listed, known)
        return known

    cdef int within(self, int tokens, int slack) except -1 nogil:
        """The tokens whose price is at most `slack`."""
        cdef TokenSet of = self.sets[tokens]
        cdef Vec[int64_t] kept
        cdef const int64_t* parts
        cdef int i, result
        if slack < 0 or of.most <= slack:
            return NO_TOKENS if slack < 0 else tokens
        result = <int>self.cheap_parts.get(pair(tokens, slack))
        if result < 0:
            parts = self.part_lists.items(of.parts)
            self.meter.spend(self.part_lists.length(of.parts))
            for i in range(self.part_lists.length(of.parts)):
                kept.push(pair(self.within(head(parts[i]), slack - tail(parts[i])), 0))
            result = self.unite(&kept)
            self.cheap_parts.put(pair(tokens, slack), result)
        return result

    cdef int without(self, int tokens, int unwanted) except -1 nogil:
        if tokens == NO_TOKENS or unwanted == NO_TOKENS:
            return tokens
        cdef int result = <int>self.differences.get(pair(tokens, unwanted))
        if result < 0:
            result = self._without(tokens, self._dense_form(unwanted))
            self.differences.put(pair(tokens, unwanted), result)
        return result

    cdef int _without(self, int tokens, int unwanted_base) except -1 nogil:
        cdef const uint32_t* unwanted = self.bases[unwanted_base]
        cdef TokenSet of, rest = self.sets[NO_TOKENS]
        cdef uint32_t removed = 0
        cdef int i, known
        self.flatten(tokens)
        of = self.sets[tokens]
        if of.base != NO_BASE:
            known = self._base_without(of.base, unwanted_base)
            rest = self.sets[known]
        for i in range(of.count):
            removed |= of.words[i].bits & unwanted[of.words[i].index]
        if not removed and rest.base == of.base:
            return tokens
        self._begin()
        self._add_words(&rest)
        for i in range(of.count):
            self._add_word(of.words[i].index, of.words[i].bits & ~unwanted[of.words[i].index])
        return self._leaf(rest.base)

    cdef int _base_without(self, int base, int unwanted_base) except -1 nogil:
        cdef int i, result = <int>self.base_differences.get(pair(base, unwanted_base))
        cdef const uint32_t* bits = self.bases[base]
        cdef const uint32_t* unwanted = self.bases[unwanted_base]
        cdef uint32_t removed = 0
        if result < 0:
            for i in range(self.width):
                removed |= bits[i] & unwanted[i]
            self._begin()
            for i in range(self.width if removed else 0):
                self._add_word(i, bits[i] & ~unwanted[i])
            result = self._leaf(NO_BASE if removed else base)
            self.base_differences.put(pair(base, unwanted_base), result)
        return result

    cdef int _dense_form(self, int tokens) except -1 nogil:
        cdef int base = <int>self.dense_forms.get(tokens)
        if base < 0:
            self.flatten(tokens)
            base = self._new_base()
            self.write(tokens, self.bases[base])
            self.dense_forms.put(tokens, base)
        return base

    # Reading sets

    cdef inline void write(self, int flat, uint32_t* out) noexcept nogil:
        cdef TokenSet of = self.sets[flat]
        cdef int i
        if of.base == NO_BASE:
            memset(out, 0, 4 * self.width)
        else:
            memcpy(out, self.bases[of.base], 4 * self.width)
        for i in range(of.count):
            out[of.words[i].index] |= of.words[i].bits

    cdef bint holds(self, int flat, int token) noexcept nogil:
        cdef TokenSet of = self.sets[flat]
        cdef uint32_t bits = 0 if of.base == NO_BASE else self.bases[of.base][token >> 5]
        cdef int i
        for i in range(of.count):
            if of.words[i].index == <uint32_t>token >> 5:
                bits |= of.words[i].bits
        return bits >> (token & 31) & 1

    cdef int flatten(self, int tokens) except -1 nogil:
        cdef Vec[int] todo, bases
        cdef TokenSet* of
        cdef const int64_t* parts
        cdef int i, base = NO_BASE
        if self.sets[tokens].count != UNKNOWN:
            return 0
        self._begin()
        self.visits += 1
        todo.push(tokens)
        while todo.size:
            of = &self.sets[todo.pop()]
            if of.visit == self.visits:
                continue
            of.visit = self.visits
            self.meter.spend(1 + max(of.count, 0) // 8)
            if of.count == UNKNOWN:
                parts = self.part_lists.items(of.parts)
                for i in range(self.part_lists.length(of.parts)):
                    todo.push(head(parts[i]))
            else:
                self._add_words(of)
                if of.base != NO_BASE:
                    bases.push(of.base)
        if bases.size:
            base = self._merge(&bases)
        return self._finish(base, &self.sets[tokens])

    cdef int _merge(self, Vec[int]* bases) except -1 nogil:
        bases.sort_unique()
        if bases.size == 1:
            return bases.data[0]
        cdef int i, listed = self.base_lists.intern(bases.data, bases.size), base = <int>self.merged_bases.get(listed)
        if base < 0:
            base = self._new_base()
            memcpy(self.bases[base], self.bases[bases.data[0]], 4 * self.width)
            for i in range(1, bases.size):
                add_words(self.bases[base], self.bases[bases.data[i]], self.width)
            self.merged_bases.put(listed, base)
        return base

    # The set under construction

    cdef inline void _begin(self) noexcept nogil:
        while self.touched.size:
            self.scratch[self.touched.pop()] = 0

    cdef inline void _add_word(self, int index, uint32_t bits) noexcept nogil:
        self.touched.data[self.touched.size] = index
        self.touched.size += (self.scratch[index] == 0) & (bits != 0)
        self.scratch[index] |= bits

    cdef inline void _add_words(self, const TokenSet* flat) noexcept nogil:
        cdef uint32_t* scratch = self.scratch.data
        cdef int* touched = self.touched.data + self.touched.size
        cdef Word word
        cdef int i
        for i in range(flat.count):
            word = flat.words[i]
            touched[0] = word.index
            touched += scratch[word.index] == 0
            scratch[word.index] |= word.bits
        self.touched.size = touched - self.touched.data

    cdef int _finish(self, int base, TokenSet* flat) except -1 nogil:
        cdef int i, count = self.touched.size, merged
        if count > self.width // 4:
            merged = self._new_base()
            memcpy(self.bases[merged], self.scratch.data, 4 * self.width)
            if base != NO_BASE:
                add_words(self.bases[merged], self.bases[base], self.width)
            base, count = merged, 0
        elif count:
            flat.words = <Word*>self.arena.take(count * sizeof(Word))
            for i in range(count):
                flat.words[i] = Word(self.touched[i], self.scratch[self.touched[i]])
        flat.base, flat.count = base, count
        return 0

    cdef int _leaf(self, int base) except -1 nogil:
        cdef TokenSet leaf = self.sets[NO_TOKENS]
        if base == NO_BASE and self.touched.size == 0:
            return NO_TOKENS
        self._finish(base, &leaf)
        self.sets.push(leaf)
        return self.sets.size - 1

    cdef int _new_base(self) except -1 nogil:
        self.meter.spend(self.width // 16)
        self.bases.push(<uint32_t*>self.arena.take(4 * self.width))
        return self.bases.size - 1
