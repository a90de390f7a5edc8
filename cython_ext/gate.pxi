# One gate per vocabulary: every call into its tables passes through, one at a time.

from cpython.pythread cimport PyThread_get_thread_ident

import os
from threading import RLock
from weakref import WeakSet

cdef extern from "<mutex>" namespace "std" nogil:
    cdef cppclass mutex:
        void lock()
        bint try_lock()
        void unlock()

cdef object gates = WeakSet()
cdef object gates_lock = RLock()
cdef list closed_gates = []


@cython.final
cdef class Gate:
    cdef object __weakref__
    cdef mutex lock
    cdef long holder  # a thread, or 0; read and written with the GIL
    cdef Meter meter
    cdef object caches  # a WeakSet; they refer to each other's entries, so they are dropped together
    cdef int64_t budget
    cdef int64_t charged  # It may still count caches that have been freed.
    cdef int64_t hits, misses, drops

    def __init__(self, int64_t budget):
        self.meter = Meter()
        self.caches = WeakSet()
        self.budget = budget
        with gates_lock:
            gates.add(self)

    cdef inline int enter(self) except -1:
        cdef long thread = PyThread_get_thread_ident()
        if self.holder == thread:
            raise CfgdecodeError("a signal handler or a finalizer cannot use a vocabulary in the middle of its call")
        if not self.lock.try_lock():
            with nogil:
                self.lock.lock()
        self.holder = thread
        self.meter.restart()
        return 0

    cdef inline void leave(self) noexcept:
        self.holder = 0
        self.lock.unlock()

    cdef void charge(self, Cache cache) noexcept:
        cdef size_t now = cache.cached_bytes()
        self.charged += <int64_t>now - <int64_t>cache.charged
        cache.charged = now

    cdef int keep_budget(self) except -1:
        """Call it when no number from a cache is held any longer."""
        if self.charged <= self.budget:
            return 0
        caches = list(self.caches)
        self._recount(caches)
        if self.charged > self.budget - self.budget // 8:
            self.drops += 1
            for cache in caches:
                (<Cache>cache).drop()
            self._recount(caches)
        return 0

    cdef int _recount(self, list caches) except -1:
        self.charged = 0
        for cache in caches:
            (<Cache>cache).charged = 0
            self.charge(cache)
        return 0


def _close_gates():
    """A fork waits for the calls in progress, or the child would get locked gates and half-made tables."""
    cdef Gate gate
    gates_lock.acquire()
    for gate in list(gates):
        if gate.holder != PyThread_get_thread_ident():
            with nogil:
                gate.lock.lock()
            closed_gates.append(gate)


def _open_gates():
    while closed_gates:
        (<Gate>closed_gates.pop()).lock.unlock()
    gates_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_gates, after_in_parent=_open_gates, after_in_child=_open_gates)
