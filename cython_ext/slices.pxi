# A slice is the part of the vocabulary that lies wholly inside the characters of a run.
#
# Under a length limit, each remaining length is a state of its own, and walking the trie for each would be slow.
# A slice holds each token's length instead, so that a limit is one comparison for each token.

cdef struct Slice:
    uint8_t* lengths  # [32 * words] in characters; OUTSIDE for a token that is not in the slice
    int outside  # the cohort of the other tokens

cdef enum:
    OUTSIDE = 255
    WORTH_A_SLICE = 26  # ASCII characters in a run


@cython.final
cdef class Slicer:
    cdef Trie trie
    cdef Run run
    cdef uint8_t* lengths
    cdef Vec[int64_t]* outside

    def __init__(self, Trie trie):
        self.trie = trie

    cdef int cut(self, const Run* run, uint8_t* lengths, Vec[int64_t]* outside) except -1 nogil:
        self.run, self.lengths, self.outside = run[0], lengths, outside
        memset(lengths, OUTSIDE, 32 * self.trie.words)
        return self._descend(0, 0, 0, 0, 0)

    cdef int _descend(self, int index, int depth, int first_byte, int length, int partial) except -1 nogil:
        cdef const TrieNode* node = &self.trie.nodes[index]
        cdef int i, label, rest
        cdef bint inside
        for i in range(node.start, self.trie.own_stop(node) if not partial else 0):
            self.lengths[self.trie.order[i]] = min(length, OUTSIDE - 1)
        if partial and self.trie.is_token(index):
            self.outside.push(make_entry(first_byte, index, 0, depth) | <int64_t>1 << OWN_TOKENS_BIT)
        for i in range(node.first_child, node.first_child + node.children):
            label, rest = self.trie.labels[i], 0
            if label < 128 and not partial:
                inside = self.run.ascii[label >> 6] >> (label & 63) & 1
            else:
                rest = extend_char(partial, label) if partial else open_char(label)
                inside = rest != 0 and self.run.wide != 0
                if inside and rest & 3 == 0:
                    inside, rest = self.run.wide & WIDE_OTHER or self._is_wide_word(rest >> 4), 0
            if inside:
                self._descend(i, depth + 1, first_byte if depth else label, length + (rest == 0), rest)
            else:
                self.outside.push(make_entry(first_byte if depth else label, i, 0, depth + 1))
        return 0

    cdef inline bint _is_wide_word(self, int code) noexcept nogil:
        return holds(self.trie.words_beyond_ascii.data, self.trie.words_beyond_ascii.size, code)
