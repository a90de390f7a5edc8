# A *shard* is one set of the core's tables, which one call at a time may use.
#
# Ordinary grammars use the vocabulary's one shared shard, so each profits from what the others have learned about the
# tokens. To keep that fair, a call there may do only so much work, and a grammar may add only so many states. A grammar
# that passes either limit is *isolated*: its call is abandoned with `MustIsolate`, and made again in a shard of the
# grammar's own, where it keeps nobody else waiting.
#
# *States* are the tables that matchers refer to, such as regex states and Earley sets. They cannot be dropped one by
# one, so their memory is freed by closing a whole shard. A matcher that was in it replays its tokens in another shard
# when it next needs the tables (see api/movable_sequences.pxi).
#
# A shard's fields change only under the GIL. Its lock guards its tables, its workspace and the field `owners`.

cdef enum Stage:
    # The life cycle of a shard. It begins as SHARED or as ISOLATED, and only moves to the right:
    #
    #     SHARED ---> RETIRED ---> SHARED_CLOSED        (a SHARED shard may also be closed directly)
    #     ISOLATED ---> ISOLATED_CLOSED or EVICTED
    SHARED  # the vocabulary's current shared shard, which new matchers use unless their grammar is isolated
    RETIRED  # A formerly shared shard that a fresh one has replaced. It serves only the matchers that it already has.
    SHARED_CLOSED
    ISOLATED  # a shard that belongs to one grammar alone
    ISOLATED_CLOSED
    # An isolated shard that was still in use when a call in another shard closed it to free memory. Each of its
    # matchers raises LimitExceeded once, and then moves to another shard.
    EVICTED

cdef enum:
    # The default limit on the work of one call in a shared shard, which is about 15 to 30 ms of work. When
    # `check_limits` finds a call past it, the call is abandoned and its grammar is isolated.
    SHARED_WORK = 1 << 21
    # A grammar is isolated once it has more bytes of states than this in a shared shard, or more than a sixteenth of
    # the limit on states. Under the default limit, a grammar that grows slowly usually escapes that: its new matchers
    # get a fresh binding at a smaller size, RENEW_AT_BYTES (api/bound_grammars.pxi).
    SHARED_BYTES = 64 << 20
    # When a call makes the tables that all grammars use grow, its grammar is charged for the growth in bytes (in
    # `TableOwner.added_states`), but for at most BYTES_PER_WORK per unit of the call's work. The cap is there because a
    # table grows by doubling, and the call that happens to trigger that is not to blame for it. Whatever the cap says,
    # the charge is at least BYTES_PER_STATE for each new regex state.
    BYTES_PER_WORK = 16
    BYTES_PER_STATE = 128
    # At the end of a call, `Shard.leave` recounts the bytes of states only if the call did more units of work than
    # this. That keeps cheap calls cheap, and a later recount picks up the little that they added.
    WORTH_COUNTING = 256


class MustIsolate(Exception):
    """Abandons a call that is too costly for a shared shard. The core catches it, so users never see it."""


