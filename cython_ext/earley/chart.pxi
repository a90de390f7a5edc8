# Earley sets, which are immutable, interned, and shared by all matchers of one binding.
#
# An item is a dot and its origin, the set in which its rule began. A set is a sorted list of only its kernel items:
# those that have read something, or in the first set the goal's. (The goal is the rule above the start symbol.) It
# includes the items whose dots have skipped nullable symbols, and it holds no finished item except the goal's. What a
# set predicts depends only on the symbols that its items wait for, so sets with the same such symbols share one
# `Prediction`.
#
# The origin of a rule is *trimmed*: it keeps only the items that wait for that rule, or for a symbol that can begin
# with it. Under `text: word+` and `word: /[a-z]/+ " "?`, a new word can begin after each letter of "abc". The sets at
# those places differ only in the items of the word before. Trimming drops those, so the new words share one origin.

cdef extern from *:
    ctypedef int PredictionId "ID(Prediction)"
    ctypedef int SymbolListId "ID(SymbolList)"
    ctypedef int DotListId "ID(DotList)"

cdef enum:
    # The id of the empty Earley set. It is the origin of the goal's items, and what `advance` returns for a dead parse.
    NO_SET = 0


cdef struct Item:
    DotId dot
    EarleySetId origin


cdef struct Prediction:
    # The symbols that the kernel items wait for, sorted.
    SymbolListId awaited
    # One pair for each predicted item: the symbol that the item waits for, and its dot. They are sorted by symbol.
    Span[SymbolDot] corners
    Span[SymbolId] terminals  # the terminals that a kernel item or a predicted item waits for; no ignored ones


cdef struct Cascade:
    # What a finished symbol does to the predicted items of the set in which it began. The symbol advances those that
    # wait for it. That may finish some of their rules, which then advance other predicted items in the same way.

    DotListId begun  # the dots of the predicted items that have advanced but are not finished, after that advance
    # Of the symbol that set off the cascade and the rules that the cascade finished, those that some kernel item waits
    # for. The list is sorted.
    SymbolListId finished


cdef struct Finished:
    EarleySetId origin
    SymbolId symbol


cdef struct CountedItem:
    EarleySetId origin
    Count count


