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


cdef int longest_way_out(Regexes regexes, StateId state) except -1 nogil:
    """Whatever a PLAIN expression has read, so many more characters are enough for it to match."""
    cdef Node node = regexes.nodes[state]
    cdef Vec[StateId] operands
    cdef StateId operand
    cdef int bound = 0 if node.kind == CAT else node.shortest
    regexes.add_operands(state, &operands)
    regexes.work.spend(operands.size)
    if is_repeat(&node):
        return plus(longest_way_out(regexes, node.fields.counted.body), node.shortest)
    for operand in operands.view():
        if node.kind == CAT:  # The text may have stopped in an earlier link, and then this one is still to come.
            bound = plus(bound, regexes.nodes[operand].shortest)
        bound = max(bound, longest_way_out(regexes, operand))
    return bound
