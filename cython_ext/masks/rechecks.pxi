# Gives back some of the tokens that the token budget has ruled out.
#
# Costs are shared by all sequences, so they cannot depend on which items a sequence has already written. Where an array
# or an object still needs items that all differ, a cost must therefore assume that only the costliest are left. For
# example, if an array must list all of twenty options, the cost still counts the longest option after that has been
# written. So if the budget has ruled out only a few tokens at such a place, each of them is *rechecked*: it is allowed
# if the witness after it fits in the budget.

cdef enum:
    # If the budget has ruled out more tokens than this, `begin_recheck` rechecks none. That happens inside a string
    # with any content, where the values that an ending may write all cost about the same, so a recheck would gain
    # little.
    MOST_RECHECKED = 2048
    # `begin_recheck` rechecks no token if the number of ruled-out tokens times the highest cost of any token exceeds
    # this. That product measures the work, since an ending is written for each token.
    MOST_RECHECKED_COSTS = 1 << 19


cdef struct Recheck:
    Vec[uint32_t] tokens  # the tokens that the grammar allows and the budget has ruled out, as a bit mask
    # The cached results of `Witnesses.length_without_new_value`: how many tokens the ending after a rechecked token
    # takes, or ENDLESS if none is found or it completes a duplicate. The key hashes the cheapest configuration and
    # the seen values after the token.
    Map[int] lengths


cdef int begin_recheck(
    Binding binding, MatcherStateId matcher_state, const Allowed* allowed, int slack, Recheck* recheck
) except -1 nogil:
    """Returns whether to recheck the tokens that the budget has ruled out. If so, `recheck.tokens` holds them.

    It returns True only where the matcher state's ending still needs distinct keys or items, and the work stays within
    MOST_RECHECKED and MOST_RECHECKED_COSTS.
    """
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
    """Adds to `mask` each of `recheck.tokens` after which an ending of at most `slack` tokens is found. The seen values
    are left as they were."""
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
    """Whether an ending without duplicates, of at most `slack` tokens, is found for the matcher state."""
    cdef Vec[TokenId] tokens
    cdef Ranked cheapest
    if matcher_state == NOWHERE:
        return False
    # The first ending to be tried is that of the cheapest configuration, so key the cache of its length by that
    # configuration and the seen values. Many matcher states then share one result, such as those after indentations of
    # different lengths.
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
        length = binding.witnesses.tokenize_possible_duplicate(matcher_state, seen_values, slack, &tokens)
    return length <= slack
