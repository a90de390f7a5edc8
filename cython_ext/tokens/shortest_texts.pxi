# The shortest text that makes a regex state complete, and among those the one with the most preferred characters.
#
# It depends on the state's language alone, unless the state is closing, and then it has no far counters. So what was
# found for a state without its far counters holds for the state.

cdef struct PathEntry:
    StateId state
    int block  # the last one tried
    int least_bound  # among the successors that proved too long


@cython.final
cdef class ShortestTexts:
    cdef Regexes regexes
    cdef Map[int] better_bounds  # of a state: a lower bound on its text's length, above its `shortest`

    def __init__(self, Regexes regexes):
        self.regexes = regexes

    # Each method appends to `text`, and returns the length in characters. Every state must be alive.

    cdef int write(self, StateId state, Vec[uint8_t]* text) except -1 nogil:
        cdef Node node = self.regexes.nodes[state]
        cdef int code, length, size = text.size
        if node.kind == MID_CHAR:
            return self._write_mid_char(node.fields.mid_char, text)
        if node.kind == TEXT:
            for code in self.regexes.codes_left(node.fields.text):
                push_char(text, code)
            return node.shortest
        if is_complete(self.regexes, state):
            return 0
        length = ENDLESS if node.flags & (ASSERTS | AGES) else self._write_by_operands(state, text)
        if length != ENDLESS:
            return length
        text.size = size
        return self._write_by_search(state, text)

    cdef int _write_by_operands(self, StateId state, Vec[uint8_t]* text) except -1 nogil:
        """Unlike a search, this makes no states. Returns ENDLESS where the operands do not settle it."""
        cdef Node node = self.regexes.nodes[state]
        cdef Vec[StateId] operands
        cdef StateId operand
        cdef uint8_t byte
        cdef int _, length = 0, size = text.size
        self.regexes.add_operands(state, &operands)
        self.regexes.work.spend(operands.size)
        if node.kind == CAT:
            for operand in operands.view():
                length = plus(length, self.write(operand, text))
            return length
        if is_repeat(&node):
            for _ in range(node.fields.counted.least):
                self.regexes.work.spend(4)
                length = plus(length, self.write(node.fields.body, text))
            return length
        if node.kind == JSON_BODY:
            length = self.write(node.fields.body, text)
            for byte in text.view().skip(size):
                if byte < 0x20 or byte == c'"' or byte == c"\\":
                    return ENDLESS
            return length
        if node.kind == LENGTH:
            length = self.write(node.fields.body, text)
            return length if node.fields.counted.least <= length <= node.fields.counted.most else ENDLESS
        if node.kind == EITHER and node.flags & PLAIN:
            return self._write_preferred(operands.view(), node.shortest, text)
        return ENDLESS

    cdef int _write_preferred(self, Span[StateId] options, int shortest, Vec[uint8_t]* text) except -1 nogil:
        cdef Vec[uint8_t] other
        cdef StateId option
        cdef int size = text.size
        for option in options:
            if self.regexes.nodes[option].shortest == shortest:
                other.clear()
                self.write(option, &other)
                if text.size == size or self.regexes.classes.prefers(other.view(), text.data + size):
                    text.size = size
                    text.extend(other.view())
        return shortest

    cdef int _write_mid_char(self, MidChar place, Vec[uint8_t]* text) except -1 nogil:
        cdef Transitions* moves = transitions_of(self.regexes, place.state)
        cdef int code = partial_start(place.partial), segment = segment_of(moves.partition, code), size = text.size
        cdef int length, best_length = ENDLESS, best_code = 0
        cdef StateId target, best_target = DEAD
        while code < partial_stop(place.partial):
            target = live_successor(self.regexes, place.state, moves, moves.partition.block_of_segment[segment])
            if target != DEAD and target != best_target:
                length = self.write(target, text)
                text.size = size
                if length < best_length:
                    best_length, best_code, best_target = length, code, target
            segment += 1
            code = moves.partition.starts[segment]
        push_continuations(text, best_code, missing_bytes(place.partial))
        return 1 + self.write(best_target, text)

    cdef inline int _lower_bound(self, StateId state) except -1 nogil:
        if self.regexes.nodes[state].flags & PLAIN or is_complete(self.regexes, state):
            return self.regexes.nodes[state].shortest
        return max(self.regexes.nodes[state].shortest, self.better_bounds.get(state), 1)

    cdef int _write_by_search(self, StateId origin, Vec[uint8_t]* text) except -1 nogil:
        """Iterative deepening: it tries the preferred characters first, within a limit on the length that grows.
        A state that cannot be finished within the limit gets a better bound, so no failure is repeated."""
        cdef Vec[PathEntry] path
        cdef PathEntry* top
        cdef PathEntry step
        cdef Transitions* moves
        cdef Vec[uint8_t] after_escape  # Only an escape itself needs the search, and not the rest of its string.
        cdef StateId target
        cdef int bound, limit = 0, length_after_escape = 0
        cdef bint is_escape = self.regexes.nodes[origin].kind == JSON_ESCAPE
        while path.size == 0 or not after_escape.size and not is_complete(self.regexes, path.last().state):
            if path.size == 0:
                limit = self._lower_bound(origin)
                if limit >= ENDLESS:
                    past_limit("on the length of a pattern's shortest match", ENDLESS, "lower its counts")
                path.push(PathEntry(origin, 0, ENDLESS))
                continue
            self.regexes.work.spend(2)
            top = &path.last()
            moves = transitions_of(self.regexes, top.state)
            top.block += 1
            if top.block == moves.partition.blocks:
                bound = plus(top.least_bound, 1)
                self.better_bounds.put(top.state, max(bound, self._lower_bound(top.state)))
                path.pop()
                if path.size:
                    path.last().least_bound = min(path.last().least_bound, bound)
                continue
            target = live_successor(self.regexes, top.state, moves, top.block)
            if target == DEAD:
                continue
            bound = self._lower_bound(target)
            if is_escape and path.size + bound <= limit and self.regexes.nodes[target].kind != JSON_ESCAPE:
                bound = length_after_escape = self.write(target, &after_escape)
                self.better_bounds.put(target, bound)
                if path.size + bound > limit:
                    after_escape.clear()
            if path.size + bound <= limit:
                path.push(PathEntry(target, 0, ENDLESS))
            else:
                top.least_bound = min(top.least_bound, bound)
        path.pop()
        for step in path.view():
            push_char(text, self.regexes.nodes[step.state].moves.partition.samples[step.block])
        text.extend(after_escape.view())
        return path.size + length_after_escape
