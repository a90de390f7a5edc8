# Decides whether a state is *live*, which means that some further text makes it match. There is one exception, which
# the last paragraph here gives.
#
# Masks are exact only if no state is a dead end. A state with the flag PLAIN, which uses only the operators of a
# textbook regex, is always live. But the intersection of /a+/ and /b+/ matches nothing although it is not the state
# DEAD, and only a search can show that. Each verdict is kept in the node.
#
# The exception is an ORDERED state (see ordered.pxi) that has matched, but still waits for a lookahead to be decided by
# the text after its terminal. It counts as live without a search.

cdef struct SearchedState:
    StateId state
    # The index, in the list `found` of `search_for_match`, of the state from which the search reached this one. It is 0
    # for the state at which the search began.
    int source


cdef inline int is_alive(Regexes regexes, StateId state) except -1 nogil:
    cdef int known = regexes.nodes[state].alive
    if known == UNKNOWN:
        known = decide_liveness(regexes, state)
        regexes.nodes[state].alive = known
    return known


cdef inline StateId live_successor(Regexes regexes, StateId state, Transitions* moves, int block) except -1 nogil:
    """Returns the state after any character of a block, or DEAD if that state could never match."""
    cdef StateId target = moves.targets[block]
    return target if target >= 0 else settle_successor(regexes, state, moves, block)


cdef StateId settle_successor(Regexes regexes, StateId state, Transitions* moves, int block) except -1 nogil:
    cdef StateId target = successor(regexes, state, moves, block)
    if not is_alive(regexes, target):
        target = DEAD
    moves.targets[block] = target
    return target


cdef int reads_any(Regexes regexes, StateId state, int start, int stop) except -1 nogil:
    """Returns whether the state is live after some character from `start` up to, but not including, `stop`."""
    cdef Transitions* moves = transitions_of(regexes, state)
    cdef int block
    for block in blocks_between(moves.partition, start, stop):
        if live_successor(regexes, state, moves, block) != DEAD:
            return True
    return False


cdef int decide_liveness(Regexes regexes, StateId state) except -1 nogil:
    cdef Node node = regexes.nodes[state]
    cdef Vec[StateId] links
    cdef StateId operand
    if node.flags & (ASSERTS | LOOKS_BEHIND):
        return search_for_match(regexes, state)
    if node.kind in (JSON_BODY, REPEAT, LAZY_REPEAT):
        return is_alive(regexes, node.fields.body)
    if node.kind == JSON_ESCAPE:
        return escape_is_alive(regexes, node.fields.escape)
    if node.kind == CAT:
        regexes.add_operands(state, &links)
        for operand in links.view():
            if not is_alive(regexes, operand):
                return False
        return True
    if node.kind == EITHER or node.kind == CHOICE:
        for operand in regexes.state_lists[node.fields.operands]:
            if is_alive(regexes, operand):
                return True
        return False
    return is_plainly_alive(regexes, &node) or search_for_match(regexes, state)


cdef bint is_plainly_alive(Regexes regexes, const Node* node) noexcept nogil:
    """Returns True if a quick check shows that the node is live. False only means that a search is needed."""
    cdef const Node* body
    cdef Attempt attempt
    if node.kind == ORDERED:
        # An ORDERED state lists the alternatives that `re` would still try (see ordered.pxi). If all are PLAIN and wait
        # for no lookaround, then each can reach a match, or is cut off because an earlier one has matched. Either way
        # the state is live.
        for attempt in regexes.attempt_lists[node.fields.ordered.attempts]:
            if attempt.condition != ANY_TEXT or not regexes.nodes[attempt.rest].flags & PLAIN:
                return False
        return True
    if node.kind != WITHOUT and node.kind != LENGTH:
        return False
    body = &regexes.nodes[node.fields.body]
    if not body.flags & PLAIN:
        return False
    if node.kind == WITHOUT:
        return body.longest > regexes.nodes[node.fields.difference.removed].longest
    return body.shortest >= node.fields.counted.least or body.longest <= node.fields.counted.most


cdef int search_for_match(Regexes regexes, StateId origin) except -1 nogil:
    """Returns whether `origin` is live, by searching for a text that leads to a state that is known to be live.

    States with a lower `Node.shortest` are tried first. On success, it marks the states between `origin` and that state
    as live. On failure, it marks every state that it visited, including `origin`, as not live.
    """
    cdef Vec[SearchedState] found
    cdef Vec[Ranked] queue  # the states still to expand, as indexes into `found`, ranked by their `Node.shortest`
    cdef Set seen
    cdef Transitions* moves
    cdef StateId state, target
    cdef int index, block
    found.push(SearchedState(origin, 0))
    queue.push(Ranked(0, 0))
    seen.add(origin)
    while queue.size:
        index = queue.heap_pop().index
        state = found[index].state
        moves = transitions_of(regexes, state)
        regexes.work.spend(16 * moves.partition.blocks)
        for block in range(1, moves.partition.blocks):
            target = successor(regexes, state, moves, block)
            if regexes.nodes[target].alive == 1:
                while index:
                    regexes.nodes[found[index].state].alive = 1
                    index = found[index].source
                return True
            if regexes.nodes[target].alive == UNKNOWN and seen.add(target):
                queue.heap_push(Ranked(regexes.nodes[target].shortest, found.size))
                found.push(SearchedState(target, index))
    for index in range(found.size):
        regexes.nodes[found[index].state].alive = 0
    return False
