# The way to finish a regex state, and what that costs in tokens.
#
# The way is the shortest text, and among those the one with the most preferred characters. That depends on the
# state's language alone, so a price that was found for a clamped state holds for the state itself.

@cython.final
cdef class Completions:
    cdef Automata automata
    cdef Trie trie
    cdef bint has_continuations  # whether each continuation byte is a token
    cdef Vec[int] whole_tokens  # what each WHOLE_TOKEN stands for, in the ending that is being written
    cdef Map bounds  # state -> a better lower bound than its `shortest`
    cdef Map finishes  # state -> (price, the state after the completion)

    def __init__(self, Automata automata, Trie trie):
        self.automata, self.trie = automata, trie
        self.has_continuations = all([trie.is_token(trie.child(0, byte)) for byte in range(0x80, 0xC0)])

    cdef size_t bytes(self) noexcept nogil:
        return self.bounds.bytes() + self.finishes.bytes()

    cdef void drop(self) noexcept nogil:
        self.bounds.release()
        self.finishes.release()

    cdef inline int price(self, int state) except -1 nogil:
        """The tokens that spell the completion of a live state, or ENDLESS if none do."""
        return head(self.finish(state))

    cdef int64_t finish(self, int state) except -1 nogil:
        """(its price, and for a scan the state in which the completion ends; else DEAD)"""
        cdef Node of = self.automata.nodes[state]
        cdef Vec[uint8_t] text
        cdef int i, end = state if self.automata.nodes[of.a if of.kind == PENDING else state].kind == SCAN else DEAD
        if of.flags & NULLABLE:
            return pair(0, end)
        cdef int64_t known = self.finishes.get(state)
        if known < 0:
            self.write(state, &text)
            for i in range(text.size if end != DEAD else 0):
                end = self.automata.step(end, text[i])
            known = pair(self.tokenize(&text, NULL), end)
            self.finishes.put(state, known)
        return known

    cdef int64_t finish_inside(self, int state, int partial) except -1 nogil:
        """As `finish` inside a character, or dearer: it need not make a state for each partial character."""
        cdef Row* row = self.automata.row(state)
        cdef int target, only = DEAD, segment = segment_of(row.partition, partial_start(partial))
        cdef int64_t finish
        cdef bint simple = self.has_continuations
        while simple and row.partition.starts[segment] < partial_stop(partial):
            target = self.automata.move(state, row, row.partition.owners[segment])
            simple, only, segment = not only or target == only or target == DEAD, only or target, segment + 1
        if not simple:
            return self.finish(self.automata.make(PENDING, state, partial, 0))
        finish = self.finish(only)
        return pair(plus(head(finish), partial & 3), tail(finish))

    cdef int write(self, int state, Vec[uint8_t]* text) except -1 nogil:
        """Appends the completion of a live state. Returns its length in characters."""
        cdef Node of = self.automata.nodes[state]
        cdef int i, length, size = text.size
        if of.kind == PENDING:
            return self._write_pending(of.a, of.b, text)
        if of.kind == TEXT:
            for i in range(of.shortest):
                push_char(text, self.automata.lists.items(of.a)[of.b + i])
            return of.shortest
        if of.flags & NULLABLE:
            return 0
        length = ENDLESS if of.flags & (ASSERTS | AGES) else self._write_by_parts(state, text)
        if length != ENDLESS:
            return length
        text.size = size
        return self._write_shortest(state, text)

    cdef int _write_by_parts(self, int state, Vec[uint8_t]* text) except -1 nogil:
        """Unlike a search, this makes no states. Returns ENDLESS where the parts do not settle it."""
        cdef Node of = self.automata.nodes[state]
        cdef Vec[int] parts
        cdef int i, length = 0, size = text.size
        self.automata.operands(state, &parts)
        self.automata.meter.spend(parts.size)
        if of.kind == CAT:
            for i in range(parts.size):
                length = plus(length, self.write(parts[i], text))
            return length
        if of.kind == REPEAT or of.kind == LAZY_REPEAT:
            for i in range(of.b):
                self.automata.meter.spend(4)
                length = plus(length, self.write(of.a, text))
            return length
        if of.kind == JSON_BODY:
            length = self.write(of.a, text)
            for i in range(size, text.size):
                if text.data[i] < 0x20 or text.data[i] == c'"' or text.data[i] == c"\\":
                    return ENDLESS
            return length
        if of.kind == LENGTH:
            length = self.write(of.a, text)
            return length if of.b <= length <= of.c else ENDLESS
        return self._write_best(&parts, of.shortest, text) if of.kind == EITHER and of.flags & PLAIN else ENDLESS

    cdef int _write_best(self, Vec[int]* options, int shortest, Vec[uint8_t]* text) except -1 nogil:
        cdef Vec[uint8_t] other
        cdef int i, size = text.size
        for i in range(options.size):
            if self.automata.nodes[options.data[i]].shortest == shortest:
                other.size = 0
                self.write(options.data[i], &other)
                if text.size == size or self.automata.classes.prefers(other.data, text.data + size, other.size):
                    text.size = size
                    text.extend(other.data, other.size)
        return shortest

    cdef int _write_pending(self, int state, int partial, Vec[uint8_t]* text) except -1 nogil:
        cdef Row* row = self.automata.row(state)
        cdef int code = partial_start(partial), segment = segment_of(row.partition, code), size = text.size
        cdef int target, length, best = ENDLESS, best_code = 0, best_target = DEAD
        while code < partial_stop(partial):
            target = self.automata.move(state, row, row.partition.owners[segment])
            if target != DEAD and target != best_target:
                length = self.write(target, text)
                text.size = size
                if length < best:
                    best, best_code, best_target = length, code, target
            segment += 1
            code = row.partition.starts[segment]
        push_continuations(text, best_code, partial & 3)
        return 1 + self.write(best_target, text)

    cdef inline int _bound(self, int state) noexcept nogil:
        cdef const Node* of = &self.automata.nodes[state]
        if of.flags & (PLAIN | NULLABLE):
            return of.shortest
        return max(of.shortest, <int>self.bounds.get(state), 1)

    cdef int _write_shortest(self, int origin, Vec[uint8_t]* text) except -1 nogil:
        """Iterative deepening, which remembers each failure as a better bound."""
        cdef Vec[Quad] path  # (state, the block last tried, the least bound among its successors)
        cdef Quad* top
        cdef Row* row
        cdef Vec[uint8_t] rest  # what follows a JSON escape, which needs no search
        cdef int i, target, bound, limit = 0, rest_length = 0
        cdef bint is_escape = self.automata.nodes[origin].kind == JSON_ESCAPE
        while path.size == 0 or not rest.size and not self.automata.nullable(path[path.size - 1].a):
            if path.size == 0:
                limit = self._bound(origin)
                if limit >= ENDLESS:
                    past_limit("on the length of a pattern's shortest match", ENDLESS, "lower its counts")
                path.push(quad(origin, 0, ENDLESS, 0))
                continue
            self.automata.meter.spend(2)
            top = &path[path.size - 1]
            row = self.automata.row(top.a)
            top.b += 1
            if top.b == row.partition.blocks:
                bound = plus(top.c, 1)
                self.bounds.put(top.a, max(bound, self._bound(top.a)))
                path.pop()
                if path.size:
                    path[path.size - 1].c = min(path[path.size - 1].c, bound)
                continue
            target = self.automata.move(top.a, row, top.b)
            if target != DEAD:
                bound = self._bound(target)
                if is_escape and path.size + bound <= limit and self.automata.nodes[target].kind != JSON_ESCAPE:
                    bound = rest_length = self.write(target, &rest)
                    self.bounds.put(target, bound)
                    if path.size + bound > limit:
                        rest.size = 0
                if path.size + bound <= limit:
                    path.push(quad(target, 0, ENDLESS, 0))
                else:
                    top.c = min(top.c, bound)
        for i in range(path.size - 1):
            push_char(text, self.automata.nodes[path[i].a].row.partition.samples[path[i].b])
        text.extend(rest.data, rest.size)
        return path.size - 1 + rest_length

    cdef int tokenize(self, Vec[uint8_t]* text, Vec[int]* tokens) except -1 nogil:
        """The fewest tokens that spell `text`, or ENDLESS. They are appended to `tokens`, unless that is NULL."""
        cdef Vec[int64_t] best  # for each offset: (tokens from there on, the first of them)
        cdef const TrieNode* reached
        cdef int start, stop, node, count, whole = self.whole_tokens.size
        best.pad(text.size, pair(ENDLESS, 0))
        best.push(0)
        for start in reversed(range(text.size)):
            node = 0
            if text.data[start] == WHOLE_TOKEN and whole:
                whole -= 1
                best[start] = pair(plus(head(best[start + 1]), 1), self.whole_tokens[whole])
            for stop in range(start + 1, text.size + 1):
                node = self.trie.child(node, text.data[stop - 1])
                if node == 0 or text.data[stop - 1] == WHOLE_TOKEN:
                    break
                self.automata.meter.spend(1)
                reached, count = &self.trie.nodes[node], plus(head(best[stop]), 1)
                if count <= head(best[start]) and self.trie.is_token(node):
                    best[start] = pair(count, self.trie.order[reached.start])
        start = 0
        while tokens and head(best[0]) < ENDLESS and start < text.size:
            tokens.push(tail(best[start]))
            start += 1 if text.data[start] == WHOLE_TOKEN else self.trie.length_of(tail(best[start]))
        return head(best[0])
