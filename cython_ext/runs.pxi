# Runs: the characters that take a state along one chain of states, such as the letters inside a string.
#
# Most tokens lie wholly inside the run of a wide state, so their fate is known without reading them.

cdef enum:
    WORTH_A_RUN = 8  # first bytes of a state
    MAX_CHAIN = 48  # states that one search follows
    ENOUGH_REACH = 20  # A run that the search cut shorter than this is not kept. Few tokens are longer.


cdef inline int ascii_count(const Run* run) noexcept nogil:
    return count_bits(run.ascii[0]) + count_bits(run.ascii[1])


cdef int find_run(Automata automata, int origin) except -1 nogil:
    """Sets the run of the state's row, and of others along its chain."""
    cdef Run[MAX_CHAIN] chain
    cdef Run rest
    cdef Row* row
    cdef int length = 0, state = origin
    cdef bint cut_short = False
    memset(&rest, 0, sizeof(rest))
    while state != DEAD:
        row = automata.row(state)
        if row.run or length == MAX_CHAIN:
            if row.run:
                rest = row.run[0]
            cut_short = not row.run
            break
        first_step(automata, state, row, &chain[length])
        state = chain[length].target if chain[length].target != state else DEAD
        length += 1
    while length:
        length -= 1
        state = chain[length - 1].target if length else origin
        if chain[length].target == state:
            chain[length].reach = ENDLESS
        elif chain[length].target != DEAD and not extend_run(automata, &chain[length], &rest):
            cut_short &= rest.target == DEAD
        rest = chain[length]
        if rest.reach >= ENOUGH_REACH or not cut_short or length == 0:
            row = automata.row(state)
            if not row.run:
                row.run = <Run*>automata.rows.take(sizeof(Run))
            row.run[0] = rest
    return 0


cdef int first_step(Automata automata, int state, Row* row, Run* run) except -1 nogil:
    """The run of one character: those that lead to the live state that most ASCII characters lead to."""
    cdef const uint64_t* members = row.partition.members
    cdef Vec[int64_t] votes  # (target, characters)
    cdef int block, target, total = 0, most = 0
    memset(run, 0, sizeof(Run))
    if count_bytes(&row.partition.first) < WORTH_A_RUN:
        return 0
    automata.meter.spend(row.partition.blocks)
    for block in range(1, row.partition.blocks):
        target = automata.move(state, row, block) if members[2 * block] or members[2 * block + 1] else DEAD
        if target != DEAD:
            votes.push(pair(target, count_bits(members[2 * block]) + count_bits(members[2 * block + 1])))
    votes.sort()
    for block in range(votes.size):
        total = tail(votes[block]) + (total if block and head(votes[block - 1]) == head(votes[block]) else 0)
        if total > most:
            most, run.target = total, head(votes[block])
    if run.target == DEAD:
        return 0
    cdef const uint8_t* wide = automata.classes.wide_kinds(row.partition)
    run.reach, run.wide = 1, WIDE_WORD | WIDE_OTHER
    for block in range(row.partition.blocks):
        if automata.move(state, row, block) == run.target:
            run.ascii[0] |= members[2 * block]
            run.ascii[1] |= members[2 * block + 1]
        else:
            run.wide &= ~wide[block]
    return 0


cdef int extend_run(Automata automata, Run* run, const Run* rest) except -1 nogil:
    """Lengthens a run of one character by its target's run, unless that would narrow it much. Returns whether."""
    cdef Run both = run[0]
    both.ascii[0] &= rest.ascii[0]
    both.ascii[1] &= rest.ascii[1]
    both.wide &= rest.wide
    if 4 * ascii_count(&both) <= 3 * ascii_count(run):
        run.counted = not automata.nullable(run.target) and not reads_run(automata, run.target, run)
        return False
    both.reach, both.counted = plus(rest.reach, 1), rest.counted and not automata.nullable(run.target)
    run[0] = both
    return True


cdef int reads_run(Automata automata, int state, const Run* run) except -1 nogil:
    """Whether some character of the run keeps the state alive."""
    cdef Row* row = automata.row(state)
    cdef const uint64_t* members = row.partition.members
    cdef const uint8_t* wide = automata.classes.wide_kinds(row.partition)
    cdef int block
    for block in range(1, row.partition.blocks):
        if members[2 * block] & run.ascii[0] or members[2 * block + 1] & run.ascii[1] or wide[block] & run.wide:
            if automata.move(state, row, block) != DEAD:
                return True
    return False
