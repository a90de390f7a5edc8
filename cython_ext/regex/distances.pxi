# Upper bounds on how much more text an expression can need to reach a match, whatever it has read so far.
#
# A state's *distance to a match* is the length of the shortest text that makes it match. For /(abc)*/ that is 0 at the
# start, but 2 after "a". So a bound for /(abc)*/ must be at least 2.

cdef enum:
    LONGEST_CHAR = 4  # the most bytes that one character takes in UTF-8
    LONGEST_ESCAPE = 12  # the bytes of the longest JSON escape, which is a surrogate pair
    # `farthest_from_a_match` and `can_always_go_on` (counters.pxi) visit every state that an expression leads to. They
    # give up, and return ENDLESS and False respectively, once they have found more states than this.
    MOST_COUNTED_STATES = 512
    # `needs_only_ascii` gives up and returns False for an expression that nests more deeply than this. That function
    # has no cache, so in a deep expression it could visit shared operands very many times.
    SHALLOW = 6


cdef struct Arc:
    # A transition from the state `source` to the state `target`. Both are indexes into the list of states that
    # `farthest_from_a_match` has reached, not StateIds.
    int target, source


cdef int most_bytes_to_finish(Regexes regexes, StateId state) except -1 nogil:
    """Returns a number of bytes that is enough to reach a match from any live state that `state` leads to.

    Returns ENDLESS if no bound is known.
    """
    cdef Node node = regexes.nodes[state]
    cdef Vec[StateId] links
    cdef int width, bound = 0
    if node.kind == CAT and not node.flags & (PLAIN | ASSERTS | LOOKS_BEHIND):
        regexes.add_operands(state, &links)
        for state in links.view():
            bound = plus(bound, most_bytes_to_finish(regexes, state))
        return bound
    if node.kind == JSON_BODY:
        width = 1 if needs_only_ascii(regexes, node.fields.body, True) else LONGEST_ESCAPE // 2
        return plus(times(longest_distance_to_match(regexes, node.fields.body), width), LONGEST_ESCAPE)
    width = 1 if needs_only_ascii(regexes, state, False) else LONGEST_CHAR
    return plus(times(longest_distance_to_match(regexes, state), width), LONGEST_CHAR - 1)


cdef int needs_only_ascii(Regexes regexes, StateId state, bint in_json) except -1 nogil:
    """Returns True if a quick check shows that the state can always be finished with characters of one byte each.

    With `in_json`, a character that JSON must escape counts as more than one byte.
    """
    cdef Node node = regexes.nodes[state]
    cdef Vec[StateId] operands
    cdef int code
    if not node.flags & PLAIN or node.kind == WORDS or node.nesting > SHALLOW:
        return False
    if node.kind == CLASS:
        return is_one_byte(transitions_of(regexes, state).partition.samples[1], in_json)
    if node.kind == TEXT:
        for code in regexes.codes_left(node.fields.text):
            if not is_one_byte(code, in_json):
                return False
    regexes.add_operands(state, &operands)
    regexes.work.spend(operands.size)
    for state in operands.view():
        if not needs_only_ascii(regexes, state, in_json):
            return False
    return True


cdef inline bint is_one_byte(int code, bint in_json) noexcept nogil:
    return code < 128 and not (in_json and (code < 0x20 or code == c'"' or code == c"\\"))


cdef int longest_distance_to_match(Regexes regexes, StateId state) except -1 nogil:
    """Returns a number of characters that is enough to reach a match from any live state that `state` leads to.

    Returns ENDLESS if no bound is known. For a JSON string, the unit is not exactly a character: the bytes of escapes
    may be counted as one character per LONGEST_CHAR bytes. In every case, the result times LONGEST_CHAR is enough
    bytes.
    """
    cdef int bound = regexes.nodes[state].longest
    if regexes.nodes[state].kind == TEXT or bound <= 1:
        return bound
    bound = regexes.longest_distance_to_match.get(state)
    if bound == UNKNOWN:
        bound = ENDLESS
        if regexes.nodes[state].kind == LENGTH or not regexes.nodes[state].flags & (ASSERTS | LOOKS_BEHIND):
            bound = distance_by_operands(regexes, state)
        bound = min(bound, regexes.nodes[state].longest)
        if bound == ENDLESS:
            bound = farthest_from_a_match(regexes, state)
        regexes.longest_distance_to_match.put(state, bound)
    return bound