@cython.final
cdef class Chart:
    cdef Rules rules
    cdef Workspace work
    cdef DotId last_dot  # the dot at the end of the goal's alternative
    cdef Interner[Item] items  # the sorted kernel items of each Earley set, indexed by EarleySetId
    # The cached results of `prediction_of`, indexed by Earley set, and of `prediction_of_symbol`, indexed by symbol. An
    # entry is UNKNOWN until it is computed.
    cdef Vec[PredictionId] prediction_of_set, symbol_predictions
    cdef Vec[Prediction] predictions
    cdef Interner[SymbolId] symbol_lists
    cdef Interner[DotId] dot_lists
    cdef Arena arena
    cdef Map[PredictionId] prediction_of_list
    cdef Map[Cascade] cascades  # the results of `find_cascade`, keyed by prediction and finished symbol
    cdef Map[EarleySetId] advanced  # the results of `advance`, keyed by set and terminal
    cdef Map[EarleySetId] merged  # the results of `merge`, keyed by the two sets
    # For Leo's optimization: the results of `_find_only_effect`, keyed by origin and finished symbol. Each is the one
    # rule that the symbol then finishes in an older set, or has NO_SYMBOL if there is no such single effect.
    cdef Map[Finished] only_effects
    cdef Map[EarleySetId] trimmed  # each origin after it has been trimmed for a rule, keyed by that origin and rule

    def __init__(self, Rules rules):
        self.rules, self.work, self.last_dot = rules, rules.regexes.work, rules.goal_dot + 1
        self.items.intern(span(<Item*>NULL, 0))  # The empty set is interned first, so that its id is NO_SET.

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.items.bytes() + self.prediction_of_set.bytes() + self.predictions.bytes() + self.symbol_lists.bytes()
            + self.dot_lists.bytes() + self.arena.bytes() + self.prediction_of_list.bytes() + self.cascades.bytes()
            + self.advanced.bytes() + self.merged.bytes() + self.only_effects.bytes() + self.trimmed.bytes()
            + self.symbol_predictions.bytes()
        )

    cdef EarleySetId first_set(self) except -1 nogil:
        cdef Vec[Item] items
        items.push(Item(self.rules.goal_dot, NO_SET))
        if self.rules.can_skip(self.rules.goal_dot):
            items.push(Item(self.last_dot, NO_SET))
        return self.items.intern(items.view())

    cdef inline bint may_ignore(self, EarleySetId earley_set) noexcept nogil:
        """Whether an ignored terminal may begin in the Earley set. It may in every set, unless the grammar allows no
        ignored text at its end. Then it may not in a set whose only item is the finished goal, and it may at the text's
        start only if `rules.ignores_at_start`."""
        if self.rules.ignores_at_end:
            return True
        cdef DotId first = self.items[earley_set][0].dot
        return self.rules.ignores_at_start if first == self.rules.goal_dot else first != self.last_dot

    cdef bint is_sentence(self, EarleySetId earley_set) noexcept nogil:
        return self.items[earley_set].holds(Item(self.last_dot, NO_SET))

    # Predictions and cascades

    cdef inline PredictionId prediction_of(self, EarleySetId earley_set) except -1 nogil:
        if earley_set < self.prediction_of_set.size and self.prediction_of_set[earley_set] != UNKNOWN:
            return self.prediction_of_set[earley_set]
        return self._find_prediction(earley_set)

    cdef PredictionId _find_prediction(self, EarleySetId earley_set) except -1 nogil:
        cdef Vec[SymbolId] awaited
        cdef Item item
        for item in self.items[earley_set]:
            if item.dot != self.last_dot:
                awaited.push(self.rules.symbol_at[item.dot])
        awaited.sort_unique()
        self.prediction_of_set.pad(earley_set + 1, UNKNOWN)
        self.prediction_of_set[earley_set] = self._prediction_for(awaited.view())
        return self.prediction_of_set[earley_set]

    cdef inline PredictionId prediction_of_symbol(self, SymbolId symbol) except -1 nogil:
        self.symbol_predictions.pad(symbol + 1, UNKNOWN)
        if self.symbol_predictions[symbol] == UNKNOWN:
            self.symbol_predictions[symbol] = self._prediction_for(span(&symbol, 1))
        return self.symbol_predictions[symbol]

    cdef PredictionId _prediction_for(self, Span[SymbolId] awaited) except -1 nogil:
        cdef SymbolListId listed = self.symbol_lists.intern(awaited)
        cdef PredictionId prediction = self.prediction_of_list.get(listed)
        if prediction == UNKNOWN:
            prediction = self._predict(listed)
            self.prediction_of_list.put(listed, prediction)
        return prediction

    cdef PredictionId _predict(self, SymbolListId awaited) except -1 nogil:
        cdef Vec[SymbolId] todo, terminals
        cdef Vec[DotId] dots
        cdef Prediction made
        cdef SymbolId symbol
        cdef DotId dot
        cdef int i, known
        self.work.visited.reset(self.rules.symbol_count)
        todo.extend(self.symbol_lists[awaited])
        while todo.size:
            symbol, known = todo.pop(), dots.size
            if not self.work.visited.mark(symbol):
                continue
            if self.rules.is_terminal(symbol):
                terminals.push(symbol)
            self.rules.add_corners(symbol, &dots)
            self.work.visited.make_room(self.rules.symbol_count)  # `add_corners` may have made new symbols.
            for dot in dots.view().skip(known):
                todo.push(self.rules.symbol_at[dot])
        self.work.spend(4 * dots.size)
        made.awaited = awaited
        made.corners = span(<SymbolDot*>self.arena.take(dots.size * sizeof(SymbolDot)), dots.size)
        made.terminals = span(copy_into(&self.arena, terminals.view()), terminals.size)
        for i in range(dots.size):
            made.corners[i] = SymbolDot(self.rules.symbol_at[dots[i]], dots[i])
        made.corners.sort()
        self.predictions.push(made)
        return self.predictions.size - 1

    cdef inline Span[SymbolDot] corners_at(self, PredictionId prediction, SymbolId symbol) noexcept nogil:
        return self.predictions[prediction].corners.starting_with(symbol)

    cdef inline bint awaits(self, PredictionId prediction, SymbolId symbol) noexcept nogil:
        return self.symbol_lists[self.predictions[prediction].awaited].holds(symbol)

    cdef inline int find_cascade(self, PredictionId prediction, SymbolId first, Cascade* found) except -1 nogil:
        found[0] = self.cascades.get(key_of(prediction, first))
        return self._find_new_cascade(prediction, first, found) if found.begun == UNKNOWN else 0

    cdef int _find_new_cascade(self, PredictionId prediction, SymbolId first, Cascade* found) except -1 nogil:
        cdef Vec[SymbolId] todo, finished
        cdef Vec[DotId] begun
        cdef SymbolDot corner
        cdef SymbolId symbol
        cdef DotId dot
        self.work.visited.reset(self.rules.symbol_count)
        todo.push(first)
        while todo.size:
            symbol = todo.pop()
            if not self.work.visited.mark(symbol):
                continue
            if self.awaits(prediction, symbol):
                finished.push(symbol)
            for corner in self.corners_at(prediction, symbol):
                dot = corner.dot + 1
                while self.rules.can_skip(dot):
                    begun.push(dot)
                    dot += 1
                if self.rules.symbol_at[dot] == END:
                    todo.push(self.rules.rule_at[dot])
                else:
                    begun.push(dot)
                self.work.spend(2)
        finished.sort()
        found.begun = self.dot_lists.intern(begun.view())
        found.finished = self.symbol_lists.intern(finished.view())
        return self.cascades.put(key_of(prediction, first), found[0])

    # Making Earley sets

    cdef inline EarleySetId advance(self, EarleySetId earley_set, SymbolId terminal) except -1 nogil:
        """Returns the Earley set after the terminal, which began in `earley_set` and has now ended. That is NO_SET if
        no item waits for the terminal. The result is cached."""
        cdef EarleySetId result = self.advanced.get(key_of(earley_set, terminal))
        if result == UNKNOWN:
            result = self._advance(Finished(earley_set, terminal))
            self.advanced.put(key_of(earley_set, terminal), result)
        return result

    cdef EarleySetId _advance(self, Finished terminal) except -1 nogil:
        cdef Vec[Finished] todo
        cdef Vec[Item] items
        cdef Set seen
        cdef int i, tidy_at = 1024
        todo.push(terminal)
        while todo.size:
            if items.size > tidy_at:  # An ambiguous grammar finds each item many times, so drop the copies early.
                items.sort_unique()
                tidy_at = max(tidy_at, 4 * items.size)
            self._move_waiters(todo.pop(), &items, &todo, &seen)
        for i in range(items.size):
            items[i].dot = self.rules.past_jump(items[i].dot)
            self._shorten(&items[i])
        return self._intern(&items)

    cdef inline EarleySetId _intern(self, Vec[Item]* items) except -1 nogil:
        items.sort_unique()
        if self.rules.set_rules is not None and self.rules.set_rules.sets.any_overlaps and items.size > 1:
            self._merge_seen_members(items)
        if self.rules.counted is not None and items.size > 1:
            self._merge_counts(items)
        return self.items.intern(items.view())

    cdef int _merge_counts(self, Vec[Item]* items) except -1 nogil:
        """Merges those of `items` that belong to the same counted rule, have the same origin, and have ranges of
        remaining repetitions that overlap or are adjacent.

        A text may be cut into more or fewer repetitions. One range then covers all those parses: "2 to 4 more" and "3
        to 5 more" become "2 to 5 more" (see grammar/counted_rules.pxi).
        """
        cdef Vec[CountedItem] counted
        cdef CountedItem each, merged
        cdef Item item
        cdef int kept = 0
        for item in items.view():
            each = CountedItem(item.origin, self.rules.counted.count_at.get(item.dot))
            if each.count.rule == UNKNOWN:
                items.data[kept] = item
                kept += 1
            else:
                counted.push(each)
        if counted.size == 0:
            return 0
        items.size = kept
        counted.sort()
        counted.push(CountedItem(NO_SET, Count(NO_SYMBOL, 0, 0)))
        merged = counted[0]
        for each in counted.view().skip(1):
            if each.origin == merged.origin and each.count.rule == merged.count.rule and (
                each.count.least <= plus(merged.count.most, 1)
            ):
                merged.count.most = max(merged.count.most, each.count.most)
            else:
                items.push(Item(self.rules.counted.dot_of(self.rules, merged.count), merged.origin))
                merged = each
        items.sort()
        return 0

    cdef inline EarleySetId _trim(self, EarleySetId origin, SymbolId rule) except -1 nogil:
        cdef EarleySetId result = origin if self.items[origin].size == 1 else self.trimmed.get(key_of(origin, rule))
        if result == UNKNOWN:
            result = self._trim_anew(origin, rule)
            self.trimmed.put(key_of(origin, rule), result)
        return result

    cdef EarleySetId _trim_anew(self, EarleySetId origin, SymbolId rule) except -1 nogil:
        cdef Vec[Item] kept
        cdef SymbolId awaited
        cdef Item item
        self.work.spend(2 * self.items[origin].size)
        for item in self.items[origin]:
            awaited = self.rules.symbol_at[item.dot]
            if awaited == rule or awaited != END and not self.rules.is_terminal(awaited) and (
                self.corners_at(self.prediction_of_symbol(awaited), rule).size
            ):
                kept.push(item)
        return origin if kept.size == self.items[origin].size else self.items.intern(kept.view())

    cdef int _merge_seen_members(self, Vec[Item]* items) except -1 nogil:
        """Merges those of `items` that have just read the same text as different members of a member set, and agree in
        everything else. The merged item waits for a symbol that stands for both (see `SetRules.merge`).

        One text can match several members. With an item for each, every such text would multiply the items.
        """
        cdef Item one, other
        cdef SymbolId both, rule
        cdef int i = 0, j
        while i < items.size:
            j = i + 1 if self.rules.set_rules.may_merge(self.rules.symbol_at[items.data[i].dot]) else items.size
            while j < items.size:
                one, other, both = items.data[i], items.data[j], NO_SYMBOL
                rule = self.rules.rule_at[one.dot]
                self.work.spend(1)
                if one.origin == other.origin and self.rules.rule_at[other.dot] == rule:
                    both = self.rules.set_rules.merge(
                        self.rules, self.rules.symbol_at[one.dot], self.rules.symbol_at[other.dot]
                    )
                if both == NO_SYMBOL:
                    j += 1
                else:
                    items.data[i].dot, items.data[j] = self.rules.bridge(both, rule), items.last()
                    items.pop()
            i += 1
        items.sort_unique()
        return 0

    cdef int _move_waiters(self, Finished done, Vec[Item]* items, Vec[Finished]* todo, Set* seen) except -1 nogil:
        """Earley's completer: advances the items of `done.origin` that wait for the finished symbol, or for a rule that
        its cascade finishes. Appends the advanced items that are unfinished, and the finished goal, to `items`. Any
        other rule that a kernel item finishes goes on `todo` with its origin, unless `seen` already has that pair."""
        cdef Cascade cascade
        cdef Item item
        cdef DotId dot
        self.find_cascade(self.prediction_of(done.origin), done.symbol, &cascade)
        cdef Span[SymbolId] finished = self.symbol_lists[cascade.finished]
        self.work.spend(self.dot_lists[cascade.begun].size + self.items[done.origin].size)
        for dot in self.dot_lists[cascade.begun]:
            items.push(Item(dot, self._trim(done.origin, self.rules.rule_at[dot])))
        if finished.size == 0:
            return 0
        for item in self.items[done.origin]:
            if not finished.holds(self.rules.symbol_at[item.dot]):
                continue
            item.dot += 1
            while self.rules.can_skip(item.dot):
                items.push(item)
                item.dot += 1
            if self.rules.symbol_at[item.dot] != END:
                items.push(item)
            elif self.rules.rule_at[item.dot] == self.rules.goal:
                items.push(Item(self.last_dot, NO_SET))
            elif seen.add(key_of(item.origin, self.rules.rule_at[item.dot])):
                todo.push(Finished(item.origin, self.rules.rule_at[item.dot]))
        return 0

    cdef int _shorten(self, Item* item) except -1 nogil:
        """Applies Leo's optimization to the item, in place.

        It applies if the item waits for its last symbol, and the only effect of finishing its rule is to finish one
        outer rule (`_find_only_effect`). The item then becomes one of that outer rule, with the outer rule's origin,
        and waits for the same symbol. So a right-recursive list returns to the same set after each element, instead of
        growing a chain of origins.
        """
        if item.origin == NO_SET or self.rules.symbol_at[item.dot + 1] != END:
            return 0
        cdef Finished done = Finished(item.origin, self.rules.rule_at[item.dot])
        cdef Finished effect = self.only_effects.get(key_of(done.origin, done.symbol))
        if effect.origin == UNKNOWN:
            self._find_only_effect(done, &effect)
            self.only_effects.put(key_of(done.origin, done.symbol), effect)
        if effect.symbol != NO_SYMBOL:
            item[0] = Item(self.rules.bridge(self.rules.symbol_at[item.dot], effect.symbol), effect.origin)
        return 0

    cdef int _find_only_effect(self, Finished done, Finished* effect) except -1 nogil:
        """If the only effect of finishing `done` is to finish one rule that began in one older set, sets `effect` to
        that rule and that set. Otherwise sets `effect.symbol` to NO_SYMBOL.

        The first case holds if every item of `done.origin` that advances, directly or through the cascade, has no
        symbol left, and the kernel items among them all have the same rule and the same origin.
        """
        cdef Cascade cascade
        cdef Finished found = Finished(NO_SET, NO_SYMBOL)
        cdef Item item
        effect[0] = found
        self.find_cascade(self.prediction_of(done.origin), done.symbol, &cascade)
        if self.dot_lists[cascade.begun].size:
            return 0
        for item in self.items[done.origin]:
            if self.symbol_lists[cascade.finished].holds(self.rules.symbol_at[item.dot]):
                if self.rules.symbol_at[item.dot + 1] != END:
                    return 0
                if found.symbol != NO_SYMBOL:
                    if found.symbol != self.rules.rule_at[item.dot] or found.origin != item.origin:
                        return 0
                found = Finished(item.origin, self.rules.rule_at[item.dot])
        effect[0] = found
        return 0

    cdef EarleySetId merge(self, EarleySetId one, EarleySetId other) except -1 nogil:
        cdef Vec[Item] items
        cdef EarleySetId result = self.merged.get(key_of(one, other))
        if result == UNKNOWN:
            items.extend(self.items[one])
            items.extend(self.items[other])
            self.work.spend(4 * items.size)
            result = self._intern(&items)
            self.merged.put(key_of(one, other), result)
        return result
