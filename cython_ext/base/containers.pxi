# Cython's declarations of the containers in containers.h and the mask loops in words.h. Those files document them.

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

cdef extern from "base/ids.h":
    pass

cdef extern from "base/containers.h" namespace "cfgdecode" nogil:
    cdef cppclass Span[T]:
        T* data
        int size
        T& operator[](int index)
        T* begin()
        T* end()
        Span[T] between(int start, int stop)
        Span[T] skip(int count)
        void sort()
        int index_from(T value)
        bint holds(T value)
        Span[T] starting_with(int key)

    Span[T] span[T](T* data, int size)
    bint precedes[T](T left, T right)

    cdef cppclass Vec[T]:
        T* data
        int size
        T& operator[](int index)
        T& last()
        T pop()
        void clear()
        Span[T] view()
        size_t bytes()
        void release()
        void borrow(Span[T] items)
        int reserve(size_t count) except -1
        int push(T item) except -1
        int extend(Span[T] items) except -1
        int pad(int count, T item) except -1
        void sort()
        void reverse()
        void sort_unique()
        void drop_repeats()
        int heap_push(T item) except -1
        T heap_pop()

    int radix_sort(Span[int64_t] numbers) except -1

    cdef cppclass Arena:
        size_t bytes()
        void release()
        void* take(size_t size) except NULL

    T* copy_into[T](Arena* arena, Span[T] items) except NULL

    cdef cppclass Map[V]:
        size_t size
        size_t bytes()
        void release()
        void swap(Map[V]& other)
        bint has(int64_t key)
        V get(int64_t key)
        int put(int64_t key, V value) except -1

    cdef cppclass Set:
        size_t size
        size_t bytes()
        bint has(int64_t key)
        int add(int64_t key) except -1

    cdef cppclass Index:
        size_t bytes()
        int seek(uint64_t hash) except -1
        int next()
        void add(int id)

    cdef cppclass Interner[T]:
        int count()
        Span[T] operator[](int id)
        size_t bytes()
        void release()
        int intern(Span[T] items) except -1

    cdef cppclass Numbering[T]:
        int count()
        T operator[](int id)
        size_t bytes()
        void release()
        int intern(T record) except -1

    cdef cppclass Marks:
        int reset(int count) except -1
        int make_room(int count) except -1
        bint mark(int number)

    int64_t allocations_until_failure
    uint64_t allocations_so_far()
    uint64_t hash_of[T](const T* items, int length)
    uint64_t mix(uint64_t value)

cdef extern from "base/words.h" namespace "cfgdecode" nogil:
    void add_words(uint32_t* out, const uint32_t* words, int count)
    void keep_words(uint32_t* out, const uint32_t* words, int count)
    void remove_words(uint32_t* out, const uint32_t* words, int count)
    void words_at_most(uint32_t* out, const uint8_t* values, uint8_t most, int count)
    int count_bits(uint64_t word)
    int lowest_bit(uint64_t word)

cdef enum:
    # Marks a value that is missing or not computed yet. For a missing key, `Map.get` returns a value whose integer
    # fields are all UNKNOWN.
    UNKNOWN = -1


cdef inline int64_t key_of(int first, int second) noexcept nogil:
    """Packs two 32-bit numbers into one key for a Map or a Set."""
    return <int64_t>(<uint64_t>first << 32 | <uint32_t>second)


def fail_allocation(int64_t nth):
    """For tests: makes the nth allocation from now fail, or none if `nth` is 0.

    Returns how many allocations were still to go before the failure that was set earlier. That is 0 if the failure
    has happened, or if none was set.
    """
    global allocations_until_failure
    left, allocations_until_failure = allocations_until_failure, nth
    return left
