# Hash-consed regular expressions over characters. An expression's number is also its state's number.
#
# The constructors normalize enough that an expression has finitely many derivatives. A *condition* is an
# expression for the whole rest of the text: a lookahead for A is the condition A followed by anything.

cdef enum:
    DEAD = 0  # matches nothing
    EMPTY = 1  # matches the empty text
    ANY_CHAR = 2
    ANY_TEXT = 3

cdef enum Kind:  # and the operands a, b, c
    NOTHING_KIND
    EMPTY_KIND
    CLASS  # a class
    TEXT  # a list of characters, the index of the next one, the rest after that once it is made
    CAT  # first (never a CAT), rest
    EITHER  # a sorted list
    CHOICE  # a list in order of priority
    BOTH  # a sorted list
    WITHOUT  # kept, removed
    REPEAT  # body, least, most
    LAZY_REPEAT  # body, least, most
    LENGTH  # body, least, most
    AHEAD  # a condition
    BEHIND  # a tracker, whether it must match: the tracker has read all the text so far
    ITERATED  # the repeat to go on with, unless the iteration before this mark matched nothing
    JSON_BODY  # the decoded string
    JSON_ESCAPE  # the decoded string, an EscapePhase, the hex digits so far
    MULTIPLE  # the list (modulus, scale), the remainder, 0 or one more than the digits after the point
    ORDERED  # a list of (condition, rest) in order of priority; a rest of EMPTY is a match
    LEXEME  # a terminal's state, its context, its goal * 2 + whether it is there now (see contexts.pxi)
    CONTEXT  # a list: a condition, then the terminals that look back, aged by the text so far
    SCAN  # a terminal's state, its context, what its text must also match * 2 + whether it may end now (see lexers.pxi)
    COLUMN  # the list (a tab's width, least, most), 0 or one more than the indentation since the last newline
    PENDING  # a state, the partial character that it is reading

cdef enum EscapePhase:
    AFTER_BACKSLASH = 0
    FIRST_UNIT = 1  # to 4: that many hex digits, less one, have been read
    BEFORE_PAIR = 5  # A high surrogate has been read; 6 once the backslash after it has.
    SECOND_UNIT = 7  # to 10; the digits follow the high surrogate's ten bits

cdef enum:
    NULLABLE = 1  # It matches if the text ends here.
    PLAIN = 2  # It is alive, and `shortest` and `longest` are exact.
    ASSERTS = 4  # What it matches depends on the text around it.
    AGES = 8  # It holds a tracker, which must read every character.
    COUNTS = 16  # It holds a counter that no token can exhaust.

cdef enum:
    UNKNOWN = -1


cdef struct Run:
    # Characters that a state treats alike, for some way ahead; runs.pxi owns it.
    uint64_t ascii[2]
    int wide  # the WIDE kinds, all of whose characters are in it
    int target  # the state after one of them, or DEAD if there are none
    int reach  # So many of them keep the state alive; ENDLESS for any number.
    bint counted  # One more kills it, and it never matches on the way.


cdef struct Row:
    # The transitions of one state.
    Partition* partition
    Run* run  # NULL until asked for
    int next[1]  # [blocks] a live state or DEAD; UNKNOWN; or -2 - derivative, if its liveness is not yet known


cdef struct Node:
    uint8_t kind, flags
    signed char alive  # or UNKNOWN
    uint16_t nesting
    int a, b, c
    int shortest, longest  # bounds on a match, in characters
    Row* row  # or NULL


