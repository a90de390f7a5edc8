# A shortcut. Under a limit such as `maxLength`, each remaining length is a state of its own, and a walk for each would
# be slow. A *slice* is the tokens that consist only of some uniform characters, with the length of each. Any limit is
# then one comparison for each token, and only the few tokens outside the slice are walked.

cdef extern from *:
    ctypedef int SliceId "ID(Slice)"

cdef enum:
    OUTSIDE = 255  # in place of a length
    WORTH_A_SLICE = 26  # uniform ASCII characters


cdef struct Slice:
    uint8_t* lengths  # [32 * words] in characters, or OUTSIDE; NULL until the slice is cut
    CohortId outside


cdef struct SliceChars:
    AsciiSet ascii
    int64_t wide_kinds


cdef struct SliceCut:
    SliceChars chars
    uint8_t* lengths
    Vec[Entry] outside


@cython.final
cdef class Slices:
    cdef Trie trie
    cdef Regexes regexes
    cdef Completions completions
    cdef TokenSets sets
    cdef Cohorts cohorts
    cdef Numbering[SliceChars] numbering
    cdef Vec[Slice] slices  # by SliceId
    cdef Arena arena
    cdef Map[TokenSetId] up_to_length  # by slice and length

    def __init__(self, Completions completions, TokenSets sets, Cohorts cohorts):
        self.trie, self.regexes, self.completions = completions.trie, completions.regexes, completions
        self.sets, self.cohorts = sets, cohorts

    cdef size_t bytes(self) noexcept nogil:
        return self.numbering.bytes() + self.slices.bytes() + self.arena.bytes() + self.up_to_length.bytes()

    cdef void drop(self) noexcept nogil:
        self.numbering.release()
        self.slices.release()
        self.arena.release()
        self.up_to_length.release()

    cdef CohortId take(self, StateId state, bint priced, Vec[PricedSet]* inside) except -1 nogil:
        """Appends the tokens that a slice shows to be inside. Returns the cohort that is left to walk."""
        cdef const UniformChars* uniform = uniform_chars_of(self.regexes, state)
        # A length is one byte, so longer ones cannot be told apart.
        if not uniform.is_limit or not 2 <= uniform.reach < OUTSIDE - 1 or count_ascii(uniform.ascii) < WORTH_A_SLICE:
            return EVERY_TOKEN
        cdef SliceId index = self._slice_of(SliceChars(uniform.ascii, uniform.wide_kinds))
        if priced:
            self._add_by_price(index, state, uniform.reach, inside)
        else:
            inside.push(PricedSet(self._up_to_length(index, uniform.reach), 0))
        return self.slices[index].outside

    cdef TokenSetId _up_to_length(self, SliceId index, int length) except -1 nogil:
        cdef TokenSetId tokens = self.up_to_length.get(key_of(index, length))
        if tokens == UNKNOWN:
            tokens = self.sets.of_lengths(self.slices[index].lengths, length) if length else NO_TOKENS
            self.up_to_length.put(key_of(index, length), tokens)
        return tokens

    cdef int _add_by_price(self, SliceId index, StateId state, int reach, Vec[PricedSet]* inside) except -1 nogil:
        """A token's length decides the state that it leaves. Neighbouring lengths with one price make one set."""
        cdef TokenSetId tokens
        cdef int length, price, done = 0
        state = uniform_chars_of(self.regexes, state).target
        for length in range(1, reach + 1):
            price = self.completions.price(state)
            state = uniform_chars_of(self.regexes, state).target if length < reach else DEAD
            if state == DEAD or self.completions.price(state) != price:
                tokens = self.sets.without(self._up_to_length(index, length), self._up_to_length(index, done))
                inside.push(PricedSet(tokens, price))
                done = length
        return 0

    cdef SliceId _slice_of(self, SliceChars chars) except -1 nogil:
        cdef SliceId index = self.numbering.intern(chars)
        cdef SliceCut cut
        self.slices.pad(index + 1, Slice(NULL, NO_COHORT))
        if not self.slices[index].lengths:
            cut.chars, cut.lengths = chars, <uint8_t*>self.arena.take(32 * self.trie.words)
            memset(cut.lengths, OUTSIDE, 32 * self.trie.words)
            self._cut_below(&cut, ROOT, 0, 0, 0, NO_PARTIAL)
            self.slices[index] = Slice(cut.lengths, self.cohorts.of_entries(&cut.outside))
        return index

    cdef int _cut_below(
        self, SliceCut* cut, TrieNodeId index, int depth, int first_byte, int length, PartialChar partial
    ) except -1 nogil:
        cdef const TrieNode* node = &self.trie.nodes[index]
        cdef TokenId token
        cdef PartialChar after
        cdef int child, label
        cdef bint inside
        if not partial:
            for token in self.trie.order.view().between(node.start, self.trie.own_stop(node)):
                cut.lengths[token] = min(length, OUTSIDE - 1)
        elif self.trie.is_token(index):
            cut.outside.push(without_descendants(make_entry(first_byte, index, 0, depth)))
        for child in range(node.first_child, node.first_child + node.children):
            label, after = self.trie.labels[child], NO_PARTIAL
            if depth == 0:
                first_byte = label
            if label < 128 and not partial:
                inside = has_ascii(cut.chars.ascii, label)
            else:
                after = extend_char(partial, label) if partial else open_char(label)
                inside = after != NO_PARTIAL and cut.chars.wide_kinds != 0
                if inside and not missing_bytes(after):
                    inside = cut.chars.wide_kinds & WIDE_OTHER or self.trie.wide_words.view().holds(bits_so_far(after))
                    after = NO_PARTIAL
            if inside:
                self._cut_below(cut, child, depth + 1, first_byte, length + (after == NO_PARTIAL), after)
            else:
                cut.outside.push(make_entry(first_byte, child, 0, depth + 1))
        return 0
