# Converts the regex tuples of cfgdecode/ir.py into nodes. Characters that the vocabulary cannot tokenize are removed
# from the expressions here.

cdef enum Operator:  # These must have the same numbers as the operators in ir.py.
    IR_CHARS, IR_SEQ, IR_ALT, IR_REPEAT, IR_BOTH, IR_WITHOUT, IR_LENGTH, IR_JSON_BODY, IR_MULTIPLE, IR_AHEAD, IR_BEHIND
    IR_RUNS


cdef int count_of(object count) except -1:
    if count >= ENDLESS:
        past_limit("on a count in a pattern", ENDLESS - 1, "use an unbounded repeat")
    return ENDLESS if count < 0 else count


@cython.final
cdef class Lowering:
    """Converts the regex tuples of one compiled grammar into states.

    The tuples must outlive this object, because its cache is keyed by their addresses.
    """

    cdef Regexes regexes
    # The characters that the expression now being converted may match; all others are removed from it. They are those
    # that the vocabulary can write. But inside a lookaround or a JSON string they are ALL_CHARS, unless the vocabulary
    # has no backslash for escapes: a JSON string is then limited to the writable characters that need no escape.
    cdef ClassId alphabet
    # Whether the expression now being converted keeps the order of its alternatives and the laziness of its repeats,
    # which a terminal needs if it is to end where `re.match` does. If False, only the set of matching texts is kept.
    cdef bint ordered
    # Whether `_json_body` has ever left a JSON string unrestricted by `alphabet`, as it does if \u escapes can be
    # written. Until then, `_lower_writable` has no unwritable characters to remove.
    cdef bint has_left_alphabet
    cdef int depth
    cdef Map[StateId] lowered  # a cache of the state that each regex tuple was converted to, keyed by `_key`

    @staticmethod
    cdef Lowering within(Regexes regexes, ClassId alphabet):
        cdef Lowering self = Lowering.__new__(Lowering)
        self.regexes, self.alphabet = regexes, alphabet
        return self

    cdef StateId pattern(self, object regex, bint ordered) except -1:
        self.ordered = ordered
        return self._lower(regex)

    cdef int descend(self) except -1:
        self.depth += 1
        if self.depth > MAX_NESTING:
            past_limit("on the nesting of a pattern", MAX_NESTING, "flatten its groups")
        return 0

    cdef inline int64_t _key(self, object regex) noexcept:
        """Returns the key of a regex tuple in the cache `lowered`.

        It is the tuple's address, with two unused low bits set to `ordered` and to whether `alphabet` is ALL_CHARS.
        """
        return <int64_t><void*>regex | self.ordered << 1 | (self.alphabet == ALL_CHARS)

    cdef StateId _lower(self, object regex) except -1:
        if isinstance(regex, str):
            return self._literal(<str>regex)
        cdef StateId state = self.lowered.get(self._key(regex))
        if state == UNKNOWN:
            self.descend()
            state = self._operator(<tuple?>regex)
            self.depth -= 1
            self.lowered.put(self._key(regex), state)
        return state

    cdef StateId _literal(self, str text) except -1:
        cdef Vec[int] codes
        cdef Py_UCS4 code
        for code in text:
            if not self.regexes.classes.holds(self.alphabet, code):
                return DEAD
            codes.push(code)
        return self.regexes.literal(codes.view())

    @cython.boundscheck(True)
    cdef StateId _operator(self, tuple regex) except -1:
        cdef Regexes regexes = self.regexes
        cdef Vec[StateId] operands
        cdef Vec[int] bounds
        cdef StateId body
        cdef int code = regex[0], i
        if code == IR_CHARS:
            for bound in regex[1]:
                bounds.push(bound)
            return regexes.one_of(regexes.classes.intersection(bounds.view(), self.alphabet))
        if code == IR_MULTIPLE:
            return multiple_of(regexes, Divisor(max(count_of(regex[1]), 1), count_of(regex[2])))
        if code == IR_JSON_BODY:
            return self._json_body(regex[1])
        if code == IR_AHEAD:
            body = regexes.cat(self._lower_with(regex[1], ALL_CHARS), ANY_TEXT)
            return regexes.ahead(body if regex[2] else regexes.without(ANY_TEXT, body))
        if code == IR_BEHIND:
            body = self._lower_with(regex[1], ALL_CHARS)
            # A start anchor is a negative lookbehind for any character, so its lookbehind state is "anything, then one
            # character". That is built as the repeat /.+/ and not as a concatenation, because the repeat becomes
            # ANY_TEXT after one character, and `behind` then simplifies the anchor away.
            if body == ANY_CHAR:
                return regexes.behind(regexes.repeat(REPEAT, ANY_CHAR, 1, ENDLESS), bool(regex[2]))
            return regexes.behind(regexes.cat(ANY_TEXT, body), bool(regex[2]))
        if code == IR_REPEAT:
            kind = LAZY_REPEAT if self.ordered and not regex[4] else REPEAT
            return regexes.repeat(kind, self._lower(regex[1]), count_of(regex[2]), count_of(regex[3]))
        if code == IR_LENGTH:
            return regexes.length(self._lower_writable(regex[1]), count_of(regex[2]), count_of(regex[3]))
        if code == IR_RUNS:
            return self._runs(regex[1], regex[2], regex[3])
        if code == IR_WITHOUT and regex[2] == "":
            return regexes.nonempty(self._lower(regex[1]))
        if code == IR_WITHOUT:
            return regexes.without(self._lower_writable(regex[1]), self._lower(regex[2]))
        if code == IR_ALT and not self.ordered and len(regex) > WORTH_A_WORD_LIST:
            return self._many_alternatives(regex[1:])
        for i in range(1, len(regex)):
            operands.push(self._lower(regex[i]))
        if code == IR_ALT:
            return self._alternatives(operands.view())
        return regexes.chain(operands.view(), EMPTY) if code == IR_SEQ else regexes.both_of(operands.view())

    cdef StateId _many_alternatives(self, tuple options) except -1:
        cdef Vec[StateId] others
        cdef Vec[int] codes
        cdef Py_UCS4 code
        cdef int size
        words = {option for option in options if isinstance(option, str)}
        if len(words) < WORTH_A_WORD_LIST:
            words.clear()
        for option in options:
            if not words or not isinstance(option, str):
                others.push(self._lower(option))
        for word in sorted(words):
            size = codes.size
            self.regexes.work.spend(1)
            for code in <str>word:
                if not self.regexes.classes.holds(self.alphabet, code):
                    codes.size = size
                    break
                codes.push(code)
            else:
                codes.push(END_OF_WORD)
        others.push(word_list(self.regexes, codes.view()))
        return self._alternatives(others.view())

    cdef StateId _runs(self, str text, bytes starts, bytes to_end) except -1:
        cdef Vec[int] codes
        cdef Py_UCS4 code
        cdef bint is_tokenizable = True
        if not text:
            return EMPTY
        self.regexes.work.spend(len(text))
        for code in text:
            is_tokenizable &= self.regexes.classes.holds(self.alphabet, code)
            codes.push(code)
        codes.push(END_OF_WORD)
        codes.extend(span(<int*><char*>to_end, len(to_end) // sizeof(int)))
        codes.extend(span(<int*><char*>starts, len(starts) // sizeof(int)))
        cdef StateId state = run_list(self.regexes, codes.view(), len(text))
        return state if is_tokenizable else self._within_alphabet(state)

    cdef StateId _within_alphabet(self, StateId state) except -1:
        return self.regexes.both(state, self.regexes.repeat(REPEAT, self.regexes.one_of(self.alphabet), 0, ENDLESS))

    cdef StateId _lower_writable(self, object regex) except -1:
        """Converts an operand of a length or a difference, so that it matches only texts made of `alphabet`.

        `_lower` alone does not ensure that: a JSON string keeps a raw "é" that the vocabulary cannot write, since the
        escape for "é" would do as well. But a length or a difference tells the raw character from its escape, and could
        then seem live only because of a text that cannot be written.
        """
        cdef StateId state = self._lower(regex)
        if not self.has_left_alphabet or self.alphabet == ALL_CHARS or self.regexes.nodes[state].flags & PLAIN:
            return state
        return self._within_alphabet(state)

    cdef StateId _lower_with(self, object regex, ClassId alphabet) except -1:
        cdef Lowering inner = self
        cdef ClassId outer = self.alphabet
        cdef bint ordered = self.ordered
        # The keys of the cache `lowered` record only whether the alphabet is ALL_CHARS. So one Lowering can serve
        # ALL_CHARS and one other alphabet, and a third alphabet needs a new Lowering with its own cache.
        if alphabet != ALL_CHARS and alphabet != outer:
            inner = Lowering.within(self.regexes, alphabet)
            inner.depth = self.depth
        inner.alphabet = alphabet
        cdef StateId state = inner.pattern(regex, False)
        self.alphabet, self.ordered = outer, ordered
        return state

    cdef StateId _json_body(self, object value) except -1:
        cdef Regexes regexes = self.regexes
        cdef int code
        if not regexes.classes.holds(self.alphabet, c"\\"):
            return regexes.json_body(self._lower_with(value, self._unescaped()))
        cdef StateId body = regexes.json_body(self._lower_with(value, ALL_CHARS))
        # The vocabulary has a backslash, so with all of these it can write any character as a \u escape. If it lacks
        # one, the string's raw text is restricted to the characters that the vocabulary can write.
        for code in b"u0123456789abcdef":
            if not regexes.classes.holds(self.alphabet, code):
                return self._within_alphabet(body)
        self.has_left_alphabet |= self.alphabet != ALL_CHARS
        return body

    cdef ClassId _unescaped(self) except -1:
        cdef int[6] bounds = [0x20, c'"', c'"' + 1, c"\\", c"\\" + 1, CODE_POINTS]
        return self.regexes.classes.intersection(span(&bounds[0], 6), self.alphabet)

    cdef StateId _alternatives(self, Span[StateId] options) except -1:
        """Returns the choice among `options`. Neighbouring options that are character classes merge into one class."""
        cdef Regexes regexes = self.regexes
        cdef Vec[StateId] kept
        cdef StateId option
        cdef ClassId earlier
        for option in options:
            if kept.size and regexes.nodes[option].kind == CLASS and regexes.nodes[kept.last()].kind == CLASS:
                earlier = regexes.nodes[kept.pop()].fields.members
                option = regexes.one_of(regexes.classes.merge(earlier, regexes.nodes[option].fields.members))
            if option != DEAD:
                kept.push(option)
        if self.ordered and kept.size > 1:
            return regexes.make_list(CHOICE, kept.view())
        return regexes.either_of(kept.view())
