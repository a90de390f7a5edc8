# The derivatives of JSON's strings and of multiples.
#
# A string is matched by what it means: its escapes are decoded as they are read, and the expression inside sees
# only the characters. So a pattern, a length or a list of keys holds however the string is spelled.

cdef const char* ESCAPE_LETTERS = b'"\\/bfnrt'
cdef const char* ESCAPED = b'"\\/\b\f\n\r\t'


cdef inline int hex_value(int code) noexcept nogil:
    if c"0" <= code <= c"9":
        return code - c"0"
    return (code | 32) - c"a" + 10 if c"a" <= code | 32 <= c"f" else -1


cdef class JsonValues(Derivatives):
    cdef int hex_digit, low_surrogate
    cdef Vec[int] json_heads, escape_heads, number_heads  # classes

    def __init__(self, Meter meter, int horizon):
        cdef int[6] hex_bounds = [c"0", c"9" + 1, c"A", c"F" + 1, c"a", c"f" + 1]
        Derivatives.__init__(self, meter, horizon)
        self.hex_digit = self.one_of(self.classes.bounds.intern(hex_bounds, 6))
        self.low_surrogate = self._low_surrogate()
        self.json_heads.push(self.classes.span(0, 0x20))
        for code in b'"\\':
            self.json_heads.push(self.classes.single(code))
        for code in b'"\\/nrtu0123456789abcdefABCDEF':
            self.escape_heads.push(self.classes.single(code))
        for code in b"-.0123456789":
            self.number_heads.push(self.classes.single(code))

    @cython.final
    cdef int _low_surrogate(self) except -1:
        """Any escape of one."""
        cdef int[4] first = [c"D", c"D" + 1, c"d", c"d" + 1]
        cdef int[4] second = [c"C", c"F" + 1, c"c", c"f" + 1]
        cdef Vec[int] parts
        parts.push(self.one_of(self.classes.single(c"\\")))
        parts.push(self.one_of(self.classes.single(c"u")))
        parts.push(self.one_of(self.classes.bounds.intern(first, 4)))
        parts.push(self.one_of(self.classes.bounds.intern(second, 4)))
        return self.chain(&parts, self.repeat(REPEAT, self.hex_digit, 2, 2))

    cdef int _other_heads(self, Node of, Vec[int]* heads) except -1 nogil:
        if of.kind == JSON_BODY:
            self._row_heads(of.a, heads)
            return heads.extend(self.json_heads.data, self.json_heads.size)
        if of.kind == JSON_ESCAPE:
            return heads.extend(self.escape_heads.data, self.escape_heads.size)
        return heads.extend(self.number_heads.data, self.number_heads.size) if of.kind == MULTIPLE else 0

    cdef int _derive_other(self, Node of, int code) except -1 nogil:
        if of.kind == JSON_BODY:
            if code == c"\\":
                return self.make(JSON_ESCAPE, of.a, AFTER_BACKSLASH, 0)
            return DEAD if code == c'"' or code < 0x20 else self.json_body(self.step_char(of.a, code))
        if of.kind == JSON_ESCAPE:
            return self._derive_escape(of, code)
        return self._derive_multiple(of, code) if of.kind == MULTIPLE else DEAD

    @cython.final
    cdef int _derive_escape(self, Node of, int code) except -1 nogil:
        cdef int i, phase = of.b, digit = hex_value(code), digits = of.c, start, stop, only, rest = EMPTY
        if phase == AFTER_BACKSLASH:
            for i in range(8):
                if code == ESCAPE_LETTERS[i]:
                    return self.json_body(self.step_char(of.a, ESCAPED[i]))
        if phase in (AFTER_BACKSLASH, BEFORE_PAIR, BEFORE_PAIR + 1):
            if code != (c"\\" if phase == BEFORE_PAIR else c"u"):
                return DEAD
            return self.make(JSON_ESCAPE, of.a, phase + 1, digits)
        if digit < 0:
            return DEAD
        cdef int missing = (FIRST_UNIT if phase < BEFORE_PAIR else SECOND_UNIT) + 3 - phase
        digits |= digit << 4 * missing
        start = digits & 0xFFFF
        stop = start + (1 << 4 * missing)
        if phase >= SECOND_UNIT:
            if stop <= FIRST_LOW_SURROGATE or start >= AFTER_SURROGATES:
                return DEAD
            if missing == 3:
                return self.make(JSON_ESCAPE, of.a, phase + 1, digits)
            start += FIRST_ASTRAL + (digits >> 16 << 10) - FIRST_LOW_SURROGATE
        elif start < AFTER_SURROGATES and stop > FIRST_SURROGATE:
            if start >= FIRST_LOW_SURROGATE:
                return DEAD
            if missing == 3:
                return self.make(JSON_ESCAPE, of.a, phase + 1, digits)
            start, rest = FIRST_ASTRAL + (start - FIRST_SURROGATE << 10), self.low_surrogate
            digits = digits if missing else (digits & 0x3FF) << 16
        # When the missing digits cannot matter, forget the ones so far, so that the states are shared.
        only = self._only_successor(of.a, start, start + (1 << 4 * missing + (10 if rest != EMPTY else 0)))
        if only == ENDLESS:
            return self.make(JSON_ESCAPE, of.a, phase + 1, digits)
        return self.cat(self.repeat(REPEAT, self.hex_digit, missing, missing), self.cat(rest, self.json_body(only)))

    @cython.final
    cdef int _only_successor(self, int state, int start, int stop) except -1 nogil:
        """The state that all these characters lead to, or ENDLESS if they are not in one segment."""
        cdef Row* row = self.row(state)
        cdef int segment = segment_of(row.partition, start)
        if row.partition.starts[segment + 1] < stop:
            return ENDLESS
        return self.successor(state, row, row.partition.owners[segment])

    @cython.final
    cdef int _derive_multiple(self, Node of, int code) except -1 nogil:
        cdef int64_t modulus = self.lists.items(of.a)[0]
        cdef int scale = self.lists.items(of.a)[1]
        if code == c"-" or code == c".":
            return DEAD if of.c else self.make(MULTIPLE, of.a, of.b, code == c".")
        if not c"0" <= code <= c"9":
            return DEAD
        if of.c > scale:
            return self.make(MULTIPLE, of.a, 0, of.c) if code == c"0" and of.b == 0 else DEAD
        return self.make(MULTIPLE, of.a, (<int64_t>of.b * 10 + code - c"0") % modulus, of.c + (of.c > 0))
