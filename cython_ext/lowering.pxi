# From the tuples of cfgdecode/ir.py to expressions. Characters that the vocabulary cannot spell are cut here.

cdef enum Operator:  # as in ir.py
    IR_CHARS, IR_SEQ, IR_ALT, IR_REPEAT, IR_BOTH, IR_WITHOUT, IR_LENGTH, IR_JSON_BODY, IR_MULTIPLE, IR_AHEAD, IR_BEHIND

cdef enum Ending:  # as in ir.py
    ANY_END, MATCH_END, EARLY_END, TOKENS, PART


cdef int count_of(object count) except -1:
    if count >= ENDLESS:
        past_limit("on a count in a pattern", ENDLESS - 1, "use an unbounded repeat")
    return ENDLESS if count < 0 else count


@cython.final
cdef class Lowering:
    """Lowers the expressions of one program, which must outlive it."""

    cdef Automata automata
    cdef int alphabet  # the class that may be written here
    cdef bint ordered  # whether priorities are kept
    cdef int depth
    cdef Map lowered  # by the tuple's address and the two settings above

    def __init__(self, Automata automata, int alphabet):
        self.automata = automata
        self.alphabet = alphabet

    cdef int pattern(self, object regex, bint ordered) except -1:
        self.ordered = ordered
        return self._lower(regex)

    cdef int descend(self) except -1:
        self.depth += 1
        if self.depth > MAX_NESTING:
            past_limit("on the nesting of a pattern", MAX_NESTING, "flatten its groups")
        return 0

    cdef int _lower(self, object regex) except -1:
        if isinstance(regex, str):
            return self._literal(<str>regex)
        cdef int64_t key = <int64_t><void*>regex | self.ordered << 1 | (self.alphabet == ALL_CHARS)
        cdef int node = <int>self.lowered.get(key)
        if node < 0:
            self.descend()
            node = self._operator(<tuple?>regex)
            self.depth -= 1
            self.lowered.put(key, node)
        return node

    cdef int _literal(self, str text) except -1:
        cdef Automata automata = self.automata
        cdef Vec[int] codes
        cdef Py_UCS4 code
        for code in text:
            if not automata.classes.holds(self.alphabet, code):
                return DEAD
            codes.push(code)
        if codes.size < 2:
            return automata.one_of(automata.classes.single(codes[0])) if codes.size else EMPTY
        return automata.make_list(TEXT, &codes)

    @cython.boundscheck(True)
    cdef int _operator(self, tuple regex) except -1:
        cdef Automata automata = self.automata
        cdef Vec[int] operands
        cdef int code = regex[0], i, body
        if code == IR_CHARS:
            for bound in regex[1]:
                operands.push(bound)
            return automata.one_of(automata.classes.combine(operands.data, operands.size, self.alphabet, 2))
        if code == IR_MULTIPLE:
            operands.push(max(count_of(regex[1]), 1))
            operands.push(count_of(regex[2]))
            return automata.make_list(MULTIPLE, &operands)
        if code == IR_JSON_BODY:
            return self._json_body(regex[1])
        if code == IR_AHEAD:
            body = automata.cat(self._lower_with(regex[1], ALL_CHARS), ANY_TEXT)
            return automata.ahead(body if regex[2] else automata.without(ANY_TEXT, body))
        if code == IR_BEHIND:
            body = self._lower_with(regex[1], ALL_CHARS)
            if body == ANY_CHAR:  # In this form the tracker becomes ANY_TEXT, and the start anchor goes away.
                return automata.behind(automata.repeat(REPEAT, ANY_CHAR, 1, ENDLESS), bool(regex[2]))
            return automata.behind(automata.cat(ANY_TEXT, body), bool(regex[2]))
        if code == IR_REPEAT:
            kind = LAZY_REPEAT if self.ordered and not regex[4] else REPEAT
            return automata.repeat(kind, self._lower(regex[1]), count_of(regex[2]), count_of(regex[3]))
        if code == IR_LENGTH:
            return automata.length(self._lower(regex[1]), count_of(regex[2]), count_of(regex[3]))
        if code == IR_WITHOUT:
            return automata.without(self._lower(regex[1]), self._lower(regex[2]))
        for i in range(1, len(regex)):
            operands.push(self._lower(regex[i]))
        if code == IR_ALT:
            return self._alternatives(&operands)
        return automata.chain(&operands, EMPTY) if code == IR_SEQ else automata.both_of(&operands)

    cdef int _lower_with(self, object regex, int alphabet) except -1:
        cdef Lowering inner = self
        cdef int outer = self.alphabet
        cdef bint ordered = self.ordered
        if alphabet != ALL_CHARS and alphabet != outer:  # `lowered` tells only two alphabets apart.
            inner = Lowering(self.automata, alphabet)
            inner.depth = self.depth
        inner.alphabet = alphabet
        cdef int node = inner.pattern(regex, False)
        self.alphabet, self.ordered = outer, ordered
        return node

    cdef int _json_body(self, object value) except -1:
        cdef Automata automata = self.automata
        cdef int code
        if not automata.classes.holds(self.alphabet, c"\\"):
            return automata.json_body(self._lower_with(value, self._unescaped()))
        cdef int body = automata.json_body(self._lower_with(value, ALL_CHARS))
        for code in b"u0123456789abcdef":  # With all of these, any character can be escaped.
            if not automata.classes.holds(self.alphabet, code):
                return automata.both(body, automata.repeat(REPEAT, automata.one_of(self.alphabet), 0, ENDLESS))
        return body

    cdef int _unescaped(self) except -1:
        cdef int[6] bounds = [0x20, c'"', c'"' + 1, c"\\", c"\\" + 1, CODE_POINTS]
        return self.automata.classes.combine(bounds, 6, self.alphabet, 2)

    cdef int _alternatives(self, Vec[int]* options) except -1:
        cdef Automata automata = self.automata
        cdef Vec[int] kept
        cdef int i, option, last = DEAD
        for i in range(options.size):
            option = options.data[i]
            if automata.nodes[option].kind == CLASS and automata.nodes[last].kind == CLASS:
                option = automata.one_of(automata.classes.merge(automata.nodes[kept.pop()].a, automata.nodes[option].a))
            if option != DEAD:
                kept.push(option)
                last = option
        return automata.make_list(CHOICE, &kept) if self.ordered and kept.size > 1 else automata.either_of(&kept)


cdef int looks_back(Automata automata, int node, int before) except -1:
    """Whether a lookbehind in `node` can see past the `before` characters that surely precede it."""
    cdef Node of = automata.nodes[node]
    cdef Vec[int] operands
    cdef int i, width
    if not of.flags & AGES:
        return False
    if of.kind == BEHIND:
        of = automata.nodes[of.a]
        if of.kind != CAT:
            return before < 1
        width = automata.nodes[of.b].longest
        return before < width or looks_back(automata, of.b, before - width)
    automata.operands(node, &operands)
    automata.meter.spend(operands.size)
    for i in range(operands.size):
        if looks_back(automata, operands[i], before):
            return True
        if of.kind == CAT:
            before = plus(before, automata.nodes[operands[i]].shortest)
    return False
