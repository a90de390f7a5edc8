# States that end a match where `re.match` does: threads in the order in which it tries them.
#
# A thread that matches cuts those after it, which is also what makes lazy quantifiers work. If a lookahead of that
# thread is still open, the later ones go on, under the condition that it fails.

cdef class OrderedStates(JsonValues):
    cdef int _other_heads(self, Node of, Vec[int]* heads) except -1 nogil:
        if of.kind != ORDERED:
            return JsonValues._other_heads(self, of, heads)
        cdef const int* threads = self.lists.items(of.a)
        cdef int i
        for i in range(self.lists.length(of.a)):
            if i & 1 or threads[i] != ANY_TEXT:
                self._heads(threads[i], heads)
                self._tracker_heads(threads[i], heads)
        return 0

    cdef int _derive_other(self, Node of, int code) except -1 nogil:
        return self._derive_ordered(of, code) if of.kind == ORDERED else JsonValues._derive_other(self, of, code)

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
