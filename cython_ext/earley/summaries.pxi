# Summaries, from which the Earley parser makes masks without parsing each token.
#
# A *summary* is like a token partition, but for a whole symbol or the rest of an alternative instead of one terminal.
# It holds the tokens of a suffix set that end inside the symbol, and the suffix sets that come out at its end (the
# exits). For `pair: KEY ":" NUMBER`, the token `a:` is inside, and the token `a:1,` exits with `,` left to read.
#
# A summary does not depend on where in a text the symbol stands, so it is cached for the grammar, however deep the
# nesting. Ignored terminals count as part of the terminal before them. The summary of a symbol covers only its texts of
# at least one byte. A rule's summary starts from its first terminals, and needs another rule's only for the bytes after
# them. So the depth of the recursion is bounded by the length of a token.
#
# A *prediction* (see chart.pxi) holds the rules that an Earley set predicts. An exit *climbs* when it is run through
# those of them that begin with its symbol, then through those that begin with the rules that it finishes, and so on.
#
# The costs in a summary reach only to the end of the symbol or alternative. The caller of `add` passes the cost of what
# comes after that.

cdef extern from *:
    ctypedef int SuffixSetListId "ID(SuffixSetList)"
    ctypedef int ClimbId "ID(Climb)"

cdef enum:
    NO_EXITS = -1
    # If `Summaries.climb` is given at least this many exits, they all climb in one shared pass, so that an exit which
    # several of them lead to is followed only once. That result is not cached. If it is given fewer, each climbs by
    # itself, and its result is cached.
    WORTH_ONE_CLIMB = 64


cdef struct SuffixSetBlock:
    # Up to 64 suffix set ids: bit i of `bits` stands for the id `64 * index + i`. This saves space because ids often
    # cluster. In an ambiguous grammar a token of many spaces exits at each of its offsets, and those suffix sets are
    # made one after the other.

    int64_t index
    uint64_t bits


cdef struct Summary:
    TokenSetId inside
    SuffixSetListId exits  # the id of the list of suffix sets that come out at the end, or NO_EXITS if none do


cdef struct Exit:
    # A suffix set whose tokens have reached the end of `symbol`, and still have bytes left.

    SymbolId symbol
    SuffixSetId suffixes


cdef struct EndInside:
    # A set of tokens that end inside `rule`, a predicted rule that an exit has climbed into.

    SymbolId rule
    TokenSetId tokens


cdef struct Climb:
    # The cached result of one exit's climb through the rules of one prediction (see `Summaries._climb_of_one`).

    Span[EndInside] inside
    # An `Exit` for each time that the climb finishes a symbol that a kernel item waits for: that symbol, and the suffix
    # set that is still to be read.
    Span[Exit] exits


cdef struct ClimbStart:
    PredictionId prediction
    Exit exit


