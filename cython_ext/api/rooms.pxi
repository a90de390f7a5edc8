# Which room a grammar is in. base/gate.pxi says what rooms are for.
#
# States cannot be dropped one by one. So once a room's have grown, new matchers get a fresh room, and the old one goes
# with its last matcher, or sooner if its memory is needed.

cdef enum:
    RENEW_AT_BYTES = 48 << 20


@cython.final
@cython.no_gc_clear
cdef class House:
    """What the rooms of an engine have in common. It refers to no grammar."""

    cdef Trie trie
    cdef TrieIndexes indexes
    cdef Pool pool
    cdef Gate shared  # the room for new grammars
    cdef dict token_names  # None for an engine that only reads text, where a grammar may name any
    cdef object encode  # text -> ids, or None
    cdef bint shortcuts
    cdef size_t renew_at

    def __cinit__(self, Pool pool not None):
        self.pool = pool

    cdef Gate new_room(self, bint is_shared):
        cdef Gate gate = Gate(self.pool, is_shared)
        gate.open(Splits(self.trie, self.indexes, gate.work, self.shortcuts))
        return gate

    cdef inline bint has_outgrown(self, Gate gate, int64_t states) noexcept:
        return states > <int64_t>min(self.renew_at, gate.work.state_limit // 4)

    cdef Gate shared_room(self):
        """It may be closed by the time that it is entered."""
        cdef Gate old = self.shared, new
        if old.is_closed or self.has_outgrown(old, old.common.counted_states):
            new = self.new_room(True)
            if self.shared is old:
                self.shared, old.is_retired = new, True
        return self.shared


@cython.final
cdef class BoundGrammar:
    """A grammar on a vocabulary, in whichever room."""

    cdef House house
    cdef object program
    cdef Binding binding  # for new matchers; None until one is needed
    cdef int64_t first_states  # of its binding or own room, before any token. They do not count towards a renewal.
    cdef bint is_costly  # Then it has rooms of its own from now on.
    cdef readonly bint is_empty
    cdef readonly object inseparable, usable_terminals  # see ProgramReader

    cdef inline bint is_at_home(self, Binding binding) noexcept:
        """Whether a call may use the binding, once it is inside the gate."""
        if binding.gate.is_shared and binding.gate.is_too_costly(binding):
            self.is_costly = True
        return not binding.gate.is_closed and not (self.is_costly and binding.gate.is_shared)

    cdef bint _takes_new_matchers(self, Binding binding) noexcept:
        cdef Gate gate = binding.gate
        if gate.is_shared:
            has_grown = self.house.has_outgrown(gate, binding.counted_states - 4 * self.first_states)
            return self.is_at_home(binding) and not (gate.is_retired or has_grown)
        return not gate.is_closed and not self.house.has_outgrown(gate, gate.account.states - 4 * self.first_states)

    cdef Binding enter(self):
        """The binding for a new matcher, with its gate entered."""
        cdef Binding binding
        if not self.is_costly:
            self.house.shared_room()
        while True:
            binding = self.binding
            if binding is None or not self._takes_new_matchers(binding):
                self.binding = None
                binding = self._enter_anew()
                if binding is not None:
                    return binding
                continue
            binding.gate.enter(binding)
            if self.is_at_home(binding):
                return binding
            binding.gate.leave()

    cdef Binding _enter_anew(self):
        """None if it has to be tried again."""
        cdef Gate gate = self.house.new_room(False) if self.is_costly else self.house.shared_room()
        cdef Binding binding = None
        gate.enter(None)
        try:
            if not gate.is_closed and self.binding is None:
                binding = self._bind(gate)
        except Displaced:
            self.is_costly = True
        finally:
            if binding is None:
                gate.leave()
        return binding

    cdef Binding _bind(self, Gate gate):
        cdef House house = self.house
        cdef Parser parser
        if hasattr(self.program, "lexers"):
            parser = LalrParser(gate.common, self.program)
        else:
            parser = EarleyParser(gate.common, self.program, house.token_names)
        cdef Binding binding = Binding(gate, parser, house.encode)
        gate.admit(binding)
        gate.caller = <void*>binding
        try:
            gate.oversee()
        except BaseException:
            gate.caller = NULL
            raise
        self.is_empty, self.inseparable = parser.is_empty, parser.inseparable
        self.usable_terminals, self.binding = parser.usable_terminals, binding
        self.first_states = binding.counted_states if gate.is_shared else gate.account.states
        return binding

    cdef object ask(self, GrammarQuestion question, argument):
        cdef Binding binding
        while True:
            binding = self.enter()
            try:
                return question(binding, argument)
            except Displaced:
                self.is_costly = True
            finally:
                binding.gate.leave()
                if self.binding is binding and not self._takes_new_matchers(binding):
                    self.binding = None

    def matches(self, bytes text not None):
        """Whether UTF-8 text is a sentence."""
        return self.ask(is_sentence, text)

    def sentence_ends(self, bytes text not None, Py_ssize_t offset, Py_ssize_t characters_before):
        """The character at which each sentence ends that UTF-8 text has at an offset, ascending."""
        return self.ask(sentence_ends, (text, offset, characters_before))

    def example(self):
        """A short sentence, or "" if none is known."""
        return self.ask(example_sentence, None)

    def distinct_items(self, int count):
        """For the grammar of a unique array of one item or more, without whitespace: so many items, or all of them."""
        return self.ask(distinct_items, count)
