# Small sets as bits: of token ids, of byte values, and of ASCII characters.

cdef inline bint has_bit(const uint32_t* words, int number) noexcept nogil:
    return words[number >> 5] >> (number & 31) & 1


cdef inline void set_bit(uint32_t* words, int number) noexcept nogil:
    words[number >> 5] |= <uint32_t>1 << (number & 31)


cdef inline void clear_bit(uint32_t* words, int number) noexcept nogil:
    words[number >> 5] &= ~(<uint32_t>1 << (number & 31))


cdef enum:
    CONTINUATION_WORD = 2  # the index in `ByteSet.words` of the bits for UTF-8's continuation bytes, 0x80 to 0xBF


cdef struct ByteSet:
    uint64_t words[4]  # Byte b is bit b % 64 of word b // 64.


cdef inline ByteSet no_bytes() noexcept nogil:
    cdef ByteSet empty
    memset(&empty, 0, sizeof(empty))
    return empty


cdef inline bint has_byte(const ByteSet* members, int byte) noexcept nogil:
    return members.words[byte >> 6] >> (byte & 63) & 1


cdef inline void add_byte(ByteSet* members, int byte) noexcept nogil:
    members.words[byte >> 6] |= <uint64_t>1 << (byte & 63)


cdef inline bint share_a_byte(const ByteSet* one, const ByteSet* other) noexcept nogil:
    return (
        one.words[0] & other.words[0] | one.words[1] & other.words[1]
        | one.words[2] & other.words[2] | one.words[3] & other.words[3]
    ) != 0


cdef inline bint has_byte_outside(const ByteSet* members, const ByteSet* other) noexcept nogil:
    return (
        members.words[0] & ~other.words[0] | members.words[1] & ~other.words[1]
        | members.words[2] & ~other.words[2] | members.words[3] & ~other.words[3]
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


cdef struct AsciiSet:
    uint64_t low, high  # One bit for each ASCII code: 0 to 63 in `low`, and 64 to 127 in `high`.


cdef inline bint has_ascii(AsciiSet members, int code) noexcept nogil:
    return (members.low if code < 64 else members.high) >> (code & 63) & 1


cdef inline void add_ascii(AsciiSet* members, int code) noexcept nogil:
    if code < 64:
        members.low |= <uint64_t>1 << code
    else:
        members.high |= <uint64_t>1 << (code & 63)


cdef inline AsciiSet ascii_in_either(AsciiSet one, AsciiSet other) noexcept nogil:
    return AsciiSet(one.low | other.low, one.high | other.high)


cdef inline AsciiSet ascii_in_both(AsciiSet one, AsciiSet other) noexcept nogil:
    return AsciiSet(one.low & other.low, one.high & other.high)


cdef inline bint has_ascii_outside(AsciiSet members, AsciiSet other) noexcept nogil:
    return members.low & ~other.low | members.high & ~other.high != 0


cdef inline int count_ascii(AsciiSet members) noexcept nogil:
    return count_bits(members.low) + count_bits(members.high)
