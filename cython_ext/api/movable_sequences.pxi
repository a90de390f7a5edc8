# A sequence that can change its room. Every call that needs its tables begins with `enter`, and is made again if it is
# displaced. That is safe, since a failed call changes nothing.

ctypedef object (*Job)(MovableSequence lodger, object argument)


@cython.no_gc_clear
cdef class MovableSequence(Sequence):
    cdef BoundGrammar grammar  # None until it is begun
    cdef Shard shard  # that of its binding
    cdef bint knows_of_eviction

    def __dealloc__(self):
        if self.shard is not None:
            self.shard.matchers -= 1

    @cython.final
    cdef inline void attach(self, Binding binding) noexcept:
        if self.shard is not None:
            self.shard.matchers -= 1
        binding.shard.matchers += 1
        self.shard, self.knows_of_eviction = binding.shard, False
        self.binding = binding

    @cython.final
    cdef inline Shard hold(self):
        """Enters its gate, for what needs only the history."""
        cdef Shard shard
        if self.grammar is None:
            raise CfgdecodeError("this matcher was never given a grammar")
        while True:
            shard = self.shard
            shard.enter(self.binding)
            if shard is self.shard:  # Another thread may have moved it meanwhile.
                shard.caller = <void*>self.binding
                return shard
            shard.caller = NULL
            shard.leave()

    @cython.final
    cdef inline Shard enter(self):
        cdef Shard shard = self.hold()
        return shard if self.grammar.may_use(self.binding) else self._move()

    @cython.final
    cdef Shard _move(self):
        """From inside its gate to inside another. It never holds both, so a long replay keeps nobody waiting."""
        cdef Shard old = self.shard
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
                    binding.parser.prepare_cost_bounds()
                (<Replay>replay).play(moved, binding.shard.work)
                # If its own replay has filled the shared room, it would only do so again.
                self.grammar.is_isolated |= binding.shard.is_closed
                break
            except MustIsolate:
                self.grammar.is_isolated = True
            finally:
                binding.shard.leave()
        self.hold()
        old = self.shard
        if self.binding is left:  # Or else another thread has moved it, and may have given it more tokens.
            self.take_places(moved)
            self.attach(binding)
        old.caller = NULL
        old.leave()
        return self.enter()

    @cython.final
    cdef object run(self, Job job, argument):
        cdef Shard shard
        while True:
            shard = self.enter()
            try:
                return job(self, argument)
            except MustIsolate:
                self.grammar.is_isolated = True
            finally:
                shard.leave()
