# An index that speeds up the trie walk. Most nodes of the trie are letters, and a state such as a string's body stays
# the same over any letter. So a walk with such a state need only visit the other nodes, the *non-letter nodes*: in the
# token `name":`, it jumps straight to the quote. These nodes are listed in the trie's depth-first order, so those of
# any subtree are one range of the list. No node is listed below malformed UTF-8, such as a leading continuation byte.

cdef struct NonLetterNode:
    # `start` is the index in `Trie.order` of the first token in the node's subtree, and `depth` is the number of bytes
    # from the root to the node. `NonLetterNodes.marks` is sorted by `start`, and then by `depth`.
    int start, depth
    int stop  # the index in `Trie.order` just past the last token in the node's subtree
    TrieNodeId node
    int after  # the index in `NonLetterNodes.marks` just past this node and all the listed nodes below it


@cython.final
cdef class NonLetterNodes:
    cdef Trie trie
    cdef AsciiSet passed  # the ASCII characters that this index counts as letters, so that it omits their trie nodes
    cdef bint passes_non_ascii  # whether this index counts all well-formed non-ASCII characters as letters too
    cdef Vec[NonLetterNode] marks  # the non-letter nodes, in the trie's depth-first order
    cdef Vec[uint8_t] labels  # for each node in `marks`, the byte on the trie edge that leads to it

    def __init__(self, Trie trie, bytes passed, bint passes_non_ascii):
        self.trie, self.passes_non_ascii = trie, passes_non_ascii
        for code in passed:
            add_ascii(&self.passed, code)
        with nogil:
            self._list_below(ROOT, 0, NO_PARTIAL)

    cdef inline bint serves(self, const UniformChars* uniform) noexcept nogil:
        """Whether this index suits a state with these uniform characters: they include every character that the index
        counts as a letter."""
        cdef bint has_non_ascii = uniform.non_ascii_kinds == NON_ASCII_WORD | NON_ASCII_OTHER
        return not has_ascii_outside(self.passed, uniform.ascii) and (has_non_ascii or not self.passes_non_ascii)

    cdef inline int first_from(self, int start, int depth) noexcept nogil:
        return self.marks.view().index_from(NonLetterNode(start, depth, 0, ROOT, 0))

    cdef int _list_below(self, TrieNodeId parent, int depth, PartialChar partial) except -1 nogil:
        cdef const TrieNode* above = &self.trie.nodes[parent]
        cdef const TrieNode* node
        cdef PartialChar after
        cdef int child, label, index
        cdef bint is_non_letter
        for child in range(above.first_child, above.first_child + above.children):
            label, index = self.trie.labels[child], self.marks.size
            if label < 128 and not partial:
                after, is_non_letter = NO_PARTIAL, not has_ascii(self.passed, label)
            else:
                after = extend_char(partial, label) if partial else open_char(label)
                is_non_letter = not partial and (not self.passes_non_ascii or self._can_break(child, after))
            if is_non_letter:
                node = &self.trie.nodes[child]
                self.marks.push(NonLetterNode(node.start, depth + 1, node.stop, child, 0))
                self.labels.push(label)
            if after != NO_PARTIAL or label < 128 and not partial:
                self._list_below(child, depth + 1, after if missing_bytes(after) else NO_PARTIAL)
            if is_non_letter:
                self.marks[index].after = self.marks.size
        return 0

    cdef bint _can_break(self, TrieNodeId index, PartialChar partial) noexcept nogil:
        """Whether the UTF-8 character that has been read up to the node `index` is malformed already, or becomes
        malformed in some token below the node. `partial` is that character so far, or NO_PARTIAL if it is malformed."""
        cdef const TrieNode* node = &self.trie.nodes[index]
        cdef int child
        if partial == NO_PARTIAL or not missing_bytes(partial):
            return partial == NO_PARTIAL
        for child in range(node.first_child, node.first_child + node.children):
            if self._can_break(child, extend_char(partial, self.trie.labels[child])):
                return True
        return False


@cython.final
cdef class TrieIndexes:
    """The lists of the tokens that contain a comma (see commas.pxi), and two indexes of non-letter nodes. They are
    built once for a trie, and never change.

    `among_text` counts a-z, A-Z and all non-ASCII characters as letters. `among_lower_case` counts only a-z.
    """

    cdef CommaTokens commas
    cdef NonLetterNodes among_text, among_lower_case

    def __init__(self, Trie trie):
        cdef bytes lower_case = bytes(range(ord("a"), ord("z") + 1))
        self.commas = CommaTokens(trie)
        self.among_text = NonLetterNodes(trie, lower_case + lower_case.upper(), True)
        self.among_lower_case = NonLetterNodes(trie, lower_case, False)
