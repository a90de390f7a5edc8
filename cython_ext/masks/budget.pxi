# How a token budget narrows a mask.
#
# The *slack* is the number of tokens that would be left after the next one, not counting end-of-sequence. A token's
# *cost* is a number of tokens that is enough to finish the text after it. The budget allows a token if its cost is at
# most the slack, or if it is the next token of the witness (an ending that fits; see witnesses.pxi). In both cases an
# ending that fits is known afterwards, so the text can end in time. Where duplicates are forbidden, duplicates.pxi may
# take more tokens away and rechecks.pxi may give some back.
#
# For example, take a list of strings, a budget of 3 tokens, and a first token `["`. The slack is then 0, so only a
# token that finishes the text is allowed, such as `"]`.
#
# A matcher state's *cost bound* is at least the cost of any token that can come next (for an LALR parser it is only a
# generous estimate). The budget is *ample* while that bound is at most the slack. Then no token costs too much, so
# the costs need not be computed.

cdef enum:
    # These two tell `check_budget` when to refuse a budget without searching for a witness. It does so if the cost of a
    # whole sentence is at least `max_tokens * MOST_OVERESTIMATE + CHEAP_TO_WRITE`, since the search would be long, and
    # the witness would hardly be so much shorter than the cost.
    MOST_OVERESTIMATE = 64
    # Below this cost, `check_budget` searches for a witness before it refuses a budget, however small the budget is.
    CHEAP_TO_WRITE = 1 << 16
    # For a budget of fewer tokens than this, `check_budget` prepares the costs at once, since they will most likely be
    # needed. For a larger budget that waits until the budget is no longer ample.
    LARGE_BUDGET = 1024


cdef struct Snapshot:
    # What a sequence records at its start and after each token, so that a rollback can return to that point.

    MatcherStateId matcher_state
    # If the budget let `last_token` in because it was the next token of a witness, this is the rest of that witness,
    # which is known to fit in the budget. Otherwise it is NO_WITNESS.
    WitnessId witness
    # The list of forced tokens that come next (see forcing.pxi). It is NO_WITNESS if no token is forced, and UNKNOWN if
    # that has not been worked out.
    WitnessId forced
    TokenId last_token  # the token that led to this snapshot; NO_TOKEN at the start
    # The index in `Sequence.marks` of the state of the seen values at this point. It is 0, and unused, if the grammar
    # does not look for duplicates.
    int mark


cdef struct Allowed:
    # The result of `allow_within`: what the budget leaves of the tokens that the grammar allows next.

    bint has_ample_budget
    # If `narrowed`, the tokens that the grammar allows and whose cost is at most the slack. Otherwise it is NO_TOKENS,
    # and the grammar's whole mask is used.
    TokenSetId tokens
    # A bound on the cost of any token that the grammar allows next, or 0 without a budget. While the budget is ample,
    # it is the matcher state's cost bound, which for an LALR parser is only an estimate. After that it is the highest
    # cost in the mask terms.
    int highest_cost
    # Whether `highest_cost` exceeds the slack, so that the mask is made from `tokens` instead of from all that the
    # grammar allows.
    bint narrowed


cdef inline int has_ample_budget(Binding binding, MatcherStateId matcher_state, int slack) except -1 nogil:
    """Whether there is no budget, or the matcher state's cost bound is at most the slack. If it returns False,
    `Binding.prepare_costs` has run, so the caller may ask for the costs of tokens."""
    if slack == ENDLESS or binding.matcher_states.cost_bound(matcher_state) <= slack:
        return True
    if binding.has_costs:
        return False
    binding.prepare_costs()
    return binding.matcher_states.cost_bound(matcher_state) <= slack


cdef int allow_within(Binding binding, MatcherStateId matcher_state, int slack, Allowed* allowed) except -1 nogil:
    """Finds out whether the slack narrows the matcher state's mask, and if so to which tokens. It puts the answer in
    `allowed`, and writes no mask."""
    allowed[0] = Allowed(has_ample_budget(binding, matcher_state, slack), NO_TOKENS, 0, False)
    if allowed.has_ample_budget:
        allowed.highest_cost = binding.matcher_states.cost_bound(matcher_state) if slack != ENDLESS else 0
        return 0
    binding.make_terms(matcher_state, True)
    allowed.highest_cost = binding.mask_cache_with_costs.highest_cost(matcher_state)
    allowed.narrowed = allowed.highest_cost > slack
    if allowed.narrowed and slack >= 0:
        allowed.tokens = binding.mask_cache_with_costs.mask_within(matcher_state, slack)
    return 0


cdef int write_allowed(
    Binding binding, MatcherStateId matcher_state, const Allowed* allowed, uint32_t* out
) except -1 nogil:
    """Writes to `out` the mask that `allow_within` has described in `allowed`: `allowed.tokens` if the budget narrows
    the mask, and otherwise all that the grammar allows. It does not add the witness's next token."""
    if allowed.narrowed:
        binding.tables.sets.write_flat(allowed.tokens, out)
        return 0
    if not allowed.has_ample_budget:
        return binding.mask_cache_with_costs.write_whole(matcher_state, out)
    binding.make_terms(matcher_state, False)
    return binding.mask_cache.write_whole(matcher_state, out)


cdef WitnessId witness_within(Binding binding, Snapshot snapshot, SeenValues* seen_values, int slack) except -1 nogil:
    """Returns a witness that fits in the budget: the one stored in the snapshot, or else the one that `Witnesses.find`
    gives.

    Returns NO_WITNESS if `find` gives none of at most `slack + 1` tokens. It also returns NO_WITNESS if the text is a
    sentence already, since end-of-sequence can then come next.
    """
    cdef Witness witness
    if binding.matcher_states.is_sentence[snapshot.matcher_state]:
        return NO_WITNESS
    if snapshot.witness != NO_WITNESS:
        return snapshot.witness
    binding.witnesses.find(snapshot.matcher_state, seen_values, &witness)
    return witness.tokens if witness.length <= slack + 1 else NO_WITNESS


cdef int check_budget(Binding binding, MatcherStateId start, int max_tokens) except -1:
    """Raises BudgetTooSmall unless a cost bound, a cost or a witness shows that some sentence fits in `max_tokens`,
    end-of-sequence included. Raises VocabularyError instead if it finds no sentence that the tokens can write."""
    cdef Witness witness
    cdef SeenValues own
    cdef int needed
    if max_tokens < LARGE_BUDGET and not binding.has_costs:
        binding.prepare_costs()
    binding.parser.prepare_cost_bounds()
    if has_ample_budget(binding, start, max_tokens - 2):
        return 0
    with nogil:
        needed = binding.matcher_states.cost(binding.matcher_states.start)
        # Search for a witness, and go by its length instead of the cost, in two cases. If the cost does not fit, a
        # witness still may, since a cost is only an upper bound. And if the decoder drops a leading space, `start` is a
        # special state whose rules for the first token the cost ignores (see first_space.pxi). In either case, skip the
        # search if the cost is far beyond the budget.
        if needed >= max_tokens or start != binding.matcher_states.start:
            if needed < plus(times(max_tokens, MOST_OVERESTIMATE), CHEAP_TO_WRITE):
                binding.witnesses.find(start, binding.begin(&own), &witness)
                needed = witness.length
    if needed >= ENDLESS:
        raise VocabularyError("no way is known to spell a whole sentence in this vocabulary's tokens")
    if needed >= max_tokens:
        raise BudgetTooSmall(
            f"a budget of {max_tokens} tokens is too small for this grammar; {needed + 1} would do, "
            "end-of-sequence included",
            needed + 1,
        )
    return 0
