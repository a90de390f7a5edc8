# Takes limits on counts out of a state, so that many states can share what is known about the vocabulary.
#
# /[a-z]{0,500}/ is a new state after each letter. But while more letters are left than the longest token has bytes, no
# token can tell it from /[a-z]*/. Such a limit is *far*. A limit is *high* if it is far, or if it is at least
# LEAST_HIGH_LIMIT and above the minimum count, as in {0,30}. Only long tokens can run into a high limit, and
# tokens/stand_ins.pxi looks at just those. The *reach* of a state without its limits is the number of characters for
# which it is sure to behave as the real state does.
#
# Under a length, an intersection, a difference or a lookaround, a limit can rule out a text long before the text
# reaches it, because too few characters are left to finish a match. There the reach must leave *room*: it is reduced by
# the most characters that finishing a match can take (see distances.pxi).

cdef enum:
    LEAST_HIGH_LIMIT = 12
    # `remove_limits` leaves an expression unchanged if it needs room (see above) and has more high limits than this.
    # Such expressions come from nested counts, where the search for the size of the room is slow and mostly fails. The
    # rule does not apply to a LENGTH node whose body has the flag PLAIN (see nodes.pxi).
    FEW_LIMITS = 4


cdef inline int limits_of(Regexes regexes, Counted counted) noexcept nogil:
    """Returns the node flags that a repeat or a LENGTH gets for its own maximum, `counted.most`.

    - No flags if there is no maximum, or if shortcuts are off (`longest_token` is then ENDLESS).
    - Otherwise FAR_LIMIT and HIGH_LIMIT, if the maximum is above the length of the longest token.
    - Otherwise HIGH_LIMIT, if the maximum is at least LEAST_HIGH_LIMIT and is above the minimum.
    - Otherwise no flags.
    """
    if counted.most == ENDLESS or regexes.longest_token == ENDLESS:
        return 0
    if counted.most > regexes.longest_token:
        return LIMITS
    return HIGH_LIMIT if counted.most >= max(<int>LEAST_HIGH_LIMIT, counted.least + 1) else 0


cdef inline StateId without_far_limits(Regexes regexes, StateId state, bint with_costs) except -1 nogil:
    """Returns `state` without its far limits, except those that cannot safely be removed.

    No single token can tell the result from `state`. See `without_limits` for `with_costs`.
    """
    cdef Unlimited found
    without_limits(regexes, state, FAR_LIMIT, with_costs, &found)
    return found.state


cdef inline int without_limits(
    Regexes regexes, StateId state, int flag, bint with_costs, Unlimited* found
) except -1 nogil:
    """Sets `found.state` to `state` without its far limits (if `flag` is FAR_LIMIT) or its high limits (HIGH_LIMIT).

    Limits that cannot safely be removed stay. `found.reach` is set to a number of characters for which the two states
    are sure to behave alike, or to ENDLESS if no limit was removed. With `with_costs`, that number may be smaller, so
    that the new state's completion after so many characters still fits within the removed limits.
    """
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
    """Does the work of `without_limits`, without looking `state` up in the cache.

    A reach may have to be reduced by the *room*, the characters needed to finish a match. `is_inner` says that the call
    for an enclosing expression will subtract the room, so this call does not.
    """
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
    if needs_room and not (node.kind == LENGTH and regexes.nodes[counted.body].flags & PLAIN):
        if count_limits(regexes, state, FEW_LIMITS + 1) > FEW_LIMITS:
            return 0
    regexes.add_operands(state, &operands)
    regexes.work.spend(operands.size)
    # In "A except B", B keeps its limits. Without them B would match more, and so exclude texts that are allowed.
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
        # With costs, the room must also hold the completion. In a state with a finite `longest`, that may be a text of
        # fewer tokens but more characters than the shortest (see tokens/completions.pxi). `finite_rest` bounds its
        # length, and is 0 if no such state has text left to match.
        # The search for that text is trusted to find the same one without the limits only if the expression (for a
        # LENGTH, its body) is PLAIN or has none to remove. Otherwise the room becomes ENDLESS, and all limits stay.
        finite_rest = longest_finite_rest(regexes, found.state, &finite_rests) if with_costs else 0
        if finite_rest:
            node = regexes.nodes[counted.body if node.kind == LENGTH else state]
            room = ENDLESS if node.flags & flag and not node.flags & PLAIN else max(room, finite_rest)
        found.reach -= room
        if found.reach <= (regexes.longest_token if flag == FAR_LIMIT else 0):
            found[0] = Unlimited(state, ENDLESS)
    return 0


cdef int longest_finite_rest(Regexes regexes, StateId state, Map[int]* known) except -1 nogil:
    """Returns an upper bound on the characters left to match, at any point where the rest has a finite `Node.longest`.

    For /[a-z]+-[0-9]{1,3}/ it returns 4, for the hyphen and three digits. It returns 0 for /[a-z]+/, which has no such
    point. `known` caches the results.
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
        # The loop adds up the parts of a concatenation from last to first, and stops at one whose `longest` is ENDLESS.
        # At any point before that part, the rest includes it and has no bound either, so earlier parts do not count.
        if regexes.nodes[operand].longest == ENDLESS:
            break
    if bound and node.kind in (JSON_BODY, JSON_ESCAPE):
        bound = times(bound + 1, LONGEST_ESCAPE)
    known.put(state, bound)
    return bound


cdef int count_limits(Regexes regexes, StateId state, int enough) except -1 nogil:
    """Returns the number of high limits in a state. It may stop counting once it has found at least `enough`."""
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


# Changing a minimum length. If the expression inside can always read another character, then any minimum can still be
# met. So the minimum rules out no character, and only decides where the expression may end.

cdef int minimum_length_of(Regexes regexes, StateId state) except -1 nogil:
    """Returns the minimum of the LENGTH node that begins `state` if all of the following hold, and otherwise 0.

    - `state` begins with a LENGTH, or with a JSON string whose body is a LENGTH.
    - That LENGTH has no maximum, and its body passes `can_always_go_on`.
    - `state` has neither the flag ASSERTS nor LOOKS_BEHIND, which lookarounds set.

    Such a minimum rules out no character. It only decides where the LENGTH's text may end.
    """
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
    """Returns `state` with the minimum of its leading LENGTH node changed to `least`.

    Call it only if `minimum_length_of(state)` is above 0.
    """
    cdef Cat chain = first_link(regexes, state)
    cdef bint is_json = regexes.nodes[chain.first].kind == JSON_BODY
    cdef StateId length = regexes.nodes[chain.first].fields.body if is_json else chain.first
    length = regexes.length(regexes.nodes[length].fields.body, least, ENDLESS)
    return regexes.cat(regexes.json_body(length) if is_json else length, chain.rest)


cdef int can_always_go_on(Regexes regexes, StateId origin) except -1 nogil:
    """Returns whether, after any text that keeps `origin` live, some further character keeps it live too.

    It also returns False if `origin` leads to more than MOST_COUNTED_STATES states.
    """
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
