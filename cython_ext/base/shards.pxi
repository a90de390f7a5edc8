# Tables come in *rooms*. Every call into a room passes its gate, one at a time.
#
# Ordinary grammars share a room, and so all that they learn about the vocabulary. A call there may be only so long, and
# a grammar may add only so many states. Past that it is *displaced*: the call is given up, and made again in a room of
# the grammar's own, where it keeps nobody else waiting.
#
# The tables are of two kinds. *Caches* are dropped between calls, and rebuilt on demand. Those of regex and parser
# states stay until their room is *closed*, and then each matcher replays its tokens in another. The pool keeps each
# kind within its limit, summed over the rooms of a vocabulary.
#
# Everything here is read and written with the GIL. A room's tables, and its list of owners, need its lock too.

from cpython.pythread cimport PyThread_get_thread_ident

import os
from threading import RLock
from weakref import WeakSet, ref as weak_reference

cdef extern from "base/locks.h" namespace "cfgdecode" nogil:
    cdef cppclass Lock:
        bint try_lock()
        bint lock_within(int milliseconds)
        void unlock()
        void forget_holder()

cdef enum:
    SHARED_WORK = 1 << 21  # of one call in a shared room: 15 to 30 ms
    SHARED_BYTES = 64 << 20  # of the states that one grammar has there; more than those at which it is renewed
    # A table grows by leaps, and a small call is not to blame for one. It is blamed for the states that it has made.
    BYTES_PER_WORK = 16
    BYTES_PER_STATE = 128
    WORTH_COUNTING = 256  # work
    SIGNAL_MILLISECONDS = 20

cdef object shards = WeakSet()
cdef object shards_lock = RLock()
cdef list shards_held_for_fork = []


class MustIsolate(Exception):
    """It never leaves the core."""


@cython.final
@cython.no_gc
cdef class Account:
    """The bytes of a room, or of a whole pool, as they were last counted."""

    cdef int64_t cached, states
    cdef Account whole  # None for a pool's

    cdef inline void add(self, int64_t cached, int64_t states) noexcept:
        self.cached += cached
        self.states += states
        self.whole.cached += cached
        self.whole.states += states


@cython.no_gc_clear
cdef class TableOwner:
    cdef object __weakref__
    cdef Account account  # None until it has a room
    cdef int64_t counted_caches, counted_states
    cdef uint64_t counted_at  # the process's number of allocations when its caches were last counted after a call
    cdef int64_t added_states  # the bytes that its calls have added to the room's common tables

    def __dealloc__(self):
        if self.account is not None:
            self.account.add(-self.counted_caches, -self.counted_states)

    cdef size_t cached_bytes(self) noexcept nogil:
        return 0

    cdef size_t state_bytes(self) noexcept nogil:
        return 0

    cdef int state_count(self) noexcept nogil:
        """Only the common owner is asked."""
        return 0

    cdef void drop_caches(self) noexcept nogil:
        pass

    cdef void release_tables(self) noexcept:
        """Of its tables, for good. Matchers may still refer to the owner."""

    @cython.final
    cdef inline void count_caches(self) noexcept:
        cdef int64_t growth = <int64_t>self.cached_bytes() - self.counted_caches
        self.counted_caches += growth
        self.account.add(growth, 0)

    @cython.final
    cdef inline int64_t count_states(self) noexcept:
        cdef int64_t growth = <int64_t>self.state_bytes() - self.counted_states
        self.counted_states += growth
        self.account.add(0, growth)
        return growth


