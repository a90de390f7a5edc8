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
    MAX_WORK = 1 << 27  # In one step; a unit is about one table lookup.
    MAX_QUESTION_WORK = 1 << 25  # For a front end's question about one expression.
    QUICK_WORK = 1 << 11
    WORK_BETWEEN_CHECKS = 1 << 18
    MAX_STATE_BYTES = 1 << 30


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
    raise LimitExceeded(f"past the limit on {name.decode()} ({limit:,}): {cause.decode()}")


@cython.final
cdef class Meter:
    """Counts the work of one call: to release the GIL once it is long, let Ctrl-C through, and stop a runaway.

    A short call keeps the GIL, since getting it back from a busy thread takes milliseconds.
    """

    cdef int64_t spent, next_check, limit
    cdef bint may_release
    cdef PyThreadState* released

    cdef inline void restart(self, int64_t limit=MAX_WORK) noexcept nogil:
        self.spent, self.limit = 0, limit
        self.next_check = QUICK_WORK

    cdef inline int spend(self, int64_t work) except -1 nogil:
        self.spent += work
        return self._check() if self.spent >= self.next_check else 0

    cdef int _check(self) except -1 nogil:
        if self.next_check != QUICK_WORK or self.spent > self.limit:
            with gil:
                PyErr_CheckSignals()
        if self.spent > self.limit:
            past_limit("work per step", self.limit, "the grammar is too ambiguous, or a pattern too intricate")
        self.next_check = self.spent + WORK_BETWEEN_CHECKS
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

    cdef void drop(self) noexcept nogil:
        pass
