# How a token budget narrows a mask.
#
# A token is allowed if its price fits in the *slack*, the tokens that would be left after it and before
# end-of-sequence; or if it is the next token of the witness. Either way an ending is known afterwards that fits in what
# is left. So the mask is never empty, and the text ends in time.

cdef enum:
    MOST_OVERPRICING = 64  # No price is taken to be more than so many times its witness,
    CHEAP_TO_WRITE = 1 << 16  # unless it is below this anyway.


cdef struct Moment:
    # One entry of a sequence's history.
    PositionId position
    WitnessId witness  # the rest of the one that the last token followed, or NO_WITNESS


cdef struct Allowed:
    TokenSetId tokens  # a flat set
    WitnessId witness  # Its first token is allowed too.
    bint narrowed  # whether the budget had a say


cdef int allow_within(Binding binding, Moment moment, int slack, Allowed* allowed) except -1 nogil:
    cdef Witness witness
    binding.make_plan(moment.position, True)
    if binding.priced_plans.highest_price(moment.position) <= slack:
        allowed[0] = Allowed(binding.priced_plans.whole_mask(moment.position), NO_WITNESS, False)
        return 0
    allowed[0] = Allowed(NO_TOKENS, NO_WITNESS, True)
    if slack >= 0:
        allowed.tokens = binding.priced_plans.mask_within(moment.position, slack)
    if binding.positions.is_sentence[moment.position]:  # Then end-of-sequence is the way out.
        return 0
    allowed.witness = moment.witness
    if moment.witness == NO_WITNESS:
        binding.witnesses.find(moment.position, &witness)
        if witness.length <= slack + 1:
            allowed.witness = witness.tokens
    return 0


cdef int check_budget(Binding binding, PositionId start, int max_tokens) except -1:
    """Raises unless some sentence is known to fit."""
    cdef Witness witness
    cdef int needed
    binding.gate.enter()
    try:
        binding.parser.prepare_prices()
        with nogil:
            needed = binding.positions.price(binding.positions.start)
            # The witness may be shorter than the price.
            if needed >= max_tokens or start != binding.positions.start:
                if needed < plus(times(max_tokens, MOST_OVERPRICING), CHEAP_TO_WRITE):
                    binding.witnesses.find(start, &witness)
                    needed = witness.length
    finally:
        binding.gate.charge(binding.splits)
        binding.gate.leave()
    if needed >= ENDLESS:
        raise VocabularyError("no way is known to spell a whole sentence in this vocabulary's tokens")
    if needed >= max_tokens:
        raise BudgetTooSmall(
            f"a budget of {max_tokens} tokens is too small for this grammar; {needed + 1} would do, "
            "end-of-sequence included",
            needed + 1,
        )
    return 0
