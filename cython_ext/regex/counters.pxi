# Takes upper limits on counts out of a state, so that many states can share what is known about the vocabulary.
#
# Each count of /[a-z]{0,500}/ is a state of its own. But while more is left than the longest token has bytes, no token
# can tell it from /[a-z]*/. Such a limit is *far*. Under a lower one, such as 30, only the long tokens can tell the two
# apart, and tokens/stand_ins.pxi looks at just those.
#
# Under a length, an intersection or a lookaround, a limit can rule out a text long before the text reaches it, because
# too little is left to finish a match. There a limit must also leave room for the longest way to finish.

cdef enum:
    LEAST_HIGH_LIMIT = 12


cdef inline int limits_of(Regexes regexes, Counted counted) noexcept nogil:
    """The flags for the node's own limit."""
    if counted.most == ENDLESS or regexes.horizon == ENDLESS:
        return 0
    if counted.most > regexes.horizon:
        return LIMITS
    return HIGH_LIMIT if counted.most >= max(<int>LEAST_HIGH_LIMIT, counted.least + 1) else 0


cdef inline StateId without_far_limits(Regexes regexes, StateId state) except -1 nogil:
    """A state that treats every single token as this one does."""
    cdef Unlimited found
    without_limits(regexes, state, FAR_LIMIT, &found)
    return found.state


cdef inline int without_limits(Regexes regexes, StateId state, int flag, Unlimited* found) except -1 nogil:
    """`flag` is FAR_LIMIT or HIGH_LIMIT."""
    found[0] = Unlimited(state, ENDLESS)
    if regexes.nodes[state].flags & flag:
        found[0] = regexes.without_limits.get(key_of(state, flag))
        if found.state == UNKNOWN:
            remove_limits(regexes, state, flag, False, found)
            regexes.without_limits.put(key_of(state, flag), found[0])
    return 0


cdef int remove_limits(Regexes regexes, StateId state, int flag, bint is_inner, Unlimited* found) except -1 nogil:
    """With `is_inner`, an expression around this one leaves the room for finishing a match."""
    cdef Node node = regexes.nodes[state]
    cdef Counted counted = node.fields.counted
    cdef bint needs_room = not is_inner and (node.flags & (ASSERTS | AGES) or node.kind in (LENGTH, BOTH, WITHOUT))
    cdef Vec[StateId] operands
    cdef Unlimited operand
    cdef int i
    found[0] = Unlimited(state, ENDLESS)
    if not node.flags & flag:
        return 0
    regexes.add_operands(state, &operands)
    regexes.work.spend(operands.size)
    for i in range(1 if node.kind == WITHOUT else operands.size):  # To remove more would leave fewer texts.
        if is_inner or needs_room:
            remove_limits(regexes, operands[i], flag, True, &operand)
        else:
            without_limits(regexes, operands[i], flag, &operand)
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
        found.reach -= longest_way_out(regexes, found.state)
        if found.reach <= (regexes.horizon if flag == FAR_LIMIT else 0):
            found[0] = Unlimited(state, ENDLESS)
    return 0
