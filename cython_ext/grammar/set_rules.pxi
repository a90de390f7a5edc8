# The rules of a member set, made as a text needs them. Each tally has two symbols:
#
#     next(tally):   member after(tally + member)     for each member that may come
#     after(tally):  closer                           if the tally is whole
#                  | separator next(tally)            if any member may come
#
# They are appended to the tables of `Rules`, and the parser treats them as any other. A member's own symbols are the
# same in every tally, so what is known about them is shared.

cdef struct SetRule:
    Span[DotId] members  # the alternatives that spell them
    DotId separator, closer
    DotId whole  # It stands for the set itself, and begins no alternative.
    bint is_begun  # as in ir.py
    int* has_text  # [members] 0, or UNKNOWN for one that is not productive
    ByteSet next_bytes, after_bytes


cdef struct SeenMembersSymbol:
    # The tally is `before` with `member` added. It is worked out only for the few symbols that a text reaches.
    SeenMembersId before
    int member  # or NO_MEMBER
    bint is_after
    DotId first_dot, stop_dot  # of its alternatives; UNKNOWN until they are made


cdef inline MemberCosts possibilities(Rules rules, const SetRule* rule) noexcept nogil:
    return MemberCosts(rule.has_text, 0 if rules.is_productive_from(rule.separator) else UNKNOWN)


cdef void note_productive_members(Rules rules, SetRule* rule) noexcept nogil:
    cdef int i
    for i in range(rule.members.size):
        rule.has_text[i] = 0 if rules.is_productive_from(rule.members[i]) else UNKNOWN


@cython.final
cdef class SetRules:
    cdef MemberSets sets
    cdef Vec[SetRule] rules  # by MemberSetId
    cdef Map[MemberSetId] set_of_rule
    cdef SymbolId first_symbol  # that is made here
    cdef Vec[SeenMembersSymbol] symbols
    cdef Map[SymbolId] symbol_of_seen_members  # by tally and `is_after`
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
        """All that the program gave it, productive or not."""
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

    # While the rules are analysed

    cdef int is_productive(self, Rules rules, MemberSetId member_set) except -1 nogil:
        """As far as is known of its members."""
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
        self.sets.find_way(seen_members, possibilities(rules, self._rule_of(seen_members)), False, &shortfall, NULL)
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

    # Symbols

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
        self.symbols.reserve(self.symbols.size + 1)  # So that no failure can leave a symbol without its record.
        cdef SymbolId symbol = rules.add_symbol(nullable, &rule.after_bytes if is_after else &rule.next_bytes)
        self.symbols.push(SeenMembersSymbol(before, member, is_after, UNKNOWN, UNKNOWN))
        return symbol

    cdef SymbolId merge(self, Rules rules, SymbolId one, SymbolId other) except -2 nogil:
        """One symbol for two that follow the same text as different members; NO_SYMBOL for any other two."""
        if not self.may_merge(other):
            return NO_SYMBOL
        cdef SeenMembersId seen_members = self.sets.merge(self.seen_members_of(one), self.seen_members_of(other))
        return NO_SYMBOL if seen_members == UNKNOWN else self._symbol_for(rules, seen_members, True)

    cdef inline bint may_merge(self, SymbolId symbol) noexcept nogil:
        return symbol >= self.first_symbol and self.symbol(symbol).is_after and (
            self.sets.sets[self.set_of(symbol)].overlaps
        )

    # Alternatives

    cdef int make_alternatives(self, Rules rules, SymbolId symbol) except -1 nogil:
        """Afterwards they lie between the symbol's `first_dot` and `stop_dot`."""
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
