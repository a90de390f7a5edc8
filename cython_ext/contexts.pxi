# Rewrites a grammar whose terminals depend on their neighbours into a plain one with the same sentences.
#
# Each symbol becomes one symbol for each pair of contexts that it can stand between, as in the
# intersection of a grammar with an automaton, and paths that can never end are left without a sentence. It can
# multiply the rules by the cube of the contexts, so it is the last resort.

cdef enum:
    WORK_PER_DEDUCTION = 200


@cython.final
cdef class Contexts:
    cdef Automata automata
    cdef Rules source, result
    cdef Scanning scanning
    cdef list alternatives  # of each source symbol; None for a terminal
    cdef dict following  # terminal -> the class of the characters that can come after it
    cdef dict lexemes  # (terminal, first lexeme) -> {context left: new symbol}
    cdef dict endings  # (symbol, context) -> {context left: new symbol}
    cdef dict waiting  # (symbol, context) -> items
    cdef dict prefixes  # item -> the new symbol for what it has read
    cdef list rules, todo

    def __init__(self, Scanning scanning):
        self.scanning, self.automata, self.source = scanning, scanning.automata, scanning.rules
        self.result = Rules(self.automata)
        self.result.token_lists = self.source.token_lists
        self.following, self.lexemes, self.endings, self.waiting, self.prefixes = {}, {}, {}, {}, {}
        self.rules, self.todo = [], []

    cdef Rules rewrite(self):
        self.deduce_all()
        self.result.load(self.rules, len(self.rules) - 1, ())
        Separation(self.result).settle()
        return self.result

    cdef int deduce_all(self) except -1:
        """Fills in the result's terminals, and `rules`, whose last is the start."""
        self._read_alternatives()
        whole = self._endings(self.source.goal, self.scanning.first_context)
        while self.todo:
            self._deduce(self.todo.pop())
        self.rules.append([(symbol,) for left, symbol in whole.items() if self.automata.nullable(self._guard(left))])
        return 0

    cdef int _read_alternatives(self) except -1:
        """Ignored terminals change the context too, so they become a rule that stands before each terminal."""
        cdef Rules source = self.source
        cdef int symbol, i, dot, padding = source.symbols
        pad = (padding,) if source.ignored.size else ()
        self.alternatives = [None if source.is_terminal(symbol) else [] for symbol in range(source.symbols)]
        self.alternatives.append([(), *[(padding, source.ignored[i]) for i in range(source.ignored.size)]])
        for i in range(source.alternatives.size):
            dot, symbols = source.alternatives[i], []
            while source.symbol[dot] != END:
                symbol = source.symbol[dot]
                symbols += pad if source.is_terminal(symbol) and not source.terminals[symbol].inner else ()
                symbols.append(symbol)
                dot += 1
            symbols += pad if source.lhs[dot] == source.goal else ()
            self.alternatives[source.lhs[dot]].append(symbols)
        return 0

    # Earley's deduction, with contexts for positions. An item is (rule, alternative, symbols read, first context,
    # context now).

    cdef dict _endings(self, int symbol, int context):
        key = symbol, context
        if key not in self.endings:
            self.waiting[key] = []
            if self.alternatives[symbol] is None:
                self.endings[key] = self._variants(symbol, context)
            else:
                self.endings[key] = {}
                for index in range(len(self.alternatives[symbol])):
                    self._reach((symbol, index, 0, context, context), ())
        return self.endings[key]

    cdef int _reach(self, tuple item, tuple spelling) except -1:
        """Notes one more way to read an item's symbols."""
        self.automata.meter.spend(WORK_PER_DEDUCTION)
        rule, index, read, first, now = item
        if read == len(self.alternatives[rule][index]):
            item = rule, -1, 0, first, now  # Finished alternatives share one symbol.
        if item not in self.prefixes:
            self.prefixes[item] = len(self.rules)
            self.rules.append([])
            self.todo.append(item)
        self.rules[self.prefixes[item]].append(spelling)
        return 0

    cdef int _deduce(self, tuple item) except -1:
        rule, index, read, first, now = item
        if index < 0:
            self.endings[rule, first][now] = self.prefixes[item]
            for waiter in self.waiting[rule, first]:
                self._advance(waiter, now, self.prefixes[item])
            return 0
        awaited = self.alternatives[rule][index][read]
        for left, symbol in self._endings(awaited, now).items():
            self._advance(item, left, symbol)
        self.waiting[awaited, now].append(item)
        return 0

    cdef int _advance(self, tuple item, int context, int symbol) except -1:
        rule, index, read, first, _ = item
        spelling = (self.prefixes[item], symbol) if read else (symbol,)
        return self._reach((rule, index, read + 1, first, context), spelling)

    # Terminals

    cdef dict _variants(self, int terminal, int context):
        cdef Automata automata = self.automata
        cdef int state = self.scanning.state_in(terminal, context)
        cdef bint guarded = self.source.terminals[terminal].ending == MATCH_END
        if self.source.terminals[terminal].ending == TOKENS:  # One text ends before it, and another begins.
            if not automata.nullable(self._guard(context)):
                return {}
            return {self.scanning.first_context: ~self.result.copy_terminal(&self.source.terminals[terminal])}
        if not automata.nullable(state) and automata.nodes[state].shortest:
            context = self._relaxed(context, automata.classes.starting_with(&automata.row(state).partition.first))
        key = terminal, state, context
        if key in self.lexemes:
            return self.lexemes[key]
        groups = {}
        for left in self._contexts_left(state, context, guarded):
            relaxed = self._relaxed(left, self._following(terminal)) if automata.nullable(self._guard(left)) else left
            groups.setdefault(relaxed, []).append(left)
        variants = self.lexemes[key] = {}
        for relaxed, members in groups.items():
            # Where the context makes no difference, the terminal keeps its states, and their cached splits.
            plain = len(groups) == 1 and self._guard(context) == self._guard(relaxed) == ANY_TEXT
            plain &= not self.source.terminals[terminal].looks_out
            variant = state if plain else automata.lexeme(state, context, self._goal(guarded, members))
            variants[relaxed] = ~self.result.add_terminal(variant, variant, ANY_END)
        return variants

    cdef set _contexts_left(self, int state, int context, bint guarded):
        cdef Automata automata = self.automata
        if not guarded and context == self.scanning.first_context and not self.scanning.looks_back:
            return {context}
        cdef Row* row
        cdef int block, lexeme = automata.lexeme(state, context, self._goal(guarded, []))
        todo, seen, found = [lexeme], {lexeme, DEAD}, set()
        while todo and lexeme != DEAD:
            lexeme = todo.pop()
            found.add(automata.context_left(automata.nodes[lexeme].a, automata.nodes[lexeme].b, guarded))
            row = automata.row(lexeme)
            automata.meter.spend(WORK_PER_DEDUCTION)
            for block in range(1, row.partition.blocks):
                target = automata.successor(lexeme, row, block)
                if target not in seen:
                    seen.add(target)
                    todo.append(target)
        return found - {DEAD}

    cdef int _goal(self, bint guarded, list contexts) except -1:
        cdef Vec[int] goal
        for item in (int(guarded), *sorted(contexts)):
            goal.push(item)
        return self.automata.lists.intern(goal.data, goal.size)

    cdef int _guard(self, int context) noexcept:
        return self.automata.context_condition(context)

    cdef int _following(self, int terminal) except -1:
        cdef Rules source = self.source
        cdef Vec[int] ended, followers
        cdef ByteSet leads = no_bytes()
        cdef int i
        if terminal not in self.following:
            ended.push(terminal)
            source.followers(&ended, &followers)
            followers.extend(source.ignored.data, source.ignored.size)
            for i in range(source.terminals.size if source.terminals[terminal].ignored else 0):
                followers.push(i)
            for i in range(followers.size):
                add_bytes(&leads, &source.first[followers[i]])
            self.following[terminal] = self.automata.classes.starting_with(&leads)
        return self.following[terminal]

    cdef int _relaxed(self, int context, int next_chars) except -1:
        """The context without its condition, if each of the next characters meets it at once."""
        cdef Automata automata = self.automata
        cdef int i, segment, guard = self._guard(context)
        cdef Row* row = automata.row(guard)
        cdef const int* bounds = automata.classes.bounds.items(next_chars)
        for i in range(0, automata.classes.bounds.length(next_chars), 2):
            segment = segment_of(row.partition, bounds[i])
            while row.partition.starts[segment] < bounds[i + 1]:
                if automata.successor(guard, row, row.partition.owners[segment]) != ANY_TEXT:
                    return context
                segment += 1
        return automata.with_condition(context, ANY_TEXT)
