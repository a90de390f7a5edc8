# Hashes of JSON values, for finding duplicates. A value's *digest* is a hash that equal values share however they are
# written, as 1.5 and 15e-1 do. Two values that differ get the same digest with a chance of one in 2**64, and then the
# second is taken for a duplicate. A real duplicate is never missed.
#
# Validators disagree about numbers: 0.1 and 0.10000000000000000001 differ as decimals, but are read as one double. So a
# digest has one half for each view, and two values count as equal if they agree in either half.

from libc.stdio cimport snprintf
from libc.stdlib cimport strtod

cdef enum:
    # To tell whether an unfinished number may become a duplicate, scanning.pxi compares only this many of its
    # significant digits. Two numbers that are equal, as decimals or as doubles, agree in that many, give or take one in
    # the last of them. That holds within the normal range of doubles, not where they underflow or overflow.
    LEADING_DIGITS = 15
    # Numbers that agree in this many significant digits round to at most two doubles. So once a fraction has that many,
    # the search in new_values.pxi appends only the least and the greatest digits, such as 000 and 999, which give both
    # doubles.
    DIGITS_OF_A_DOUBLE = 17
    # `read_decimal` caps the absolute value of a written exponent at this, which is far beyond any double's exponent.
    MOST_EXPONENT = 99999

cdef int64_t LEAST_LEADING = 100_000_000_000_000  # the least positive integer with LEADING_DIGITS digits
cdef double SMALLEST_NORMAL = 2.2250738585072014e-308


cdef struct Digest:
    uint64_t exact  # the value's hash, with each number in it taken as an exact decimal
    # The value's hash, with each number in it taken as Python's `json` reads it: exactly if it has no point and no
    # exponent, and otherwise as a double.
    uint64_t as_read


cdef inline uint64_t chain(uint64_t before, uint64_t value) noexcept nogil:
    """Extends the hash `before` by one more value."""
    return mix(mix(before + <uint64_t>0x632BE59BD9B4E019) ^ value)


cdef inline Digest digest_of(uint64_t value) noexcept nogil:
    return Digest(value, value)


cdef inline Digest chain_digests(Digest before, Digest value) noexcept nogil:
    return Digest(mix(chain(before.exact, value.exact)), mix(chain(before.as_read, value.as_read)))


cdef struct Decimal:
    bint is_negative, is_plain  # `is_plain` means that the number is written with no point and no exponent.
    Vec[char] digits  # the significant digits, with no zero at either end; empty for the number zero
    int exponent  # The number's absolute value is `digits`, read as an integer, times 10 to this power.


cdef int read_decimal(Span[uint8_t] text, Decimal* number) except -1 nogil:
    """Parses the text of a JSON number into `number`, whose `digits` must be empty. The text may be unfinished, as
    `1.5e` is."""
    cdef int64_t exponent = 0
    cdef bint in_fraction = False, in_exponent = False, exponent_is_negative = False
    cdef uint8_t byte
    number.is_negative, number.exponent = False, 0
    for byte in text:
        if byte == c"-":
            exponent_is_negative, number.is_negative = in_exponent, number.is_negative or not in_exponent
        elif not c"0" <= byte <= c"9":
            in_fraction, in_exponent = in_fraction or byte == c".", in_exponent or byte | 32 == c"e"
        elif in_exponent:
            exponent = min(10 * exponent + byte - c"0", <int64_t>MOST_EXPONENT)
        else:
            number.exponent -= in_fraction
            if byte != c"0" or number.digits.size:
                number.digits.push(byte)
    number.is_plain = not in_fraction and not in_exponent
    number.exponent += <int>(-exponent if exponent_is_negative else exponent)
    while number.digits.size and number.digits.last() == c"0":
        number.digits.pop()
        number.exponent += 1
    return 0


cdef uint64_t hash_of_decimal(Decimal* number) noexcept nogil:
    cdef uint64_t hash = chain(c"0", key_of(number.is_negative, number.exponent) if number.digits.size else 0)
    cdef char digit
    for digit in number.digits.view():
        hash = chain(hash, digit)
    return hash


cdef int magnitude_of(Decimal* number, double* magnitude) except -1 nogil:
    """Sets `magnitude` to the number's absolute value, rounded to a double."""
    # The input for `strtod`, such as `015e-1`. It has no decimal point, since that character depends on the locale.
    cdef Vec[char] text
    text.push(c"0")
    text.extend(number.digits.view())
    text.reserve(text.size + 16)
    snprintf(text.data + text.size, 16, "e%d", number.exponent)
    magnitude[0] = strtod(text.data, NULL)
    return 0


cdef int find_digest_of_number(Decimal* number, Digest* digest) except -1 nogil:
    """Sets `digest` to the number's two hashes. Returns whether the number is *tiny*: it has a point or an exponent, is
    not zero, and lies nearer to zero than any normal double. Its double then keeps fewer digits than usual, or none."""
    cdef char[320] whole
    cdef Decimal rounded
    cdef double magnitude
    cdef uint64_t bits
    digest[0] = digest_of(hash_of_decimal(number))
    if number.is_plain or number.digits.size == 0:
        return False
    magnitude_of(number, &magnitude)
    # The double has a fraction, or is infinite. The test of 1e18 keeps the cast in range; larger doubles are all whole.
    if magnitude < 1e18 and <double><int64_t>magnitude != magnitude or magnitude > 1.7976931348623157e308:
        memcpy(&bits, &magnitude, sizeof(bits))
        digest.as_read = chain(chain(c".", number.is_negative), bits)
    else:  # The double is a whole number, so it must get the same hash as that integer written without a point.
        read_decimal(span(<uint8_t*>whole, snprintf(whole, sizeof(whole), "%.0f", magnitude)), &rounded)
        rounded.is_negative = number.is_negative
        digest.as_read = hash_of_decimal(&rounded)
    return magnitude < SMALLEST_NORMAL


cdef bint is_in_long_fraction(Span[uint8_t] text) noexcept nogil:
    """Whether an unfinished number has a point, no exponent yet, and at least DIGITS_OF_A_DOUBLE significant digits."""
    cdef int digits = 0
    cdef bint has_point = False
    cdef uint8_t byte
    for byte in text:
        if byte | 32 == c"e":
            return False
        has_point |= byte == c"."
        digits += c"1" <= byte <= c"9" or byte == c"0" and digits > 0
    return has_point and digits >= DIGITS_OF_A_DOUBLE


cdef inline bint may_be_tiny(Decimal* number) noexcept nogil:
    return number.exponent + number.digits.size < -300  # The bound lies safely above SMALLEST_NORMAL.


cdef int64_t leading_digits(Decimal* number) noexcept nogil:
    """Returns the first LEADING_DIGITS significant digits as an integer, padded on the right with zeros."""
    cdef int64_t digits = 0
    cdef int i
    for i in range(LEADING_DIGITS):
        digits = 10 * digits + (number.digits[i] - c"0" if i < number.digits.size else 0)
    return digits


cdef inline int64_t without_last_zeros(int64_t digits) noexcept nogil:
    while digits and digits % 10 == 0:
        digits //= 10
    return digits