cdef class Expressions:
    cdef CharClasses classes
    cdef Meter meter
    cdef int horizon  # the longest token, in bytes
    cdef Vec[Node] nodes
    cdef Index index  # of the nodes, by kind and operands; but for the rests of a TEXT
    cdef Interner[int] lists
    cdef Arena rows

    def __init__(self, Meter meter, int horizon):
        self.classes = CharClasses()
        self.meter = meter
        self.horizon = horizon
        self.make(NOTHING_KIND, 0, 0, 0)
        self.make(EMPTY_KIND, 0, 0, 0)
        self.make(CLASS, ALL_CHARS, 0, 0)
        self.make(REPEAT, ANY_CHAR, 0, ENDLESS)

    cdef size_t bytes(self) noexcept nogil:
        return self.classes.bytes() + self.index.bytes() + self.nodes.bytes() + self.lists.bytes() + self.rows.bytes()

    @cython.final
    cdef inline bint nullable(self, int node) noexcept nogil:
        return self.nodes[node].flags & NULLABLE

    @cython.final
    cdef inline bint always_nullable(self, int node) noexcept nogil:
        return self.nodes[node].flags & (NULLABLE | ASSERTS) == NULLABLE

    @cython.final
    cdef int make(self, int kind, int a, int b, int c) except -1 nogil:
        cdef const Node* known
        cdef int node
        self.index.seek(mix(mix(mix(pair(kind, a)) ^ pair(b, c))))
        while True:
            node = self.index.next()
            if node < 0:
                break
            known = &self.nodes[node]
            if known.a == a and known.b == b and known.kind == kind and (known.c == c or kind == TEXT):
                return node
        node = self._add(kind, a, b, c)
        self.index.add(node)
        return node

    @cython.final
    cdef int _add(self, int kind, int a, int b, int c) except -1 nogil:
        cdef Node made
        memset(&made, 0, sizeof(made))
        self.meter.spend(32)
        if self.nodes.size & 0xFFF == 0 and self.bytes() > max_state_bytes:
            past_limit("state_bytes", max_state_bytes, "a pattern has too many states")
        made.kind, made.a, made.b, made.c = kind, a, b, c
        self._describe(&made)
        self.nodes.push(made)
        return self.nodes.size - 1

    @cython.final
    cdef int rest_of_text(self, int text) except -1 nogil:
        cdef Node of = self.nodes[text]
        if of.c == 0:
            of.c = self._add(TEXT, of.a, of.b + 1, 0) if of.shortest > 1 else EMPTY
            self.nodes[text].c = of.c
        return of.c

    @cython.final
    cdef int make_list(self, int kind, Vec[int]* items) except -1 nogil:
        self.meter.spend(items.size)
        return self.make(kind, self.lists.intern(items.data, items.size), 0, 0)

    @cython.final
    cdef int operands(self, int node, Vec[int]* found) except -1 nogil:
        """Appends the expressions directly inside `node`; for a CAT, all of its chain."""
        cdef Node of = self.nodes[node]
        while of.kind == CAT:
            found.push(of.a)
            if self.nodes[of.b].kind != CAT:
                return found.push(of.b)
            of = self.nodes[of.b]
        if of.kind in (EITHER, CHOICE, BOTH, ORDERED, CONTEXT):
            return found.extend(self.lists.items(of.a), self.lists.length(of.a))
        if of.kind not in (NOTHING_KIND, EMPTY_KIND, CLASS, TEXT, MULTIPLE, COLUMN):
            found.push(of.a)
        return found.push(of.b) if of.kind in (WITHOUT, LEXEME, SCAN) else 0

    @cython.final
    cdef int rebuild(self, int node, Vec[int]* operands) except -1 nogil:
        """`node` with other operands."""
        cdef Node of = self.nodes[node]
        cdef int first = operands.data[0]
        if of.kind == CAT:
            return self.chain(operands, EMPTY)
        if of.kind == EITHER:
            return self.either_of(operands)
        if of.kind == BOTH:
            return self.both_of(operands)
        if of.kind == WITHOUT:
            return self.without(first, operands.data[1])
        if of.kind in (REPEAT, LAZY_REPEAT):
            return self.repeat(of.kind, first, of.b, of.c)
        if of.kind == LENGTH:
            return self.length(first, of.b, of.c)
        if of.kind == AHEAD:
            return self.ahead(first)
        if of.kind in (CHOICE, ORDERED):
            return self.make_list(of.kind, operands)
        return self.make(of.kind, first, of.b, of.c)

    # Constructors

    @cython.final
    cdef int one_of(self, int members) except -1 nogil:
        return self.make(CLASS, members, 0, 0) if members != NO_CHARS else DEAD

    @cython.final
    cdef int cat(self, int first, int rest) except -1 nogil:
        cdef Vec[int] parts
        if first == DEAD or rest == DEAD:
            return DEAD
        if first == EMPTY or rest == EMPTY:
            return first + rest - EMPTY
        if rest == ANY_TEXT and self.always_nullable(first):
            return ANY_TEXT
        if self.nodes[first].kind == CAT:
            self.operands(first, &parts)
            return self.chain(&parts, rest)
        if self.nodes[first].kind == AHEAD:
            return self.provided(self.nodes[first].a, rest)
        return self.make(CAT, first, rest, 0)

    @cython.final
    cdef int chain(self, Vec[int]* parts, int rest) except -1 nogil:
        cdef int i
        self.meter.spend(parts.size)
        for i in reversed(range(parts.size)):
            rest = self.cat(parts.data[i], rest)
        return rest

    @cython.final
    cdef int provided(self, int condition, int rest) except -1 nogil:
        """`rest` after a lookahead. Neighbouring lookaheads merge, or a loop would pile them up."""
        cdef Node of = self.nodes[rest]
        if condition == DEAD or rest == DEAD:
            return DEAD
        if condition == ANY_TEXT:
            return rest
        if rest == EMPTY:
            return self.ahead(condition)
        if of.kind == AHEAD:
            return self.ahead(self.both(condition, of.a))
        if of.kind == CAT and self.nodes[of.a].kind == AHEAD:
            return self.provided(self.both(condition, self.nodes[of.a].a), of.b)
        return self.make(CAT, self.ahead(condition), rest, 0)

    @cython.final
    cdef int ahead(self, int condition) except -1 nogil:
        if condition == DEAD or condition == ANY_TEXT:
            return EMPTY if condition else DEAD
        return self.make(AHEAD, condition, 0, 0)

    @cython.final
    cdef int behind(self, int tracker, bint positive) except -1 nogil:
        if tracker == DEAD or tracker == ANY_TEXT:
            return EMPTY if (tracker == ANY_TEXT) == positive else DEAD
        return self.make(BEHIND, tracker, positive, 0)

    @cython.final
    cdef int _set_of(self, int kind, Vec[int]* members, int neutral, int absorbing) except -1 nogil:
        cdef Vec[int] flat
        cdef int i, member
        for i in range(members.size):
            member = members.data[i]
            if member == absorbing:
                return absorbing
            if self.nodes[member].kind == kind:
                self.operands(member, &flat)
            elif member != neutral:
                flat.push(member)
        flat.sort_unique()
        if flat.size < 2:
            return flat[0] if flat.size else neutral
        return self.make_list(kind, &flat)

    @cython.final
    cdef int either_of(self, Vec[int]* members) except -1 nogil:
        return self._set_of(EITHER, members, DEAD, ANY_TEXT)

    @cython.final
    cdef int both_of(self, Vec[int]* members) except -1 nogil:
        cdef int node = self._set_of(BOTH, members, ANY_TEXT, DEAD)
        return node if self.nodes[node].shortest <= self.nodes[node].longest else DEAD

    @cython.final
    cdef int either(self, int a, int b) except -1 nogil:
        cdef Vec[int] members
        if a == DEAD or b == DEAD:
            return a + b
        members.push(a)
        members.push(b)
        return self.either_of(&members)

    @cython.final
    cdef int both(self, int a, int b) except -1 nogil:
        cdef Vec[int] members
        members.push(a)
        members.push(b)
        return self.both_of(&members)

    @cython.final
    cdef int without(self, int kept, int removed) except -1 nogil:
        if kept == DEAD or removed == ANY_TEXT or kept == removed:
            return DEAD
        if removed == DEAD:
            return kept
        if kept == ANY_TEXT and self.nodes[removed].kind == WITHOUT and self.nodes[removed].a == ANY_TEXT:
            return self.nodes[removed].b
        return self.make(WITHOUT, kept, removed, 0)

    @cython.final
    cdef int repeat(self, int kind, int body, int least, int most) except -1 nogil:
        if least > most or body == DEAD and least:
            return DEAD
        if most == 0 or body == DEAD or body == EMPTY:
            return EMPTY
        return body if least == most == 1 else self.make(kind, body, least, most)

    @cython.final
    cdef int length(self, int body, int least, int most) except -1 nogil:
        cdef Node of = self.nodes[body]
        if max(least, of.shortest) > min(most, of.longest):
            return DEAD
        if of.shortest >= least and of.longest <= most:
            return body
        if of.kind == REPEAT and self.nodes[of.a].kind == CLASS:
            return self.repeat(REPEAT, of.a, max(least, of.b), min(most, of.c))
        return self.make(LENGTH, body, least if least > of.shortest else 0, most if most < of.longest else ENDLESS)

    @cython.final
    cdef int json_body(self, int value) except -1 nogil:
        return value if value == DEAD or value == EMPTY else self.make(JSON_BODY, value, 0, 0)

    # What is known of an expression from its operands alone

    @cython.final
    cdef int _describe(self, Node* made) except -1 nogil:
        cdef int kind = made.kind, nesting = 0
        made.longest = ENDLESS
        if kind == NOTHING_KIND:
            made.shortest, made.longest = ENDLESS, 0
        elif kind == EMPTY_KIND:
            made.flags, made.longest = NULLABLE | PLAIN, 0
        elif kind == CLASS or kind == TEXT:
            made.flags = PLAIN
            made.shortest = made.longest = 1 if kind == CLASS else self.lists.length(made.a) - made.b
        elif kind == MULTIPLE:
            made.shortest = digits_to_multiple(self.lists.items(made.a), made.b, made.c)
            made.flags = NULLABLE if made.shortest == 0 else 0
        elif kind == COLUMN:
            made.shortest = chars_to_column(self.lists.items(made.a), made.b - 1)
            made.flags = NULLABLE if made.shortest == 0 else 0
        elif kind == CAT or kind == WITHOUT:
            nesting = self._describe_pair(made, &self.nodes[made.a], &self.nodes[made.b])
        elif kind in (EITHER, CHOICE, BOTH, CONTEXT):
            nesting = self._describe_list(made)
        elif kind == ORDERED:
            nesting = self._describe_ordered(made)
        else:
            nesting = self._describe_wrapper(made, &self.nodes[made.a])
        if nesting >= MAX_NESTING:
            past_limit("on the nesting of a pattern", MAX_NESTING, "flatten its groups")
        made.nesting = nesting + 1
        # An ordered state counts as alive once it has matched, even if that match needs more text after it.
        if made.flags & (PLAIN | NULLABLE) or kind == ORDERED and made.shortest == 0:
            made.alive = 1
        else:
            made.alive = 0 if kind == NOTHING_KIND else UNKNOWN
        return 0

    @cython.final
    cdef int _describe_pair(self, Node* made, const Node* a, const Node* b) noexcept nogil:
        if made.kind == CAT:
            made.flags = a.flags & b.flags & (NULLABLE | PLAIN) | (a.flags | b.flags) & (ASSERTS | AGES | COUNTS)
            made.shortest, made.longest = plus(a.shortest, b.shortest), plus(a.longest, b.longest)
            return max(a.nesting, b.nesting - 1)
        made.flags = a.flags & ~b.flags & NULLABLE | (a.flags | b.flags) & AGES
        if a.kind == REPEAT and self.nodes[a.a].kind == CLASS and b.longest < a.longest - self.horizon:
            made.flags |= a.flags & COUNTS
        made.shortest, made.longest = a.shortest, a.longest
        return max(a.nesting, b.nesting)

    @cython.final
    cdef int _describe_list(self, Node* made) noexcept nogil:
        cdef const int* members = self.lists.items(made.a)
        cdef const Node* member
        cdef int i, nesting = 0, in_any = 0, in_all = 0xFF
        cdef bint narrows = made.kind == BOTH
        if not narrows:
            made.shortest, made.longest = ENDLESS, 0
        for i in range(self.lists.length(made.a)):
            member = &self.nodes[members[i]]
            in_any |= member.flags
            in_all &= member.flags
            nesting = max(nesting, member.nesting)
            made.shortest = max(made.shortest, member.shortest) if narrows else min(made.shortest, member.shortest)
            made.longest = min(made.longest, member.longest) if narrows else max(made.longest, member.longest)
        made.flags = in_all & NULLABLE | in_any & AGES if narrows else in_any & ~PLAIN | in_all & PLAIN
        return nesting

    @cython.final
    cdef int _describe_ordered(self, Node* made) noexcept nogil:
        cdef const int* threads = self.lists.items(made.a)
        cdef const Node* rest
        cdef int i, nesting = 0, in_any = 0
        cdef bint simple = True
        made.shortest, made.longest = ENDLESS, 0
        for i in range(0, self.lists.length(made.a), 2):
            rest = &self.nodes[threads[i + 1]]
            if threads[i + 1] == EMPTY and self.nullable(threads[i]):
                made.flags |= NULLABLE
            simple &= threads[i] == ANY_TEXT and rest.flags & PLAIN != 0
            in_any |= rest.flags
            nesting = max(nesting, rest.nesting, self.nodes[threads[i]].nesting)
            made.shortest, made.longest = min(made.shortest, rest.shortest), max(made.longest, rest.longest)
        if simple:
            made.flags |= in_any & COUNTS
        return nesting

    @cython.final
    cdef int _describe_wrapper(self, Node* made, const Node* body) noexcept nogil:
        cdef int kind = made.kind
        made.shortest = body.shortest
        if kind == REPEAT or kind == LAZY_REPEAT:
            made.flags = body.flags | (NULLABLE if made.b == 0 else 0)
            made.shortest, made.longest = times(body.shortest, made.b), times(body.longest, made.c)
            if self.horizon < made.c < ENDLESS:
                made.flags |= COUNTS
        elif kind == LENGTH:
            made.flags = body.flags & (AGES | (NULLABLE if made.b == 0 else 0))
            made.shortest, made.longest = max(body.shortest, made.b), min(body.longest, made.c)
            if self.horizon < made.c < ENDLESS and body.flags & PLAIN:
                made.flags |= COUNTS
        elif kind == JSON_BODY:
            made.flags = body.flags & (NULLABLE | (0 if body.flags & ASSERTS else COUNTS))
        elif kind == JSON_ESCAPE or kind == PENDING:
            made.flags = 0 if body.flags & ASSERTS else body.flags & COUNTS
            made.shortest = max(body.shortest, 1)
            if kind == JSON_ESCAPE:
                made.shortest = plus(made.shortest - 1, chars_to_end_escape(made.b, made.c))
        elif kind == LEXEME or kind == SCAN:
            made.flags = NULLABLE if made.c & 1 else 0
            if kind == SCAN:
                made.shortest = max(body.shortest, self.nodes[made.c >> 1].shortest)
        else:  # AHEAD, BEHIND and ITERATED match no character.
            made.flags = ASSERTS | (AGES if kind == BEHIND else body.flags & AGES)
            if (body.flags & NULLABLE != 0) == (kind != BEHIND or made.b != 0):
                made.flags |= NULLABLE
            made.shortest = made.longest = 0
        return body.nesting


