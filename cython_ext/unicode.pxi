# Unicode tables and UTF-8.
#
# A `partial` is the first bytes of a character, as bits << 4 | continuations << 2 | continuations still to come.
# It is 0 between characters.

cdef extern from "Python.h":
    bint Py_UNICODE_ISALNUM(Py_UCS4 code) nogil
    bint Py_UNICODE_ISDECIMAL(Py_UCS4 code)
    bint Py_UNICODE_ISSPACE(Py_UCS4 code)
    Py_UCS4 Py_UNICODE_TOLOWER(Py_UCS4 code)
    Py_UCS4 Py_UNICODE_TOUPPER(Py_UCS4 code)

cdef enum:
    FIRST_SURROGATE = 0xD800
    FIRST_LOW_SURROGATE = 0xDC00
    AFTER_SURROGATES = 0xE000
    FIRST_ASTRAL = 0x10000
    CODE_POINTS = 0x110000
    WHOLE_TOKEN = 0xFF  # No text holds this byte. In first bytes and in endings it stands for a token as such.

ctypedef bint (*CharTest)(int code) noexcept


cdef bint is_word(int code) noexcept nogil:
    return Py_UNICODE_ISALNUM(code) or code == c"_"


cdef bint is_digit(int code) noexcept:
    return Py_UNICODE_ISDECIMAL(code)


cdef bint is_space(int code) noexcept:
    return Py_UNICODE_ISSPACE(code)


cdef bint is_cased(int code) noexcept:
    return <int>Py_UNICODE_TOLOWER(code) != code or <int>Py_UNICODE_TOUPPER(code) != code


def unicode_ranges(str name):
    """The inclusive ranges of "word", "digit" or "space" as `re` has them, or of "cased" characters."""
    cdef CharTest test = is_word
    cdef int code, start = -1
    if name == "digit":
        test = is_digit
    elif name == "space":
        test = is_space
    elif name == "cased":
        test = is_cased
    elif name != "word":
        raise ArgumentError(f"no Unicode table is named {name!r}")
    ranges = []
    for code in range(CODE_POINTS):
        # Planes 4 to 13 are unassigned, and the later ones hold only tags and private use.
        if code < 0x40000 and test(code):
            if start < 0:
                start = code
        elif start >= 0:
            ranges.append((start, code - 1))
            start = -1
    return ranges


cdef inline int open_char(int lead) noexcept nogil:
    """The partial after a non-ASCII first byte, or 0 if no character starts with it."""
    if lead < 0xC2 or lead > 0xF4:
        return 0
    if lead < 0xE0:
        return (lead & 0x1F) << 4 | 1 << 2 | 1
    if lead < 0xF0:
        return (lead & 0x0F) << 4 | 2 << 2 | 2
    return (lead & 0x07) << 4 | 3 << 2 | 3


cdef inline int extend_char(int partial, int byte) noexcept nogil:
    """The partial after one more byte, or 0 if that is malformed. With nothing to come, its bits are the character."""
    cdef int bits = (partial >> 4) << 6 | byte & 0x3F
    if byte & 0xC0 != 0x80:
        return 0
    if partial & 15 == 2 << 2 | 2 and (bits < 0x20 or 0x360 <= bits < 0x380):
        return 0
    if partial & 15 == 3 << 2 | 3 and not 0x10 <= bits < 0x110:
        return 0
    return bits << 4 | (partial & 15) - 1


cdef inline int partial_start(int partial) noexcept nogil:
    """The first character that a partial can become."""
    cdef int continuations = partial >> 2 & 3
    return max((partial >> 4) << 6 * (partial & 3), 0x80 if continuations == 1 else 1 << 1 + 5 * continuations)


cdef inline int partial_stop(int partial) noexcept nogil:
    return min((partial >> 4) + 1 << 6 * (partial & 3), <int>CODE_POINTS)


cdef inline int continuations_of(int code) noexcept nogil:
    return (code >= 0x80) + (code >= 0x800) + (code >= FIRST_ASTRAL)


cdef inline int lead_byte(int code) noexcept nogil:
    cdef int continuations = continuations_of(code)
    return 0xFF80 >> continuations & 0xFF | code >> 6 * continuations if continuations else code


cdef int push_continuations(Vec[uint8_t]* text, int code, int count) except -1 nogil:
    while count:
        count -= 1
        text.push(0x80 | code >> 6 * count & 0x3F)
    return 0


cdef int push_char(Vec[uint8_t]* text, int code) except -1 nogil:
    text.push(lead_byte(code))
    return push_continuations(text, code, continuations_of(code))
