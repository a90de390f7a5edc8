# Matches the inside of a JSON string against an expression, the *body*.
#
# Escapes are decoded as they are read, and the body sees only the decoded characters. So a pattern, a length or a list
# of keys holds however the string is escaped: "a" and "\u0061" are the same to it.
#
# In the middle of an escape the state is a JSON_ESCAPE. Its `phase` says how much of the longest form has been read:
#
#     text:   \   u   D   8   3   D   \   u   D   E   0   0
#     phase:    0   1   2   3   4   5   6   7   8   9   10
#
# Its `digits` hold the UTF-16 code unit that is being read, with zeros for the hex digits still to come. In the second
# half of a surrogate pair, the bits above those 16 hold the ten payload bits of the high surrogate.

cdef enum:  # values of `JsonEscape.phase`, which counts the characters read after the first backslash of an escape
    AFTER_BACKSLASH = 0
    FIRST_UNIT = 1
    BEFORE_PAIR = 5
    SECOND_UNIT = 7

cdef const char* ESCAPE_LETTERS = b'"\\/bfnrt'
cdef const char* ESCAPED = b'"\\/\b\f\n\r\t'


cdef inline int current_unit(int digits) noexcept nogil:
    return digits & 0xFFFF


cdef inline int after_high_surrogate(int unit) noexcept nogil:
    """Returns the value of `JsonEscape.digits` once the high surrogate `unit` has been read in full."""
    return (unit & 0x3FF) << 16


cdef inline int first_char_of_pair(int digits) noexcept nogil:
    """Returns the lowest character that a surrogate pair can encode, given the high surrogate kept in `digits`."""
    return FIRST_ASTRAL + (digits >> 16 << 10)


cdef inline int digits_missing(int phase) noexcept nogil:
    """Returns how many hex digits of the current code unit are still unread in an escape that is at `phase`."""
    return (FIRST_UNIT if phase < BEFORE_PAIR else SECOND_UNIT) + 4 - phase


cdef inline int chars_to_end_escape(JsonEscape escape) noexcept nogil:
    if escape.phase == AFTER_BACKSLASH:
        return 1
    cdef bint is_pair = escape.phase >= BEFORE_PAIR or FIRST_SURROGATE <= escape.digits < FIRST_LOW_SURROGATE
    return (SECOND_UNIT if is_pair else FIRST_UNIT) + 4 - escape.phase


cdef inline int hex_value(int code) noexcept nogil:
    if c"0" <= code <= c"9":
        return code - c"0"
    return (code | 32) - c"a" + 10 if c"a" <= code | 32 <= c"f" else -1


cdef int prepare_json_strings(Regexes regexes) except -1:
    cdef int[6] hex_digits = [c"0", c"9" + 1, c"A", c"F" + 1, c"a", c"f" + 1]
    cdef int[4] letter_d = [c"D", c"D" + 1, c"d", c"d" + 1]
    cdef int[4] c_to_f = [c"C", c"F" + 1, c"c", c"f" + 1]
    cdef Vec[StateId] links
    regexes.hex_digit = regexes.one_of(regexes.classes.bounds.intern(span(&hex_digits[0], 6)))
    links.push(regexes.one_char(c"\\"))
    links.push(regexes.one_char(c"u"))
    links.push(regexes.one_of(regexes.classes.bounds.intern(span(&letter_d[0], 4))))
    links.push(regexes.one_of(regexes.classes.bounds.intern(span(&c_to_f[0], 4))))
    regexes.low_surrogate = regexes.chain(links.view(), regexes.repeat(REPEAT, regexes.hex_digit, 2, 2))
    regexes.tested.json_body.push(regexes.classes.between(0, 0x20))
    for code in b'"\\':
        regexes.tested.json_body.push(regexes.classes.single(code))
    for code in b'"\\/nrtu0123456789abcdefABCDEF':
        regexes.tested.json_escape.push(regexes.classes.single(code))
    return 0


cdef StateId derive_json_body(Regexes regexes, StateId body, int code) except -1 nogil:
    if code == c"\\":
        return regexes.make(JSON_ESCAPE, body, AFTER_BACKSLASH, 0)
    return DEAD if code == c'"' or code < 0x20 else regexes.json_body(step_char(regexes, body, code))


cdef StateId derive_escape(Regexes regexes, JsonEscape escape, int code) except -1 nogil:
    cdef int i
    if escape.phase == AFTER_BACKSLASH:
        for i in range(8):
            if code == ESCAPE_LETTERS[i]:
                return regexes.json_body(step_char(regexes, escape.body, ESCAPED[i]))
    if escape.phase not in (AFTER_BACKSLASH, BEFORE_PAIR, BEFORE_PAIR + 1):
        return read_hex_digit(regexes, escape, hex_value(code)) if hex_value(code) >= 0 else DEAD
    if code != (c"\\" if escape.phase == BEFORE_PAIR else c"u"):
        return DEAD
    return regexes.make(JSON_ESCAPE, escape.body, escape.phase + 1, escape.digits)


