# Tells what text lies ahead of a matcher, for forced tokens and for drafts. Only `set_canonical` changes the matcher.

cdef enum:
    # `look_ahead` lists at most this many next bytes, since each has to be tried, and more would be no help to a guess.
    FEW_OPTIONS = 24


cdef object find_forced_bytes(MovableSequence matcher, object _):
    cdef Vec[uint8_t] text
    if matcher.matcher_state() != FINISHED:
        matcher.binding.forcing.read_forced(matcher.matcher_state(), matcher.seen_values(), &text)
    return (<char*>text.data)[:text.size]


cdef object find_forced_tokens(MovableSequence matcher, object _):
    cdef TokenId token
    cdef int size = matcher.history.size
    tokens = []
    try:
        while len(tokens) < MOST_FORCED:
            token = matcher.forced_token(matcher.slack())
            if token == NO_TOKEN or not matcher.take(token):
                break
            tokens.append(<int>token)
            matcher.shard.work.next_step()
        matcher.shard.trim_caches()
        return tokens
    finally:
        matcher.history.size = size


def look_ahead(Matcher matcher not None, bytes text not None):
    """Tells what would follow if the text came next, ignoring the budget. Returns None if the text is not allowed.

    The result has three parts: the bytes that are forced after the text, at most MOST_FORCED; the bytes that can come
    after those, or None if there are more than FEW_OPTIONS; and whether the output can end after the forced bytes. In
    the second part, the byte NAMED_TOKEN stands for any named token.
    """
    return matcher.run(find_ahead, text)


cdef object find_ahead(MovableSequence matcher, object text):
    cdef Vec[uint8_t] forced, options
    cdef SeenValues* seen_values = matcher.seen_values()
    cdef MatcherStateId matcher_state = matcher_state_after(matcher, seen_values, text)
    if matcher_state == NOWHERE:
        return None
    matcher_state = matcher.binding.forcing.read_forced(matcher_state, seen_values, &forced)
    matcher.binding.forcing.add_options(matcher_state, seen_values, FEW_OPTIONS, &options)
    return (
        (<char*>forced.data)[:forced.size],
        (<char*>options.data)[:options.size] if options.size <= FEW_OPTIONS else None,
        matcher.binding.matcher_states.is_sentence[matcher_state] == 1,
    )


def literal_ways(Matcher matcher not None, bytes text not None):
    """Supposes that the text comes next, and lists how the terminals that are then unfinished could end. A terminal
    counts only if the rest of its pattern begins with a literal string, as in the middle of a declared key.

    Each element is a shortest rest of one such terminal, as bytes. They usually come in the order of the grammar's
    alternatives. Drafts use this to guess the next key of an object. The list is empty for an LALR grammar.
    """
    return matcher.run(find_literal_ways, text)


cdef object find_literal_ways(MovableSequence matcher, object text):
    cdef Vec[StateId] states
    cdef Vec[uint8_t] rest
    cdef StateId state
    cdef MatcherStateId matcher_state = matcher_state_after(matcher, matcher.seen_values(), text)
    ways = []
    matcher.binding.parser.add_states_in_order(matcher.binding.matcher_states.configs[matcher_state], &states)
    for state in states.view():
        if first_link_is_text(matcher.binding.tables.regexes, state):
            rest.clear()
            matcher.binding.tables.completions.shortest.write(state, &rest)
            ways.append((<char*>rest.data)[:rest.size])
    return ways


def spell_next(Matcher matcher not None, bytes text not None):
    """The tokenizer's own tokens for a text that would come next, without an unfinished last character. The list is
    empty if the tokenizer gives no tokens that decode to exactly those bytes. The grammar is not asked."""
    matcher._check_encoder()
    return matcher.run(find_spelling, text)


cdef object find_spelling(MovableSequence matcher, object argument):
    cdef Vec[TokenId] tokens
    cdef bytes text = argument
    is_first = matcher.matcher_state() != FINISHED and matcher.binding.first_space.is_ahead(matcher.matcher_state())
    matcher.binding.forcing.spell(
        span(<uint8_t*><char*>text, len(text)), matcher.history.last().last_token, is_first, &tokens
    )
    return [<int>tokens[i] for i in range(tokens.size)]


cdef MatcherStateId matcher_state_after(MovableSequence matcher, SeenValues* seen_values, bytes text) except -1:
    if matcher.matcher_state() == FINISHED:
        return NOWHERE
    return matcher.binding.matcher_states.after_text(
        matcher.text_matcher_state(matcher.taken()), seen_values, span(<uint8_t*><char*>text, len(text))
    )


cdef bint first_link_is_text(Regexes regexes, StateId state) noexcept:
    return regexes.nodes[first_link(regexes, state).first].kind == TEXT


def set_canonical(Matcher matcher not None, bint canonical):
    """Turns the matcher's canonical masks off or on. Where a token is forced (see masks/forcing.pxi), such a mask
    allows only that token. The package turns them off while the matcher reads text that the user gave, such as a
    `prefix=`, since they might refuse that text's tokens."""
    matcher._check_encoder()
    matcher.is_canonical = canonical
