# What every layer uses: containers, byte sets, packed pairs, and the meter of work.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from cfgdecode.errors import (
    ArgumentError, ArgumentTypeError, BudgetTooSmall, CfgdecodeError, DeadEnd, GrammarError, LimitExceeded,
    TokenRejected, VocabularyError,
)

cdef extern from "tables.h" namespace "cfgdecode" nogil:
    cdef cppclass Vec[T]:
        T* data
        int size
        T& operator[](int index)
        T pop()
        size_t bytes()
        void release()
        int reserve(size_t count) except -1
        int push(T item) except -1
        int extend(const T* items, int count) except -1
        int pad(int count, T item) except -1
        void sort()
        void reverse()
        void sort_unique()
        int heap_push(T item) except -1
        T heap_pop()

    cdef cppclass Arena:
        size_t bytes()
        void release()
        void* take(size_t size) except NULL

    cdef cppclass Map:
        size_t size
        size_t bytes()
        void release()
        void clear()
        int64_t get(int64_t key)
        int put(int64_t key, int64_t value) except -1

    cdef cppclass Index:
        size_t bytes()
        int seek(uint64_t hash) except -1
        int next()
        void add(int id)

    int64_t allocations_until_failure
    uint64_t mix(uint64_t value)

    cdef cppclass Interner[T]:
        int count()
        T* items(int id)
        int length(int id)
        size_t bytes()
        void release()
        int intern(const T* items, int length) except -1

    cdef struct Quad:
        int a, b, c, d

    int first_from(const int* items, int length, int value)
    int first_pair_from "cfgdecode::first_from"(const int64_t* items, int length, int64_t value)
    int first_byte_from "cfgdecode::first_from"(const uint8_t* items, int length, uint8_t value)
    bint holds(const int* items, int length, int value)
    bint holds_pair "cfgdecode::holds"(const int64_t* items, int length, int64_t value)

cdef extern from "Python.h" nogil:
    ctypedef struct PyThreadState:
        pass
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)

cdef extern from "<algorithm>" namespace "std" nogil:
    void sort(int64_t* start, int64_t* stop)

cdef extern from "words.h" namespace "cfgdecode" nogil:
    void add_words(uint32_t* out, const uint32_t* words, int count)
    void words_at_most(uint32_t* out, const uint8_t* values, uint8_t most, int count)
    int count_bits(uint64_t word)
    int lowest_bit(uint64_t word)

cdef enum:
    ENDLESS = 1 << 30  # An unbounded count, length or cost. Sums and products stop here.
    MAX_NESTING = 1500  # Of a regex state; it bounds the C stack.
    MAX_TOKEN_BYTES = 1024  # It bounds the C stack too.
    QUICK_WORK = 1 << 11
    WORK_BETWEEN_CHECKS = 1 << 18

# limits.py has their defaults, and sets them on import.
cdef int64_t max_work = 0
cdef size_t max_state_bytes = 0


def set_limits(int64_t work_per_step, size_t state_bytes):
    global max_work, max_state_bytes
    max_work, max_state_bytes = work_per_step, state_bytes


def fail_allocation(int64_t nth):
    """For tests: the nth allocation from now fails; with 0, none. Returns how far off the last such failure was."""
    global allocations_until_failure
    left, allocations_until_failure = allocations_until_failure, nth
    return left


cdef inline int plus(int64_t a, int64_t b) noexcept nogil:
    return <int>min(a + b, <int64_t>ENDLESS)


cdef inline int times(int64_t a, int64_t b) noexcept nogil:
    return <int>min(a * b, <int64_t>ENDLESS)


# Two numbers in one, which sorts by the first.
cdef inline int64_t pair(int first, int second) noexcept nogil:
    return <int64_t>(<uint64_t>first << 32 | <uint32_t>second)


cdef inline int head(int64_t both) noexcept nogil:
    return <int>(both >> 32)


cdef inline int tail(int64_t both) noexcept nogil:
    return <int>both


cdef inline Quad quad(int a, int b, int c, int d) noexcept nogil:
    return Quad(a, b, c, d)


cdef struct ByteSet:
    uint64_t words[4]


cdef inline ByteSet no_bytes() noexcept nogil:
    cdef ByteSet empty
    memset(&empty, 0, sizeof(empty))
    return empty


