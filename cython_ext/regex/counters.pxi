# Each count of /[a-z]{0,500}/ is a state of its own. But while more is left than the longest token has bytes, no token
# can tell it from /[a-z]*/. So all those states can share what is known about the vocabulary.

cdef StateId without_far_counters(Regexes regexes, StateId state) except -1 nogil:
    """A state that treats every single token as this one does."""
    cdef Node node = regexes.nodes[state]
    cdef Counted counted = node.fields.counted
    cdef Vec[StateId] operands
    cdef int i
    if node.flags & (COUNTS | ASSERTS | AGES) != COUNTS:
        return state
    cdef StateId result = regexes.without_far_counters.get(state)
    if result != UNKNOWN:
        return result
    if node.kind == LENGTH:
        result = state
        if counted.least == 0 and counted.most > plus(regexes.horizon, longest_way_out(regexes, counted.body)):
            result = without_far_counters(regexes, counted.body)
    elif node.kind == WITHOUT:
        result = without_far_counters(regexes, node.fields.difference.kept)
        result = regexes.without(result, node.fields.difference.removed)
    else:
        regexes.add_operands(state, &operands)
        for i in range(operands.size):
            operands[i] = without_far_counters(regexes, operands[i])
        if is_repeat(&node) and counted.most > regexes.horizon:
            result = regexes.repeat(node.kind, operands[0], counted.least, ENDLESS)
        else:
            result = regexes.with_operands(state, operands.view())
    regexes.without_far_counters.put(state, result)
    return result
