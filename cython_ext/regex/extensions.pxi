# A terminal's *extension* is the bytes that may make it go on after it has matched: the digits for /[0-9]+/, and none
# for /"[^"]*"/. The computed set may hold too many bytes.
#
# A match is *final* if no further text can extend it. The lazy string /'(\\.|.)*?'/ has matched after `'a\'`, but not
# finally: any later quote on that line would make the match longer. So nearly every byte is in its extension, and even
# a space does not end the terminal for sure. Yet an ending need only write one more quote to reach a final match.
#
# Such a terminal may be marked as *closing*. Its completions (the texts that a token budget would write to finish it)
# then go on to a final match if one is near. A state is *complete* if a completion may stop there: it has matched and,
# if it is closing, no final match is 1 to LONGEST_CLOSER characters away. Only complete states contribute to the
# extension, so marking a terminal as closing can shrink its extension.

cdef enum:
    # A marker, not a real byte, since UTF-8 never uses 0xFF. An extension has it if the terminal can match while a
    # lookahead still depends on the text after the terminal.
    LOOKS_PAST_ITS_END = 0xFF
    # Two searches give up after about this many states. `closes_within` then returns False. `explore_extension` gives
    # up only for a PLAIN pattern, and the extension is then the first bytes of all the pattern's characters.
    MAX_EXPLORED = 2000
    # `ProgramReader` (grammar/programs.pxi) tries to make a terminal closing only if its extension holds at least this
    # many byte values. With fewer, some ignored text such as a space can usually end the terminal, which is cheaper
    # than writing on to a final match.
    LARGE_EXTENSION = 64
    # The completion of a closing terminal goes on past a match only if a final match is at most this many characters
    # away. `make_closing` also uses it, as the most by which a final match may be longer than the shortest match.
    LONGEST_CLOSER = 16


cdef int find_extension(Regexes regexes, StateId pattern, StateId first_state, ByteSet* extension) except -1 nogil:
    """Sets `extension` to a terminal's extension, the bytes that may make it go on after it has matched.

    `pattern` is the terminal's expression, and `first_state` combines that with the rule for where a match ends (see
    ordered.pxi). If a PLAIN pattern has more than MAX_EXPLORED states, the result has the first byte of every character
    in the pattern. If the result has LOOKS_PAST_ITS_END, its other bytes may be incomplete.
    """
    if regexes.find_extension.has(first_state):
        extension[0] = regexes.find_extension.get(first_state)
        return 0
    extension[0] = no_bytes()
    if not explore_extension(regexes, first_state, regexes.nodes[pattern].flags & PLAIN, extension):
        add_all_first_bytes(regexes, pattern, extension)
    return regexes.find_extension.put(first_state, extension[0])


cdef int make_closing(Regexes regexes, StateId pattern, StateId* first_state, ByteSet* extension) except -1 nogil:
    """Makes a terminal closing, and updates `first_state` and `extension`, if all of the following hold.

    - The terminal ends where `re.match` does, and its pattern is PLAIN.
    - The pattern lacks the flag FAR_LIMIT. A closing state keeps its limits on counts (see counters.pxi), so each count
      would need a token partition of its own.
    - It has a final match that is no longer than its shortest match. If the extension has both a space and a line
      break, so that neither is sure to end the terminal, LONGEST_CLOSER more characters are allowed.
    - Making it closing removes some byte from its extension.

    Otherwise it changes neither.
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
    """Returns whether a completion may stop at `state`.

    That is so if the state has matched, unless it is closing and a final match is 1 to LONGEST_CLOSER characters away.
    """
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
    """Returns whether some text of 1 to `chars` characters leads from `origin` to a final match.

    It also returns False if it has found none among the first MAX_EXPLORED states.
    """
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
    """Adds to `extension` the bytes that can come next in each complete state that is `state` or follows from it.

    If it meets a state that has matched while a lookahead is undecided, it adds LOOKS_PAST_ITS_END and ends the whole
    search. Returns False if it gave up because `may_give_up` is set and it met more than MAX_EXPLORED states, and
    otherwise True.
    """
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
    """Adds to `leads` the first byte of every character that appears anywhere in the pattern."""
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
