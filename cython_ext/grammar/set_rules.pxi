# The rules by which a member set (see member_sets.pxi) is parsed. They are made only as a text needs them. With `seen`
# for the members read so far, they have these two forms:
#
#     next(seen):   member after(seen + member)     for each member that may come
#     after(seen):  closer                          if no member is missing
#                 | separator next(seen)            if any member may come
#
# In a JSON object the separator is the comma, and the closer is the closing brace. These rules are appended to the
# tables of `Rules`, and the parser treats them like any others. A member's own symbols are the same whatever has been
# seen, so what is cached about those symbols is shared.

cdef struct SetRule:
    Span[DotId] members  # the first dot of each member's alternative
    DotId separator, closer
    # A dot that belongs to no real alternative. The search for costs in earley/symbol_costs.pxi identifies each entry
    # on its heap by a dot, and uses this one for the member set as a whole.
    DotId whole
    # If True, the set's text is that of `after` with no members seen: it may have no member at all, and even its first
    # member has a separator in front. If False, it is that of `next`, and so begins with a member.
    bint is_begun
    # Indexed by member: 0 if the member is productive, and otherwise UNKNOWN. With these values the array can be passed
    # as the costs in a `MemberCosts`, where UNKNOWN means that a member may not be used.
    int* has_text
    # Supersets of the bytes that can begin any `next(seen)` symbol of this set, and any `after(seen)` symbol.
    ByteSet next_bytes, after_bytes


cdef struct SeenMembersSymbol:
    # The record of one `next(seen)` or `after(seen)` symbol. `seen` is the members `before`, plus `member` unless that
    # is NO_MEMBER. Most symbols are never reached by a text, so `seen` is computed only on demand.

    SeenMembersId before
    int member
    bint is_after
    # The symbol's alternatives occupy the dots from `first_dot` up to, but not including, `stop_dot`. Both are UNKNOWN
    # until `make_alternatives` has run for the symbol.
    DotId first_dot, stop_dot


cdef inline MemberCosts possibilities(Rules rules, const SetRule* rule) noexcept nogil:
    """Returns costs that only say which of the set's members, and whether its separator, may be used: 0 for each that
    is productive, and otherwise UNKNOWN. Those of the members are read from `rule.has_text`."""
    return MemberCosts(rule.has_text, 0 if rules.is_productive_from(rule.separator) else UNKNOWN)


cdef void note_productive_members(Rules rules, SetRule* rule) noexcept nogil:
    cdef int i
    for i in range(rule.members.size):
        rule.has_text[i] = 0 if rules.is_productive_from(rule.members[i]) else UNKNOWN


