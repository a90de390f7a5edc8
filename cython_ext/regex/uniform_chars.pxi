# A state's *uniform characters* are those that it treats alike for some way ahead. In /[a-z]{0,30}!/ any letter leads
# to the same next state, and any letter from there to the same third, 30 times over.
#
# Most tokens consist only of the uniform characters of a state such as a string's body. Their fate then follows from
# their length, without reading them. nodes.pxi has the record.

cdef enum:
    WORTH_FINDING_UNIFORM = 8  # first bytes of a state
    MAX_CHAIN = 48  # states that one search follows
    ENOUGH_REACH = 20  # A result that the search cut shorter than this is not kept. Few tokens are longer.


cdef struct Vote:
    StateId target
    int characters


cdef inline const UniformChars* uniform_chars_of(Regexes regexes, StateId state) except NULL nogil:
    cdef Transitions* moves = transitions_of(regexes, state)
    if not moves.uniform:
        find_uniform_chars(regexes, state)
    return moves.uniform


cdef int find_uniform_chars(Regexes regexes, StateId origin) except -1 nogil:
    """Follows the chain of usual targets, and then fills in the states on it from the far end."""
    cdef UniformChars[MAX_CHAIN] chain
    cdef UniformChars beyond  # of the state after the one that is being filled in
    cdef Transitions* moves
    cdef StateId state = origin
    cdef int length = 0
    cdef bint cut_short = False
    memset(&beyond, 0, sizeof(beyond))
    while state != DEAD:
        moves = transitions_of(regexes, state)
        if moves.uniform or length == MAX_CHAIN:
            if moves.uniform:
                beyond = moves.uniform[0]
            cut_short = not moves.uniform
            break
        find_usual_target(regexes, state, moves, &chain[length])
        state = chain[length].target if chain[length].target != state else DEAD
        length += 1
    while length:
        length -= 1
        state = chain[length - 1].target if length else origin
        if chain[length].target == state:
            chain[length].reach = ENDLESS
        elif chain[length].target != DEAD and not extend_reach(&chain[length], &beyond):
            cut_short &= beyond.target == DEAD
        beyond = chain[length]
        if beyond.reach >= ENOUGH_REACH or not cut_short or length == 0:
            moves = transitions_of(regexes, state)
            if not moves.uniform:
                moves.uniform = <UniformChars*>regexes.arena.take(sizeof(UniformChars))
            moves.uniform[0] = beyond
    return 0


cdef int find_usual_target(Regexes regexes, StateId state, Transitions* moves, UniformChars* found) except -1 nogil:
    """With a reach of 1: the live state that most ASCII characters lead to, and all the characters that do."""
    cdef const CharPartition* partition = moves.partition
    cdef Vec[Vote] votes
    cdef Vote vote, seen_members = Vote(DEAD, 0)
    cdef int block, most = 0
    memset(found, 0, sizeof(UniformChars))
    if count_bytes(&partition.first_bytes) < WORTH_FINDING_UNIFORM:
        return 0
    regexes.work.spend(partition.blocks)
    for block in range(1, partition.blocks):
        vote.characters = count_ascii(partition.ascii_members[block])
        vote.target = live_successor(regexes, state, moves, block) if vote.characters else DEAD
        if vote.target != DEAD:
            votes.push(vote)
    votes.sort()
    for vote in votes.view():
        seen_members = Vote(
            vote.target, vote.characters + (seen_members.characters if seen_members.target == vote.target else 0)
        )
        if seen_members.characters > most:
            most, found.target = seen_members.characters, seen_members.target
    if found.target == DEAD:
        return 0
    cdef const uint8_t* non_ascii_kinds = regexes.classes.non_ascii_kinds(moves.partition)
    found.reach, found.non_ascii_kinds = 1, NON_ASCII_WORD | NON_ASCII_OTHER
    for block in range(partition.blocks):
        if live_successor(regexes, state, moves, block) == found.target:
            found.ascii = ascii_in_either(found.ascii, partition.ascii_members[block])
        else:
            found.non_ascii_kinds &= ~non_ascii_kinds[block]
    return 0


cdef bint extend_reach(UniformChars* uniform, const UniformChars* beyond) noexcept nogil:
    """Adds the target's reach to a reach of 1, unless that would lose many characters. Returns whether it did."""
    cdef AsciiSet shared = ascii_in_both(uniform.ascii, beyond.ascii)
    if 4 * count_ascii(shared) <= 3 * count_ascii(uniform.ascii):
        return False
    uniform.ascii, uniform.non_ascii_kinds = shared, uniform.non_ascii_kinds & beyond.non_ascii_kinds
    uniform.reach = plus(beyond.reach, 1)
    return True
