# Decimal numbers that are a multiple of a divisor, for JSON Schema's `multipleOf`. The divisor is modulus / 10**scale,
# and the state holds the digits so far, read as one integer, modulo `modulus`. A MULTIPLE node does not check the
# number's syntax, so it must be intersected (in a BOTH) with an expression that does.

cdef StateId multiple_of(Regexes regexes, Divisor divisor) except -1 nogil:
    return regexes.make(MULTIPLE, regexes.divisors.intern(divisor), 0, BEFORE_THE_POINT)


cdef StateId derive_multiple(Regexes regexes, Multiple multiple, int code) except -1 nogil:
    cdef Divisor divisor = regexes.divisors[multiple.divisor]
    if code == c"-" or code == c".":
        if multiple.decimals != BEFORE_THE_POINT:
            return DEAD
        if code == c".":
            multiple.decimals = 0
    elif not c"0" <= code <= c"9":
        return DEAD
    elif multiple.decimals >= divisor.scale:
        # The number already has as many decimal places as the divisor, as 1.75 has for 0.25. No multiple has more,
        # except for trailing zeros. So the number must be a multiple by now, and only zeros may follow.
        if code != c"0" or multiple.remainder:
            return DEAD
    else:
        multiple.remainder = (<int64_t>multiple.remainder * 10 + code - c"0") % divisor.modulus
        multiple.decimals += multiple.decimals != BEFORE_THE_POINT
    return regexes.make(MULTIPLE, multiple.divisor, multiple.remainder, multiple.decimals)


cdef int digits_to_multiple(Regexes regexes, Multiple multiple) noexcept nogil:
    """Returns a lower bound on the digits still needed to reach a multiple. It is 0 only if the number is one now."""
    cdef Divisor divisor = regexes.divisors[multiple.divisor]
    cdef int64_t modulus = divisor.modulus, remainder = multiple.remainder, reachable = 1
    cdef int digits = 0, places_left = divisor.scale - max(multiple.decimals, 0), _
    # Decimal places that stay unwritten count as zeros: for the divisor 0.5, the number 3 is 30 tenths. Each such zero
    # supplies a factor of 10. So for each of those places, the loop takes one factor of 2 and one of 5, where it has
    # them, out of the modulus that the written digits must be divisible by. No int has 32 factors of 2 or 5.
    for _ in range(min(places_left, 32)):
        modulus //= 2 if modulus % 2 == 0 else 1
        modulus //= 5 if modulus % 5 == 0 else 1
    while (modulus - remainder % modulus) % modulus >= reachable:
        remainder, reachable, digits = remainder * 10 % modulus, reachable * 10, digits + 1
    return digits
