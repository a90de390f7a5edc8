# A terminal's *extension* is the bytes that may make it go on after it has matched: the digits for /[0-9]+/, and none
# for /"[^"]*"/. It may hold too many, but never too few.
#
# The string /'(\\.|.)*?'/ has matched after `'a\'`, but only *provisionally*: any later quote makes it go on. Then
# nothing could be sure to end it, though an ending need only write that quote. So such a terminal is *closing*. It is
# *complete* only where it has matched and no last match is near, and only those states make its extension.

cdef enum:
    LOOKS_PAST_ITS_END = 0xFF  # In an extension: a match can have an open lookahead. No character begins with it.
    MAX_EXPLORED = 2000  # states of one terminal, before all of its characters stand in for its extension
    NON_ASCII_EXTENSION = 64  # bytes. With fewer, a separator ends a terminal more cheaply than its last match would.
    LONGEST_CLOSER = 16  # characters. A last match that is further away is not worth writing.


cdef int find_extension(Regexes regexes, StateId pattern, StateId first_state, ByteSet* extension) except -1 nogil:
    """`first_state` is the ordered state of `pattern`."""
    if regexes.find_extension.has(first_state):
        extension[0] = regexes.find_extension.get(first_state)
        return 0
    extension[0] = no_bytes()
    if not explore_extension(regexes, first_state, regexes.nodes[pattern].flags & PLAIN, extension):
        add_all_first_bytes(regexes, pattern, extension)
    return regexes.find_extension.put(first_state, extension[0])


cdef int make_closing(Regexes regexes, StateId pattern, StateId* first_state, ByteSet* extension) except -1 nogil:
    """Changes a terminal's first state and its extension, if that makes the extension smaller.

    Its completions then get longer, unless its shortest match is a last one. That is accepted only where no whitespace
    could end it. A far limit on a count rules it out, since closing states keep their limits, and so share no splits.
    """
    cdef Node node = regexes.nodes[first_state[0]], whole = regexes.nodes[pattern]
    cdef ByteSet smaller
    if node.kind != ORDERED or node.fields.ordered.is_longest or whole.flags & (PLAIN | FAR_LIMIT) != PLAIN:
        return 0
    cdef bint swallows_whitespace = has_byte(extension, c" ") and has_byte(extension, c"\n")
    if not closes_within(regexes, first_state[0], plus(whole.shortest, LONGEST_CLOSER * swallows_whitespace)):
        return 0
    cdef StateId closing = regexes.make(ORDERED, node.fields.ordered.attempts, True, 0)
    find_extension(regexes, pattern, closing, &smaller)
    if has_byte_outside(extension, &smaller):
        first_state[0], extension[0] = closing, smaller
    return 0


cdef inline bint is_closing(Regexes regexes, StateId state) noexcept nogil:
    return regexes.nodes[state].kind == ORDERED and regexes.nodes[state].fields.ordered.is_closing


cdef inline int is_complete(Regexes regexes, StateId state) except -1 nogil:
    cdef const Node* node = &regexes.nodes[state]
    cdef StateId own = node.fields.lexeme.state if node.kind == LEXEME else state
    return node.flags & NULLABLE != 0 and not (is_closing(regexes, own) and can_close(regexes, own))


cdef int can_close(Regexes regexes, StateId state) except -1 nogil:
    cdef int verdict = regexes.can_close.get(state)
    if verdict == UNKNOWN:
        verdict = closes_within(regexes, state, LONGEST_CLOSER)
        regexes.can_close.put(state, verdict)
    return verdict


cdef int closes_within(Regexes regexes, StateId origin, int chars) except -1 nogil:
    """Whether so many characters are known to lead to a match that nothing can extend. Breadth first."""
    cdef Numbering[StateId] reached
    cdef Transitions* moves
    cdef StateId target
    cdef int _, block, index, done = 0
    reached.intern(origin)
    for _ in range(min(chars, <int>MAX_EXPLORED)):
        for index in range(done, min(reached.count(), <int>MAX_EXPLORED)):
            moves, done = transitions_of(regexes, reached[index]), index + 1
            regexes.work.spend(moves.partition.blocks)
            for block in range(1, moves.partition.blocks):
                target = live_successor(regexes, reached[index], moves, block)
                if target == EMPTY:
                    return True
                reached.intern(target)
    return False


cdef int explore_extension(Regexes regexes, StateId state, bint may_give_up, ByteSet* extension) except -1 nogil:
    """Visits every state of the terminal. Returns False if it gave up."""
    cdef Vec[StateId] todo
    cdef Set seen
    cdef Transitions* moves
    cdef StateId target
    cdef int block
    todo.push(state)
    while todo.size:
        if may_give_up and seen.size > MAX_EXPLORED:
            return False
        state = todo.pop()
        if is_complete(regexes, state):
            add_live_bytes(regexes, state, extension)
        if has_match_with_open_lookahead(regexes, state):
            add_byte(extension, LOOKS_PAST_ITS_END)
            return True
        moves = transitions_of(regexes, state)
        for block in range(1, moves.partition.blocks):
            target = live_successor(regexes, state, moves, block)
            if target != DEAD and seen.add(target):
                todo.push(target)
    return True


cdef bint has_match_with_open_lookahead(Regexes regexes, StateId state) noexcept nogil:
    cdef Attempt attempt
    if regexes.nodes[state].kind == ORDERED:
        for attempt in regexes.attempt_lists[regexes.nodes[state].fields.ordered.attempts]:
            if attempt.rest == EMPTY and attempt.condition != ANY_TEXT:
                return True
    return False


cdef int add_all_first_bytes(Regexes regexes, StateId pattern, ByteSet* leads) except -1 nogil:
    """Of every character that stands anywhere in the pattern."""
    cdef Vec[StateId] todo
    cdef Set seen
    cdef Node node
    cdef int code
    todo.push(pattern)
    while todo.size:
        pattern = todo.pop()
        if not seen.add(pattern):
            continue
        node = regexes.nodes[pattern]
        if node.kind == CLASS:
            regexes.classes.add_first_bytes(leads, node.fields.members)
        elif node.kind == TEXT:
            for code in regexes.codes_left(node.fields.text):
                add_byte(leads, lead_byte(code))
        elif node.kind == WORDS:
            add_leads_of_words(regexes, node.fields.words, leads)
        regexes.add_operands(pattern, &todo)
    return 0
