# A state's *uniform characters* are those that it treats alike for several steps. In /[a-z]{0,30}!/ every letter leads
# to the same second state, and from there every letter leads to the same third state, and so on for 30 steps. That
# number of steps is their *reach*.
#
# For a state such as the inside of a string, most tokens consist only of uniform characters. Such a token is allowed
# without being read if it is no longer than the reach. The record `UniformChars` is in nodes.pxi.

cdef enum:
    # A state is given no uniform characters, without a search, if the character classes that it tests next have fewer
    # distinct first UTF-8 bytes than this. Few tokens can begin in such a state, so reading them all is cheap.
    WORTH_FINDING_UNIFORM = 8
    # One call of `find_uniform_chars` follows the uniform characters through at most this many states in a row.
    MAX_CHAIN = 48
    # When `find_uniform_chars` stops after MAX_CHAIN states, it underestimates the reach of the last states on its
    # path. It stores such an underestimate only if it is at least this, which is longer than most tokens, or if the
    # search began at that state. Any other state gets a search of its own when it is asked about.
    ENOUGH_REACH = 20


cdef struct Vote:
    StateId target
    int characters


cdef inline const UniformChars* uniform_chars_of(Regexes regexes, StateId state) except NULL nogil:
    cdef Transitions* moves = transitions_of(regexes, state)
    if not moves.uniform:
        find_uniform_chars(regexes, state)
    return moves.uniform


cdef int find_uniform_chars(Regexes regexes, StateId origin) except -1 nogil:
    """Finds and stores the uniform characters of `origin`, and usually those of the states that they lead through.

    From each state it goes to the one that most ASCII characters lead to, for at most MAX_CHAIN states. Then it works
    out each reach, from the last state back to `origin`.
    """
    cdef UniformChars[MAX_CHAIN] chain
    # The second loop goes backwards along the path of states. `beyond` holds the uniform characters of the next state
    # on the path, or all zeros if those are not known.
    cdef UniformChars beyond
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
    """Fills `found` with the live state that most ASCII characters lead to, those characters, and a reach of 1.

    The lower StateId wins a tie. The flag NON_ASCII_WORD or NON_ASCII_OTHER is set only if all characters of that kind
    lead there too. `found` is all zeros if no ASCII character keeps `state` live, or if the character classes that it
    tests next have fewer than WORTH_FINDING_UNIFORM distinct first UTF-8 bytes.
    """
    cdef const CharPartition* partition = moves.partition
    cdef Vec[Vote] votes
    cdef Vote vote, total = Vote(DEAD, 0)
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
        total = Vote(vote.target, vote.characters + (total.characters if total.target == vote.target else 0))
        if total.characters > most:
            most, found.target = total.characters, total.target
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
    """Keeps in `uniform` only the characters that are also in `beyond`, and makes its reach one more than `beyond`'s.

    `beyond` has the uniform characters of the next state. If `uniform` would lose a quarter or more of its ASCII
    characters, a longer reach is not worth that loss, so it changes nothing and returns False.
    """
    cdef AsciiSet shared = ascii_in_both(uniform.ascii, beyond.ascii)
    if 4 * count_ascii(shared) <= 3 * count_ascii(uniform.ascii):
        return False
    uniform.ascii, uniform.non_ascii_kinds = shared, uniform.non_ascii_kinds & beyond.non_ascii_kinds
    uniform.reach = plus(beyond.reach, 1)
    return True
