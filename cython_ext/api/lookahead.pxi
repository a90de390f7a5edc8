# What a drafter asks of a matcher. None of it changes the matcher.

cdef enum:
    FEW_OPTIONS = 24


def look_ahead(Matcher matcher not None, bytes text not None):
    """What follows if the text comes next, or None if it cannot. It pays no heed to the budget.

    That is the forced bytes; the bytes that can come after those, or None if there are many; and whether the output
    can end there.
    """
    cdef Vec[uint8_t] forced, options
    cdef Ledger* ledger
    matcher._check_begun()
    matcher.gate.enter()
    try:
        ledger = matcher.ledger()
        position = position_after(matcher, ledger, text)
        if position == NOWHERE:
            return None
        position = matcher.binding.forcing.read_forced(position, ledger, &forced)
        matcher.binding.forcing.add_options(position, ledger, FEW_OPTIONS, &options)
        return (
            (<char*>forced.data)[:forced.size],
            (<char*>options.data)[:options.size] if options.size <= FEW_OPTIONS else None,
            matcher.binding.positions.is_sentence[position] == 1,
        )
    finally:
        matcher.gate.leave()


def literal_ways(Matcher matcher not None, bytes text not None):
    """After the text, the rest of each terminal that goes on with a fixed text, in the order of the grammar."""
    cdef Vec[StateId] states
    cdef Vec[uint8_t] rest
    cdef StateId state
    ways = []
    matcher._check_begun()
    matcher.gate.enter()
    try:
        position = position_after(matcher, matcher.ledger(), text)
        matcher.binding.parser.add_states_in_order(matcher.binding.positions.readings[position], &states)
        for state in states.view():
            if first_link_is_text(matcher.binding.splits.regexes, state):
                rest.clear()
                matcher.binding.splits.completions.shortest.write(state, &rest)
                ways.append((<char*>rest.data)[:rest.size])
        return ways
    finally:
        matcher.gate.leave()


def spell_next(Matcher matcher not None, bytes text not None):
    """The tokenizer's own tokens for a text that would come next. There are none if it has no such spelling."""
    cdef Vec[TokenId] tokens
    matcher._check_encoder()
    matcher.gate.enter()
    try:
        is_first = matcher.position() != FINISHED and matcher.binding.first_space.is_ahead(matcher.position())
        matcher.binding.forcing.spell(
            span(<uint8_t*><char*>text, len(text)), matcher.history.last().last_token, is_first, &tokens
        )
        return [<int>tokens[i] for i in range(tokens.size)]
    finally:
        matcher.gate.leave()


cdef PositionId position_after(Matcher matcher, Ledger* ledger, bytes text) except -1:
    if matcher.position() == FINISHED:
        return NOWHERE
    return matcher.binding.positions.after_text(
        matcher.text_position(matcher.taken()), ledger, span(<uint8_t*><char*>text, len(text))
    )


cdef bint first_link_is_text(Regexes regexes, StateId state) noexcept:
    return regexes.nodes[first_link(regexes, state).first].kind == TEXT


def set_canonical(Matcher matcher not None, bint canonical):
    """For a sequence that begins with a caller's text, in a spelling that a canonical mask might not take."""
    matcher._check_encoder()
    matcher.is_canonical = canonical
