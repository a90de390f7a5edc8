# A *pool* keeps the memory of all the shards of one vocabulary within two limits.
#
# Past the limit on caches, it drops the caches of whole shards, the largest first. Past the limit on states (the tables
# that cannot be dropped; see accounts.pxi), it closes shards. Both happen during a call, whose shard is named `current`
# here. The pool never waits for the lock of another shard. shards.pxi says what shared, retired and isolated shards
# are.

from weakref import ref as weak_reference


@cython.final
cdef class Pool:
    cdef Account account
    cdef set shards  # weak references to the pool's shards
    cdef int64_t cache_limit  # the most bytes that the caches of all the shards may take before some are dropped
    # A grammar is isolated once one of its calls in a shared shard is found to have done more work than this. It is
    # SHARED_WORK, unless a test passes another value.
    cdef int64_t shared_work
    # Statistics for `cache_info`. `hits` counts the requests for a mask whose mask terms were cached, and `misses`
    # those whose terms were not. `drops` counts how often a shard's caches were dropped.
    cdef int64_t hits, misses, drops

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
        """Closes one shard and returns True, or returns False if the states of the open shards are within the limit.

        After False, any excess is in closed shards, which are freed when their calls end. The shard to close is the one
        with the most bytes of states in the first of these groups that has an open shard:

        - All retired shards, and the isolated ones that have no matchers and no call. Closing one raises no error.
        - The isolated shards, if together they hold over three quarters of the limit on states; otherwise the shared
          ones. So a quarter is kept for ordinary grammars.
        - All other shards.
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
        """Drops the caches of whole shards, the largest first, until the pool's caches are within `cache_limit`.

        A shard that another call is using keeps its caches, and no other shard loses its own in their place. So the
        pool may stay over the limit until a later call.
        """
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
        """Recounts the shards' bytes, and returns the fields of `vocabulary.CacheInfo` as a tuple.

        A shard that a call is using is not recounted, so its last count is used.
        """
        cdef Shard shard
        for shard in self._live_shards():
            if shard.try_to_enter():
                try:
                    shard.recount()
                finally:
                    shard.leave()
        return self.account.cached, self.hits, self.misses, self.drops, self.account.states
