# A shortcut. "Any key but these" is a new regex state for each object of a schema, yet it splits the vocabulary just as
# "any key" does, unless one token can spell a forbidden key and its quote. A walk only where the two states differ
# shows that quickly. The common state is then a *stand-in*, and its split serves for both.

cdef enum:
    WORTH_A_STAND_IN = 48  # first bytes of a state


cdef StateId find_stand_in(Regexes regexes, Completions completions, StateId state, bint priced) except -1 nogil:
    """The looping state that most characters lead to, if no whole token can tell it from `state`; otherwise DEAD."""
    if regexes.nodes[state].kind == MID_CHAR:
        return DEAD
    cdef const Partition* partition = transitions_of(regexes, state).partition
    if count_bytes(&partition.first_bytes) < WORTH_A_STAND_IN:
        return DEAD
    cdef int usual = char_of_largest_block(partition)
    cdef StateId candidate = step_byte(regexes, state, usual)
    if candidate == DEAD or candidate == state or step_byte(regexes, candidate, usual) != candidate:
        return DEAD
    return candidate if agree_below(completions, ROOT, state, candidate, priced) else DEAD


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


cdef int agree_below(
    Completions completions, TrieNodeId index, StateId one, StateId other, bint priced
) except -1 nogil:
    cdef const TrieNode* node = &completions.trie.nodes[index]
    cdef StateId after_one, after_other
    cdef int child, label
    completions.regexes.work.spend(node.children)
    for child in range(node.first_child, node.first_child + node.children):
        label = completions.trie.labels[child]
        if label >= 128:  # So are all the later children.
            after_one = target_beyond_ascii(completions.regexes, one)
            return after_one != SEVERAL_STATES and after_one == target_beyond_ascii(completions.regexes, other)
        after_one = step_byte(completions.regexes, one, label)
        after_other = step_byte(completions.regexes, other, label)
        if after_one == after_other:
            continue
        if after_one == DEAD or after_other == DEAD:
            return False
        if completions.regexes.nullable(after_one) != completions.regexes.nullable(after_other):
            return False
        if priced and completions.price(after_one) != completions.price(after_other):
            return False
        if not agree_below(completions, child, after_one, after_other, priced):
            return False
    return True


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