@cython.final
cdef class SetRules:
    cdef MemberSets sets
    cdef Vec[SetRule] rules  # one record for each member set, indexed by MemberSetId
    cdef Map[MemberSetId] set_of_rule
    # The lowest id of a `next(seen)` or `after(seen)` symbol. The record of the symbol `first_symbol + i` is
    # `symbols[i]`.
    cdef SymbolId first_symbol
    cdef Vec[SeenMembersSymbol] symbols
    # The cached results of `_symbol_for`: a `next(seen)` or `after(seen)` symbol, keyed by `seen` and `is_after`.
    cdef Map[SymbolId] symbol_of_seen_members
    cdef Arena arena

    def __init__(self, Workspace work):
        self.sets = MemberSets(work)

    cdef size_t bytes(self) noexcept nogil:
        return self.sets.bytes() + self.symbols.bytes() + self.symbol_of_seen_members.bytes() + self.arena.bytes()

    cdef int add(self, SymbolId rule, definition, Span[DotId] alternatives, DotId whole) except -1:
        cdef SetRule made
        cdef MemberSetId member_set = self.sets.add(definition)
        cdef int count = self.sets.sets[member_set].slot_of.size
        if alternatives.size != count + 2:
            raise ArgumentError("a member set needs an alternative for each member, a separator and a closer")
        made.whole, made.is_begun = whole, definition.is_begun
        made.members = span(copy_into(&self.arena, alternatives), count)
        made.separator, made.closer = alternatives[count], alternatives[count + 1]
        made.has_text = <int*>self.arena.take(count * sizeof(int))
        self.rules.push(made)
        return self.set_of_rule.put(rule, member_set)

    cdef int add_alternatives(self, MemberSetId member_set, Vec[DotId]* dots) except -1 nogil:
        """Appends the first dots of all the set's members, its separator and its closer, productive or not."""
        dots.extend(self.rules[member_set].members)
        dots.push(self.rules[member_set].separator)
        return dots.push(self.rules[member_set].closer)

    cdef inline SeenMembersSymbol* symbol(self, SymbolId symbol) noexcept nogil:
        return &self.symbols[symbol - self.first_symbol]

    cdef inline MemberSetId set_of(self, SymbolId symbol) noexcept nogil:
        return self.sets.head_of(self.symbol(symbol).before).member_set

    cdef SeenMembersId seen_members_of(self, SymbolId symbol) except -1 nogil:
        cdef SeenMembersSymbol known = self.symbol(symbol)[0]
        return known.before if known.member == NO_MEMBER else self.sets.with_member(known.before, known.member)

    # Methods that `Rules.load` uses to analyse the grammar

    cdef int is_productive(self, Rules rules, MemberSetId member_set) except -1 nogil:
        """Whether the member set has any text, given the symbols that are known to be productive so far. It also brings
        the set's `has_text` up to date."""
        cdef SetRule* rule = &self.rules[member_set]
        cdef SeenMembersId empty = self.sets.no_members_seen(member_set)
        note_productive_members(rules, rule)
        if not rules.is_productive_from(rule.closer):
            return False
        if not rule.is_begun:
            return self._can_go_on(rules, empty)
        return self._members_needed(rules, empty) < ENDLESS

    cdef int finish_analysis(self, Rules rules) except -1 nogil:
        cdef SetRule* rule
        cdef MemberSetId member_set
        cdef DotId dot
        self.first_symbol = rules.symbol_count
        for member_set in range(self.rules.size):
            rule = &self.rules[member_set]
            note_productive_members(rules, rule)
            rule.next_bytes, rule.after_bytes = no_bytes(), no_bytes()
            for dot in rule.members:
                rules.add_first_bytes_from(dot, &rule.next_bytes)
            rules.add_first_bytes_from(rule.closer, &rule.after_bytes)
            if rules.add_first_bytes_from(rule.separator, &rule.after_bytes):
                add_bytes(&rule.after_bytes, &rule.next_bytes)
        return 0

    cdef int _members_needed(self, Rules rules, SeenMembersId seen_members) except -1 nogil:
        cdef Shortfall shortfall
        self.sets.find_missing(seen_members, possibilities(rules, self._rule_of(seen_members)), False, &shortfall, NULL)
        return shortfall.members

    cdef int _can_go_on(self, Rules rules, SeenMembersId seen_members) except -1 nogil:
        cdef Vec[Shortfall] shortfalls
        cdef Shortfall shortfall
        self.sets.find_shortfalls_after(
            seen_members, possibilities(rules, self._rule_of(seen_members)), False, &shortfalls
        )
        for shortfall in shortfalls.view():
            if shortfall.members < ENDLESS:
                return True
        return False

    cdef inline const SetRule* _rule_of(self, SeenMembersId seen_members) noexcept nogil:
        return &self.rules[self.sets.head_of(seen_members).member_set]

    # Making the `next` and `after` symbols

    cdef SymbolId start_of(self, Rules rules, MemberSetId member_set) except -1 nogil:
        return self._symbol_for(rules, self.sets.no_members_seen(member_set), self.rules[member_set].is_begun)

    cdef SymbolId _symbol_for(self, Rules rules, SeenMembersId seen_members, bint is_after) except -1 nogil:
        cdef SymbolId symbol = self.symbol_of_seen_members.get(key_of(seen_members, is_after))
        if symbol == UNKNOWN:
            symbol = self._new_symbol(rules, seen_members, NO_MEMBER, is_after)
            self.symbol_of_seen_members.put(key_of(seen_members, is_after), symbol)
        return symbol

    cdef SymbolId _new_symbol(self, Rules rules, SeenMembersId before, int member, bint is_after) except -1 nogil:
        cdef const SetRule* rule = self._rule_of(before)
        cdef bint nullable = False
        if is_after and rules.symbol_at[rule.closer] == END:
            nullable = not self._members_needed(
                rules, before if member == NO_MEMBER else self.sets.with_member(before, member)
            )
        # Reserve room first, so that running out of memory cannot leave `rules` with a symbol that has no record in
        # `self.symbols`.
        self.symbols.reserve(self.symbols.size + 1)
        cdef SymbolId symbol = rules.add_symbol(nullable, &rule.after_bytes if is_after else &rule.next_bytes)
        self.symbols.push(SeenMembersSymbol(before, member, is_after, UNKNOWN, UNKNOWN))
        return symbol

    cdef SymbolId merge(self, Rules rules, SymbolId one, SymbolId other) except -2 nogil:
        """Returns one `after` symbol that stands for both `one` and `other`, or NO_SYMBOL if there is none. This joins
        two readings of one member's text, such as `"a": 1` as an integer and as a number (see `MemberSets.merge`). The
        caller must have checked `may_merge(one)`."""
        if not self.may_merge(other):
            return NO_SYMBOL
        cdef SeenMembersId seen_members = self.sets.merge(self.seen_members_of(one), self.seen_members_of(other))
        return NO_SYMBOL if seen_members == UNKNOWN else self._symbol_for(rules, seen_members, True)

    cdef inline bint may_merge(self, SymbolId symbol) noexcept nogil:
        return symbol >= self.first_symbol and self.symbol(symbol).is_after and (
            self.sets.sets[self.set_of(symbol)].overlaps
        )

    # Making the alternatives of the `next` and `after` symbols

    cdef int make_alternatives(self, Rules rules, SymbolId symbol) except -1 nogil:
        """Appends the alternatives of a `next` or `after` symbol to `rules`, unless that has been done already. They
        then occupy the dots from the symbol's `first_dot` up to, but not including, its `stop_dot`."""
        if self.symbol(symbol).first_dot != UNKNOWN:
            return 0
        cdef SeenMembersId seen_members = self.seen_members_of(symbol)
        cdef const SetRule* rule = self._rule_of(seen_members)
        cdef DotId first = rules.symbol_at.size
        cdef Vec[Shortfall] shortfalls
        cdef int member
        if not self.symbol(symbol).is_after:
            self.sets.find_shortfalls_after(seen_members, possibilities(rules, rule), False, &shortfalls)
            for member in range(shortfalls.size):
                if shortfalls[member].members < ENDLESS:
                    rules.add_alternative(
                        symbol, rule.members[member], self._new_symbol(rules, seen_members, member, True)
                    )
        else:
            if self._members_needed(rules, seen_members) == 0 and rules.symbol_at[rule.closer] != END:
                rules.add_alternative(symbol, rule.closer, NO_SYMBOL)
            if rules.is_productive_from(rule.separator) and self._can_go_on(rules, seen_members):
                rules.add_alternative(symbol, rule.separator, self._symbol_for(rules, seen_members, False))
        self.symbol(symbol).first_dot, self.symbol(symbol).stop_dot = first, rules.symbol_at.size
        return 0