@cython.final
cdef class Summaries:
    cdef TokenTables tables
    cdef Lexing lexing
    cdef Rules rules
    cdef Chart chart
    cdef SetCosts costs  # the source of the costs that these summaries carry; None if they carry no costs
    cdef bint with_costs
    cdef Interner[SuffixSetBlock] suffix_set_lists
    # The cached summaries. `of_symbol` has those of a whole symbol, keyed by suffix set and symbol. `of_dot` has those
    # of the rest of an alternative, keyed by suffix set and dot.
    cdef Map[Summary] of_symbol, of_dot
    cdef Map[Summary] of_ignored  # the summaries of any run of ignored terminals (`find_ignored`), keyed by suffix set
    cdef Numbering[ClimbStart] climb_starts
    # The results of `_climb_of_one`, indexed by the number that `climb_starts` gives to a prediction and an exit. An
    # entry is NULL until that climb is computed.
    cdef Vec[Climb*] climbs
    cdef Arena arena

    def __init__(self, Lexing lexing, Chart chart, SetCosts costs):
        self.tables, self.lexing, self.rules, self.chart = lexing.tables, lexing, chart.rules, chart
        self.costs, self.with_costs = costs, costs is not None

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.suffix_set_lists.bytes() + self.of_symbol.bytes() + self.of_dot.bytes() + self.of_ignored.bytes()
            + self.climb_starts.bytes() + self.climbs.bytes() + self.arena.bytes()
        )

    cdef void drop(self) noexcept nogil:
        self.suffix_set_lists.release()
        self.of_symbol.release()
        self.of_dot.release()
        self.of_ignored.release()
        self.climb_starts.release()
        self.climbs.release()
        self.arena.release()

    cdef inline bint can_begin(self, SuffixSetId suffixes, SymbolId symbol) noexcept nogil:
        return share_a_byte(&self.tables.suffix_sets.next_bytes[suffixes], &self.rules.first_bytes[symbol])

    cdef int _pack(self, Vec[SetWithCost]* inside, Vec[SuffixSetId]* exits, Summary* summary) except -1 nogil:
        cdef Vec[SuffixSetBlock] blocks
        cdef SuffixSetId suffixes
        exits.sort()
        for suffixes in exits.view():
            if blocks.size == 0 or blocks.last().index != suffixes >> 6:
                blocks.push(SuffixSetBlock(suffixes >> 6, 0))
            blocks.data[blocks.size - 1].bits |= <uint64_t>1 << (suffixes & 63)
        summary.inside = self.tables.sets.unite(inside)
        summary.exits = self.suffix_set_lists.intern(blocks.view()) if blocks.size else NO_EXITS
        return 0

    cdef inline int add(
        self, Summary summary, int cost, Vec[SetWithCost]* inside, Vec[SuffixSetId]* exits
    ) except -1 nogil:
        """Appends the summary's set of inside tokens, if it has any, to `inside`, with `cost` as an extra cost for each
        of those tokens. Appends the summary's exits to `exits`."""
        cdef SuffixSetBlock block
        if summary.inside != NO_TOKENS:
            inside.push(SetWithCost(summary.inside, cost))
        if summary.exits != NO_EXITS:
            for block in self.suffix_set_lists[summary.exits]:
                while block.bits:
                    exits.push(64 * block.index + lowest_bit(block.bits))
                    block.bits &= block.bits - 1
        return 0

    # Summaries of terminals

    cdef int find_rest_of_terminal(
        self, SuffixSetId suffixes, SymbolId terminal, StateId state, Summary* summary
    ) except -1 nogil:
        """Sets `summary` to what the rest of a terminal, from `state` on, does to the suffix set. Any number of ignored
        terminals after it count as part of it, unless it is one that ends the whole text (`is_last`)."""
        cdef Vec[SetWithCost] inside
        cdef Vec[SuffixSetId] ended, exits
        cdef Summary ignored
        self.lexing.partition(suffixes, terminal, state, self.with_costs, &inside, &ended)
        if self.rules.terminals[terminal].is_last:
            return self._pack(&inside, &ended, summary)
        for suffixes in ended.view():
            self.find_ignored(suffixes, &ignored)
            self.add(ignored, 0, &inside, &exits)
        return self._pack(&inside, &exits, summary)

    cdef int find_ignored(self, SuffixSetId suffixes, Summary* summary) except -1 nogil:
        """Sets `summary` to what a run of zero or more ignored terminals does to the suffix set. The run may be empty,
        so the suffix set itself is among the exits."""
        summary[0] = self.of_ignored.get(suffixes)
        if summary.inside != UNKNOWN:
            return 0
        cdef Vec[SetWithCost] inside
        cdef Vec[SuffixSetId] exits
        cdef SymbolId terminal
        exits.push(suffixes)
        for terminal in self.rules.ignored.view():
            self._find_symbol(suffixes, terminal, summary)
            self.add(summary[0], 0, &inside, &exits)
        self._pack(&inside, &exits, summary)
        return self.of_ignored.put(suffixes, summary[0])

    # Summaries of symbols and alternatives

    cdef inline int _find_symbol(self, SuffixSetId suffixes, SymbolId symbol, Summary* summary) except -1 nogil:
        """Sets `summary` to what the symbol does to the suffix set, counting only the symbol's texts of at least one
        byte. The callers deal with a nullable symbol's empty text."""
        if not self.can_begin(suffixes, symbol):
            summary[0] = Summary(NO_TOKENS, NO_EXITS)
            return 0
        summary[0] = self.of_symbol.get(key_of(suffixes, symbol))
        if summary.inside == UNKNOWN:
            if self.rules.is_terminal(symbol):
                self._summarize_terminal(suffixes, symbol, summary)
            else:
                self._summarize_rule(suffixes, symbol, summary)
            self.of_symbol.put(key_of(suffixes, symbol), summary[0])
        return 0

    cdef int _summarize_terminal(self, SuffixSetId suffixes, SymbolId terminal, Summary* summary) except -1 nogil:
        if self.rules.terminals[terminal].end_rule == TOKENS:
            summary[0] = Summary(NO_TOKENS, NO_EXITS)
            if suffixes == EVERY_TOKEN:
                summary.inside = self.tables.sets.of_ids(self.rules.tokens_of(terminal))
            return 0
        cdef StateId state = self.lexing.first_state(terminal, self.tables.suffix_sets.context_of(suffixes))
        return self.find_rest_of_terminal(suffixes, terminal, state, summary)

    cdef int _summarize_rule(self, SuffixSetId suffixes, SymbolId rule, Summary* summary) except -1 nogil:
        """Sets `summary` to what the rule does to the suffix set. It summarizes each terminal that can begin the rule,
        and lets their exits climb up to the rule, since going top-down would loop on left recursion."""
        cdef PredictionId prediction = self.chart.prediction_of_symbol(rule)
        cdef Span[SymbolId] terminals = self.chart.predictions[prediction].terminals
        cdef Vec[SetWithCost] inside
        cdef Vec[SuffixSetId] exits
        cdef Vec[Exit] climbing, arrived
        cdef Vec[EndInside] in_rules
        cdef EndInside end
        cdef SymbolId terminal
        self.chart.work.spend(terminals.size)
        for terminal in terminals:
            self._find_symbol(suffixes, terminal, summary)
            if not is_nothing(summary[0]):
                self.add(summary[0], self.costs.of_climb(terminal, rule) if self.with_costs else 0, &inside, &exits)
                while exits.size:
                    climbing.push(Exit(terminal, exits.pop()))
        self._climb(prediction, &climbing, &in_rules, &arrived)
        for end in in_rules.view():
            inside.push(SetWithCost(end.tokens, self.costs.of_climb(end.rule, rule) if self.with_costs else 0))
        while arrived.size:
            exits.push(arrived.pop().suffixes)
        return self._pack(&inside, &exits, summary)

    cdef inline int find_from_dot(self, SuffixSetId suffixes, DotId dot, Summary* summary) except -1 nogil:
        """Sets `summary` to what the rest of an alternative, from the dot on, does to the suffix set. It covers only
        the parses in which the symbol directly after the dot reads at least one byte."""
        if not self.can_begin(suffixes, self.rules.symbol_at[dot]):
            summary[0] = Summary(NO_TOKENS, NO_EXITS)
            return 0
        dot = self.rules.past_jump(dot)
        summary[0] = self.of_dot.get(key_of(suffixes, dot))
        if summary.inside == UNKNOWN:
            self._summarize_from_dot(suffixes, dot, summary)
            self.of_dot.put(key_of(suffixes, dot), summary[0])
        return 0

    cdef int _summarize_from_dot(self, SuffixSetId suffixes, DotId dot, Summary* summary) except -1 nogil:
        cdef Vec[SetWithCost] inside
        cdef Vec[SuffixSetId] after_symbol, exits
        self._find_symbol(suffixes, self.rules.symbol_at[dot], summary)
        self.add(summary[0], self.costs.rests.from_dot(dot + 1) if self.with_costs else 0, &inside, &after_symbol)
        for suffixes in after_symbol.view():
            self.add_rest_of_alternative(suffixes, dot + 1, 0, &inside, &exits)
        return self._pack(&inside, &exits, summary)

    cdef inline int add_rest_of_alternative(
        self, SuffixSetId suffixes, DotId dot, int cost, Vec[SetWithCost]* inside, Vec[SuffixSetId]* exits
    ) except -1 nogil:
        """Runs a suffix set through the rest of an alternative, from the dot on. Appends the tokens that end inside to
        `inside`, with `cost` added, and the exits to `exits`. Nullable symbols may be skipped, so if the whole rest is
        nullable, the suffix set itself is an exit."""
        cdef Summary summary
        while self.rules.symbol_at[dot] != END:
            self.chart.work.spend(1)
            self.find_from_dot(suffixes, dot, &summary)
            self.add(summary, cost, inside, exits)
            if not self.rules.can_skip(dot):
                return 0
            dot += 1
        return exits.push(suffixes)

    # Climbing through the predicted rules

    cdef int climb(
        self, PredictionId prediction, Vec[Exit]* exits, Vec[EndInside]* in_rules, Vec[Exit]* arrived
    ) except -1 nogil:
        """Runs `exits` up through the prediction's rules that begin with their symbols, and empties that list.

        Appends the tokens that end inside those rules to `in_rules`. Appends to `arrived` every exit, given or newly
        found, whose symbol a kernel item waits for. Then sorts `arrived` and removes its duplicates.
        """
        cdef const Climb* known
        if exits.size >= WORTH_ONE_CLIMB:
            self._climb(prediction, exits, in_rules, arrived)
            self._unite_by_rule(in_rules)
        while exits.size:
            known = self._climb_of_one(prediction, exits.pop())
            in_rules.extend(known.inside)
            arrived.extend(known.exits)
        self.chart.work.spend(4 * arrived.size)
        arrived.sort_unique()
        return 0

    cdef const Climb* _climb_of_one(self, PredictionId prediction, Exit exit) except NULL nogil:
        cdef ClimbId index = self.climb_starts.intern(ClimbStart(prediction, exit))
        self.climbs.pad(index + 1, NULL)
        if self.climbs[index]:
            return self.climbs[index]
        cdef Vec[Exit] climbing, arrived
        cdef Vec[EndInside] in_rules
        climbing.push(exit)
        self._climb(prediction, &climbing, &in_rules, &arrived)
        self._unite_by_rule(&in_rules)
        arrived.sort_unique()
        cdef Climb* made = <Climb*>self.arena.take(sizeof(Climb))
        made.inside = span(copy_into(&self.arena, in_rules.view()), in_rules.size)
        made.exits = span(copy_into(&self.arena, arrived.view()), arrived.size)
        self.climbs[index] = made
        return made

    cdef int _unite_by_rule(self, Vec[EndInside]* in_rules) except -1 nogil:
        """Replaces the entries of `in_rules` that have the same rule by one entry, with the union of their token sets.
        The rule matters only for costs, so without costs all the entries become one, whatever their rules."""
        cdef Vec[SetWithCost] members
        cdef int i, kept = 0
        if self.with_costs:
            in_rules.sort()
        for i in range(in_rules.size):
            members.push(SetWithCost(in_rules.data[i].tokens, 0))
            if i + 1 == in_rules.size or self.with_costs and in_rules.data[i + 1].rule != in_rules.data[i].rule:
                in_rules.data[kept] = EndInside(in_rules.data[i].rule, self.tables.sets.unite(&members))
                kept += 1
                members.clear()
        in_rules.size = kept
        return 0

    cdef int _climb(
        self, PredictionId prediction, Vec[Exit]* todo, Vec[EndInside]* in_rules, Vec[Exit]* arrived
    ) except -1 nogil:
        # `unseen` keeps this loop from queueing the same exit twice. The key is a symbol and `suffix set id // 64`. The
        # value has one bit for each of those 64 suffix sets, which is cleared once that set has exited the symbol. A
        # missing key reads as all ones.
        cdef Map[uint64_t] unseen
        cdef Exit exit
        cdef Cascade cascade
        cdef Summary summary
        cdef SuffixSetBlock block
        cdef SymbolId symbol
        cdef DotId dot
        while todo.size:
            exit = todo.pop()
            self.chart.find_cascade(prediction, exit.symbol, &cascade)
            self.chart.work.spend(8 + 2 * self.chart.dot_lists[cascade.begun].size)
            for symbol in self.chart.symbol_lists[cascade.finished]:
                arrived.push(Exit(symbol, exit.suffixes))
            for dot in self.chart.dot_lists[cascade.begun]:
                self.find_from_dot(exit.suffixes, dot, &summary)
                if summary.inside != NO_TOKENS:
                    in_rules.push(EndInside(self.rules.rule_at[dot], summary.inside))
                if summary.exits == NO_EXITS:
                    continue
                self.chart.work.spend(8)
                # If the dot is just after its alternative's first symbol, as in `sum: term . "+" sum`, then the
                # cascade of `exit` has finished `term`. So it includes all that `Exit(term, exit.suffixes)` would do.
                # Mark that exit as seen, so that it is not queued later.
                if dot == 1 or self.rules.symbol_at[dot - 2] == END:
                    self._mark_seen(self.rules.symbol_at[dot - 1], exit.suffixes, &unseen)
                for block in self.suffix_set_lists[summary.exits]:
                    self._add_unseen(self.rules.rule_at[dot], block, &unseen, todo)
        return 0

    cdef inline int _mark_seen(self, SymbolId symbol, SuffixSetId suffixes, Map[uint64_t]* unseen) except -1 nogil:
        cdef int64_t key = key_of(symbol, suffixes >> 6)
        return unseen.put(key, unseen.get(key) & ~(<uint64_t>1 << (suffixes & 63)))

    cdef inline int _add_unseen(
        self, SymbolId rule, SuffixSetBlock block, Map[uint64_t]* unseen, Vec[Exit]* todo
    ) except -1 nogil:
        cdef uint64_t before = unseen.get(key_of(rule, block.index)), bits = block.bits & before
        cdef SuffixSetId suffixes, superset
        if bits:
            unseen.put(key_of(rule, block.index), before ^ bits)
        while bits:
            suffixes, bits = 64 * block.index + lowest_bit(bits), bits & bits - 1
            superset = self.tables.suffix_sets.supersets.get(suffixes)
            if superset == UNKNOWN or unseen.get(key_of(rule, superset >> 6)) >> (superset & 63) & 1:
                todo.push(Exit(rule, suffixes))
        return 0


cdef inline bint is_nothing(Summary summary) noexcept nogil:
    return summary.inside == NO_TOKENS and summary.exits == NO_EXITS