cdef inline int chars_to_end_escape(int phase, int digits) noexcept nogil:
    if phase == AFTER_BACKSLASH:
        return 1
    cdef bint is_pair = phase >= BEFORE_PAIR or FIRST_SURROGATE <= digits < FIRST_LOW_SURROGATE
    return (SECOND_UNIT if is_pair else FIRST_UNIT) + 4 - phase


cdef int digits_to_multiple(const int* modulus_and_scale, int64_t remainder, int after_point) noexcept nogil:
    """A lower bound on the digits that make a MULTIPLE match; 0 only if it matches now."""
    cdef int64_t modulus = modulus_and_scale[0], span = 1
    cdef int digits = 0, places_left = modulus_and_scale[1] - max(after_point - 1, 0), _
    # The places that are left may stay unwritten zeros, which supply twos and fives.
    for _ in range(min(places_left, 32)):
        modulus //= 2 if modulus % 2 == 0 else 1
        modulus //= 5 if modulus % 5 == 0 else 1
    while (modulus - remainder % modulus) % modulus >= span:
        remainder, span, digits = remainder * 10 % modulus, span * 10, digits + 1
    return digits


cdef int chars_to_column(const int* tab_least_most, int column) noexcept nogil:
    if not 0 <= column <= tab_least_most[2]:
        return 1 + tab_least_most[1]
    return max(tab_least_most[1] - column, 0)