@cython.final
cdef class Shard(LimitChecker):
    cdef object __weakref__
    cdef Lock lock
    cdef Lock turnstile  # Whoever is next in line holds it, so that a thread that leaves cannot push in again.
    cdef int waiting
    cdef unsigned long holder  # a thread, or 0
    cdef Workspace work  # of the call that is inside
    cdef void* caller  # that call's TableOwner, or NULL if it has none yet
    cdef Pool pool
    cdef Account account
    cdef object owners  # a WeakSet; their caches refer to each other's entries, so they are dropped together
    cdef TableOwner common  # the owner whose tables all others use; None once the room is empty
    cdef int64_t common_states  # as they were last counted
    cdef Py_ssize_t matchers  # that are open in the room
    cdef bint is_shared
    cdef bint is_retired  # It was shared, and takes no new grammars.
    cdef bint is_closed  # It is emptied as soon as nobody is inside.
    cdef bint was_evicted  # It was closed for the sake of a smaller room, and its matchers have to be told.

    def __init__(self, Pool pool, bint is_shared):
        self.work, self.owners, self.account = Workspace(), WeakSet(), Account()
        self.pool, self.account.whole, self.is_shared = pool, pool.account, is_shared
        with shards_lock:
            shards.add(self)

    cdef int open(self, TableOwner common) except -1:
        self.common, self.work.limit_checker = common, <void*>self
        self.admit(common)
        self.pool.shards.add(weak_reference(self, self.pool.shards.discard))
        return 0

    cdef int admit(self, TableOwner owner) except -1:
        self.owners.add(owner)
        owner.account = self.account
        owner.count_states()
        return 0

    cdef inline int enter(self, TableOwner caller) except -1:
        """The room may turn out to be closed, and then its tables are not to be used."""
        cdef unsigned long thread = PyThread_get_thread_ident()
        allowance = current_allowance()
        if self.holder == thread:
            raise CfgdecodeError("a signal handler or a finalizer cannot use a vocabulary in the middle of its call")
        if self.waiting or not self.lock.try_lock():
            self._wait()
        self.holder, self.caller = thread, NULL if caller is None else <void*>caller
        self.work.begin(allowance)
        return 0

    cdef int _wait(self) except -1:
        self.waiting += 1
        try:
            take_lock(&self.turnstile)
            try:
                take_lock(&self.lock)
            finally:
                self.turnstile.unlock()
        finally:
            self.waiting -= 1
        return 0

    cdef inline int leave(self) except -1:
        try:
            if self.is_closed:
                self._empty()
            elif self.work.spent + self.work.finished > WORTH_COUNTING:
                self._count_states()
        finally:
            self.holder = 0
            self.lock.unlock()
        return 0

    cdef bint try_to_enter(self) noexcept:
        """For the upkeep of another room than the caller's. Leave it as usual."""
        if not self.lock.try_lock():
            return False
        self.holder, self.caller, self.work.spent, self.work.finished = PyThread_get_thread_ident(), NULL, 0, 0
        return True

    # States

    cdef void _count_states(self) noexcept:
        cdef int64_t growth = min(self.common.count_states(), BYTES_PER_WORK * (self.work.spent + self.work.finished))
        cdef int64_t new_states = self.common.state_count() - self.common_states
        self.common_states += new_states
        if self.caller:
            (<TableOwner>self.caller).count_states()
            (<TableOwner>self.caller).added_states += max(growth, BYTES_PER_STATE * new_states)

    cdef inline bint is_too_large(self, TableOwner owner) noexcept:
        cdef int64_t share = min(<size_t>SHARED_BYTES, self.work.state_limit // 16)
        return self.is_shared and owner.counted_states + owner.added_states > share

    cdef int check_limits(self) except -1:
        self._count_states()
        if self.is_shared and self.work.spent + self.work.finished > self.pool.shared_work:
            raise MustIsolate
        if self.caller and self.is_too_large(<TableOwner>self.caller):
            raise MustIsolate
        while <size_t>self.pool.account.states > self.work.state_limit and self._close_one():
            pass
        if self.is_closed and not self.is_shared:  # A call in a shared room is short, and not to blame.
            past_state_limit(self.work)
        return 0

    cdef int _close_one(self) except -1:
        """First the rooms that cost nobody an error. Returns False if those that are closed already make room."""
        cdef Shard shard, chosen = None
        cdef int64_t total = 0, own = 0
        shards = [shard for shard in self.pool.live_shards() if not shard.is_closed]
        for shard in shards:
            total += shard.account.states
            own += 0 if shard.is_shared else shard.account.states
        if <size_t>total <= self.work.state_limit:
            return False
        cdef bint blames_own = <size_t>own > self.work.state_limit // 4 * 3
        best = (-1, 0)
        for shard in shards:
            is_spare = shard.is_retired or not (shard.is_shared or shard.matchers or shard.holder)
            rank = (2 if is_spare else int(shard.is_shared != blames_own), shard.account.states)
            if rank > best:
                best, chosen = rank, shard
        chosen.is_closed, chosen.was_evicted = True, chosen is not self and not chosen.is_shared and best[0] < 2
        if chosen is not self and chosen.try_to_enter():
            chosen.leave()
        return True

    cdef int _empty(self) except -1:
        cdef TableOwner owner
        if self.common is None:
            return 0
        owners = list(self.owners)
        self.owners = WeakSet()  # First, since Ctrl-C can strike in any Python code, and must leave no gutted owner.
        for owner in owners:
            self.account.add(-owner.counted_caches, -owner.counted_states)
            owner.counted_caches = owner.counted_states = 0
            owner.release_tables()
        self.common = None
        return 0

    # Caches

    cdef inline int trim_caches(self) except -1:
        """A drop makes every id from a cache meaningless, so call it only when none is held."""
        if (<TableOwner>self.caller).counted_at != allocations_so_far():
            (<TableOwner>self.caller).counted_at = allocations_so_far()
            (<TableOwner>self.caller).count_caches()
            self.common.count_caches()
        return self._drop_largest() if self.pool.account.cached > self.pool.cache_limit else 0

    cdef int _drop_largest(self) except -1:
        """A room that is in use is passed over: its call ends here too."""
        cdef Shard shard
        shards = self.pool.live_shards()
        sizes = [shard.account.cached for shard in shards]
        cdef int64_t excess = self.pool.account.cached - self.pool.cache_limit
        for index in sorted(range(len(shards)), key=sizes.__getitem__, reverse=True):
            if excess <= 0:
                break
            shard = shards[index]
            excess -= sizes[index]
            if shard is self:
                self._drop_caches()
            elif shard.try_to_enter():
                try:
                    shard._drop_caches()
                finally:
                    shard.leave()
        return 0

    cdef int _drop_caches(self) except -1:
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


@cython.final
cdef class Pool:
    """The memory of one vocabulary."""

    cdef Account account
    cdef set shards  # weak references
    cdef int64_t cache_limit, shared_work
    cdef int64_t hits, misses, drops

    def __init__(self, cache_bytes, int64_t shared_work=SHARED_WORK):
        self.account, self.shards = Account(), set()
        self.cache_limit, self.shared_work = min(cache_bytes, 2**62), shared_work

    cdef list live_shards(self):
        return [shard for reference in self.shards.copy() if (shard := reference()) is not None]

    def cache_info(self):
        """As in `vocabulary.CacheInfo`. It does not wait for a room that is in use."""
        cdef Shard shard
        for shard in self.live_shards():
            if shard.try_to_enter():
                try:
                    shard.recount()
                finally:
                    shard.leave()
        return self.account.cached, self.hits, self.misses, self.drops, self.account.states


cdef int past_state_limit(Workspace work) except -1:
    return past_limit("state_bytes", work.state_limit, "this grammar has the most states of all on its vocabulary")


cdef int take_lock(Lock* lock) except -1:
    cdef bint is_taken = lock.try_lock()
    while not is_taken:
        PyErr_CheckSignals()
        with nogil:
            is_taken = lock.lock_within(SIGNAL_MILLISECONDS)
    return 0


def _hold_shards():
    """A fork waits for the calls in progress, or the child would get locked gates and half-made tables."""
    cdef Shard shard
    shards_lock.acquire()
    for shard in list(shards):
        if shard.holder != <unsigned long>PyThread_get_thread_ident():
            shard._wait()
            shards_held_for_fork.append(shard)


def _release_shards():
    while shards_held_for_fork:
        (<Shard>shards_held_for_fork.pop()).lock.unlock()
    shards_lock.release()


def _release_shards_in_child():
    """The threads that were waiting do not exist here."""
    cdef Shard shard
    for shard in list(shards):
        shard.turnstile.forget_holder()
        shard.waiting = 0
    _release_shards()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_shards, after_in_parent=_release_shards, after_in_child=_release_shards_in_child)
