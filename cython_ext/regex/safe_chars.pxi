# A state's *safe characters* are those that keep it live in any order and any number.
#
# In a JSON string that must hold /[a-z]+:[0-9]+/ somewhere, letters and digits lead to different states, so they are
# not uniform (see uniform_chars.pxi). But every character is safe, except the quote, the backslash and the control
# characters. A token that has only safe characters is known to be inside the terminal without being read.

cdef enum:
    # `find_safe_chars` gives up, and records that a state has no safe characters, once it has reached more states than
    # this. Such a state is probably counting characters, as /.{0,100}/ does.
    MOST_SAFE_STATES = 48
    # The search for safe characters does not enter a new state that can read fewer ASCII characters than this, such as
    # the state after a backslash in a string. It counts the characters that lead there as unsafe instead.
    WORTH_FOLLOWING = 26


cdef int find_safe_chars(Regexes regexes, StateId origin) except -1 nogil:
    """Finds safe characters of `origin`, perhaps not all, and stores them in its `Transitions`.

    They are also safe for the states that the search reached, so those get the same set if they have none yet. If the
    search reaches more than MOST_SAFE_STATES states, it stores the empty set, for `origin` only.
    """
    cdef SafeChars safe = SafeChars(AsciiSet(~<uint64_t>0, ~<uint64_t>0), NON_ASCII_WORD | NON_ASCII_OTHER)
    cdef Vec[StateId] reached
    cdef Transitions* moves
    cdef StateId state
    cdef int done = 0
    reached.push(origin)
    while done < reached.size <= MOST_SAFE_STATES:
        keep_safe_chars(regexes, reached[done], &safe, &reached)
        done += 1
    if done < reached.size:
        safe, reached.size = SafeChars(AsciiSet(0, 0), 0), 1
    cdef SafeChars* stored = copy_into(&regexes.arena, span(&safe, 1))
    for state in reached.view():
        moves = transitions_of(regexes, state)
        if not moves.safe:
            moves.safe = stored
    return 0


cdef int keep_safe_chars(Regexes regexes, StateId state, SafeChars* safe, Vec[StateId]* reached) except -1 nogil:
    """Steps `state` by each character of `safe`, and handles each target state that is not yet in `reached`.

    If the target accepts at least WORTH_FOLLOWING ASCII characters, it is appended to `reached`. Otherwise, as for
    DEAD, the characters that lead to it are removed from `safe`.
    """
    cdef Transitions* moves = transitions_of(regexes, state)
    cdef const uint8_t* non_ascii_kinds = regexes.classes.non_ascii_kinds(moves.partition)
    cdef AsciiSet members, live
    cdef StateId target, known
    cdef int block
    regexes.work.spend(4 * moves.partition.blocks)
    for block in range(moves.partition.blocks):
        members = moves.partition.ascii_members[block]
        if not count_ascii(ascii_in_both(members, safe.ascii)) and not non_ascii_kinds[block] & safe.non_ascii_kinds:
            continue
        target = live_successor(regexes, state, moves, block)
        for known in reached.view():
            if known == target:
                break
        else:
            find_live_ascii(regexes, target, &live)
            if count_ascii(live) >= WORTH_FOLLOWING:
                reached.push(target)
            else:
                safe.ascii = AsciiSet(safe.ascii.low & ~members.low, safe.ascii.high & ~members.high)
                safe.non_ascii_kinds &= ~non_ascii_kinds[block]
    return 0