cdef StateId read_hex_digit(Regexes regexes, JsonEscape escape, int digit) except -1 nogil:
    cdef int missing = digits_missing(escape.phase) - 1, digits = escape.digits | digit << 4 * missing
    # The digits so far can still become any of the `count` code units from `start` on. If those are surrogates, the
    # code below changes `start` and `count` to the range of characters that the whole pair can still encode.
    cdef int start = current_unit(digits), count = 1 << 4 * missing
    cdef StateId second_unit = EMPTY
    if escape.phase >= SECOND_UNIT:
        if start + count <= FIRST_LOW_SURROGATE or start >= AFTER_SURROGATES:
            return DEAD
        # Only the first hex digit of the pair's second half has been read, and it is D. That does not yet show whether
        # the half is a low surrogate (DC00 to DFFF), so wait for the next digit.
        if missing == 3:
            return regexes.make(JSON_ESCAPE, escape.body, escape.phase + 1, digits)
        start += first_char_of_pair(digits) - FIRST_LOW_SURROGATE
    elif start < AFTER_SURROGATES and start + count > FIRST_SURROGATE:
        if start >= FIRST_LOW_SURROGATE:
            return DEAD
        if missing == 3:
            return regexes.make(JSON_ESCAPE, escape.body, escape.phase + 1, digits)
        start, count, second_unit = FIRST_ASTRAL + (start - FIRST_SURROGATE << 10), count << 10, regexes.low_surrogate
        if not missing:
            digits = after_high_surrogate(digits)
    cdef Transitions* moves = transitions_of(regexes, escape.body)
    cdef Span[int] blocks = blocks_between(moves.partition, start, start + count)
    if blocks.size > 1:
        return regexes.make(JSON_ESCAPE, escape.body, escape.phase + 1, digits)
    # All the characters that the escape can still become are in one block of the body, so the remaining digits cannot
    # matter to it. Step the body now, and then accept any digits. Many escapes share their states in this way.
    cdef StateId body = successor(regexes, escape.body, moves, blocks[0])
    cdef StateId any_digits = regexes.repeat(REPEAT, regexes.hex_digit, missing, missing)
    return regexes.cat(any_digits, regexes.cat(second_unit, regexes.json_body(body)))


cdef StateId without_exclusions(Regexes regexes, StateId state) except -1 nogil:
    """Returns `state` with a leading JSON string "any text except these words" replaced by "any text".

    The string may come after one character, normally its opening quote, and is followed by its closing quote. If the
    empty text was excluded, it stays excluded. A state of any other form is returned unchanged, as is one that excludes
    a nonempty word that does not end in an ASCII letter or digit (see EXCLUDES_WORDS).

    So only a text with a letter or a digit just before the closing quote can tell the result from `state`.
    """
    cdef Cat string = first_link(regexes, state), before = Cat(EMPTY, state)
    if regexes.nodes[string.first].kind == CLASS:  # Skip one leading character, normally the opening quote.
        before, string = string, first_link(regexes, string.rest)
    if regexes.nodes[string.first].kind != JSON_BODY or regexes.nodes[string.rest].only_byte != c'"':
        return state
    cdef Node body = regexes.nodes[regexes.nodes[string.first].fields.body]
    if body.kind != WITHOUT or not body.flags & EXCLUDES_WORDS:
        return state
    cdef StateId any_string = regexes.without(ANY_TEXT, DEAD if body.flags & NULLABLE else EMPTY)
    return regexes.cat(before.first, regexes.cat(regexes.json_body(any_string), string.rest))


cdef int escape_is_alive(Regexes regexes, JsonEscape escape) except -1 nogil:
    """Returns whether the unfinished escape can still become a character after which the body is live."""
    cdef int start = current_unit(escape.digits), stop, first
    if escape.phase <= FIRST_UNIT:
        return reads_any(regexes, escape.body, 0, CODE_POINTS)
    if escape.phase < BEFORE_PAIR:
        stop = start + (1 << 4 * digits_missing(escape.phase))
        return reads_any(regexes, escape.body, start, stop) or stop > FIRST_SURROGATE and reads_any(
            regexes,
            escape.body,
            FIRST_ASTRAL + (min(max(start - FIRST_SURROGATE, 0), 0x400) << 10),
            FIRST_ASTRAL + (min(stop - FIRST_SURROGATE, 0x400) << 10),
        )
    first = first_char_of_pair(escape.digits)
    if escape.phase <= SECOND_UNIT + 1:
        return reads_any(regexes, escape.body, first, first + 0x400)
    start += first - FIRST_LOW_SURROGATE
    return reads_any(regexes, escape.body, start, start + (1 << 4 * digits_missing(escape.phase)))
