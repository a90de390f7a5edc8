# Rewrites a grammar whose terminals depend on their neighbours into a plain grammar with the same sentences.
#
# Each symbol gets one new symbol, a *variant*, for each pair of contexts that it can stand between, as in the
# intersection of a grammar with an automaton. In `INT INT`, the first INT leaves the context "no digit next". The
# second INT has no text in that context, so the alternative vanishes. Rewriting can multiply the number of rules by the
# cube of the number of contexts, so it is the last resort.
#
# The new rules are found by Earley's algorithm, with contexts in place of positions in a text. An item is the tuple
# (rule, alternative, symbols read, first context, current context). New symbols are numbered as in ir.py.
#
# A member set has no list of alternatives to multiply. It is *sealed* instead: copied unchanged, with all the symbols
# that it uses. Only its closer (in JSON, the closing brace) decides the context after it. That would be wrong if a
# terminal outside the set could see any other text of the set, so such a grammar is refused.

cdef enum:
    WORK_PER_DEDUCTION = 200  # A deduction makes Python objects, so it costs far more than one table lookup.
    # An item has this in place of the index of its alternative once it has read the whole alternative.
    FINISHED_RULE = -1


@cython.final
cdef class Rewriting:
    cdef Regexes regexes
    cdef Rules source
    cdef Lookbehinds lookbehinds
    # The rewritten grammar. Until `loaded` is called, `result` holds only the new terminals, and the new rules are in
    # the list `new_rules`. `__init__` appends the new start rule to that list last.
    cdef Rules result
    cdef list new_rules
    cdef dict special
    # Maps each source symbol that has been sealed (a member set, or a symbol that one uses) to the new symbol that is
    # its unchanged copy.
    cdef dict sealed
    # Indexed by source symbol: its alternatives as `_read_alternatives` prepares them, or None for a terminal. One more
    # element, the last, is the added rule for any number of ignored terminals.
    cdef list alternatives
    # The cached results of `_chars_after`. Maps a source terminal to a character class that has every character that
    # can directly follow the terminal, and perhaps more.
    cdef dict chars_after
    # The cached results of `_variants_of_terminal`. Maps (source terminal, its first state, the context before it) to a
    # dict from each context that it can leave to the new terminal for that case.
    cdef dict terminal_variants
    # Maps (source symbol, the context before it) to a dict from each context that the symbol can leave to the new
    # symbol for that case.
    cdef dict variants
    cdef dict waiting  # maps (symbol, context) to the items that wait for that symbol to begin in that context
    cdef dict symbol_of_item  # maps an item to the new rule that derives the text which the item has read so far
    cdef list todo  # the items that `_deduce` has yet to process

    def __init__(self, Rules source):
        self.regexes, self.source, self.lookbehinds = source.regexes, source, lookbehinds_of(source)
        self.result, self.new_rules, self.todo = Rules(self.regexes, source.token_lists), [], []
        self.chars_after, self.terminal_variants, self.variants = {}, {}, {}
        self.waiting, self.symbol_of_item, self.special, self.sealed = {}, {}, {}, {}
        self._read_alternatives()
        whole = self._variants_of(source.goal, self.lookbehinds.first_context)
        while self.todo:
            self._deduce(self.todo.pop())
        self.new_rules.append([(symbol,) for left, symbol in whole.items() if lets_text_end(self.regexes, left)])

    cdef Rules loaded(self):
        self.result.load(self.new_rules, len(self.new_rules) - 1, (), self.special)
        return self.result

    cdef set usable_terminals(self):
        """Returns the `number_in_program` of each source terminal that has a variant in some sentence of the rewritten
        grammar. A terminal for a named token, or one that occurs only in a sealed copy, has no such variant. `loaded`
        must have been called first."""
        cdef DotId dot
        todo, reached = [self.result.goal], {self.result.goal}
        while todo:
            for dot in dots_of(&self.result.alternatives, todo.pop()):
                while self.result.symbol_at[dot] != END:
                    if self.result.symbol_at[dot] not in reached:
                        reached.add(self.result.symbol_at[dot])
                        todo.append(self.result.symbol_at[dot])
                    dot += 1
        return {
            self.source.terminals[key[0]].number_in_program
            for key, variants in self.terminal_variants.items() if any([~each in reached for each in variants.values()])
        }

    cdef int _read_alternatives(self) except -1:
        """Copies the source's alternatives into `self.alternatives`. Of a member set, it copies only the closer.

        Ignored terminals change the context too, so they are made explicit, as a new rule `padding` for any number of
        them. It goes before each terminal and at the end of the goal. But if ignored text may not end the text, it goes
        after each terminal that is not the last (`is_last`), and at the start of the goal if `ignores_at_start` is set.
        The terminals of an embedded grammar (`in_part`) get no padding.
        """
        cdef Rules source = self.source
        cdef SymbolId symbol, padding = source.symbol_count
        cdef MemberSetId member_set
        cdef DotId dot
        cdef bint is_padded, pads_before = source.ignores_at_end
        self.alternatives = [None if source.is_terminal(symbol) else [] for symbol in range(source.symbol_count)]
        self.alternatives.append([(), *[(padding, symbol) for symbol in source.ignored.view()]])
        for dot in source.alternatives.dots.view():
            member_set = source.set_of(source.rule_at[dot])
            if member_set != UNKNOWN and dot != source.set_rules.rules[member_set].closer:
                continue
            symbols = []
            while source.symbol_at[dot] != END:
                symbol = source.symbol_at[dot]
                is_padded = source.ignored.size and source.is_terminal(symbol) and not (
                    source.terminals[symbol].in_part or source.terminals[symbol].is_last
                )
                symbols += [symbol] if not is_padded else [padding, symbol] if pads_before else [symbol, padding]
                dot += 1
            if source.ignored.size and source.rule_at[dot] == source.goal and source.ignores_at_start:
                symbols.insert(len(symbols) if pads_before else 0, padding)
            self.alternatives[source.rule_at[dot]].append(symbols)
        return 0

    # Rewriting rules

    cdef dict _variants_of(self, SymbolId symbol, ContextId context):
        """Returns a dict for the source symbol when it begins in `context`, which maps each context that it can leave
        to the new symbol for that case. For a rule, the first call queues the rule's items, and the dict fills up
        later, as `_deduce` processes them."""
        key = symbol, context
        if key not in self.variants:
            self.waiting[key] = []
            if self.alternatives[symbol] is None:
                self.variants[key] = self._variants_of_terminal(symbol, context)
            else:
                if self.source.set_of(symbol) != UNKNOWN:
                    self._check_sealable(symbol, context)
                self.variants[key] = {}
                for index in range(len(self.alternatives[symbol])):
                    self._reach((symbol, index, 0, context, context), ())
        return self.variants[key]

    cdef int _reach(self, tuple item, tuple new_symbols) except -1:
        """Records one way to reach the item. Each item has a new rule that derives the text which it has read, and
        `new_symbols` becomes an alternative of that rule. An item that is reached for the first time is put on `todo`.

        If the item finishes a member set, the alternative is the set's sealed copy instead of `new_symbols`.
        """
        self.regexes.work.spend(WORK_PER_DEDUCTION)
        rule, index, read, first, now = item
        if read == len(self.alternatives[rule][index]):
            # All the finished items of this rule with the same first and current contexts become one item, so that they
            # share one new symbol.
            item = rule, FINISHED_RULE, 0, first, now
            if self.source.set_of(rule) != UNKNOWN:
                new_symbols = (self._sealed_copy(rule),)
            elif rule in self.source.special:
                self.special[self.symbol_of_item.get(item, len(self.new_rules))] = self.source.special[rule]
        if item not in self.symbol_of_item:
            self.symbol_of_item[item] = len(self.new_rules)
            self.new_rules.append([])
            self.todo.append(item)
        self.new_rules[self.symbol_of_item[item]].append(new_symbols)
        return 0

    cdef int _deduce(self, tuple item) except -1:
        rule, index, read, first, now = item
        if index == FINISHED_RULE:
            self.variants[rule, first][now] = self.symbol_of_item[item]
            for waiter in self.waiting[rule, first]:
                self._advance(waiter, now, self.symbol_of_item[item])
            return 0
        awaited = self.alternatives[rule][index][read]
        for left, new_symbol in self._variants_of(awaited, now).items():
            self._advance(item, left, new_symbol)
        self.waiting[awaited, now].append(item)
        return 0

    cdef int _advance(self, tuple item, context, new_symbol) except -1:
        rule, index, read, first, _ = item
        new_symbols = (self.symbol_of_item[item], new_symbol) if read else (new_symbol,)
        return self._reach((rule, index, read + 1, first, context), new_symbols)

    # Sealing member sets

    cdef int _check_sealable(self, SymbolId rule, ContextId context) except -1:
        """Raises `GrammarError` if the member set `rule` cannot be sealed where it begins in `context`. That is so if
        the context restricts the text that comes next. It is also so if any terminal has a lookbehind that could see
        more than one character before that terminal, or any character if the set's closer is empty."""
        cdef bint is_seen = condition_of(self.regexes, context) != ANY_TEXT, has_closer = any(self.alternatives[rule])
        cdef SymbolId terminal
        if self.lookbehinds.exist():
            for terminal in range(self.source.terminals.size):
                if self.lookbehinds.has(terminal):
                    is_seen |= looks_back(self.regexes, self.source.terminals[terminal].pattern, has_closer)
        if is_seen:
            raise GrammarError(
                "a terminal can look into a JSON object whose keys may come in any order. Keep its lookarounds and "
                "its longer matches out of the object" + advice(', or pass key_order="declared" for the schema', "")
            )
        return 0

    cdef object _sealed_copy(self, SymbolId rule):
        cdef Rules source = self.source
        cdef Vec[SymbolId] todo
        cdef Vec[DotId] alternatives
        cdef DotId dot
        copy = self._sealed_symbol(rule, &todo)
        while todo.size:
            rule = todo.pop()
            alternatives.clear()
            if source.set_of(rule) == UNKNOWN:
                alternatives.extend(dots_of(&source.alternatives, rule))
            else:
                source.set_rules.add_alternatives(source.set_of(rule), &alternatives)
            if rule in source.special:
                self.special[self.sealed[rule]] = source.special[rule]
            for dot in alternatives.view():
                symbols = []
                while source.symbol_at[dot] != END:
                    symbols.append(self._sealed_symbol(source.symbol_at[dot], &todo))
                    dot += 1
                self.new_rules[self.sealed[rule]].append(symbols)
        return copy

    cdef object _sealed_symbol(self, SymbolId symbol, Vec[SymbolId]* todo):
        if symbol not in self.sealed:
            if self.source.is_terminal(symbol):
                self.sealed[symbol] = ~self.result.copy_terminal(&self.source.terminals[symbol])
            else:
                self.sealed[symbol] = len(self.new_rules)
                self.new_rules.append([])
                todo.push(symbol)
        return self.sealed[symbol]

    # Rewriting terminals

    cdef dict _variants_of_terminal(self, SymbolId terminal, ContextId context):
        cdef Regexes regexes = self.regexes
        cdef StateId variant, state = state_in_context(regexes, self.source, self.lookbehinds, terminal, context)
        cdef bint ends_as_re_does = self.source.terminals[terminal].end_rule == MATCH_END
        cdef ContextId left, relaxed
        if self.source.terminals[terminal].is_named_token:
            if not lets_text_end(regexes, context):
                return {}
            return {self.lookbehinds.first_context: ~self.result.copy_terminal(&self.source.terminals[terminal])}
        if not regexes.nullable(state) and regexes.nodes[state].shortest:
            context = self._relaxed(context, regexes.classes.starting_with(first_bytes_of(regexes, state)))
        key = terminal, state, context
        if key in self.terminal_variants:
            return self.terminal_variants[key]
        groups = {}
        for left in self._contexts_left(state, context, ends_as_re_does):
            relaxed = self._relaxed(left, self._chars_after(terminal)) if lets_text_end(regexes, left) else left
            groups.setdefault(relaxed, []).append(left)
        variants = self.terminal_variants[key] = {}
        for relaxed, members in groups.items():
            # Nothing that can follow the terminal tells the contexts in `members` apart, so they share one new
            # terminal. It keeps the plain `state` if the contexts make no difference to its texts, so that the cached
            # token partitions of that state still serve. Otherwise it gets a state that matches only the texts that
            # `context` allows and that leave one of `members`.
            variant = state
            if (
                len(groups) > 1 or self.source.terminals[terminal].sees_outside
                or condition_of(regexes, context) != ANY_TEXT or condition_of(regexes, relaxed) != ANY_TEXT
            ):
                variant = make_variant(regexes, state, context, self._wanted(ends_as_re_does, members))
            variants[relaxed] = ~self.result.add_terminal(variant, variant, ANY_END)
            self.result.terminals.last().role = self.source.terminals[terminal].role
        return variants

    cdef list _contexts_left(self, StateId state, ContextId context, bint ends_as_re_does):
        """Returns, sorted, all the contexts that a terminal can leave if it begins in `state` and `context`.
        `ends_as_re_does` says that the terminal ends only where `re.match` ends it, instead of at any match."""
        cdef Regexes regexes = self.regexes
        if not ends_as_re_does and context == self.lookbehinds.first_context and not self.lookbehinds.exist():
            return [context]
        cdef Transitions* moves
        cdef Variant fields
        cdef StateId target, variant = make_variant(regexes, state, context, self._wanted(ends_as_re_does, []))
        cdef int block
        if variant == DEAD:
            return []
        todo, seen, found = [variant], {variant, DEAD}, set()
        while todo:
            variant = todo.pop()
            fields = regexes.nodes[variant].fields.variant
            found.add(context_left(regexes, fields.state, fields.context, ends_as_re_does))
            moves = transitions_of(regexes, variant)
            regexes.work.spend(WORK_PER_DEDUCTION)
            for block in range(1, moves.partition.blocks):
                target = successor(regexes, variant, moves, block)
                if target not in seen:
                    seen.add(target)
                    todo.append(target)
        return sorted(found - {NO_CONTEXT})

    cdef WantedContextsId _wanted(self, bint ends_as_re_does, list contexts) except -1:
        cdef Vec[ContextId] wanted
        for context in sorted(contexts):
            wanted.push(context)
        cdef ContextListId listed = self.regexes.context_lists.intern(wanted.view())
        return self.regexes.wanted_contexts.intern(WantedContexts(ends_as_re_does, listed))

    cdef ClassId _chars_after(self, SymbolId terminal) except -1:
        cdef Rules source = self.source
        cdef Vec[SymbolId] followers
        cdef ByteSet leads = no_bytes()
        cdef SymbolId follower
        if terminal not in self.chars_after:
            source.add_followers(span(&terminal, 1), &followers)
            followers.extend(source.ignored.view())
            if source.terminals[terminal].ignored:
                for follower in range(source.terminals.size):
                    followers.push(follower)
            for follower in followers.view():
                add_bytes(&leads, &source.first_bytes[follower])
            self.chars_after[terminal] = self.regexes.classes.starting_with(&leads)
        return self.chars_after[terminal]

    cdef ContextId _relaxed(self, ContextId context, ClassId next_chars) except -1:
        """Returns the context without its restriction on the next text (such as "no digit next"), if every text that
        begins with one of `next_chars` meets that restriction. Otherwise returns the context unchanged."""
        cdef StateId condition = condition_of(self.regexes, context)
        cdef Transitions* moves = transitions_of(self.regexes, condition)
        cdef Span[int] bounds = self.regexes.classes.bounds[next_chars]
        cdef int i, block
        for i in range(0, bounds.size, 2):
            for block in blocks_between(moves.partition, bounds[i], bounds[i + 1]):
                if successor(self.regexes, condition, moves, block) != ANY_TEXT:
                    return context
        return with_condition(self.regexes, context, ANY_TEXT)
