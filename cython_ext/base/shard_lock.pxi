# The lock that lets one call at a time into a shard (see shards.pxi).
#
# It differs from a plain mutex in three ways. It is fair, so a thread that makes call after call cannot starve the
# others. Ctrl-C interrupts a wait for it. And the process can fork while other threads are using it.
#
# Its fields `waiting` and `holder` are read and written only while the GIL is held.

from cpython.pythread cimport PyThread_get_thread_ident

import os
from threading import RLock
from weakref import WeakSet

cdef extern from "base/locks.h" namespace "cfgdecode" nogil:
    cdef cppclass Lock:
        bint try_lock()
        bint lock_within(int milliseconds)
        void unlock()
        void forget_holder()

cdef enum:
    SIGNAL_MILLISECONDS = 20  # A waiting thread looks for Ctrl-C this often.

cdef object all_locks = WeakSet()
cdef object all_locks_mutex = RLock()
cdef list locks_held_for_fork = []


@cython.final
cdef class ShardLock:
    cdef object __weakref__
    cdef Lock mutex
    # A waiting thread takes this lock first, and holds it until it has `mutex`. So a thread that has just released
    # `mutex` and wants it again must wait behind that one.
    cdef Lock turnstile
    cdef int waiting  # the number of threads that are waiting for this lock in `_wait_in_line`
    cdef unsigned long holder  # the id of the thread whose call holds the lock, or 0

    def __init__(self):
        with all_locks_mutex:
            all_locks.add(self)

    cdef inline int acquire(self) except -1:
        cdef unsigned long thread = PyThread_get_thread_ident()
        if self.holder == thread:
            raise CfgdecodeError("a signal handler or a finalizer cannot use a vocabulary in the middle of its call")
        if self.waiting or not self.mutex.try_lock():
            self._wait_in_line()
        self.holder = thread
        return 0

    cdef inline bint try_acquire(self) noexcept:
        # `holder` is tested first because it may be this very thread, which must not try to lock `mutex` a second time.
        if self.holder or not self.mutex.try_lock():
            return False
        self.holder = PyThread_get_thread_ident()
        return True

    cdef inline void release(self) noexcept:
        self.holder = 0
        self.mutex.unlock()

    cdef int _wait_in_line(self) except -1:
        self.waiting += 1
        try:
            lock_interruptibly(&self.turnstile)
            try:
                lock_interruptibly(&self.mutex)
            finally:
                self.turnstile.unlock()
        finally:
            self.waiting -= 1
        return 0


cdef int lock_interruptibly(Lock* lock) except -1:
    cdef bint is_taken = lock.try_lock()
    while not is_taken:
        PyErr_CheckSignals()
        with nogil:
            is_taken = lock.lock_within(SIGNAL_MILLISECONDS)
    return 0


def _before_fork():
    """Waits for other threads' calls to end, and holds the shard locks until after the fork.

    Otherwise the child would inherit held locks and half-made tables.
    """
    cdef ShardLock lock
    all_locks_mutex.acquire()
    for lock in list(all_locks):
        if lock.holder != <unsigned long>PyThread_get_thread_ident():
            lock._wait_in_line()
            locks_held_for_fork.append(lock)


def _after_fork():
    while locks_held_for_fork:
        (<ShardLock>locks_held_for_fork.pop()).mutex.unlock()
    all_locks_mutex.release()


def _after_fork_in_child():
    """Resets each lock's line of waiting threads, which do not exist in the child, and then calls `_after_fork`."""
    cdef ShardLock lock
    for lock in list(all_locks):
        lock.turnstile.forget_holder()
        lock.waiting = 0
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