cdef inline bint has_byte(const ByteSet* members, int byte) noexcept nogil:
    return members.words[byte >> 6] >> (byte & 63) & 1


cdef inline void add_byte(ByteSet* members, int byte) noexcept nogil:
    members.words[byte >> 6] |= <uint64_t>1 << (byte & 63)


cdef inline bint share_a_byte(const ByteSet* a, const ByteSet* b) noexcept nogil:
    return (
        a.words[0] & b.words[0] | a.words[1] & b.words[1] | a.words[2] & b.words[2] | a.words[3] & b.words[3]
    ) != 0


cdef inline bint has_byte_outside(const ByteSet* a, const ByteSet* b) noexcept nogil:
    return (
        a.words[0] & ~b.words[0] | a.words[1] & ~b.words[1] | a.words[2] & ~b.words[2] | a.words[3] & ~b.words[3]
    ) != 0


cdef inline void add_bytes(ByteSet* members, const ByteSet* more) noexcept nogil:
    cdef int i
    for i in range(4):
        members.words[i] |= more.words[i]


cdef inline void remove_bytes(ByteSet* members, const ByteSet* unwanted) noexcept nogil:
    cdef int i
    for i in range(4):
        members.words[i] &= ~unwanted.words[i]


cdef inline int count_bytes(const ByteSet* members) noexcept nogil:
    cdef int i, count = 0
    for i in range(4):
        count += count_bits(members.words[i])
    return count


cdef int past_limit(const char* name, int64_t limit, const char* cause) except -1 with gil:
    raise LimitExceeded(f"past the limit {name.decode()} ({limit:,}): {cause.decode()}")


@cython.final
cdef class Meter:
    """Counts the work of one call: to release the GIL once it is long, let Ctrl-C through, and stop a runaway.

    A short call keeps the GIL, since getting it back from a busy thread takes milliseconds.
    """

    cdef int64_t spent, next_check
    cdef int64_t earlier  # the work of finished steps since signals were last looked for
    cdef int weight  # how many times its work counts
    cdef bint may_release
    cdef PyThreadState* released

    def __cinit__(self):
        self.spent, self.weight, self.next_check = -ENDLESS, 1, 0  # Making an engine is no step.

    cdef inline void restart(self) noexcept nogil:
        self.spent, self.weight = 0, 1
        self.next_check = min(<int64_t>QUICK_WORK, max_work)

    cdef inline int next_step(self) except -1 nogil:
        """Each step of a call has the whole limit, but their work adds up to a check."""
        self.earlier += self.spent + 1
        if self.earlier > WORK_BETWEEN_CHECKS:
            self.earlier = 0
            self._give_way(True)
        self.restart()
        return 0

    cdef inline int spend(self, int64_t work) except -1 nogil:
        self.spent += work
        return self._check() if self.spent >= self.next_check else 0

    cdef int _check(self) except -1 nogil:
        cdef int64_t left = max_work // self.weight - max(self.spent, 0)
        if left < 0:
            past_limit("work_per_step", max_work, "the grammar is too ambiguous, or a pattern too intricate")
        self.next_check = self.spent + min(left, <int64_t>WORK_BETWEEN_CHECKS) + 1
        return self._give_way(self.spent >= WORK_BETWEEN_CHECKS)

    cdef int _give_way(self, bint to_signals) except -1 nogil:
        if to_signals:
            with gil:
                PyErr_CheckSignals()
        if self.may_release and not self.released:
            self.released = PyEval_SaveThread()
        return 0

    # Between these two, only `nogil` code may run; and both must be called from one such function, the second in
    # a `finally`, because Cython assumes that a function which began with the GIL still has it when a call fails.

    cdef inline void allow_release(self) noexcept nogil:
        self.may_release = True

    cdef inline void hold_again(self) noexcept nogil:
        if self.released:
            PyEval_RestoreThread(self.released)
        self.may_release = False
        self.released = NULL


cdef class Cache:
    """Tables that can be dropped between calls, and rebuilt on demand. The gate keeps their sum in budget."""

    cdef object __weakref__
    cdef size_t charged  # its bytes when the gate last looked

    cdef size_t cached_bytes(self) noexcept nogil:
        return 0

    cdef size_t state_bytes(self) noexcept nogil:
        """Of what it owns and cannot drop."""
        return 0

    cdef void drop(self) noexcept nogil:
        pass
