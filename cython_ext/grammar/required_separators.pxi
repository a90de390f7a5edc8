# A compact grammar writes ignored text only as a *required separator*: between two terminals that would otherwise run
# together.
#
# After the name "a", the context's condition says that no letter may follow. So in that context each terminal may also
# be read with a required separator before it, but only where it begins with a letter. Being part of the next terminal,
# a required separator
# never leads to a dead end.

cdef struct RequiredSeparator:
    int terminal  # the ignored one that it is a text of
    StateId text
    ClassId next_chars  # those that cannot make that terminal go on


cdef ClassId chars_that_settle(Regexes regexes, StateId condition, bint settle) except -1 nogil:
    """The next characters that meet the condition for good, or else all the others."""
    cdef Transitions* moves = transitions_of(regexes, condition)
    cdef const CharPartition* partition = moves.partition
    cdef Vec[int] bounds
    cdef int segment, block
    for segment in range(partition.segments):
        block = partition.block_of_segment[segment]
        if (block != 0 and successor(regexes, condition, moves, block) == ANY_TEXT) != settle:
            continue
        if bounds.size and bounds.last() == partition.starts[segment]:
            bounds.pop()
        else:
            bounds.push(partition.starts[segment])
        bounds.push(partition.starts[segment + 1])
    return regexes.classes.intersection(bounds.view(), ALL_CHARS)


@cython.final
cdef class RequiredSeparators:
    cdef Regexes regexes
    cdef Vec[RequiredSeparator] options  # the preferred ones first
    cdef ByteSet first_bytes

    def __init__(self, Completions completions, dict first_states):
        """`first_states` has that of each ignored terminal that does not look out."""
        cdef Vec[uint8_t] shortest
        self.regexes = completions.regexes
        for text in " ", "\n", "\t":
            for terminal, state in first_states.items():
                self._offer(terminal, state, text)
        for terminal, state in first_states.items():
            if is_alive(self.regexes, state):
                shortest.clear()
                completions.shortest.write(state, &shortest)
                self._offer(terminal, state, (<char*>shortest.data)[:shortest.size].decode())

    cdef int _offer(self, int terminal, StateId state, str text) except -1:
        cdef Vec[int] codes
        cdef Py_UCS4 code
        for code in text:
            codes.push(code)
            state = step_char(self.regexes, state, code)
        if codes.size == 0 or not self.regexes.nullable(state):
            return 0
        cdef ClassId next_chars = chars_that_settle(self.regexes, condition_to_end(self.regexes, state), True)
        add_byte(&self.first_bytes, text.encode()[0])
        return self.options.push(RequiredSeparator(terminal, self.regexes.literal(codes.view()), next_chars))

    cdef StateId after(self, StateId state, StateId text) except -1 nogil:
        cdef Node node = self.regexes.nodes[text]
        cdef int code
        if node.kind != TEXT:
            return step_char(self.regexes, state, self.regexes.classes.bounds[node.fields.members][0])
        for code in self.regexes.codes_left(node.fields.text):
            state = step_char(self.regexes, state, code)
        return state

    cdef int choose(self, StateId condition, RequiredSeparator* chosen) except -1 nogil:
        """The first that meets the condition. Returns whether there is one."""
        cdef RequiredSeparator option
        for option in self.options.view():
            if self.after(condition, option.text) == ANY_TEXT:
                chosen[0] = option
                return True
        return False

    cdef StateId needing(self, RequiredSeparator required_separator, StateId condition) except -1 nogil:
        """The texts that need the required separator before them under the condition, and can follow it."""
        cdef ClassId clashing = chars_that_settle(self.regexes, condition, False)
        clashing = self.regexes.classes.intersection(
            self.regexes.classes.bounds[clashing], required_separator.next_chars
        )
        return self.regexes.cat(self.regexes.one_of(clashing), ANY_TEXT)
