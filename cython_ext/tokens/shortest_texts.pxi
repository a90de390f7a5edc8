# Finds the shortest text that completes a regex state. Among texts of that length it takes the one whose characters are
# most preferred (see `CharClasses.prefers`). For /[0-9]{2,}px/ the text is two digits and then "px".
#
# A state is *complete* if it matches, with one exception. A *closing* state (see regex/extensions.pxi) goes on to a
# match that nothing can extend, if one is at most LONGEST_CLOSER characters away. The lazy string /'(\\.|.)*?'/ has
# matched after `'a\'`, but if it is closing, it needs one more quote.
#
# For other states, the choice depends only on which texts match. So a limit that the chosen text fits in changes
# nothing, and regex/counters.pxi may drop it: /[a-z]{1,500}!/ gets the same text as /[a-z]+!/.

cdef enum:
    # `_write_by_search` makes depth-first passes with a growing limit on the text's length. Before the pass with this
    # number (counting from 1), it finds the exact length by a best-first search, so that this pass is the last.
    MOST_RESTARTS = 4
    # `_write_by_search` caches the text that it has found, for each state along it, only if the search itself chose at
    # least this many of the text's characters. A shorter search is quick to repeat.
    WORTH_KEEPING = 64

cdef struct PathEntry:
    StateId state
    # The block of characters that the depth-first search is trying from this state. It starts at 0, which is never
    # tried, because block 0 always leads to DEAD.
    int block
    # Each pass of `_write_by_search` has a limit on the length of the whole text, and rejects a successor of `state`
    # that cannot be completed within it. Every successor rejected so far needs at least this many characters, counted
    # from that successor on. It is ENDLESS if none was rejected.
    int least_bound


cdef struct KeptText:
    Span[uint8_t] text
    int length  # in characters


cdef struct OpenState:
    # An item in the priority queue of the A* search in `ShortestTexts._raise_bounds`. The item with the lowest
    # `estimate` is taken first, and a tie goes to the lowest `left`.
    int estimate  # the characters read from the search's first state to reach `state`, plus `left`
    int left  # a lower bound on the number of characters that are still needed to complete `state`
    StateId state


