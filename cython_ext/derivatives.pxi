# What is left of an expression after one character.
#
# A lookahead that is still open stays in the result, as a lookahead for the rest of its condition. A lookbehind
# holds a tracker, and `after` ages every tracker in the result by the character. So states need no context.

cdef enum EscapePhase:
    AFTER_BACKSLASH = 0
    FIRST_UNIT = 1  # to 4: that many hex digits, less one, have been read
    BEFORE_PAIR = 5  # A high surrogate has been read; 6 once the backslash after it has.
    SECOND_UNIT = 7  # to 10; the digits follow the high surrogate's ten bits

cdef const char* ESCAPE_LETTERS = b'"\\/bfnrt'
cdef const char* ESCAPED = b'"\\/\b\f\n\r\t'


cdef inline int hex_value(int code) noexcept nogil:
    if c"0" <= code <= c"9":
        return code - c"0"
    return (code | 32) - c"a" + 10 if c"a" <= code | 32 <= c"f" else -1


cdef class Derivatives(Expressions):
    cdef int hex_digit
    cdef Map contexts_after, plainest  # of scans, and of conditions
    cdef Vec[int] json_heads, escape_heads, number_heads, column_heads  # classes

    def __init__(self, Meter meter, int horizon):
        cdef int[6] hex_bounds = [c"0", c"9" + 1, c"A", c"F" + 1, c"a", c"f" + 1]
        Expressions.__init__(self, meter, horizon)
        self.hex_digit = self.one_of(self.classes.bounds.intern(hex_bounds, 6))
        self.json_heads.push(self.classes.span(0, 0x20))
        for code in b'"\\':
            self.json_heads.push(self.classes.single(code))
        for code in b'"\\/nrtu0123456789abcdefABCDEF':
            self.escape_heads.push(self.classes.single(code))
        for code in b"-.0123456789":
            self.number_heads.push(self.classes.single(code))
        self.column_heads.push(ALL_CHARS)
        for code in b"\n\t ":
            self.column_heads.push(self.classes.single(code))

    # Rows: `after`, remembered for each block of characters that a state cannot tell apart

    @cython.final
    cdef inline Row* row(self, int state) except NULL nogil:
        return self.nodes[state].row if self.nodes[state].row else self._new_row(state)

    @cython.final
    cdef Row* _new_row(self, int state) except NULL nogil:
        cdef Vec[int] heads
        self._heads(state, &heads)
        if self.nodes[state].flags & AGES:
            self._tracker_heads(state, &heads)
        self.meter.spend(heads.size)
        cdef Partition* partition = self.classes.partition(&heads)
        cdef Row* row = <Row*>self.rows.take(sizeof(Row) + (partition.blocks - 1) * sizeof(int))
        row.partition = partition
        row.run = NULL
        memset(row.next, 0xFF, partition.blocks * sizeof(int))
        row.next[0] = DEAD
        self.nodes[state].row = row
        return row

    @cython.final
    cdef inline int successor(self, int state, Row* row, int block) except -1 nogil:
        """The state after a block's characters. It may be dead without being DEAD."""
        cdef int known = row.next[block]
        if known == UNKNOWN:
            known = row.next[block] = -2 - self.after(state, row.partition.samples[block])
        return known if known >= 0 else -2 - known

    cdef int live_successor(self, int state, Row* row, int block) except -1 nogil:
        """As `successor`, but DEAD for any dead state; automata.pxi overrides it."""
        return self.successor(state, row, block)

    @cython.final
    cdef int step_char(self, int state, int code) except -1 nogil:
        cdef Row* row = self.row(state)
        return self.successor(state, row, block_of(row.partition, code))

    @cython.final
    cdef int _row_heads(self, int state, Vec[int]* heads) except -1 nogil:
        cdef int classes = self.row(state).partition.classes
        return heads.extend(self.classes.lists.items(classes), self.classes.lists.length(classes))

    @cython.final
    cdef int _heads(self, int node, Vec[int]* heads) except -1 nogil:
        """Appends the classes that `derive` may test. A character in none of them gives DEAD."""
        cdef Node of = self.nodes[node]
        cdef Vec[int] operands
        cdef int i
        self.meter.spend(1)
        while of.kind == CAT:
            self._heads(of.a, heads)
            if self.nodes[of.a].shortest:
                return 0
            node, of = of.b, self.nodes[of.b]
        if of.kind == CLASS:
            return heads.push(of.a)
        if of.kind == TEXT:
            return heads.push(self.classes.single(self.lists.items(of.a)[of.b]))
        if of.kind == JSON_BODY:
            self._row_heads(of.a, heads)
            return heads.extend(self.json_heads.data, self.json_heads.size)
        if of.kind == JSON_ESCAPE:
            return heads.extend(self.escape_heads.data, self.escape_heads.size)
        if of.kind == MULTIPLE:
            return heads.extend(self.number_heads.data, self.number_heads.size)
        if of.kind == COLUMN:
            return heads.extend(self.column_heads.data, self.column_heads.size)
        if of.kind == SCAN and of.c >> 1 != ANY_TEXT:
            self._row_heads(of.c >> 1, heads)
        self.operands(node, &operands)
        for i in range(operands.size):
            if of.kind in (BOTH, WITHOUT, LENGTH) or of.kind in (LEXEME, SCAN) and i == 0:
                self._row_heads(operands[i], heads)
            elif of.kind == ORDERED and i & 1 == 0 and operands[i] == ANY_TEXT:
                continue
            elif of.kind != CONTEXT or i == 0 and operands[i] != ANY_TEXT:
                self._heads(operands[i], heads)
            if of.kind in (ORDERED, CONTEXT):
                self._tracker_heads(operands[i], heads)
        return 0

    @cython.final
    cdef int _tracker_heads(self, int node, Vec[int]* heads) except -1 nogil:
        cdef Vec[int] operands
        cdef int i
        if not self.nodes[node].flags & AGES:
            return 0
        if self.nodes[node].kind == BEHIND:
            return self._row_heads(self.nodes[node].a, heads)
        self.operands(node, &operands)
        self.meter.spend(operands.size)
        for i in range(operands.size):
            self._tracker_heads(operands[i], heads)
        return 0

    # Derivatives

    @cython.final
    cdef int after(self, int node, int code) except -1 nogil:
        return self.age(self.derive(node, code), code)

    @cython.final
    cdef int age(self, int node, int code) except -1 nogil:
        cdef Node of = self.nodes[node]
        cdef Vec[int] operands
        cdef int i, aged
        if not of.flags & AGES:
            return node
        if of.kind == BEHIND:
            return self.behind(self.step_char(of.a, code), of.b)
        self.operands(node, &operands)
        self.meter.spend(operands.size)
        for i in range(operands.size):
            aged = self.age(operands[i], code)
            operands[i] = aged
        return self.rebuild(node, &operands)

    @cython.final
    cdef int condition(self, int node) except -1 nogil:
        """What must follow for `node` to match no characters here."""
        cdef Node of = self.nodes[node]
        cdef Vec[int] operands
        cdef int i, part
        if of.shortest or not of.flags & ASSERTS:
            return ANY_TEXT if of.flags & NULLABLE else DEAD
        if of.kind == AHEAD:
            return of.a
        if of.kind == BEHIND:
            return self.condition(of.a) if of.b else self.without(ANY_TEXT, self.condition(of.a))
        if of.kind == REPEAT or of.kind == LAZY_REPEAT:
            return self.condition(of.a) if of.b else ANY_TEXT
        self.operands(node, &operands)
        self.meter.spend(operands.size)
        for i in range(operands.size):
            part = self.condition(operands[i])
            operands[i] = part
        return self.both_of(&operands) if of.kind == CAT else self.either_of(&operands)

    @cython.final
    cdef int derive(self, int node, int code) except -1 nogil:
        cdef Node of = self.nodes[node]
        self.meter.spend(1)
        if of.kind == CLASS:
            return EMPTY if self.classes.holds(of.a, code) else DEAD
        if of.kind == TEXT:
            return self.rest_of_text(node) if self.lists.items(of.a)[of.b] == code else DEAD
        if of.kind == CAT:
            return self._derive_chain(node, code)
        if of.kind == REPEAT or of.kind == LAZY_REPEAT:
            return self._derive_repeat(of, code)
        if of.kind in (EITHER, CHOICE, BOTH):
            return self._derive_list(of, code)
        if of.kind == WITHOUT:
            return self.without(self._derive_operand(of.a, code), self._derive_operand(of.b, code))
        if of.kind == LENGTH:
            return self.length(self._derive_operand(of.a, code), max(of.b - 1, 0), one_less(of.c))
        if of.kind == JSON_BODY:
            if code == c"\\":
                return self.make(JSON_ESCAPE, of.a, AFTER_BACKSLASH, 0)
            return DEAD if code == c'"' or code < 0x20 else self.json_body(self.step_char(of.a, code))
        if of.kind == JSON_ESCAPE:
            return self._derive_escape(of, code)
        if of.kind == MULTIPLE:
            return self._derive_multiple(of, code)
        if of.kind == ORDERED:
            return self._derive_ordered(of, code)
        if of.kind == LEXEME:
            return self.lexeme(self.step_char(of.a, code), self._context_after(of.b, code), of.c >> 1)
        if of.kind == SCAN:
            return self._derive_scan(of, code)
        return self._derive_column(of, code) if of.kind == COLUMN else DEAD

    @cython.final
    cdef int _derive_operand(self, int node, int code) except -1 nogil:
        """An operand meets many partners and counts, so use its row, unless that would age it twice."""
        return self.derive(node, code) if self.nodes[node].flags & AGES else self.step_char(node, code)

    @cython.final
    cdef int _derive_chain(self, int node, int code) except -1 nogil:
        cdef Vec[int] ways
        cdef Node of
        cdef int pending = ANY_TEXT  # what the parts that were passed over ask of the text after `code`
        cdef int condition
        while pending != DEAD:
            of = self.nodes[node]
            if of.kind != CAT:
                ways.push(self.provided(pending, self.derive(node, code)))
                break
            ways.push(self.provided(pending, self.cat(self.derive(of.a, code), of.b)))
            condition = self.condition(of.a)
            if condition != ANY_TEXT:
                pending = self.both(pending, self.derive(condition, code)) if condition != DEAD else DEAD
            node = of.b
        return ways[0] if ways.size == 1 else self.either_of(&ways)

    @cython.final
    cdef int _derive_repeat(self, Node of, int code) except -1 nogil:
        cdef int begun = self.derive(of.a, code), pending, in_full
        if begun == DEAD:
            return DEAD
        in_full = self.cat(begun, self.repeat(REPEAT, of.a, max(of.b - 1, 0), one_less(of.c)))
        # Required iterations can be spent on the empty text first.
        pending = self.derive(self.condition(of.a), code) if of.b > 1 else DEAD
        if pending == DEAD:
            return in_full
        begun = self.cat(begun, self.repeat(REPEAT, of.a, 0, one_less(of.c)))
        return begun if pending == ANY_TEXT else self.either(in_full, self.provided(pending, begun))

    @cython.final
    cdef int _derive_list(self, Node of, int code) except -1 nogil:
        cdef const int* members = self.lists.items(of.a)
        cdef Vec[int] ways
        cdef int i, way
        for i in range(self.lists.length(of.a)):
            way = self._derive_operand(members[i], code) if of.kind == BOTH else self.derive(members[i], code)
            if way != DEAD:
                ways.push(way)
            elif of.kind == BOTH:
                return DEAD
        return self.both_of(&ways) if of.kind == BOTH else self.either_of(&ways)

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

    # JSON escapes

    @cython.final
    cdef int _derive_escape(self, Node of, int code) except -1 nogil:
        cdef int i, phase = of.b, digit = hex_value(code), digits = of.c, start, stop, only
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
            return self.make(JSON_ESCAPE, of.a, phase + 1, digits if missing else (digits & 0x3FF) << 16)
        # When the missing digits cannot matter, forget the ones so far, so that the states are shared.
        only = self._only_successor(of.a, start, start + (1 << 4 * missing))
        if only == ENDLESS:
            return self.make(JSON_ESCAPE, of.a, phase + 1, digits)
        return self.cat(self.repeat(REPEAT, self.hex_digit, missing, missing), self.json_body(only))

    @cython.final
    cdef int _only_successor(self, int state, int start, int stop) except -1 nogil:
        """The state that all these characters lead to, or ENDLESS if they are not in one segment."""
        cdef Row* row = self.row(state)
        cdef int segment = segment_of(row.partition, start)
        if row.partition.starts[segment + 1] < stop:
            return ENDLESS
        return self.successor(state, row, row.partition.owners[segment])

    # Ordered states: threads in the order in which `re` tries them

    @cython.final
    cdef int ordered(self, int pattern) except -1 nogil:
        cdef Vec[int64_t] threads
        threads.push(pair(ANY_TEXT, pattern))
        return self._close(&threads)

    @cython.final
    cdef int _derive_ordered(self, Node of, int code) except -1 nogil:
        cdef const int* threads = self.lists.items(of.a)
        cdef Vec[int64_t] moved
        cdef Node rest
        cdef int i, begun
        for i in range(self.lists.length(of.a) - 2, -1, -2):
            rest = self.nodes[threads[i + 1]]
            begun = self.derive(rest.a if rest.kind == CAT else threads[i + 1], code)
            if begun != DEAD:
                begun = self.age(self.cat(begun, rest.b if rest.kind == CAT else EMPTY), code)
                moved.push(pair(self.after(threads[i], code), begun))
        return self._close(&moved)

    @cython.final
    cdef int _close(self, Vec[int64_t]* todo) except -1 nogil:
        """Expands each (condition, rest) until it reads a character or matches. The last has the highest priority."""
        cdef Vec[int] threads, matched  # The second holds the conditions of the matches so far.
        cdef Map seen
        cdef Node first
        cdef int64_t thread
        cdef int i, condition, node, rest
        while todo.size:
            thread = todo.pop()
            condition, node, rest = head(thread), tail(thread), EMPTY
            if condition == DEAD or node == DEAD or not seen.put(thread, 0):
                continue
            self.meter.spend(4)
            if self.nodes[node].kind == CAT:
                node, rest = self.nodes[node].a, self.nodes[node].b
            first = self.nodes[node]
            if first.kind == CHOICE:
                for i in reversed(range(self.lists.length(first.a))):
                    todo.push(pair(condition, self.cat(self.lists.items(first.a)[i], rest)))
            elif first.kind == REPEAT or first.kind == LAZY_REPEAT:
                self._expand_repeat(first, condition, rest, todo)
            elif first.kind == AHEAD or first.kind == BEHIND:
                todo.push(pair(self.both(condition, self.condition(node)), rest))
            elif first.kind == ITERATED:
                todo.push(pair(condition, rest))  # `re` leaves a loop after an empty iteration.
            else:
                rest = self._unmarked(tail(thread))
                if rest != tail(thread) and not seen.put(pair(condition, rest), 0):
                    continue
                condition = self._unless_any(condition, &matched)
                if condition != DEAD:
                    threads.push(condition)
                    threads.push(rest)
                if rest == EMPTY:
                    if head(thread) == ANY_TEXT:
                        break
                    matched.push(head(thread))
        if threads.size == 2 and threads[0] == ANY_TEXT and threads[1] == EMPTY:
            return EMPTY
        return self.make_list(ORDERED, &threads) if threads.size else DEAD

    @cython.final
    cdef int _unless_any(self, int condition, Vec[int]* others) except -1 nogil:
        """`condition`, and none of the others. What they share with it is left out, or loops would nest it forever."""
        cdef Vec[int] given, asked
        cdef int i, j, kept
        self._conjuncts(condition, &given)
        for i in range(others.size):
            asked.size = kept = 0
            self._conjuncts(others.data[i], &asked)
            for j in range(asked.size):
                if not holds(given.data, given.size, asked[j]):
                    asked[kept] = asked[j]
                    kept += 1
            asked.size = kept
            condition = self.both(condition, self.without(ANY_TEXT, self.both_of(&asked)))
        return condition

    @cython.final
    cdef inline int _conjuncts(self, int condition, Vec[int]* found) except -1 nogil:
        return self.operands(condition, found) if self.nodes[condition].kind == BOTH else found.push(condition)

    @cython.final
    cdef int _expand_repeat(self, Node of, int condition, int rest, Vec[int64_t]* todo) except -1 nogil:
        cdef int again = self.repeat(of.kind, of.a, max(of.b - 1, 0), one_less(of.c))
        if of.b == 0 and self.nodes[of.a].shortest == 0:
            again = self.make(ITERATED, again, 0, 0)
        if of.b == 0 and of.kind == REPEAT:
            todo.push(pair(condition, rest))
        todo.push(pair(condition, self.cat(of.a, self.cat(again, rest))))
        if of.b == 0 and of.kind == LAZY_REPEAT:
            todo.push(pair(condition, rest))
        return 0

    @cython.final
    cdef int _unmarked(self, int rest) except -1 nogil:
        """`rest` is about to read a character, so each of its open iterations is not empty."""
        cdef Vec[int] parts
        cdef int i
        if self.nodes[rest].kind != CAT or not self.nodes[rest].flags & ASSERTS:
            return rest
        self.operands(rest, &parts)
        for i in range(parts.size):
            if self.nodes[parts[i]].kind == ITERATED:
                parts[i] = self.nodes[parts[i]].a
        return self.chain(&parts, EMPTY)

    @cython.final
    cdef int ending_condition(self, int state) except -1 nogil:
        """What must follow for `re.match` to end here: a thread matches, and none before it ever will."""
        cdef Node of = self.nodes[state]
        cdef Vec[int] overtaking
        cdef int i, ends = DEAD
        if of.kind != ORDERED:
            return ANY_TEXT if of.flags & NULLABLE else DEAD
        if of.shortest:
            return DEAD
        cdef const int* threads = self.lists.items(of.a)
        for i in range(0, self.lists.length(of.a), 2):
            if threads[i + 1] == EMPTY:
                ends = self.either(ends, self._unless_any(threads[i], &overtaking))
            else:
                overtaking.push(self.both(threads[i], self.cat(threads[i + 1], ANY_TEXT)))
        return ends

    # Terminals that carry their context along (see contexts.pxi and lexers.pxi)

    @cython.final
    cdef int _context_after(self, int context, int code) except -1 nogil:
        cdef Vec[int] parts
        cdef int i, part
        self.operands(context, &parts)
        for i in range(parts.size):
            part = self.age(parts[i], code) if i else self.step_char(parts[i], code)
            parts[i] = part
        return self.make_list(CONTEXT, &parts) if parts[0] != DEAD else DEAD

    @cython.final
    cdef int context_left(self, int state, int context, bint guarded) except -1 nogil:
        """The context after a terminal that ends in `state`, or DEAD if it cannot end there."""
        cdef int condition = self.ending_condition(state) if guarded else ANY_TEXT if self.nullable(state) else DEAD
        return self.with_condition(context, self._plainest(self.both(self.context_condition(context), condition)))

    @cython.final
    cdef int _plainest(self, int condition) except -1 nogil:
        """One form for all equal conditions that the next character decides, as most are. Contexts then merge."""
        cdef int segment, target, result = <int>self.plainest.get(condition)
        if result >= 0:
            return result
        cdef Row* row = self.row(condition)
        cdef Vec[int] bounds
        for segment in range(row.partition.segments):
            target = self.live_successor(condition, row, row.partition.owners[segment])
            if target != DEAD and target != ANY_TEXT:
                result = condition
                break
            if (target == ANY_TEXT) != bounds.size & 1:
                bounds.push(row.partition.starts[segment])
        if result < 0:
            if bounds.size & 1:
                bounds.push(CODE_POINTS)
            target = self.one_of(self.classes.bounds.intern(bounds.data, bounds.size))
            result = self.either(self.cat(target, ANY_TEXT), EMPTY if self.nullable(condition) else DEAD)
            if target == ANY_CHAR and self.nullable(condition):
                result = ANY_TEXT
        self.plainest.put(condition, result)
        return result

    @cython.final
    cdef int lexeme(self, int state, int context, int goal) except -1 nogil:
        """`goal` is a list: whether the terminal is guarded, then the sorted contexts that it may leave."""
        if state == DEAD or context == DEAD:
            return DEAD
        cdef const int* wanted = self.lists.items(goal)
        cdef int count = self.lists.length(goal) - 1, left = self.context_left(state, context, wanted[0])
        cdef int index = first_from(wanted + 1, count, left)
        return self.make(LEXEME, state, context, goal << 1 | (index < count and wanted[index + 1] == left))

    @cython.final
    cdef int scan(self, int state, int context, int spelling) except -1 nogil:
        if state == DEAD or context == DEAD or spelling == DEAD:
            return DEAD
        cdef bint may_end = self.nullable(spelling) and self.context_left(state, context, True) != DEAD
        return self.make(SCAN, state, context, spelling << 1 | may_end)

    @cython.final
    cdef int _derive_scan(self, Node of, int code) except -1 nogil:
        cdef int state = self.step_char(of.a, code), spelling = self.step_char(of.c >> 1, code)
        return self.scan(state, self._context_after(of.b, code), spelling) if state and spelling else DEAD

    @cython.final
    cdef inline int context_after_scan(self, int scan) except -1 nogil:
        cdef int context = <int>self.contexts_after.get(scan)
        if context < 0:
            context = self.context_left(self.nodes[scan].a, self.nodes[scan].b, True)
            self.contexts_after.put(scan, context)
        return context

    @cython.final
    cdef inline bint counts_columns(self, int scan) noexcept nogil:
        return self.nodes[self.nodes[scan].c >> 1].kind == COLUMN

    @cython.final
    cdef inline int column_of_scan(self, int scan) noexcept nogil:
        """The indentation so far, or -1."""
        return self.nodes[self.nodes[scan].c >> 1].b - 1 if self.counts_columns(scan) else -1

    @cython.final
    cdef int column(self, int tab, int least, int most, int now) except -1 nogil:
        """Text whose last line is indented that much; `now` is -1 before a newline. Only spaces reach a `least`."""
        cdef int[3] limits = [tab, least, most]
        return self.make(COLUMN, self.lists.intern(limits, 3), min(now, most + 1) + 1, 0)

    @cython.final
    cdef int _derive_column(self, Node of, int code) except -1 nogil:
        cdef const int* limits = self.lists.items(of.a)
        cdef int width = 1 if code == c" " else limits[0] if code == c"\t" else 0
        if code == c"\t" and limits[1]:
            return DEAD
        return self.column(limits[0], limits[1], limits[2], 0 if code == c"\n" else of.b - 1 + (width if of.b else 0))

    @cython.final
    cdef inline int context_condition(self, int context) noexcept nogil:
        return self.lists.items(self.nodes[context].a)[0]

    @cython.final
    cdef int with_condition(self, int context, int condition) except -1 nogil:
        cdef Vec[int] parts
        if condition == DEAD or condition == self.context_condition(context):
            return context if condition else DEAD
        self.operands(context, &parts)
        parts[0] = condition
        return self.make_list(CONTEXT, &parts)


cdef inline int one_less(int count) noexcept nogil:
    return count - (count != ENDLESS)
