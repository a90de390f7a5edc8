# A shortcut for token partitions (see partitions.pxi). A new state often treats the vocabulary as a common state does,
# except for a few tokens. The common state is then its *stand-in*: the stand-in's partition is reused, and only the
# tokens that differ are walked. There are three cases.
#
# - `find_loop`: "any key except these" is a new state for each object of a schema. It differs from "any key" only on
#   the few tokens that begin as a forbidden key does.
# - `find_unlimited`: /(\w+ ){1,40}/ is a new state after each word. While n words are left, it can differ from the same
#   state without the limit only on a token of over n characters.
# - `find_other_minimum`: a JSON string with a pattern and `minLength` is a new state after each character. If the
#   pattern can always read more, as /[a-z]+/ can, the minimum changes only the costs and the tokens that have a quote.

cdef enum:
    # `find_loop` seeks no stand-in for a state that can begin with fewer different bytes than this, because such a
    # state is quick to walk.
    WORTH_A_STAND_IN = 48
    # `find_unlimited` seeks no stand-in for a state that can begin with fewer different bytes than this, because such a
    # state is quick to walk.
    WORTH_REMOVING_LIMITS = 24
    # `find_unlimited` rejects a stand-in unless it is sure to behave as the real state does for at least this many
    # characters. Longer tokens have to be compared in both states, and with a lower number they would be too many.
    LEAST_REACH = 12
    # `find_unlimited` gives no stand-in if the state has at least this many uniform ASCII characters, and each of them
    # counts towards its limit, as under `maxLength`. A slice (see slices.pxi) is quicker for such a state.
    NEARLY_ALL = 80
    # A stand-in is given up if it differs from the real state on more than 1 / DIFFERING_SHARE of the tokens that
    # have bytes. Those must be walked anyway, so it would save little.
    DIFFERING_SHARE = 16


cdef struct Mismatch:
    # The result of comparing a state with its stand-in: the tokens that the two may treat differently, which have to be
    # walked with the real state. It also holds the settings of that comparison.
    bint with_costs  # whether a token also counts as differing if only its cost differs
    int spare_tokens  # how many more tokens may differ before the stand-in is given up
    # The differing tokens, as subtrees of the trie in depth-first order. Each is an `Entry` (see suffix_sets.pxi) with
    # the offset 0.
    Vec[Entry] entries


cdef inline void begin_comparison(Trie trie, bint with_costs, Mismatch* found) noexcept nogil:
    found.with_costs, found.spare_tokens = with_costs, trie.order.size // DIFFERING_SHARE
    found.entries.clear()


cdef int add_difference(Trie trie, TrieNodeId node, int depth, Mismatch* found) except -1 nogil:
    """Adds the node's subtree to `found`, the tokens on which a state and its stand-in may differ. Returns False if
    those are now too many for the stand-in to be used (see DIFFERING_SHARE), and otherwise True."""
    found.spare_tokens -= trie.nodes[node].stop - trie.nodes[node].start
    found.entries.push(make_entry(trie.first_byte_of(node), node, 0, depth))
    return found.spare_tokens >= 0


# One kind of stand-in: the state without its upper limits on counts

cdef StateId find_unlimited(Walker walker, StateId state, bint with_costs, Mismatch* found) except -1 nogil:
    """Returns as a stand-in the state without its high limits on counts, and lists in `found` the tokens on which the
    two may differ. A maximum such as the 40 of `{1,40}` is high if it is at least LEAST_HIGH_LIMIT and above the
    minimum, or if no token can reach it (see regex/counters.pxi).

    Returns DEAD if the state has no such limit, or if a stand-in would not save time.
    """
    cdef Unlimited unlimited
    if not walker.regexes.nodes[state].flags & HIGH_LIMIT or walker.regexes.nodes[state].kind == MID_CHAR:
        return DEAD
    if count_bytes(first_bytes_of(walker.regexes, state)) < WORTH_REMOVING_LIMITS:
        return DEAD
    without_limits(walker.regexes, state, HIGH_LIMIT, with_costs, &unlimited)
    if unlimited.state == state or unlimited.reach < LEAST_REACH:
        return DEAD
    cdef const UniformChars* uniform = uniform_chars_of(walker.regexes, state)
    if count_ascii(uniform.ascii) >= NEARLY_ALL and uniform.reach == unlimited.reach:
        return DEAD
    begin_comparison(walker.trie, with_costs, found)
    if not compare_long_tokens(walker, ROOT, 0, MidChar(state, NO_PARTIAL), unlimited, found):
        return DEAD
    return unlimited.state


