# A *pool* keeps the memory of all the shards of one vocabulary within two limits.
#
# Past the limit on caches, it drops the largest caches. Past the limit on states, it closes shards. Both happen during
# a call, whose shard is named `current` here. The pool never waits for the lock of another shard.

from weakref import ref as weak_reference


@cython.final
cdef class Pool:
    cdef Account account
    cdef set shards  # weak references to them
    cdef int64_t cache_limit  # in bytes
    cdef int64_t shared_work  # SHARED_WORK, unless a test lowers it
    cdef int64_t hits, misses, drops  # for `cache_info`

    def __init__(self, cache_bytes, int64_t shared_work=SHARED_WORK):
        self.account, self.shards = Account(), set()
        self.cache_limit, self.shared_work = min(cache_bytes, 2**62), shared_work

    cdef int add(self, Shard shard) except -1:
        self.shards.add(weak_reference(shard, self.shards.discard))
        return 0

    cdef list _live_shards(self):
        return [shard for reference in self.shards.copy() if (shard := reference()) is not None]

    cdef int limit_states(self, Shard current) except -1:
        while <size_t>self.account.states > current.work.state_limit and self._close_one(current):
            pass
        return 0

    cdef int _close_one(self, Shard current) except -1:
        """Closes a shard, or returns False if those that are closed already will free enough once their calls end.

        A retired shard or an unused isolated one goes first, since closing it gives nobody an error. Next comes the
        shared shard, unless the isolated ones hold most of the memory. Among equals, the largest goes first.
        """
        cdef Shard shard, chosen = None
        cdef int64_t total = 0, isolated = 0
        shards = [shard for shard in self._live_shards() if not shard.is_closed()]
        for shard in shards:
            total += shard.account.states
            isolated += 0 if shard.is_shared() else shard.account.states
        if <size_t>total <= current.work.state_limit:
            return False
        cdef bint blames_isolated = <size_t>isolated > current.work.state_limit // 4 * 3
        best = (False, False, -1)
        for shard in shards:
            is_spare = shard.stage == RETIRED or shard.stage == ISOLATED and not (shard.matchers or shard.lock.holder)
            rank = (is_spare, is_spare or shard.is_shared() != blames_isolated, shard.account.states)
            if rank > best:
                best, chosen = rank, shard
        chosen.close(chosen is not current and not best[0])
        return True

    cdef int limit_caches(self, Shard current) except -1:
        """Drops caches, the largest first. It skips a shard that another call is using, which will check for itself."""
        cdef Shard shard
        shards = self._live_shards()
        sizes = [shard.account.cached for shard in shards]
        cdef int64_t excess = self.account.cached - self.cache_limit
        for index in sorted(range(len(shards)), key=sizes.__getitem__, reverse=True):
            if excess <= 0:
                break
            shard = shards[index]
            excess -= sizes[index]
            if shard is current:
                shard.drop_caches()
            elif shard.try_to_enter():
                try:
                    shard.drop_caches()
                finally:
                    shard.leave()
        return 0

    def cache_info(self):
        """The fields of `vocabulary.CacheInfo`. A shard that is in use is reported as it was last counted."""
        cdef Shard shard
        for shard in self._live_shards():
            if shard.try_to_enter():
                try:
                    shard.recount()
                finally:
                    shard.leave()
        return self.account.cached, self.hits, self.misses, self.drops, self.account.states
