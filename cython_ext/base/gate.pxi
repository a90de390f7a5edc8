# One gate per vocabulary: every call into its tables passes through, one at a time.
#
# The tables are of two kinds. Those of regex and parser states stay, since matchers refer to them.
# *Caches* can be rebuilt on demand, and the gate drops all of them, between calls, when their sum passes its limit.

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


cdef class TableOwner:
    cdef object __weakref__
    cdef size_t charged  # its cached bytes when the gate last looked

    cdef size_t cached_bytes(self) noexcept nogil:
        return 0

    cdef size_t state_bytes(self) noexcept nogil:
        return 0

    cdef void drop_caches(self) noexcept nogil:
        pass


@cython.final
cdef class Gate:
    cdef object __weakref__
    cdef mutex lock
    cdef unsigned long holder  # a thread, or 0; read and written with the GIL
    cdef Workspace work  # of the call that is inside
    cdef object owners  # a WeakSet; their caches refer to each other's entries, so they are dropped together
    cdef int64_t cache_limit
    cdef int64_t charged  # It may still count owners that have been freed.
    cdef int64_t hits, misses, drops

    def __init__(self, int64_t cache_limit):
        self.work = Workspace()
        self.owners = WeakSet()
        self.cache_limit = cache_limit
        with gates_lock:
            gates.add(self)

    cdef inline int enter(self) except -1:
        cdef unsigned long thread = PyThread_get_thread_ident()
        allowance = current_allowance()
        if self.holder == thread:
            raise CfgdecodeError("a signal handler or a finalizer cannot use a vocabulary in the middle of its call")
        if not self.lock.try_lock():
            with nogil:
                self.lock.lock()
        self.holder = thread
        self.work.begin(allowance)
        return 0

    cdef inline void leave(self) noexcept:
        self.holder = 0
        self.lock.unlock()

    cdef void charge(self, TableOwner owner) noexcept:
        cdef size_t now = owner.cached_bytes()
        self.charged += <int64_t>now - <int64_t>owner.charged
        owner.charged = now

    cdef int trim_caches(self) except -1:
        """A drop makes every id from a cache meaningless, so call it only when none is held."""
        cdef TableOwner owner
        if self.charged <= self.cache_limit:
            return 0
        owners = self.recount()
        # With so little room left, each call would recount.
        if self.charged > self.cache_limit - self.cache_limit // 8:
            self.drops += 1
            for owner in owners:
                owner.drop_caches()
            self.recount()
        return 0

    cdef list recount(self):
        """Makes `charged` exact. Returns the owners that are alive."""
        cdef TableOwner owner
        owners = list(self.owners)
        self.charged = 0
        for owner in owners:
            owner.charged = 0
            self.charge(owner)
        return owners


def _close_gates():
    """A fork waits for the calls in progress, or the child would get locked gates and half-made tables."""
    cdef Gate gate
    gates_lock.acquire()
    for gate in list(gates):
        if gate.holder != <unsigned long>PyThread_get_thread_ident():
            with nogil:
                gate.lock.lock()
            closed_gates.append(gate)


def _open_gates():
    while closed_gates:
        (<Gate>closed_gates.pop()).lock.unlock()
    gates_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_gates, after_in_parent=_open_gates, after_in_child=_open_gates)
