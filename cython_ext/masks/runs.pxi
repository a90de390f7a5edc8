# A quicker way to make the masks of a grammar that cuts words into short terminals, such as GBNF's
# `root ::= ([a-z ]{1,3} | "(" root ")")+`. grammar/short_terminals.pxi recognizes such grammars.
#
# Nearly every token crosses several of those terminals, at several offsets each, and the parser would have to follow
# them all. But no terminal tells the letters apart. So after a *run* of letters, the matcher state depends only on the
# length of the run, and the tokens that are a run can be allowed by their length. The same holds for the tokens that
# are a run after one other character, their *lead*, such as `(name`. Few other tokens are allowed, and those are read
# byte by byte.

cdef enum:
    # An ASCII character serves as a lead only if at least this many tokens begin with it, since each needs a slice.
    WORTH_A_LEAD = 64


@cython.final
cdef class Runs:
    cdef NewValues new_values
    cdef TokenTables tables
    cdef Trie trie
    cdef CharPartition* partition  # the blocks of characters that no terminal of the grammar tells apart
    cdef int block  # the index in `partition` of the block whose characters make up a run (the "letters" above)
    # Flags for the non-ASCII characters that count as letters of a run. NON_ASCII_WORD is set if `block` has all the
    # non-ASCII word characters that occur whole in some token, and NON_ASCII_OTHER if no other block has any non-ASCII
    # character at all.
    cdef int non_ascii_kinds
    cdef Vec[TrieNodeId] leads  # the trie nodes of the leads, ascending; the first is ROOT, for runs with no lead

    def __init__(self, NewValues new_values):
        cdef Parser parser = new_values.matcher_states.parser
        cdef TrieNodeId lead
        cdef int code, block
        self.new_values, self.tables, self.trie = new_values, parser.tables, parser.tables.trie
        self.partition = parser.alike_chars
        self.block = self.partition.block_of_ascii[char_of_largest_block(self.partition)]
        self.non_ascii_kinds = NON_ASCII_WORD | NON_ASCII_OTHER
        for block in range(self.partition.blocks):
            if block != self.block:
                self.non_ascii_kinds &= ~parser.regexes.classes.non_ascii_kinds(self.partition)[block]
        self.leads.push(ROOT)
        for code in range(128):
            lead = self.trie.child(ROOT, code)
            if lead != ROOT and self.partition.block_of_ascii[code] not in (0, self.block):
                if self.trie.nodes[lead].stop - self.trie.nodes[lead].start >= WORTH_A_LEAD:
                    self.leads.push(lead)

    cdef int add_terms(self, MatcherStateId matcher_state, bint with_costs, Vec[MaskTerm]* mask_terms) except -1 nogil:
        cdef Walk walk
        cdef Vec[MatcherStateId] by_length
        cdef Vec[InsideGroup] groups
        cdef InsideGroup group
        cdef TrieNodeId lead
        cdef SliceId index
        walk.how = WITH_COSTS * with_costs
        for lead in self.leads.view():
            by_length.clear()
            by_length.push(matcher_state)
            by_length.push(self._after(matcher_state, self.trie.labels[lead] if lead != ROOT else self._any_of_a_run()))
            if by_length.last() == NOWHERE and lead != ROOT:
                continue
            index = self.tables.slices.of_chars(
                lead, self.partition.ascii_members[self.block], self.non_ascii_kinds, with_costs
            )
            while by_length.last() != NOWHERE and by_length.size <= self.tables.slices.slices[index].longest:
                by_length.push(self._after(by_length.last(), self._any_of_a_run()))
            by_length.size -= by_length.last() == NOWHERE
            self._add_runs(index, by_length.view(), with_costs, mask_terms)
            self._read_others(&walk, self.tables.slices.slices[index].remainders, by_length.view())
        self.tables.group(&walk, False, &groups)
        for group in groups.view():
            mask_terms.push(MaskTerm(NO_TOKENS, group.tokens, group.completion.cost))
        return 0

    cdef inline int _any_of_a_run(self) noexcept nogil:
        return self.partition.samples[self.block]

    cdef inline MatcherStateId _after(self, MatcherStateId matcher_state, int byte) except -1 nogil:
        cdef ByteMove move
        if byte < 128:
            if self.partition.block_of_ascii[byte] == 0:
                return NOWHERE
            byte = self.partition.samples[self.partition.block_of_ascii[byte]]
        self.new_values.find_move(matcher_state, byte, False, &move)
        return move.matcher_state

    cdef int _add_runs(
        self, SliceId index, Span[MatcherStateId] by_length, bint with_costs, Vec[MaskTerm]* mask_terms
    ) except -1 nogil:
        """Appends mask terms for the tokens of the slice `index` that are allowed: one term for each range of
        consecutive lengths with the same cost. `by_length[n]` is the matcher state after a token of n characters,
        counting its lead. Longer tokens than it lists are not allowed."""
        cdef Vec[int] costs
        cdef int length, covered = 0
        costs.push(0)
        for length in range(1, by_length.size):
            costs.push(self.new_values.matcher_states.cost(by_length[length]) if with_costs else 0)
        costs.push(UNKNOWN)
        for length in range(1, by_length.size):
            if costs[length + 1] != costs[length]:
                mask_terms.push(MaskTerm(NO_TOKENS, self.tables.slices.between(index, covered, length), costs[length]))
                covered = length
        return 0

    cdef int _read_others(
        self, Walk* walk, Span[SliceRemainder] remainders, Span[MatcherStateId] by_length
    ) except -1 nogil:
        cdef MatcherStateId matcher_state
        cdef TrieNodeId node
        cdef SliceRemainder remainder
        cdef uint8_t byte
        cdef ByteSet first_bytes = self.partition.first_bytes
        cdef int first
        # Also try all the UTF-8 continuation bytes, since a token may begin in the middle of a character.
        first_bytes.words[CONTINUATION_WORD] = ~<uint64_t>0
        for first in range(256):
            if not has_byte(&first_bytes, first):
                continue
            for remainder in remainders.starting_with(first):
                node = entry_node(remainder.entry)
                if remainder.length < by_length.size and not self.leads.view().holds(node):
                    matcher_state = by_length[remainder.length]
                    for byte in self.trie.bytes_of(self.trie.first_token(node)).between(
                        remainder.offset, entry_depth(remainder.entry)
                    ):
                        matcher_state = self._after(matcher_state, byte)
                    self._read_below(walk, matcher_state, node, has_descendants(remainder.entry))
        return 0

    cdef int _read_below(
        self, Walk* walk, MatcherStateId matcher_state, TrieNodeId index, bint descends
    ) except -1 nogil:
        cdef const TrieNode* node = &self.trie.nodes[index]
        cdef int child, cost
        if matcher_state == NOWHERE:
            return 0
        if self.trie.own_stop(node) > node.start:
            cost = self.new_values.matcher_states.cost(matcher_state) if walk.how & WITH_COSTS else 0
            add_range(&walk.inside, TokenRange(Completion(cost, DEAD), node.start, self.trie.own_stop(node)))
        for child in range(node.first_child, node.first_child + node.children * descends):
            self._read_below(walk, self._after(matcher_state, self.trie.labels[child]), child, True)
        return 0
