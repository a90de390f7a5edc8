# Unicode tables, and UTF-8 one byte at a time.

cdef extern from "Python.h":
    bint Py_UNICODE_ISALPHA(Py_UCS4 code) nogil
    bint Py_UNICODE_ISNUMERIC(Py_UCS4 code) nogil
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

ctypedef bint (*CharTest)(int code) noexcept


cdef bint is_word(int code) noexcept nogil:
    return Py_UNICODE_ISALPHA(code) or Py_UNICODE_ISNUMERIC(code) or code == c"_"


cdef bint is_digit(int code) noexcept:
    return Py_UNICODE_ISDECIMAL(code)


cdef bint is_space(int code) noexcept:
    return Py_UNICODE_ISSPACE(code)


cdef bint is_cased(int code) noexcept:
    return <int>Py_UNICODE_TOLOWER(code) != code or <int>Py_UNICODE_TOUPPER(code) != code


def unicode_ranges(str name):
    """Returns the characters of the table `name`, as a list of inclusive ranges (first, last) of code points.

    The tables "word", "digit" and "space" are what `re` counts as such. The table "cased" has the characters that
    change when made lower case or upper case.
    """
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
    # The loop over all code points stops where no later character can pass the test. Planes 2 and 3 (from 0x20000) hold
    # only ideographs, which are word characters. Planes 4 to 13 hold nothing, and the later ones no word character,
    # digit or cased character. The last space is U+3000.
    cdef int stop = 0x40000 if name == "word" else 0x3001 if name == "space" else 0x20000
    ranges = []
    for code in range(stop + 1):
        if code < stop and test(code):
            if start < 0:
                start = code
        elif start >= 0:
            ranges.append((start, code - 1))
            start = -1
    return ranges


# A token may end inside a character. A *partial character* is the first bytes of one: its bits so far, how many
# continuation bytes it has in all, and how many of them are missing.

cdef extern from *:
    ctypedef int PartialChar "ID(PartialChar)"

cdef enum:
    # The PartialChar that means "not in the middle of a UTF-8 character". `open_char` and `extend_char` also return it
    # for a byte that makes the UTF-8 invalid.
    NO_PARTIAL = 0


cdef inline PartialChar partial_char(int bits, int continuations, int missing) noexcept nogil:
    return bits << 4 | continuations << 2 | missing


cdef inline int bits_so_far(PartialChar partial) noexcept nogil:
    """The bits of the code point that have been read so far. With no byte missing, they are the whole code point."""
    return partial >> 4


cdef inline int continuations_in_all(PartialChar partial) noexcept nogil:
    return partial >> 2 & 3


cdef inline int missing_bytes(PartialChar partial) noexcept nogil:
    return partial & 3


cdef inline PartialChar open_char(int lead) noexcept nogil:
    """The partial character that a non-ASCII first byte begins, or NO_PARTIAL if UTF-8 has no such first byte."""
    if lead < 0xC2 or lead > 0xF4:
        return NO_PARTIAL
    if lead < 0xE0:
        return partial_char(lead & 0x1F, 1, 1)
    if lead < 0xF0:
        return partial_char(lead & 0x0F, 2, 2)
    return partial_char(lead & 0x07, 3, 3)


cdef inline PartialChar extend_char(PartialChar partial, int byte) noexcept nogil:
    """The partial character after one more byte, or NO_PARTIAL if the byte makes it invalid UTF-8."""
    cdef int bits = bits_so_far(partial) << 6 | byte & 0x3F, continuations = continuations_in_all(partial)
    if byte & 0xC0 != 0x80:
        return NO_PARTIAL
    # Some sequences of three or four bytes are invalid, which shows at their second byte: those that encode a character
    # that has a shorter form, a surrogate, or a number above U+10FFFF.
    if continuations == missing_bytes(partial) == 2 and (bits < 0x20 or 0x360 <= bits < 0x380):
        return NO_PARTIAL
    if continuations == missing_bytes(partial) == 3 and not 0x10 <= bits < 0x110:
        return NO_PARTIAL
    return partial_char(bits, continuations, missing_bytes(partial) - 1)


cdef inline int partial_start(PartialChar partial) noexcept nogil:
    """The lowest code point that the partial character can become."""
    cdef int continuations = continuations_in_all(partial)
    cdef int first_of_that_length = 0x80 if continuations == 1 else 1 << 1 + 5 * continuations
    return max(bits_so_far(partial) << 6 * missing_bytes(partial), first_of_that_length)


cdef inline int partial_stop(PartialChar partial) noexcept nogil:
    """One past the highest code point that the partial character can become, if surrogates are counted too."""
    return min(bits_so_far(partial) + 1 << 6 * missing_bytes(partial), <int>CODE_POINTS)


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