@cython.final
cdef class ShortestTexts:
    cdef Regexes regexes
    # Keyed by regex state: a lower bound on the number of characters in its shortest text. Searches record these,
    # because they can be higher than the bound that the state's node has.
    cdef Map[int] better_bounds
    # Keyed by regex state: its shortest text. A search puts the states on its path here, if the path has at least
    # WORTH_KEEPING characters.
    cdef Map[KeptText] kept
    cdef Arena arena

    def __init__(self, Regexes regexes):
        self.regexes = regexes

    cdef size_t bytes(self) noexcept nogil:
        return self.better_bounds.bytes() + self.kept.bytes() + self.arena.bytes()

    cdef void drop(self) noexcept nogil:
        self.better_bounds.release()
        self.kept.release()
        self.arena.release()

    # Each `write` method below appends to `text` the shortest text of a state, which must be live, and returns the
    # number of characters appended. `_write_by_operands` may also fail, as it describes.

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
        length = ENDLESS if node.flags & (ASSERTS | LOOKS_BEHIND) else self._write_by_operands(state, text)
        if length != ENDLESS:
            return length
        text.size = size
        return self._write_by_search(state, text)

    cdef int _write_by_operands(self, StateId state, Vec[uint8_t]* text) except -1 nogil:
        """Appends the state's shortest text by building it from the shortest texts of the state's operands, and returns
        its length in characters. That spares a search through the state's transitions.

        Returns ENDLESS if the text cannot be built that way. The caller must then discard whatever was appended.
        """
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
        """Appends the shortest text of `origin`, and returns its length in characters.

        Unless the text is cached in `kept`, it is found by iterative deepening: depth-first passes that try the
        preferred characters first, each with a higher limit on the text's length. A state that a pass fails to complete
        gets a higher bound in `better_bounds`, so that it is not tried again with as few characters left.
        """
        cdef Vec[PathEntry] path
        cdef PathEntry* top
        cdef PathEntry step
        cdef Transitions* moves
        cdef Vec[uint8_t] rest  # the end of the text, after the characters of `path`, if `write` has supplied it
        cdef StateId target
        cdef int bound, limit = 0, length_of_rest = 0, restarts = 0, size = text.size
        cdef bint is_escape = self.regexes.nodes[origin].kind == JSON_ESCAPE
        if self.kept.has(origin):
            text.extend(self.kept.get(origin).text)
            return self.kept.get(origin).length
        while path.size == 0 or not rest.size and not is_complete(self.regexes, path.last().state):
            if path.size == 0:
                restarts += 1
                if restarts == MOST_RESTARTS:
                    self._raise_bounds(origin)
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
            # The rest of the text is left to `write` if the target's text is cached, or if the search began inside a
            # JSON escape such as `\u00` and the escape is now over, since `write` can often do without a search. If
            # that rest fits in `limit`, the search ends.
            if path.size + bound <= limit and (
                self.kept.has(target) or is_escape and self.regexes.nodes[target].kind != JSON_ESCAPE
            ):
                bound = length_of_rest = self.write(target, &rest)
                self.better_bounds.put(target, bound)
                if path.size + bound > limit:
                    rest.size = length_of_rest = 0
            if path.size + bound <= limit:
                path.push(PathEntry(target, 0, ENDLESS))
            else:
                top.least_bound = min(top.least_bound, bound)
        path.pop()
        for step in path.view():
            push_char(text, self.regexes.nodes[step.state].moves.partition.samples[step.block])
        text.extend(rest.view())
        if path.size >= WORTH_KEEPING:
            self._keep(path.view(), KeptText(text.view().skip(size), path.size + length_of_rest))
        return path.size + length_of_rest

    cdef int _keep(self, Span[PathEntry] path, KeptText whole) except -1 nogil:
        cdef PathEntry step
        whole.text.data = copy_into(&self.arena, whole.text)
        for step in path:
            self.better_bounds.put(step.state, whole.length)
            self.kept.put(step.state, whole)
            whole = KeptText(whole.text.skip(1 + missing_bytes(open_char(whole.text[0]))), whole.length - 1)
        return 0

    cdef int _raise_bounds(self, StateId origin) except -1 nogil:
        """Finds the length of the shortest text of `origin` by an A* search. Then it raises `better_bounds` for each
        state that it expanded, to at least that length minus the state's distance from `origin`.

        So the next pass of `_write_by_search` starts with the right limit on length. Raising that limit by one
        character per pass would take quadratic time where the first bound is far too low. An example is "any excerpt of
        this long text that has a digit", when the next digit is far away.
        """
        cdef Vec[OpenState] queue
        cdef Vec[StateId] expanded
        cdef Map[int] distances  # keyed by state: the fewest characters found so far that lead there from `origin`
        cdef OpenState best = OpenState(self._lower_bound(origin), self._lower_bound(origin), origin)
        cdef Transitions* moves
        cdef StateId target
        cdef int block, distance, left
        distances.put(origin, 0)
        while best.estimate < ENDLESS and not is_complete(self.regexes, best.state) and not self.kept.has(best.state):
            distance = best.estimate - best.left
            if distance == distances.get(best.state):  # Otherwise this queue item is stale: a shorter path was found.
                expanded.push(best.state)
                moves = transitions_of(self.regexes, best.state)
                self.regexes.work.spend(4 * moves.partition.blocks)
                for block in range(1, moves.partition.blocks):
                    target = live_successor(self.regexes, best.state, moves, block)
                    if target != DEAD and not 0 <= distances.get(target) <= distance + 1:
                        distances.put(target, distance + 1)
                        left = self._lower_bound(target)
                        queue.heap_push(OpenState(plus(distance + 1, left), left, target))
            if queue.size == 0:
                return 0
            best = queue.heap_pop()
        for target in expanded.view():
            self.better_bounds.put(target, max(self._lower_bound(target), best.estimate - distances.get(target)))
        return 0
