# How a token budget narrows a mask.
#
# A token is allowed if its cost fits in the *slack*, the tokens that would be left after it and before
# end-of-sequence; or if it is the next token of the witness. Either way an ending is known afterwards that fits in what
# is left. So the mask is never empty, and the text ends in time.
#
# The end is *far* while the matcher state's cost bound fits in the slack. Then no cost is looked at.

cdef enum:
    MOST_OVERPRICING = 64  # No cost is taken to be more than so many times its witness,
    CHEAP_TO_WRITE = 1 << 16  # unless it is below this anyway.
    LARGE_BUDGET = 1024  # tokens. A smaller one will most likely come near.


cdef struct Snapshot:
    # One entry of a sequence's history.
    MatcherStateId matcher_state
    WitnessId witness  # the rest of the one that the last token followed, or NO_WITNESS
    WitnessId forced  # the forced tokens that come next; UNKNOWN until they are asked for
    TokenId last_token  # or NO_TOKEN
    int mark  # its index among the marks of the sequence's ledger


cdef struct Allowed:
    bint has_ample_budget
    TokenSetId tokens  # if it is narrowed: a flat set
    int highest_cost  # of all that the grammar allows
    bint narrowed  # whether the budget had a say. Then the witness's next token is allowed too.


cdef inline int has_ample_budget(Binding binding, MatcherStateId matcher_state, int slack) except -1 nogil:
    """If it is not, costs can be used afterwards."""
    if slack == ENDLESS or binding.matcher_states.cost_bound(matcher_state) <= slack:
        return True
    if binding.has_costs:
        return False
    binding.prepare_costs()
    return binding.matcher_states.cost_bound(matcher_state) <= slack


cdef int allow_within(Binding binding, MatcherStateId matcher_state, int slack, Allowed* allowed) except -1 nogil:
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
    if allowed.narrowed:
        binding.tables.sets.write_flat(allowed.tokens, out)
        return 0
    if not allowed.has_ample_budget:
        return binding.mask_cache_with_costs.write_whole(matcher_state, out)
    binding.make_terms(matcher_state, False)
    return binding.mask_cache.write_whole(matcher_state, out)


cdef WitnessId witness_within(Binding binding, Snapshot snapshot, SeenValues* seen_values, int slack) except -1 nogil:
    """NO_WITNESS if none fits, or if end-of-sequence is the way out."""
    cdef Witness witness
    if binding.matcher_states.is_sentence[snapshot.matcher_state]:
        return NO_WITNESS
    if snapshot.witness != NO_WITNESS:
        return snapshot.witness
    binding.witnesses.find(snapshot.matcher_state, seen_values, &witness)
    return witness.tokens if witness.length <= slack + 1 else NO_WITNESS


cdef int check_budget(Binding binding, MatcherStateId start, int max_tokens) except -1:
    """Raises unless some sentence is known to fit."""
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
        # The witness may be shorter than the cost.
        if needed >= max_tokens or start != binding.matcher_states.start:
            if needed < plus(times(max_tokens, MOST_OVERPRICING), CHEAP_TO_WRITE):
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
