# Counts the memory that the core's tables take, so that a pool can keep it within the limits (see pool.pxi).
#
# Tables are of two kinds, which are counted apart. *Caches* can be dropped between calls, and are rebuilt on demand.
# The tables of *states* (regex states, Earley sets and so on) cannot, because matchers refer to their entries.


@cython.final
@cython.no_gc
cdef class Account:
    """The bytes of caches and of states in one shard, or in a whole pool, as they were last counted."""

    cdef int64_t cached, states
    # If this is a shard's account: the account of the whole pool, which `add` updates along with this one. If this is
    # the pool's account: None.
    cdef Account pool_account

    cdef inline void add(self, int64_t cached, int64_t states) noexcept:
        self.cached += cached
        self.states += states
        self.pool_account.cached += cached
        self.pool_account.states += states


@cython.no_gc_clear
cdef class TableOwner:
    """An object whose tables are charged to a shard: one grammar's Binding, or the TokenTables that they all use."""

    cdef object __weakref__
    cdef Account account  # the shard's account; None until a shard has admitted the owner
    # The bytes of this owner's caches, and of its states, that the shard's account includes at present.
    cdef int64_t counted_caches, counted_states
    # The value of `allocations_so_far()` when `Shard.trim_caches` last counted the caches for this grammar's call.
    # While the process allocates nothing, no cache can grow, so `trim_caches` does not count them again.
    cdef uint64_t counted_at
    # An estimate of the bytes of states that this grammar's calls have added to the tables that all the shard's
    # grammars use. `Shard.is_too_large` adds it to the grammar's own bytes of states.
    cdef int64_t added_states

    def __dealloc__(self):
        if self.account is not None:
            self.account.add(-self.counted_caches, -self.counted_states)

    cdef size_t cached_bytes(self) noexcept nogil:
        return 0

    cdef size_t state_bytes(self) noexcept nogil:
        return 0

    cdef int state_count(self) noexcept nogil:
        """Returns 0 here. TokenTables, the only owner of regex states, overrides this to return how many it has."""
        return 0

    cdef void drop_caches(self) noexcept nogil:
        pass

    cdef void release_tables(self) noexcept:
        """A hook that a closed shard calls on each of its owners, which matchers may keep alive. It does nothing here.

        Only Binding overrides it, to let go of all its tables except what a matcher needs to move to another shard.
        """

    @cython.final
    cdef inline void count_caches(self) noexcept:
        cdef int64_t growth = <int64_t>self.cached_bytes() - self.counted_caches
        self.counted_caches += growth
        self.account.add(growth, 0)

    @cython.final
    cdef inline int64_t count_states(self) noexcept:
        """Recounts this owner's bytes of states, adds the change to the shard's account, and returns that change."""
        cdef int64_t growth = <int64_t>self.state_bytes() - self.counted_states
        self.counted_states += growth
        self.account.add(0, growth)
        return growth
