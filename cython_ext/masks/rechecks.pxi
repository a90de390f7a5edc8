# Gives back some of the tokens that the token budget has ruled out.
#
# Where an array or an object still needs items that differ, a cost must assume that only the costliest are left,
# because
# it is shared by all sequences. In a ranking of twenty options, it still counts a long one that was written first. So
# if the budget has ruled out only a few tokens there, each is tried: it is allowed if its own witness fits.

cdef enum:
    MOST_RECHECKED = 2048  # tokens. Inside free text there are far more, but there the examples are all alike.
    MOST_RECHECKED_COSTS = 1 << 19  # The sum of their costs, since an ending is written for each.


cdef struct Recheck:
    Vec[uint32_t] tokens  # as a mask
    Map[int] lengths  # of endings, by the reading that they begin at and the ledger


cdef int begin_recheck(
    Binding binding, MatcherStateId matcher_state, const Allowed* allowed, int slack, Recheck* recheck
) except -1 nogil:
    """Finds the tokens that the budget has ruled out. Returns whether they are to be tried."""
    cdef int word, count = 0, width = binding.tables.sets.width
    cdef Vec[uint32_t] kept
    if (
        not binding.parser.has_examples
        or not allowed.narrowed
        or slack < 0
        or binding.first_space.is_ahead(matcher_state)
    ):
        return False
    if not binding.witnesses.needs_examples(matcher_state):
        return False
    kept.pad(width, 0)
    recheck.tokens.pad(width, 0)
    binding.tables.sets.write_flat(allowed.tokens, kept.data)
    binding.mask_cache_with_costs.write_whole(matcher_state, recheck.tokens.data)
    remove_words(recheck.tokens.data, kept.data, width)
    for word in range(width):
        count += count_bits(recheck.tokens[word])
    return count <= MOST_RECHECKED and times(count, allowed.highest_cost) <= MOST_RECHECKED_COSTS


cdef int add_rechecked(
    Binding binding, MatcherStateId matcher_state, SeenValues* seen_values, int slack, Recheck* recheck, uint32_t* mask
) except -1 nogil:
    """The ledger is left as it was."""
    cdef SeenValuesMark before = mark_of(seen_values)[0]
    cdef uint32_t bits
    cdef TokenId token
    cdef int word
    for word in range(recheck.tokens.size):
        bits = recheck.tokens[word]
        while bits:
            token, bits = 32 * word + lowest_bit(bits), bits & bits - 1
            if has_witness_within(
                binding, binding.after_token(matcher_state, seen_values, token), seen_values, slack, recheck
            ):
                set_bit(mask, token)
            go_back(seen_values, &before)
    return 0


cdef int has_witness_within(
    Binding binding, MatcherStateId matcher_state, SeenValues* seen_values, int slack, Recheck* recheck
) except -1 nogil:
    cdef Vec[TokenId] tokens
    cdef Ranked cheapest
    if matcher_state == NOWHERE:
        return False
    # Each length of an indentation has its own matcher state, but they all end alike.
    binding.matcher_states.find_cheapest(matcher_state, &cheapest)
    cdef MatcherStateId plainest = binding.matcher_states.intern(
        span(&binding.matcher_states.configs[matcher_state][cheapest.index], 1)
    )
    cdef int64_t key = key_of_text(plainest, seen_values)
    cdef int length = recheck.lengths.get(key)
    if length == UNKNOWN:
        length = binding.witnesses.length_without_new_value(matcher_state, seen_values)
        recheck.lengths.put(key, length)
    if length == ENDLESS and binding.new_values.needs_new_value(matcher_state, seen_values):
        length = binding.witnesses.spell_possible_duplicate(matcher_state, seen_values, slack, &tokens)
    return length <= slack
