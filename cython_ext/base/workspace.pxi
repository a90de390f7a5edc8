# What belongs to one call into the core, and not to any table: its limits, its meter of work, and its scratch.
#
# A gate lends its workspace to the call that holds it, and `begin` starts it afresh. So nothing in a workspace
# means anything after the call, and a change of the limits never shows in the middle of one.

from cpython.contextvars cimport get_value
from cpython.exc cimport PyErr_CheckSignals

from cfgdecode.errors import (
    ArgumentError, ArgumentTypeError, BudgetTooSmall, CfgdecodeError, DeadEnd, GrammarError, LimitExceeded,
    TokenRejected, VocabularyError, advice,
)
from cfgdecode.limits import OF_CALL, OF_PROCESS

# C variables save each call a lookup by name.
cdef object allowance_of_call = OF_CALL
cdef list allowance_of_process = OF_PROCESS

cdef extern from "Python.h" nogil:
    ctypedef struct PyThreadState:
        pass
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)

cdef enum:
    QUICK_WORK = 1 << 11  # A call keeps the GIL this long, since getting it back from a busy thread takes milliseconds.
    WORK_BETWEEN_CHECKS = 1 << 18  # for Ctrl-C and for the deadline


cdef inline object current_allowance():
    return (<list>get_value(allowance_of_call) or allowance_of_process)[0]


cdef int past_limit(const char* name, int64_t limit, const char* cause) except -1 with gil:
    raise LimitExceeded(f"past the limit {name.decode()} ({limit:,}): {cause.decode()}")


cdef class LimitChecker:
    cdef int check_limits(self) except -1:
        """Raises if the call must not go on where it is. It is asked whenever work or states have added up."""
        return 0


@cython.final
cdef class Workspace:
    cdef void* limit_checker  # NULL while the first tables are made. It outlives every call.
    # The limits, as they were when the call began
    cdef object allowance  # see limits.py
    cdef int64_t work_limit
    cdef size_t state_limit
    # The meter. A unit of work is about one table lookup.
    cdef int64_t spent  # by the current step
    cdef int64_t next_check  # the value of `spent` at which to look at the limit again
    cdef int64_t finished  # the work of the call's earlier steps
    cdef int64_t unchecked  # the part of that since signals were last looked for
    cdef int weight  # how many times each unit counts against the limit
    cdef bint may_release
    cdef PyThreadState* released  # not NULL while the call has let go of the GIL
    # Scratch that is too large to make for each use. While using one, call nothing else that uses it.
    cdef Marks visited
    cdef Vec[uint32_t] mask_words  # a mask under construction; it is zero but for the words in `touched_words`
    cdef Vec[int] touched_words
    cdef Vec[uint32_t] dense_words  # a whole mask under construction

    def __init__(self):
        self.begin(current_allowance())
        self.spent = -ENDLESS  # The first user makes a room's tables, which is no step and has no limit.

    cdef inline void begin(self, allowance) noexcept:
        if allowance is not self.allowance:
            self.allowance = allowance
            self.work_limit, self.state_limit = allowance.limits.work_per_step, allowance.limits.state_bytes
        self.finished = 0
        self._restart_meter()

    cdef inline void _restart_meter(self) noexcept nogil:
        self.spent, self.weight = 0, 1
        self.next_check = min(<int64_t>QUICK_WORK, self.work_limit)

    cdef inline int next_step(self) except -1 nogil:
        """For a call that takes many tokens. Each has the whole limit, but their work adds up to a check."""
        self.finished += self.spent + 1
        self.unchecked += self.spent + 1
        self._restart_meter()
        if self.unchecked > WORK_BETWEEN_CHECKS:
            self.unchecked = 0
            self._hear_interruptions()
            self._release_gil()
        return 0

    cdef inline int spend(self, int64_t work) except -1 nogil:
        """Raises past the limit on work, and on Ctrl-C. So call it only where no table is half changed."""
        self.spent += work
        return self._check() if self.spent >= self.next_check else 0

    cdef int _check(self) except -1 nogil:
        cdef int64_t left = self.work_limit // self.weight - max(self.spent, 0)
        if left < 0:
            self.refuse_work()
        self.next_check = self.spent + min(left, <int64_t>WORK_BETWEEN_CHECKS) + 1
        if self.spent >= WORK_BETWEEN_CHECKS:
            self._hear_interruptions()
        self._release_gil()
        return 0

    cdef int refuse_work(self) except -1 nogil:
        return past_limit("work_per_step", self.work_limit, "the grammar is too ambiguous, or a pattern too intricate")

    cdef inline bint is_past_limit(self) noexcept nogil:
        return self.spent > self.work_limit

    cdef int _hear_interruptions(self) except -1 with gil:
        PyErr_CheckSignals()
        self.allowance.check_deadline()  # It is Python, so a thread that waits for the GIL gets it here.
        return self.count_states()

    cdef int count_states(self) except -1 with gil:
        """As `spend`, it may raise."""
        return (<LimitChecker>self.limit_checker).check_limits() if self.limit_checker else 0

    # Between `allow_release` and `hold_again`, the meter lets go of the GIL once the work is long, so only `nogil`
    # code may run. Call both from one `nogil` function, the second in a `finally`: Cython assumes that a function that
    # began with the GIL still has it when a call fails.

    cdef inline void allow_release(self) noexcept nogil:
        self.may_release = True

    cdef inline void _release_gil(self) noexcept nogil:
        if self.may_release and not self.released:
            self.released = PyEval_SaveThread()

    cdef inline void hold_again(self) noexcept nogil:
        if self.released:
            PyEval_RestoreThread(self.released)
        self.may_release = False
        self.released = NULL

    cdef int reserve_mask(self, int words) except -1 nogil:
        self.mask_words.pad(words, 0)
        self.dense_words.pad(words, 0)
        return self.touched_words.reserve(words + 1)
