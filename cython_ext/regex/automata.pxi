# Regex states as an automaton over bytes, which is how the layers above use them.
#
# Every state that `step_byte` returns is either DEAD or live. Between the bytes of one UTF-8 character, the state is a
# MID_CHAR node, which holds the state before that character and the bytes read so far.

cdef inline StateId step_byte(Regexes regexes, StateId state, int byte) except -1 nogil:
    cdef const Node* node = &regexes.nodes[state]
    if node.only_byte:
        return step_in_literal(regexes, state) if byte == node.only_byte else DEAD
    if node.moves and byte < 128:
        return live_successor(regexes, state, node.moves, node.moves.partition.block_of_ascii[byte])
    return step_byte_slowly(regexes, state, byte)


cdef inline StateId step_in_literal(Regexes regexes, StateId state) except -1 nogil:
    cdef StateId after = regexes.nodes[state].after_only_byte
    if after == UNKNOWN:
        after = regexes.after_only_byte(state)
    return after if is_alive(regexes, after) else DEAD


cdef StateId step_byte_slowly(Regexes regexes, StateId state, int byte) except -1 nogil:
    cdef MidChar place = as_mid_char(regexes, state)
    cdef int code = byte
    if place.partial or byte >= 128:
        place.partial = extend_char(place.partial, byte) if place.partial else open_char(byte)
        if place.partial == NO_PARTIAL:
            return DEAD
        if missing_bytes(place.partial):
            return mid_char_state(regexes, place) if can_finish_char(regexes, place) else DEAD
        code = bits_so_far(place.partial)
    cdef Transitions* moves = transitions_of(regexes, place.state)
    return live_successor(regexes, place.state, moves, block_of(moves.partition, code))


cdef inline MidChar as_mid_char(Regexes regexes, StateId state) noexcept nogil:
    """Returns the state before `state`'s unfinished UTF-8 character, and that character's bytes so far.

    If no character is unfinished, these are `state` itself and NO_PARTIAL.
    """
    if regexes.nodes[state].kind == MID_CHAR:
        return regexes.nodes[state].fields.mid_char
    return MidChar(state, NO_PARTIAL)


cdef inline StateId mid_char_state(Regexes regexes, MidChar place) except -1 nogil:
    """Returns the MID_CHAR state for `place`, or just `place.state` if no character is unfinished."""
    return regexes.make(MID_CHAR, place.state, place.partial, 0) if place.partial else place.state


cdef inline int can_finish_char(Regexes regexes, MidChar place) except -1 nogil:
    return reads_any(regexes, place.state, partial_start(place.partial), partial_stop(place.partial))


cdef int find_live_ascii(Regexes regexes, StateId state, AsciiSet* found) except -1 nogil:
    """Sets `found` to exactly those ASCII characters after which the state is still live."""
    cdef Transitions* moves = transitions_of(regexes, state)
    cdef int block
    found[0] = AsciiSet(0, 0)
    for block in range(1, moves.partition.blocks):
        if live_successor(regexes, state, moves, block) != DEAD:
            found[0] = ascii_in_either(found[0], moves.partition.ascii_members[block])
    return 0


cdef int add_live_bytes(Regexes regexes, StateId state, ByteSet* leads) except -1 nogil:
    """Adds to `leads` the first byte of exactly those characters after which the state is still live."""
    cdef Transitions* moves = transitions_of(regexes, state)
    cdef const CharPartition* partition = moves.partition
    cdef int segment
    for segment in range(partition.segments):
        if live_successor(regexes, state, moves, partition.block_of_segment[segment]) != DEAD:
            add_lead_bytes(leads, partition.starts[segment], partition.starts[segment + 1])
    return 0
