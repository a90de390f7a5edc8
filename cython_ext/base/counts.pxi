# Arithmetic on counts, lengths and costs, which may be unbounded and must never overflow.

cdef enum:
    # This stands for infinity, as a count without a bound or as the cost of a text that cannot be written. `plus` and
    # `times` never exceed it.
    ENDLESS = 1 << 30


cdef inline int plus(int64_t left, int64_t right) noexcept nogil:
    return <int>min(left + right, <int64_t>ENDLESS)


cdef inline int times(int64_t left, int64_t right) noexcept nogil:
    return <int>min(left * right, <int64_t>ENDLESS)


cdef inline int one_less(int count) noexcept nogil:
    return count - (count != ENDLESS)


cdef struct Ranked:
    # An item's `index` with its score, `rank`. It is an entry of a priority queue, or the best item found so far. The
    # lower rank is better, and the lower index wins a tie.
    int rank
    int index


cdef inline void keep_best(Ranked* best, int rank, int index) noexcept nogil:
    if precedes(Ranked(rank, index), best[0]):
        best[0] = Ranked(rank, index)
