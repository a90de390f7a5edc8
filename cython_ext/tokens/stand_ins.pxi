# A shortcut. "Any key but these" is a new regex state for each object of a schema, yet it splits the vocabulary just as
# "any key" does, unless one token can spell a forbidden key and its quote. A walk only where the two states differ
# finds those tokens quickly. The common state is then a *stand-in*, and its split serves for all the others.

cdef enum:
    WORTH_A_STAND_IN = 48  # first bytes of a state
    DIFFERING_SHARE = 16  # A stand-in is of use only if at most one token in so many differs.


cdef struct Mismatch:
    # Where a state and its stand-in differ.
    bint priced
    int spare_tokens  # that may still differ
    Vec[Entry] entries  # the subtrees that differ, at offset 0 and in the trie's order


cdef StateId find_stand_in(Completions completions, StateId state, bint priced, Mismatch* found) except -1 nogil:
    """The looping state that most characters lead to, if few tokens can tell it from `state`; otherwise DEAD."""
    if completions.regexes.nodes[state].kind == MID_CHAR:
        return DEAD
    cdef const Partition* partition = transitions_of(completions.regexes, state).partition
    if count_bytes(&partition.first_bytes) < WORTH_A_STAND_IN:
        return DEAD
    cdef int usual = char_of_largest_block(partition)
    cdef StateId candidate = step_byte(completions.regexes, state, usual)
    if candidate == DEAD or candidate == state or step_byte(completions.regexes, candidate, usual) != candidate:
        return DEAD
    # Taking tokens out of a set loses its prices.
    found.priced, found.spare_tokens = priced, 0 if priced else completions.trie.order.size // DIFFERING_SHARE
    return candidate if compare_below(completions, ROOT, 0, state, candidate, found) else DEAD


cdef int char_of_largest_block(const Partition* partition) noexcept nogil:
    """By the count of printable ASCII characters."""
    cdef int[129] sizes
    cdef int code, usual = 0
    memset(sizes, 0, sizeof(sizes))
    for code in range(0x20, 128):
        sizes[partition.block_of_ascii[code]] += 1
        if sizes[partition.block_of_ascii[code]] > sizes[partition.block_of_ascii[usual]]:
            usual = code
    return usual


cdef int compare_below(
    Completions completions, TrieNodeId index, int depth, StateId one, StateId other, Mismatch* found
) except -1 nogil:
    """Returns whether the difference is still small."""
    cdef const TrieNode* node = &completions.trie.nodes[index]
    cdef Transitions* moves
    cdef Transitions* other_moves
    cdef StateId after_one, after_other
    cdef int child, label
    if node.children == 0:
        return True
    moves, other_moves = transitions_of(completions.regexes, one), transitions_of(completions.regexes, other)
    completions.regexes.work.spend(node.children)
    for child in range(node.first_child, node.first_child + node.children):
        label = completions.trie.labels[child]
        if label >= 128:  # So are all the later children.
            after_one = target_beyond_ascii(completions.regexes, one)
            return after_one != SEVERAL_STATES and after_one == target_beyond_ascii(completions.regexes, other)
        after_one = live_successor(completions.regexes, one, moves, moves.partition.block_of_ascii[label])
        after_other = live_successor(
            completions.regexes, other, other_moves, other_moves.partition.block_of_ascii[label]
        )
        if after_one == after_other:
            continue
        if end_alike_here(completions, after_one, after_other, found.priced):
            if not compare_below(completions, child, depth + 1, after_one, after_other, found):
                return False
            continue
        found.spare_tokens -= completions.trie.nodes[child].stop - completions.trie.nodes[child].start
        if found.spare_tokens < 0:
            return False
        label = completions.trie.bytes_of(completions.trie.first_token(child))[0]
        found.entries.push(make_entry(label, child, 0, depth + 1))
    return True


cdef inline int end_alike_here(Completions completions, StateId one, StateId other, bint priced) except -1 nogil:
    if one == DEAD or other == DEAD or completions.regexes.nullable(one) != completions.regexes.nullable(other):
        return False
    return not priced or completions.price(one) == completions.price(other)


cdef StateId target_beyond_ascii(Regexes regexes, StateId state) except -1 nogil:
    """The state that every character beyond ASCII leads to, or SEVERAL_STATES if they differ."""
    cdef Transitions* moves = transitions_of(regexes, state)
    cdef const uint8_t* wide_kinds = regexes.classes.wide_kinds(moves.partition)
    cdef StateId target = live_successor(regexes, state, moves, block_of(moves.partition, 128))
    cdef int block
    for block in range(moves.partition.blocks):
        if wide_kinds[block] and live_successor(regexes, state, moves, block) != target:
            return SEVERAL_STATES
    return target
