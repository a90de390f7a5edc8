# Earley sets: immutable, hash-consed, and shared by all matchers of one binding.
#
# A set is a sorted list of kernel items (dot, the set in which the rule began). It holds no finished item but the
# goal's, and it holds the dots past nullable symbols too. What a set predicts depends only on the symbols that it
# awaits, so that lives in a shared core. A set's number is higher than those of its origins.

cdef enum:
    NO_SET = 0


cdef struct Core:
    int awaited  # a sorted list of symbols
    int count, terminal_count
    int64_t* predicted  # [count] sorted (symbol, dot): the predicted dots by the symbol that they wait for
    int* terminals  # [terminal_count] all that can come next


@cython.final
cdef class Chart:
    cdef Rules rules
    cdef Meter meter
    cdef int accepted_dot  # the end of the goal
    cdef Interner[int64_t] sets
    cdef Vec[int] core_of_set  # UNKNOWN until asked for
    cdef Interner[int] lists
    cdef Vec[Core] cores
    cdef Arena arena
    cdef Map core_of_list, closures, advanced, merged, shortcuts
    cdef Vec[int] visit  # of each symbol: the last traversal that met it
    cdef int visits

    def __init__(self, Rules rules):
        self.rules, self.meter = rules, rules.automata.meter
        self.accepted_dot = rules.symbol.size - 1
        self.sets.intern(NULL, 0)
        self.visit.pad(rules.symbols, 0)

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.sets.bytes() + self.core_of_set.bytes() + self.lists.bytes() + self.cores.bytes() + self.arena.bytes()
            + self.core_of_list.bytes() + self.closures.bytes() + self.advanced.bytes() + self.merged.bytes()
            + self.shortcuts.bytes()
        )

    cdef int first_set(self) except -1 nogil:
        cdef Vec[int64_t] items
        items.push(pair(self.accepted_dot - 1, NO_SET))
        if self.rules.passes(self.accepted_dot - 1):
            items.push(pair(self.accepted_dot, NO_SET))
        return self.sets.intern(items.data, items.size)

    cdef bint accepts(self, int earley_set) noexcept nogil:
        return holds_pair(self.sets.items(earley_set), self.sets.length(earley_set), pair(self.accepted_dot, NO_SET))

    # Cores

    cdef inline int core(self, int earley_set) except -1 nogil:
        if earley_set < self.core_of_set.size and self.core_of_set[earley_set] != UNKNOWN:
            return self.core_of_set[earley_set]
        return self._find_core(earley_set)

    cdef int _find_core(self, int earley_set) except -1 nogil:
        cdef const int64_t* items = self.sets.items(earley_set)
        cdef Vec[int] awaited
        cdef int i, core
        for i in range(self.sets.length(earley_set)):
            if head(items[i]) != self.accepted_dot:
                awaited.push(self.rules.symbol[head(items[i])])
        awaited.sort_unique()
        core = self.core_awaiting(awaited.data, awaited.size)
        self.core_of_set.pad(earley_set + 1, UNKNOWN)
        self.core_of_set[earley_set] = core
        return core

    cdef int core_awaiting(self, const int* symbols, int count) except -1 nogil:
        cdef int awaited = self.lists.intern(symbols, count), core = <int>self.core_of_list.get(awaited)
        if core < 0:
            core = self._predict(awaited)
            self.core_of_list.put(awaited, core)
        return core

    cdef int _predict(self, int awaited) except -1 nogil:
        cdef Vec[int] todo, dots, terminals
        cdef Core core
        cdef int i, symbol, known
        self.visits += 1
        todo.extend(self.lists.items(awaited), self.lists.length(awaited))
        while todo.size:
            symbol, known = todo.pop(), dots.size
            if self.visit[symbol] == self.visits:
                continue
            self.visit[symbol] = self.visits
            if self.rules.is_terminal(symbol):
                terminals.push(symbol)
            self.rules.corners(symbol, &dots)
            for i in range(known, dots.size):
                todo.push(self.rules.symbol[dots[i]])
        self.meter.spend(4 * dots.size)
        core.awaited, core.count, core.terminal_count = awaited, dots.size, terminals.size
        core.predicted = <int64_t*>self.arena.take(dots.size * sizeof(int64_t) + terminals.size * sizeof(int))
        core.terminals = <int*>(core.predicted + dots.size)
        for i in range(dots.size):
            core.predicted[i] = pair(self.rules.symbol[dots[i]], dots[i])
        sort(core.predicted, core.predicted + dots.size)
        memcpy(core.terminals, terminals.data, terminals.size * sizeof(int))
        self.cores.push(core)
        return self.cores.size - 1

    cdef inline bint awaits(self, const Core* core, int symbol) noexcept nogil:
        return holds(self.lists.items(core.awaited), self.lists.length(core.awaited), symbol)

    cdef int _closure(self, int core_index, int symbol) except -1 nogil:
        """What a finished symbol does inside a core, as a list: n, the n dots that it leaves, and then, sorted, the
        awaited symbols that it finishes."""
        cdef int closure = <int>self.closures.get(pair(core_index, symbol))
        if closure >= 0:
            return closure
        cdef Core core = self.cores[core_index]
        cdef Vec[int] todo, result, finished
        cdef int i, dot, done
        self.visits += 1
        todo.push(symbol)
        result.push(0)
        while todo.size:
            done = todo.pop()
            if self.visit[done] == self.visits:
                continue
            self.visit[done] = self.visits
            if self.awaits(&core, done):
                finished.push(done)
            i = first_pair_from(core.predicted, core.count, pair(done, 0))
            while i < core.count and head(core.predicted[i]) == done:
                dot = tail(core.predicted[i]) + 1
                while self.rules.passes(dot):
                    result.push(dot)
                    dot += 1
                if self.rules.symbol[dot] == END:
                    todo.push(self.rules.lhs[dot])
                else:
                    result.push(dot)
                self.meter.spend(2)
                i += 1
        result[0] = result.size - 1
        finished.sort()
        result.extend(finished.data, finished.size)
        closure = self.lists.intern(result.data, result.size)
        self.closures.put(pair(core_index, symbol), closure)
        return closure

    # Sets

    cdef inline int advance(self, int earley_set, int terminal) except -1 nogil:
        cdef int result = <int>self.advanced.get(pair(earley_set, terminal))
        if result < 0:
            result = self._advance(earley_set, terminal)
            self.advanced.put(pair(earley_set, terminal), result)
        return result

    cdef int _advance(self, int earley_set, int terminal) except -1 nogil:
        cdef Vec[int64_t] todo, items
        cdef Map seen
        cdef int64_t finished, item
        cdef int i, tidy_at = 1024
        todo.push(pair(earley_set, terminal))
        while todo.size:
            finished = todo.pop()
            if items.size > tidy_at:  # An ambiguous grammar finds each item many times.
                items.sort_unique()
                tidy_at = max(tidy_at, 4 * items.size)
            self._finish(head(finished), tail(finished), &items, &todo, &seen)
        for i in range(items.size):
            item = self._shorten(items[i])
            items[i] = item
        items.sort_unique()
        return self.sets.intern(items.data, items.size)

    cdef int _finish(self, int origin, int symbol, Vec[int64_t]* items, Vec[int64_t]* todo, Map* seen) except -1 nogil:
        """Moves on whatever waits in `origin` for `symbol`."""
        cdef int closure = self._closure(self.core(origin), symbol)
        cdef const int* dots = self.lists.items(closure)
        cdef const int64_t* kernel = self.sets.items(origin)
        cdef int i, dot, finished = self.lists.length(closure) - 1 - dots[0]
        self.meter.spend(dots[0] + self.sets.length(origin))
        for i in range(dots[0]):
            items.push(pair(dots[1 + i], origin))
        for i in range(self.sets.length(origin) if finished else 0):
            dot = head(kernel[i])
            if not holds(dots + 1 + dots[0], finished, self.rules.symbol[dot]):
                continue
            dot += 1
            while self.rules.passes(dot):
                items.push(pair(dot, tail(kernel[i])))
                dot += 1
            if self.rules.symbol[dot] != END:
                items.push(pair(dot, tail(kernel[i])))
            elif self.rules.lhs[dot] == self.rules.goal:
                items.push(pair(self.accepted_dot, NO_SET))
            elif seen.put(pair(tail(kernel[i]), self.rules.lhs[dot]), 0):
                todo.push(pair(tail(kernel[i]), self.rules.lhs[dot]))
        return 0

    cdef int64_t _shorten(self, int64_t item) except -1 nogil:
        """Leo's shortcut: a last symbol that can only finish one other rule finishes that rule directly.

        Then a right-recursive list returns to the same set after each element.
        """
        cdef int dot = head(item), origin = tail(item)
        if origin == NO_SET or self.rules.symbol[dot + 1] != END:
            return item
        cdef int64_t key = pair(origin, self.rules.lhs[dot]), target = self.shortcuts.get(key)
        if target < 0:
            target = self._only_waiter(origin, self.rules.lhs[dot])
            self.shortcuts.put(key, target)
        return pair(self.rules.bridge(self.rules.symbol[dot], head(target)), tail(target)) if target else item

    cdef int64_t _only_waiter(self, int origin, int symbol) except -1 nogil:
        """(rule, its origin) if all that `symbol` does in `origin` is to finish that rule; else 0."""
        cdef int closure = self._closure(self.core(origin), symbol)
        cdef const int* dots = self.lists.items(closure)
        cdef const int64_t* kernel = self.sets.items(origin)
        cdef int64_t found = 0, target
        cdef int i, dot
        for i in range(0 if dots[0] else self.sets.length(origin)):
            dot = head(kernel[i])
            if holds(dots + 1, self.lists.length(closure) - 1, self.rules.symbol[dot]):
                target = pair(self.rules.lhs[dot], tail(kernel[i]))
                if self.rules.symbol[dot + 1] != END or found and found != target:
                    return 0
                found = target
        return found

    cdef int merge(self, int a, int b) except -1 nogil:
        cdef Vec[int64_t] items
        cdef int result = <int>self.merged.get(pair(a, b))
        if result < 0:
            items.extend(self.sets.items(a), self.sets.length(a))
            items.extend(self.sets.items(b), self.sets.length(b))
            self.meter.spend(4 * items.size)
            items.sort_unique()
            result = self.sets.intern(items.data, items.size)
            self.merged.put(pair(a, b), result)
        return result
