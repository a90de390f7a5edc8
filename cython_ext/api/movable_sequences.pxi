# A sequence that can move to another shard, by replaying its tokens there.
#
# It moves when its shard has been closed, or when its grammar has been isolated (see base/shards.pxi). Every call that
# needs the tables begins with `enter`, which makes that move. A call that raises `MustIsolate` is simply made again.
# That is safe, because a failed call changes nothing.

ctypedef object (*Job)(MovableSequence sequence, object argument)


@cython.no_gc_clear
cdef class MovableSequence(Sequence):
    cdef BoundGrammar grammar  # None until `begin_matcher` has succeeded
    cdef Shard shard  # the shard of `binding`, in which the sequence now lives
    # If a sequence's shard is isolated, and is closed to free memory for another shard (EVICTED), its next call that
    # needs the tables raises LimitExceeded, and the one after that moves it. This says whether that error has been
    # raised. It becomes False again when the sequence moves.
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
        """Enters the sequence's present shard (takes its lock), even if that is closed, and returns it. This is enough
        for a call that needs only the history. The caller must leave the shard."""
        cdef Shard shard
        if self.grammar is None:
            raise CfgdecodeError("this matcher was never given a grammar")
        while True:
            shard = self.shard
            shard.enter(self.binding)
            # Another thread may have moved the sequence to another shard while this one waited for the lock.
            if shard is self.shard:
                shard.caller = <void*>self.binding
                return shard
            shard.caller = NULL
            shard.leave()

    @cython.final
    cdef inline Shard enter(self):
        """Enters the sequence's shard and returns it. If the sequence may no longer use that shard, it first moves to
        another, which can fail (see `_move`). The caller must leave the shard that is returned."""
        cdef Shard shard = self.hold()
        return shard if self.grammar.may_use(self.binding) else self._move()

    @cython.final
    cdef Shard _move(self):
        """Leaves the present shard, which the caller has entered, and replays the tokens in another. Returns the
        sequence's new shard, entered. The first call after an eviction raises LimitExceeded instead.

        It never holds both locks, so a long replay keeps nobody waiting in the old shard.
        """
        cdef Shard old = self.shard
        cdef Sequence moved
        cdef Binding binding, left = self.binding
        try:
            # Without this error, two large grammars could keep evicting each other's shards and replaying, and the user
            # would never know.
            if old.stage == EVICTED and not self.knows_of_eviction:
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
                # If the new shard was closed during the replay, the replay probably filled it, and would do the same to
                # the next shared shard. So the grammar gets a shard of its own.
                self.grammar.is_isolated |= binding.shard.is_closed()
                break
            except MustIsolate:
                self.grammar.is_isolated = True
            finally:
                binding.shard.leave()
        self.hold()
        old = self.shard
        # If the binding is no longer the one that was left, another thread has moved the sequence meanwhile, and may
        # have added tokens since. This replay is then discarded.
        if self.binding is left:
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
