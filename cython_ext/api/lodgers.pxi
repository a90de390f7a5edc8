# A sequence that can change its room. Every call that needs its tables begins with `enter`, and is made again if it is
# displaced. That is safe, since a failed call changes nothing.

ctypedef object (*Job)(Lodger lodger, object argument)


@cython.no_gc_clear
cdef class Lodger(Sequence):
    cdef BoundGrammar grammar  # None until it is begun
    cdef Gate gate  # that of its binding
    cdef bint knows_of_eviction

    def __dealloc__(self):
        if self.gate is not None:
            self.gate.matchers -= 1

    @cython.final
    cdef inline void lodge(self, Binding binding) noexcept:
        if self.gate is not None:
            self.gate.matchers -= 1
        binding.gate.matchers += 1
        self.gate, self.knows_of_eviction = binding.gate, False
        self.binding = binding

    @cython.final
    cdef inline Gate hold(self):
        """Enters its gate, for what needs only the history."""
        cdef Gate gate
        if self.grammar is None:
            raise CfgdecodeError("this matcher was never given a grammar")
        while True:
            gate = self.gate
            gate.enter(self.binding)
            if gate is self.gate:  # Another thread may have moved it meanwhile.
                gate.caller = <void*>self.binding
                return gate
            gate.caller = NULL
            gate.leave()

    @cython.final
    cdef inline Gate enter(self):
        cdef Gate gate = self.hold()
        return gate if self.grammar.is_at_home(self.binding) else self._move()

    @cython.final
    cdef Gate _move(self):
        """From inside its gate to inside another. It never holds both, so a long replay keeps nobody waiting."""
        cdef Gate old = self.gate
        cdef Sequence moved
        cdef Binding binding, left = self.binding
        try:
            if old.was_evicted and not self.knows_of_eviction:  # Or two large rooms could evict each other for ever.
                self.knows_of_eviction = True
                past_state_limit(old.work)
            replay = Replay(self)
        finally:
            old.leave()
        while True:
            binding = self.grammar.enter()
            try:
                moved = Sequence()
                self.copy_settings_to(moved)
                moved.binding, moved.trie = binding, self.trie
                if self.max_tokens != NO_BUDGET:
                    binding.parser.prepare_ceilings()
                (<Replay>replay).play(moved, binding.gate.work)
                # If its own replay has filled the shared room, it would only do so again.
                self.grammar.is_costly |= binding.gate.is_closed
                break
            except Displaced:
                self.grammar.is_costly = True
            finally:
                binding.gate.leave()
        self.hold()
        old = self.gate
        if self.binding is left:  # Or else another thread has moved it, and may have given it more tokens.
            self.take_places(moved)
            self.lodge(binding)
        old.caller = NULL
        old.leave()
        return self.enter()

    @cython.final
    cdef object run(self, Job job, argument):
        cdef Gate gate
        while True:
            gate = self.enter()
            try:
                return job(self, argument)
            except Displaced:
                self.grammar.is_costly = True
            finally:
                gate.leave()