cdef int distance_by_operands(Regexes regexes, StateId state) except -1 nogil:
    """Returns a value for `longest_distance_to_match` that follows from the node's fields and its operands' bounds.

    Returns ENDLESS if those give no bound.
    """
    cdef Node node = regexes.nodes[state]
    cdef Vec[StateId] operands
    cdef StateId operand
    cdef bint is_plain
    cdef int bound = 0, removed
    if node.kind == WORDS:
        return regexes.words[node.fields.words.start].distance_to_match
    if is_repeat(&node):
        if node.flags & PLAIN:
            return plus(longest_distance_to_match(regexes, node.fields.body), node.shortest)
        return times(longest_distance_to_match(regexes, node.fields.body), plus(node.fields.counted.least, 1))
    # The result counts in characters of up to 4 bytes (LONGEST_CHAR). The body's bound is doubled because a completion
    # may have to write a character as a 6-byte escape, such as \u001f. The added term pays for finishing an escape that
    # the text has already begun, which takes at most LONGEST_ESCAPE bytes.
    if node.kind == JSON_BODY:
        return plus(times(longest_distance_to_match(regexes, node.fields.body), 2), LONGEST_ESCAPE // LONGEST_CHAR)
    # A LENGTH can be finished by writing enough characters for its minimum, and then finishing its body.
    if node.kind == LENGTH:
        return plus(node.fields.counted.least, longest_distance_to_match(regexes, node.fields.body))
    # "A except B" can be finished by writing more characters than B's longest match has, and then finishing A.
    if node.kind == WITHOUT:
        removed = regexes.nodes[node.fields.difference.removed].longest
        return plus(removed + 1, longest_distance_to_match(regexes, node.fields.body)) if removed < ENDLESS else ENDLESS
    if node.kind not in (CAT, EITHER, CHOICE):
        return ENDLESS
    regexes.add_operands(state, &operands)
    regexes.work.spend(operands.size)
    for operand in operands.view():
        # In a concatenation, the text read so far may end in any part. `bound` covers the earlier parts, after which
        # all of this part is still needed, so that is added. The `max` below covers a text that ends inside this part.
        if node.kind == CAT:
            is_plain = regexes.nodes[operand].flags & PLAIN
            bound = plus(
                bound, regexes.nodes[operand].shortest if is_plain else longest_distance_to_match(regexes, operand)
            )
        bound = max(bound, longest_distance_to_match(regexes, operand))
    return bound


cdef int farthest_from_a_match(Regexes regexes, StateId origin) except -1 nogil:
    """Returns the greatest distance to a match, in characters, among `origin` and the states that it leads to.

    A match does not count if a budget's ending would write past it, say from an escaped quote to the closing one (see
    extensions.pxi). States that reach no match that counts are ignored. Returns ENDLESS if there are more than
    MOST_COUNTED_STATES states.
    """
    cdef Numbering[StateId] reached
    cdef Vec[Arc] arcs
    cdef Vec[int] queue, distances
    cdef Transitions* moves
    cdef Arc arc
    cdef int block, done = 0
    reached.intern(origin)
    while done < reached.count():
        if reached.count() > MOST_COUNTED_STATES:
            return ENDLESS
        moves = transitions_of(regexes, reached[done])
        regexes.work.spend(moves.partition.blocks)
        for block in range(1, moves.partition.blocks):
            arcs.push(Arc(reached.intern(successor(regexes, reached[done], moves, block)), done))
        distances.push(0 if is_complete(regexes, reached[done]) else UNKNOWN)
        if distances.last() == 0:
            queue.push(done)
        done += 1
    arcs.sort()
    done = 0
    while done < queue.size:
        for arc in arcs.view().starting_with(queue[done]):
            if distances[arc.source] == UNKNOWN:
                distances[arc.source] = distances[arc.target] + 1
                queue.push(arc.source)
        done += 1
    return distances[queue.last()] if queue.size else 0