cdef int compare_long_tokens(
    Walker walker, TrieNodeId index, int depth, MidChar one, Unlimited other, Mismatch* found
) except -1 nogil:
    """Adds to `found` the subtrees below the node `index` on which the real state `one` and its stand-in `other` may
    differ. Both are the states after the bytes down to that node. Returns False as soon as too many tokens differ, and
    otherwise True.

    The two are sure to agree for the next `other.reach` characters, so a subtree that is no deeper is skipped.
    """
    cdef const TrieNode* node = &walker.trie.nodes[index]
    cdef Unlimited after_other
    cdef MidChar after
    cdef PartialChar partial
    cdef int child, label
    if node.height <= other.reach and node.height < TALL:
        return True
    without_limits(walker.regexes, one.state, HIGH_LIMIT, found.with_costs, &after_other)
    # `other.reach` is how many more characters the stand-in is sure to agree with the real state for. It was lowered by
    # one for each byte on the way here, which may be too cautious: a letter inside a word does not count towards a
    # limit on words. So use the reach that was just computed from the current real state, if that is higher.
    if after_other.state == other.state:
        other.reach = max(other.reach, after_other.reach - (one.partial != NO_PARTIAL))
    walker.regexes.work.spend(node.children)
    for child in range(node.first_child, node.first_child + node.children):
        if walker.trie.nodes[child].height < min(other.reach, <int>TALL):
            continue
        label, after.partial, partial = walker.trie.labels[child], one.partial, one.partial
        after_other = Unlimited(walker.read(other.state, &partial, label), other.reach - 1)
        after.state = walker.read(one.state, &after.partial, label)
        if after.state == after_other.state:
            continue
        if not ends_alike(walker, child, after, after_other.state, found.with_costs):
            if not add_difference(walker.trie, child, depth + 1, found):
                return False
        elif not compare_long_tokens(walker, child, depth + 1, after, after_other, found):
            return False
    return True


cdef int ends_alike(Walker walker, TrieNodeId node, MidChar one, StateId other, bint with_costs) except -1 nogil:
    """Whether the real state `one` and its stand-in `other`, both after the bytes down to `node`, agree there.

    Between characters, they agree if both are live, and both or neither match. In the middle of a character, they agree
    unless `one` is DEAD, or a token ends at the node and `one` cannot finish the character. In either case, with
    `with_costs`, they disagree if a token ends at the node and their costs differ.
    """
    cdef Completion own, others
    if one.state == DEAD or not one.partial:
        return end_alike_here(walker.completions, one.state, other, with_costs and walker.trie.is_token(node))
    if not walker.trie.is_token(node):
        return True
    if not can_finish_char(walker.regexes, one):
        return False
    if with_costs:
        walker.completions.find_mid_char(one, &own)
        walker.completions.find_mid_char(MidChar(other, one.partial), &others)
    return not with_costs or own.cost == others.cost


# Another kind of stand-in: the state with a lower minimum length. That changes the cost of finishing the terminal, so
# it serves only for partitions without costs.

cdef StateId find_other_minimum(Walker walker, StateId state, Mismatch* found) except -1 nogil:
    cdef int least = minimum_length_of(walker.regexes, state)
    begin_comparison(walker.trie, False, found)
    # No token is long enough to meet a minimum length above `longest_token`. So all such minimums allow the same
    # tokens, and the state with the lowest of them is the stand-in for the others.
    if least > walker.regexes.longest_token + 1:
        return with_minimum_length(walker.regexes, state, walker.regexes.longest_token + 1)
    if least == 0 or walker.regexes.nodes[first_link(walker.regexes, state).first].kind != JSON_BODY:
        return DEAD
    if walker.regexes.nodes[first_link(walker.regexes, state).rest].only_byte != c'"':
        return DEAD
    return with_minimum_length(walker.regexes, state, 0) if list_quoted_tokens(walker.trie, ROOT, 0, found) else DEAD


cdef int list_quoted_tokens(Trie trie, TrieNodeId index, int depth, Mismatch* found) except -1 nogil:
    """Adds to `found` the tokens of the node's subtree that have a `"` at offset `depth` or later. Returns False if
    `found` then has too many tokens for a stand-in to be used, and otherwise True."""
    cdef const TrieNode* node = &trie.nodes[index]
    cdef int child
    if has_ascii(node.ascii_below, c'"'):
        for child in range(node.first_child, node.first_child + node.children):
            if trie.labels[child] == c'"':
                add_difference(trie, child, depth + 1, found)
            else:
                list_quoted_tokens(trie, child, depth + 1, found)
    return found.spare_tokens >= 0


