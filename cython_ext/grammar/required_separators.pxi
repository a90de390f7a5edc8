# A compact grammar allows ignored text only as a *required separator*: between two terminals that would otherwise run
# together, like the space in `not x`.
#
# A context's *condition* is a pattern that the rest of the text must match (see regex/contexts.pxi). After the name
# "a", it says that no letter may follow. In that context the next terminal may also be read with a required separator
# in front, for those of its texts that begin with a letter. The separator is read as part of that next terminal, so it
# never leads to a dead end.

cdef struct RequiredSeparator:
    int terminal  # the ignored terminal that matches `text`
    StateId text
    # The characters that may directly follow `text`: those that are sure to end the ignored terminal there.
    ClassId next_chars


cdef ClassId chars_that_settle(Regexes regexes, StateId condition, bint settle) except -1 nogil:
    """If `settle` is true, returns the class of the characters c such that every text that begins with c matches the
    condition. If `settle` is false, returns the class of all the other characters."""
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
    # The separators that `choose` tries, in this order: a space, a line break and a tab, where an ignored terminal
    # matches them, and then the shortest text of each ignored terminal.
    cdef Vec[RequiredSeparator] options
    cdef ByteSet first_bytes

    def __init__(self, Completions completions, dict first_states):
        """Collects the possible separators in `options`. `first_states` maps the ignored terminals to their first
        states. The caller leaves out those with `Terminal.sees_outside`, whose match can depend on the text around
        them."""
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
        """Appends `text` to `options` as a possible separator, if it is not empty and the ignored `terminal` matches
        it. `state` is that terminal's first state."""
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
        """Returns the state that `state` reaches by reading a fixed string. `text` is the regex state that matches just
        that string."""
        cdef Node node = self.regexes.nodes[text]
        cdef int code
        if node.kind != TEXT:
            return step_char(self.regexes, state, self.regexes.classes.bounds[node.fields.members][0])
        for code in self.regexes.codes_left(node.fields.text):
            state = step_char(self.regexes, state, code)
        return state

    cdef int choose(self, StateId condition, RequiredSeparator* chosen) except -1 nogil:
        """Sets `chosen` to the first separator in `options` whose text satisfies the condition, whatever follows that
        text. Returns whether there is such a separator."""
        cdef RequiredSeparator option
        for option in self.options.view():
            if self.after(condition, option.text) == ANY_TEXT:
                chosen[0] = option
                return True
        return False

    cdef StateId needing(self, RequiredSeparator required_separator, StateId condition) except -1 nogil:
        """Returns a state that matches the texts which get the separator in front. Only a text's first character
        decides: it is one of the separator's `next_chars`, and does not by itself ensure that the condition is met."""
        cdef ClassId clashing = chars_that_settle(self.regexes, condition, False)
        clashing = self.regexes.classes.intersection(
            self.regexes.classes.bounds[clashing], required_separator.next_chars
        )
        return self.regexes.cat(self.regexes.one_of(clashing), ANY_TEXT)