@cython.final
cdef class Shard(LimitChecker):
    cdef object __weakref__
    cdef Stage stage
    cdef ShardLock lock
    cdef Workspace work  # the limits, count of work and scratch buffers of the call that holds the lock
    # The TableOwner of the grammar whose call holds the lock, which is charged for the states that the call adds. It is
    # NULL if the call is charged to no grammar, and it is meaningless between calls.
    cdef void* caller
    cdef Pool pool
    cdef Account account
    # A WeakSet of the TableOwners with tables here. Their caches refer to each other, so all are dropped together.
    cdef object owners
    cdef TableOwner common  # the owner of the tables that all grammars here use; None once the shard has been emptied
    # How many regex states `common` had when `_count_states` last ran. Its next run charges `caller` for the new ones.
    cdef int64_t common_states
    cdef Py_ssize_t matchers  # the number of existing matchers that belong to this shard, whether in a call or not

    def __init__(self, Pool pool, bint is_shared):
        self.stage, self.lock = SHARED if is_shared else ISOLATED, ShardLock()
        self.work, self.owners, self.account = Workspace(), WeakSet(), Account()
        self.pool, self.account.pool_account = pool, pool.account

    cdef int open(self, TableOwner common) except -1:
        self.common, self.work.limit_checker = common, <void*>self
        self.admit(common)
        return self.pool.add(self)

    cdef int admit(self, TableOwner owner) except -1:
        self.owners.add(owner)
        owner.account = self.account
        owner.count_states()
        return 0

    # Methods that read or change the shard's `stage`, and free its tables when it closes

    cdef inline bint is_shared(self) noexcept:
        return self.stage in (SHARED, RETIRED, SHARED_CLOSED)

    cdef inline bint is_closed(self) noexcept:
        return self.stage in (SHARED_CLOSED, ISOLATED_CLOSED, EVICTED)

    cdef inline void retire(self) noexcept:
        if self.stage == SHARED:
            self.stage = RETIRED

    cdef int close(self, bint is_eviction) except -1:
        """Marks the shard as closed, and frees its tables. If a call is using them, that call frees them as it leaves.

        With `is_eviction`, an isolated shard becomes EVICTED, so that each of its matchers raises LimitExceeded once.
        The argument has no effect on a shared shard.
        """
        self.stage = SHARED_CLOSED if self.is_shared() else EVICTED if is_eviction else ISOLATED_CLOSED
        return self.leave() if self.try_to_enter() else 0

    cdef int _empty(self) except -1:
        cdef TableOwner owner
        if self.common is None:
            return 0
        owners = list(self.owners)
        # Ctrl-C can interrupt `WeakSet()`, which is Python code. So it comes before the loop, or the old set could go
        # on listing owners whose tables have been freed.
        self.owners = WeakSet()
        for owner in owners:
            self.account.add(-owner.counted_caches, -owner.counted_states)
            owner.counted_caches = owner.counted_states = 0
            owner.release_tables()
        self.common = None
        return 0

    # Beginning and ending a call, which takes and releases the lock

    cdef inline int enter(self, TableOwner caller) except -1:
        """Waits for the lock, and begins a call whose new states are charged to `caller`, unless that is None.

        It succeeds even if the shard is closed and so has no usable tables. Test `is_closed` before you use them.
        """
        allowance = current_allowance()
        self.lock.acquire()
        self.caller = NULL if caller is None else <void*>caller
        self.work.begin(allowance)
        return 0

    cdef bint try_to_enter(self) noexcept:
        """Takes the lock if it is free, and returns whether it did. After True, call `leave` when done.

        It is for counting or freeing the shard's tables, and charges no grammar.
        """
        if not self.lock.try_acquire():
            return False
        self.caller, self.work.spent, self.work.finished = NULL, 0, 0
        return True

    cdef inline int leave(self) except -1:
        try:
            if self.is_closed():
                self._empty()
            elif self.work.spent + self.work.finished > WORTH_COUNTING:
                self._count_states()
        finally:
            self.lock.release()
        return 0

    # Limits. Call these methods only while holding the lock, except `is_too_large`, which reads no table.

    cdef int check_limits(self) except -1:
        self._count_states()
        if self.is_shared() and self.work.spent + self.work.finished > self.pool.shared_work:
            raise MustIsolate
        if self.caller and self.is_too_large(<TableOwner>self.caller):
            raise MustIsolate
        self.pool.limit_states(self)
        # The pool may have closed this very shard to free memory. In an isolated shard, that fails the call. In a
        # shared shard the call may finish, since `shared_work` keeps it short and `is_too_large` its grammar small.
        if self.is_closed() and not self.is_shared():
            past_state_limit(self.work)
        return 0

    cdef inline bint is_too_large(self, TableOwner owner) noexcept:
        """Returns whether this is a shared shard, and the owner has more bytes of states in it than one grammar may."""
        cdef int64_t share = min(<size_t>SHARED_BYTES, self.work.state_limit // 16)
        return self.is_shared() and owner.counted_states + owner.added_states > share

    cdef void _count_states(self) noexcept:
        cdef int64_t growth = min(self.common.count_states(), BYTES_PER_WORK * (self.work.spent + self.work.finished))
        cdef int64_t new_states = self.common.state_count() - self.common_states
        self.common_states += new_states
        if self.caller:
            (<TableOwner>self.caller).count_states()
            (<TableOwner>self.caller).added_states += max(growth, BYTES_PER_STATE * new_states)

    cdef inline int trim_caches(self) except -1:
        """Has the pool drop caches if they are over its limit. Call it only while you hold no id from a cache, since
        a drop makes such ids meaningless. The call must have a `caller`.

        The caches of `caller` and of `common` are recounted first, unless they cannot have grown.
        """
        if (<TableOwner>self.caller).counted_at != allocations_so_far():
            (<TableOwner>self.caller).counted_at = allocations_so_far()
            (<TableOwner>self.caller).count_caches()
            self.common.count_caches()
        return self.pool.limit_caches(self) if self.pool.account.cached > self.pool.cache_limit else 0

    cdef int drop_caches(self) except -1:
        cdef TableOwner owner
        self.pool.drops += 1
        for owner in list(self.owners):
            owner.drop_caches()
            owner.count_caches()
        return 0

    cdef int recount(self) except -1:
        cdef TableOwner owner
        for owner in list(self.owners):
            owner.count_caches()
            owner.count_states()
        return 0


cdef int past_state_limit(Workspace work) except -1:
    return past_limit("state_bytes", work.state_limit, "this grammar has the most states of all on its vocabulary")