# A third kind of stand-in: the state that most characters lead to, as "any key" is for "any key except these"

cdef StateId find_loop(Completions completions, StateId state, bint with_costs, Mismatch* found) except -1 nogil:
    """Returns as a stand-in the state that a typical character (`char_of_largest_block`) leads to, and lists in `found`
    the tokens on which it may differ from `state`.

    Returns DEAD unless that is another live state, and loops on the same character. It also returns DEAD if `state` is
    in the middle of a character or is quick to walk anyway, or if `compare_below` gives up.
    """
    if completions.regexes.nodes[state].kind == MID_CHAR:
        return DEAD
    cdef const CharPartition* partition = transitions_of(completions.regexes, state).partition
    if count_bytes(&partition.first_bytes) < WORTH_A_STAND_IN:
        return DEAD
    cdef int usual = char_of_largest_block(partition)
    cdef StateId candidate = step_byte(completions.regexes, state, usual)
    if candidate == DEAD or candidate == state or step_byte(completions.regexes, candidate, usual) != candidate:
        return DEAD
    begin_comparison(completions.trie, with_costs, found)
    return candidate if compare_below(completions, ROOT, 0, state, candidate, found) else DEAD


cdef int char_of_largest_block(const CharPartition* partition) noexcept nogil:
    """Returns a character from the block that has the most ASCII characters from the space up. Block 0, which holds the
    characters that the state cannot read, does not count. Returns 0 if no other block has such a character."""
    cdef int[129] sizes
    cdef int code, usual = 0
    memset(sizes, 0, sizeof(sizes))
    for code in range(0x20, 128):
        sizes[partition.block_of_ascii[code]] += partition.block_of_ascii[code] != 0
        if sizes[partition.block_of_ascii[code]] > sizes[partition.block_of_ascii[usual]]:
            usual = code
    return usual


cdef int compare_below(
    Completions completions, TrieNodeId index, int depth, StateId one, StateId other, Mismatch* found
) except -1 nogil:
    """Adds to `found` the subtrees below the node `index` on which the real state `one` and its stand-in `other` may
    differ. Both are the states after the bytes down to that node.

    Returns True, unless it gives up. It gives up if too many tokens differ. It also gives up at a node that has a
    non-ASCII child, unless all non-ASCII characters lead both states to one and the same state.
    """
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
        # The children are sorted by byte, so all the remaining ones are non-ASCII too. One test covers them all.
        if label >= 128:
            after_one = target_beyond_ascii(completions.regexes, one)
            return after_one != SEVERAL_STATES and after_one == target_beyond_ascii(completions.regexes, other)
        after_one = live_successor(completions.regexes, one, moves, moves.partition.block_of_ascii[label])
        after_other = live_successor(
            completions.regexes, other, other_moves, other_moves.partition.block_of_ascii[label]
        )
        if after_one == after_other:
            continue
        if end_alike_here(completions, after_one, after_other, found.with_costs):
            if not compare_below(completions, child, depth + 1, after_one, after_other, found):
                return False
        elif not add_difference(completions.trie, child, depth + 1, found):
            return False
    return True


cdef inline int end_alike_here(Completions completions, StateId one, StateId other, bint with_costs) except -1 nogil:
    if one == DEAD or other == DEAD or completions.regexes.nullable(one) != completions.regexes.nullable(other):
        return False
    return not with_costs or completions.cost(one) == completions.cost(other)


cdef StateId target_beyond_ascii(Regexes regexes, StateId state) except -1 nogil:
    """Returns the state, possibly DEAD, that every non-ASCII character leads to from `state`. Returns SEVERAL_STATES if
    they do not all lead to the same one."""
    cdef Transitions* moves = transitions_of(regexes, state)
    cdef const uint8_t* non_ascii_kinds = regexes.classes.non_ascii_kinds(moves.partition)
    cdef StateId target = live_successor(regexes, state, moves, block_of(moves.partition, 128))
    cdef int block
    for block in range(moves.partition.blocks):
        if non_ascii_kinds[block] and live_successor(regexes, state, moves, block) != target:
            return SEVERAL_STATES
    return target
