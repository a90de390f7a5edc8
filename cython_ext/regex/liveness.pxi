# Whether a state can still reach a match.
#
# Masks are exact only if no state is a dead end. A PLAIN state never is. But /a+/ and /b+/ in a BOTH match nothing
# without looking so, and there a search decides. Each verdict is kept in the node.

cdef struct SearchedState:
    StateId state
    int source  # the index of the state that led here


cdef inline int is_alive(Regexes regexes, StateId state) except -1 nogil:
    cdef int known = regexes.nodes[state].alive
    if known == UNKNOWN:
        known = decide_liveness(regexes, state)
        regexes.nodes[state].alive = known
    return known


cdef inline StateId live_successor(Regexes regexes, StateId state, Transitions* moves, int block) except -1 nogil:
    """The state after any character of a block, or DEAD if that state could never match."""
    cdef StateId target = moves.targets[block]
    return target if target >= 0 else settle_successor(regexes, state, moves, block)


cdef StateId settle_successor(Regexes regexes, StateId state, Transitions* moves, int block) except -1 nogil:
    cdef StateId target = successor(regexes, state, moves, block)
    if not is_alive(regexes, target):
        target = DEAD
    moves.targets[block] = target
    return target


cdef int reads_any(Regexes regexes, StateId state, int start, int stop) except -1 nogil:
    """Whether some character from `start` to before `stop` keeps the state alive."""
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
    """False only means that it takes a search."""
    cdef const Node* body
    cdef Attempt attempt
    if node.kind == ORDERED:
        # An attempt that asks for nothing either matches, or is cut by one that does.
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
    """Tries first the states that promise the shortest match. The verdict holds for others on the way, too."""
    cdef Vec[SearchedState] found
    cdef Vec[Ranked] queue  # indexes into `found`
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
