# Takes limits on counts out of a state, so that many states can share what is known about the vocabulary.
#
# /[a-z]{0,500}/ is a new state after each letter. But while more letters are left than the longest token has bytes, no
# token can tell it from /[a-z]*/. Such a limit is *far*. A *high* limit is at least LEAST_HIGH_LIMIT, such as 30.
# Only the long tokens can see that, and tokens/stand_ins.pxi looks at just those. The *reach* of a state without its
# limits is the number of characters for which it is sure to behave as the real state does.
#
# Under a length, an intersection or a lookaround, a limit can rule out a text long before the text reaches it, because
# too few characters are left to finish a match. There the reach must leave room for the longest distance to a match.

cdef enum:
    LEAST_HIGH_LIMIT = 12
    # Where the reach must leave room, limits are removed only if there are at most this many. More come from nested
    # counts, for which the search for the longest distance to a match is slow and mostly fails.
    FEW_LIMITS = 4


cdef inline int limits_of(Regexes regexes, Counted counted) noexcept nogil:
    """The node flags (HIGH_LIMIT, and FAR_LIMIT too) that a repeat or a length gets for its own maximum."""
    if counted.most == ENDLESS or regexes.longest_token == ENDLESS:
        return 0
    if counted.most > regexes.longest_token:
        return LIMITS
    return HIGH_LIMIT if counted.most >= max(<int>LEAST_HIGH_LIMIT, counted.least + 1) else 0


cdef inline StateId without_far_limits(Regexes regexes, StateId state, bint with_costs) except -1 nogil:
    """A state that treats every single token as this one does."""
    cdef Unlimited found
    without_limits(regexes, state, FAR_LIMIT, with_costs, &found)
    return found.state


cdef inline int without_limits(
    Regexes regexes, StateId state, int flag, bint with_costs, Unlimited* found
) except -1 nogil:
    """Removes the limits that `flag` names, FAR_LIMIT or HIGH_LIMIT. With `with_costs`, a text within the reach also
    has a completion cost that the real state can keep."""
    cdef int64_t key = key_of(state, flag << 1 | with_costs)
    found[0] = Unlimited(state, ENDLESS)
    if regexes.nodes[state].flags & flag:
        found[0] = regexes.without_limits.get(key)
        if found.state == UNKNOWN:
            remove_limits(regexes, state, flag, with_costs, False, found)
            regexes.without_limits.put(key, found[0])
    return 0


cdef int remove_limits(
    Regexes regexes, StateId state, int flag, bint with_costs, bint is_inner, Unlimited* found
) except -1 nogil:
    """`is_inner` says that an enclosing expression will subtract the room for finishing a match from the reach."""
    cdef Node node = regexes.nodes[state]
    cdef Counted counted = node.fields.counted
    cdef bint needs_room = (
        not is_inner and (node.flags & (ASSERTS | LOOKS_BEHIND) or node.kind in (LENGTH, BOTH, WITHOUT))
    )
    cdef Vec[StateId] operands
    cdef Unlimited operand
    cdef Map[int] finite_rests
    cdef int i, room, finite_rest
    found[0] = Unlimited(state, ENDLESS)
    if not node.flags & flag:
        return 0
    if needs_room and not (node.kind == LENGTH and regexes.nodes[counted.body].flags & PLAIN):  # A plain body is cheap.
        if count_limits(regexes, state, FEW_LIMITS + 1) > FEW_LIMITS:
            return 0
    regexes.add_operands(state, &operands)
    regexes.work.spend(operands.size)
    # The second operand of a difference keeps its limits. Without them it would exclude more texts.
    for i in range(1 if node.kind == WITHOUT else operands.size):
        if is_inner or needs_room:
            remove_limits(regexes, operands[i], flag, with_costs, True, &operand)
        else:
            without_limits(regexes, operands[i], flag, with_costs, &operand)
        operands[i], found.reach = operand.state, min(found.reach, operand.reach)
    if (is_repeat(&node) or node.kind == LENGTH) and limits_of(regexes, counted) & flag:
        found.reach = min(found.reach, counted.most)
        if node.kind == LENGTH:
            found.state = regexes.length(operands[0], counted.least, ENDLESS)
        else:
            found.state = regexes.repeat(node.kind, operands[0], counted.least, ENDLESS)
    else:
        found.state = regexes.with_operands(state, operands.view())
    if needs_room:
        room = longest_distance_to_match(regexes, found.state)
        # Where only a few texts are left, the completion is the one of fewest tokens, which need not be the shortest
        # (see tokens/completions.pxi). It needs room too. Under an intersection or a lookaround, the real state would
        # still have its limit then, and the search for fewer tokens might not find the same text.
        finite_rest = longest_finite_rest(regexes, found.state, &finite_rests) if with_costs else 0
        if finite_rest:
            node = regexes.nodes[counted.body if node.kind == LENGTH else state]
            room = ENDLESS if node.flags & flag and not node.flags & PLAIN else max(room, finite_rest)
        found.reach -= room
        if found.reach <= (regexes.longest_token if flag == FAR_LIMIT else 0):
            found[0] = Unlimited(state, ENDLESS)
    return 0


