# What belongs to one call into the core, and not to any table: its limits, its count of work, and scratch buffers.
#
# A shard lends its workspace to the call that holds its lock. `begin` resets the count of work and copies the limits,
# so a change of the limits never takes effect in the middle of a call. No call leaves results here for a later one.
#
# Long loops of the core report their work to `spend`. As the work adds up, `spend` releases the GIL if the caller has
# allowed that, lets Ctrl-C through, and raises once a limit is passed. A *step* is the work for one token.

from cpython.contextvars cimport get_value
from cpython.exc cimport PyErr_CheckSignals

from cfgdecode.errors import (
    ArgumentError, ArgumentTypeError, BudgetTooSmall, CfgdecodeError, DeadEnd, GrammarError, LimitExceeded,
    TokenRejected, VocabularyError, advice,
)
from cfgdecode.limits import OF_CALL, OF_PROCESS

# The limits in force are an `Allowance` (cfgdecode/limits.py), held in a list of one item. The first variable is a
# ContextVar with the list for the current call. If that list is empty, the second applies: the process's list.
# Keeping both in C variables saves each call a lookup in the module's dictionary.
cdef object allowance_of_call = OF_CALL
cdef list allowance_of_process = OF_PROCESS

cdef extern from "Python.h" nogil:
    ctypedef struct PyThreadState:
        pass
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)

cdef enum:
    # `spend` does not release the GIL before a step has done this much work, since getting it back can take
    # milliseconds.
    QUICK_WORK = 1 << 11
    # A long call checks for Ctrl-C, its deadline and its shard's limits about once per this many units of work.
    WORK_BETWEEN_CHECKS = 1 << 18


cdef inline object current_allowance():
    return (<list>get_value(allowance_of_call) or allowance_of_process)[0]


cdef int past_limit(const char* name, int64_t limit, const char* cause) except -1 with gil:
    raise LimitExceeded(f"past the limit {name.decode()} ({limit:,}): {cause.decode()}")


cdef class LimitChecker:
    cdef int check_limits(self) except -1:
        """A hook that does nothing here. `Shard` overrides it, to raise if the call must not go on in that shard.

        It is called now and then during a call that does much work or makes many states.
        """
        return 0


@cython.final
cdef class Workspace:
    # The Shard that owns this workspace, as an uncounted reference; `count_states` calls its `check_limits`. It is NULL
    # while the shard's first tables are being made.
    cdef void* limit_checker
    # The `Allowance` (cfgdecode/limits.py) that was in force when the call began, with its limits and its deadline. The
    # next two fields are copies of its limits `work_per_step` and `state_bytes`.
    cdef object allowance
    cdef int64_t work_limit
    cdef size_t state_limit
    cdef int64_t spent  # The units of work that the current step has done so far. A unit is about one table lookup.
    cdef int64_t next_check  # When `spent` reaches this, `spend` calls `_check`, which enforces the limits.
    cdef int64_t finished  # the total work of the steps that this call finished before the current one
    # The work of the steps that have finished since `next_step` last checked for Ctrl-C, the deadline and the shard's
    # limits. It checks again once this passes WORK_BETWEEN_CHECKS.
    cdef int64_t unchecked
    # The current step may do only `work_limit // weight` units of work. Each step begins with a weight of 1.
    # api/questions.pxi raises it when a front end asks whether a regex has any match, since it may ask often.
    cdef int weight
    cdef bint may_release
    cdef PyThreadState* released  # the saved thread state while `_release_gil` has given up the GIL; otherwise NULL
    # This field and those below are scratch buffers, which are too large to allocate for each use. While you use one,
    # call nothing that uses the same one. `visited` marks the symbols or token sets that a graph search has seen.
    cdef Marks visited
    # A token bitmask that is being built a few words at a time. Its words are zero, except those whose indexes are
    # listed in `touched_words`.
    cdef Vec[uint32_t] mask_words
    cdef Vec[int] touched_words
    cdef Vec[uint32_t] dense_words  # scratch space for a token bitmask whose words are all written

    def __init__(self):
        self.begin(current_allowance())
        # The count starts far below zero, so that making the shard's first tables never reaches the limit on work.
        self.spent = -ENDLESS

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
        """Begins the next step (the work for one token) of a call that handles many tokens.

        The count of work restarts, so each step gets the whole limit on work. Once the steps' work adds up to more than
        WORK_BETWEEN_CHECKS, it checks for Ctrl-C and the limits. So, like `spend`, it may raise or release the GIL.
        """
        self.finished += self.spent + 1
        self.unchecked += self.spent + 1
        self._restart_meter()
        if self.unchecked > WORK_BETWEEN_CHECKS:
            self.unchecked = 0
            self._hear_interruptions()
            self._release_gil()
        return 0

    cdef inline int spend(self, int64_t work) except -1 nogil:
        """Adds `work` to the current step's count of work, and now and then checks the limits.

        It may raise, for a passed limit or for Ctrl-C, so call it only where no table is half changed. After
        `allow_release`, it may also release the GIL.
        """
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
        self.allowance.check_deadline()  # This is Python code, so it also lets a waiting thread take the GIL.
        return self.count_states()

    cdef int count_states(self) except -1 with gil:
        """Has the shard count its states, and check its limits on memory and work. Like `spend`, this may raise."""
        return (<LimitChecker>self.limit_checker).check_limits() if self.limit_checker else 0

    # Between `allow_release` and `hold_again`, `spend` may release the GIL, so only `nogil` code may run there. Call
    # both from one `nogil` function, the second in a `finally`. In a function that began with the GIL, Cython would
    # handle an exception as if the GIL were still held.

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