cdef int longest_finite_rest(Regexes regexes, StateId state, Map[int]* known) except -1 nogil:
    """A bound on the longest match of any derivative that has finitely many matches. It is 4 for /[a-z]+-[0-9]{1,3}/.
    """
    cdef Node node = regexes.nodes[state]
    cdef Vec[StateId] operands
    cdef StateId operand
    cdef int bound = 0
    if node.longest < ENDLESS:
        return node.longest
    if is_repeat(&node) and node.fields.counted.most == ENDLESS:
        return 0
    if known.has(state):
        return known.get(state)
    regexes.add_operands(state, &operands)
    regexes.work.spend(operands.size)
    operands.reverse()
    for operand in operands.view():
        if node.kind != CAT:
            bound = max(bound, longest_finite_rest(regexes, operand, known))
            continue
        bound = plus(bound, longest_finite_rest(regexes, operand, known))
        if regexes.nodes[operand].longest == ENDLESS:  # A text that stops in an earlier link has endless matches left.
            break
    if bound and node.kind in (JSON_BODY, JSON_ESCAPE):
        bound = times(bound + 1, LONGEST_ESCAPE)
    known.put(state, bound)
    return bound


cdef int count_limits(Regexes regexes, StateId state, int enough) except -1 nogil:
    """Counts the high limits in a state. It stops counting once it has found `enough`."""
    cdef Node node = regexes.nodes[state]
    cdef Vec[StateId] operands
    cdef StateId operand
    cdef int count = (is_repeat(&node) or node.kind == LENGTH) and limits_of(regexes, node.fields.counted) != 0
    if node.flags & HIGH_LIMIT:
        regexes.add_operands(state, &operands)
        regexes.work.spend(operands.size)
        for operand in operands.view():
            count += count_limits(regexes, operand, enough - count) if count < enough else 0
    return count


# A minimum length matters only where the text tries to end, as long as the expression inside can always go on.

cdef int minimum_length_of(Regexes regexes, StateId state) except -1 nogil:
    """The minimum, if the state begins with a length that has no maximum, perhaps inside a JSON string. Otherwise 0."""
    cdef Node node = regexes.nodes[first_link(regexes, state).first]
    if node.kind == JSON_BODY:
        node = regexes.nodes[node.fields.body]
    if (
        node.kind != LENGTH
        or node.fields.counted.most != ENDLESS
        or regexes.nodes[state].flags & (ASSERTS | LOOKS_BEHIND)
    ):
        return 0
    return node.fields.counted.least if can_always_go_on(regexes, node.fields.body) else 0


cdef StateId with_minimum_length(Regexes regexes, StateId state, int least) except -1 nogil:
    """The same state with another minimum length. `minimum_length_of` must have found one in it."""
    cdef Cat chain = first_link(regexes, state)
    cdef bint is_json = regexes.nodes[chain.first].kind == JSON_BODY
    cdef StateId length = regexes.nodes[chain.first].fields.body if is_json else chain.first
    length = regexes.length(regexes.nodes[length].fields.body, least, ENDLESS)
    return regexes.cat(regexes.json_body(length) if is_json else length, chain.rest)


cdef int can_always_go_on(Regexes regexes, StateId origin) except -1 nogil:
    """Whether every text that keeps the state live can be made longer. It gives up on a large automaton."""
    cdef Numbering[StateId] reached
    cdef Transitions* moves
    cdef StateId target
    cdef int block, done = 0, verdict = regexes.can_always_go_on.get(origin)
    if verdict != UNKNOWN:
        return verdict
    verdict = True
    reached.intern(origin)
    while verdict and done < reached.count():
        moves, verdict = transitions_of(regexes, reached[done]), False
        regexes.work.spend(moves.partition.blocks)
        for block in range(1, moves.partition.blocks):
            target = live_successor(regexes, reached[done], moves, block)
            if target != DEAD:
                reached.intern(target)
                verdict = reached.count() <= MOST_COUNTED_STATES
        done += 1
    regexes.can_always_go_on.put(origin, verdict)
    return verdict
