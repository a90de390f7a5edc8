# A grammar's rules as arrays, and their analysis: which symbols are nullable or productive, and their first bytes.
#
# Symbols are numbered with the terminals first, and then the rules of the `ir.Program`. Next comes the *goal*, an added
# rule whose one alternative is the start symbol. After the goal come the symbols that counted_rules.pxi and
# set_rules.pxi make.
#
# All alternatives lie end to end in the array `symbol_at`, each closed by END, and a dot is an index into that array.
# An alternative is identified by its first dot. For `list: ITEM | list "," ITEM` the alternatives are 0 and 2:
#
#     dot        0     1    2     3    4     5
#     symbol_at  ITEM  END  list  ","  ITEM  END

from cfgdecode import ir

cdef extern from *:
    ctypedef int SymbolId "ID(Symbol)"
    ctypedef int DotId "ID(Dot)"
    ctypedef int TokenListId "ID(TokenList)"

cdef enum:
    END = -1
    NO_SYMBOL = -1

cdef enum EndRule:  # where a terminal may end, or what special kind it is; the numbers are those of ir.py
    ANY_END  # The terminal may end wherever it matches.
    MATCH_END  # The terminal ends only where `re.match` ends it.
    # The terminal ends where `re.match` ends it, or would end it on any shorter prefix of that match. This is what
    # Lark's lexer "dynamic_complete" does.
    EARLY_END
    TOKENS  # The terminal is one token out of a list of named tokens.
    PART  # The terminal stands for a *part*: a whole program inside a composed one (see programs.pxi).
    # These three are for rejecting duplicate keys and items in JSON. An AFTER_NEW terminal directly follows a key or an
    # item that must be new. The other two are the opening bracket of its object or array: OPENS_RESTRICTED for a
    # restricted container, and otherwise OPENS_FREE_TEXT. `ProgramReader` stores each as ANY_END, with a `role`.
    AFTER_NEW, OPENS_FREE_TEXT, OPENS_RESTRICTED
    # A LONGEST_END terminal ends at its longest match. A SPELLED_END terminal's match must also match a second pattern
    # (see `Terminal.spelling`). Neither value is kept in `Terminal.end_rule`: `ProgramReader` builds the meaning into
    # the terminal's states, and then treats it like a MATCH_END terminal.
    LONGEST_END, SPELLED_END
    # Where there is no vocabulary, this terminal takes a named token's place and matches its text. As with the token,
    # its neighbours cannot look or grow into it. `ProgramReader` stores it as ANY_END, with `is_named_token` set.
    TOKEN_TEXT
    # The terminal stands for a whole embedded program whose text is written inside a JSON string, with JSON's escapes.
    JSON_PART
    # The terminal stands for a whole embedded LALR program (see earley/lalr_parts.pxi). `ProgramReader` stores it as
    # ANY_END.
    LALR_PART

# Which tokens a TOKENS terminal takes: the listed ones, all unlisted tokens that are ordinary text, or all unlisted
# tokens. The numbers are those of ir.py.
cdef enum Negation:
    LISTED, OTHER_TEXT_TOKENS, OTHER_TOKENS

cdef enum:  # the bits of a terminal's *role*, which serve to reject duplicates (see masks/seen_values.pxi)
    AFTER_NEW_VALUE = 1  # The terminal may not begin directly after a key or an item that is a duplicate.
    # The terminal is the opening bracket of a JSON object or array whose keys or items are checked for duplicates.
    OPENS_SCOPE = 2
    # This bit comes with OPENS_SCOPE. The object or array that the terminal opens is a restricted container: more
    # letters do not always make one of its keys or items new.
    IS_RESTRICTED = 4
    # In a tool call whose parameters are written as tags, some terminals match a parameter name that the schema does
    # not declare (see masks/parameter_names.pxi). The remaining constants are for those terminals, and are the same as
    # in ir.py. The bit ENDS_AT_COLON says that a colon can end such a name. NAME_DEPTHS is no bit: it is the number of
    # nesting depths at which names are tracked.
    ENDS_AT_COLON = 8
    NAME_DEPTHS = 8
    # A terminal for an object's first undeclared parameter name has the bit `FIRST_NAME << depth`, where `depth` is the
    # object's nesting depth. A terminal for its later ones has the bit `LATER_NAME << depth`.
    FIRST_NAME = 16
    LATER_NAME = FIRST_NAME << NAME_DEPTHS


cdef struct Terminal:
    StateId pattern  # the terminal's regular expression, before its end rule is applied
    StateId first_state
    # A second pattern that the terminal's match must also match; ANY_TEXT for none. For a lexer that finds the keyword
    # "if" by first matching a name, `pattern` is that of names, and this is "if".
    StateId spelling
    int end_rule
    int role
    # The terminal's index in `Rules.terminals` when it was added. Unless the grammar has been rewritten, that is also
    # the index in the `ir.Program` for the outermost program's own terminals. The copy that `load` makes of an ignored
    # terminal keeps the number of the original.
    int number_in_program
    bint ignored
    # Whether the terminal was copied in from a grammar that is embedded in another. The outer grammar's ignored text
    # may not stand inside that grammar.
    bint in_part
    # Whether the terminal is in the program's `last_terminals`: it can only end the text, and no ignored terminal may
    # follow it.
    bint is_last
    # Whether the terminal stands for a named token (its end rule in the program is TOKENS or TOKEN_TEXT). To its
    # neighbours it is like an edge of the text: their lookarounds cannot see it, and their matches cannot grow into it.
    bint is_named_token
    # This is True only for a terminal that has a second pattern (`spelling`) and whose `pattern` ends at its longest
    # match, instead of where `re.match` ends it. Other terminals that end at their longest match have that built into
    # `first_state`, and leave this False.
    bint is_longest
    # Whether the terminal has a lookaround that sees past its own text, or a second pattern (`spelling`) that its match
    # must also match. Guards cannot serve a grammar that uses such a terminal.
    bint sees_outside
    TokenListId tokens  # the id of the sorted list of tokens that a TOKENS terminal takes, in `Rules.token_lists`
    ByteSet extension


cdef StateId real_first_state(Regexes regexes, const Terminal* terminal, StateId pattern) except -1 nogil:
    """Returns the first state of a terminal with `sees_outside`, including its second pattern (`spelling`). That state
    depends on the preceding text, so the caller passes the terminal's `pattern` with its lookbehinds already advanced
    over that text."""
    cdef StateId state = longest_state(regexes, pattern) if terminal.is_longest else ordered_state(regexes, pattern)
    return regexes.both(state, terminal.spelling)


cdef struct SymbolDot:
    SymbolId symbol
    DotId dot


cdef struct DotsBySymbol:
    Vec[int] starts  # for each symbol, the index in `dots` at which its dots begin
    Vec[DotId] dots


cdef int group_dots(Span[SymbolDot] pairs, int symbols, DotsBySymbol* groups) except -1 nogil:
    """Replaces the contents of `groups` with the dots of `pairs`, grouped by symbol. `symbols` is the number of
    symbols. This is a counting sort, which keeps the order of each symbol's dots."""
    cdef SymbolDot pair
    cdef int i
    groups.starts.clear()
    groups.dots.clear()
    groups.starts.pad(symbols + 2, 0)
    groups.dots.pad(pairs.size, 0)
    for pair in pairs:
        groups.starts[pair.symbol + 2] += 1
    for i in range(2, symbols + 2):
        groups.starts[i] += groups.starts[i - 1]
    for pair in pairs:
        groups.dots[groups.starts[pair.symbol + 1]] = pair.dot
        groups.starts[pair.symbol + 1] += 1
    return 0


cdef inline Span[DotId] dots_of(DotsBySymbol* groups, SymbolId symbol) noexcept nogil:
    return groups.dots.view().between(groups.starts[symbol], groups.starts[symbol + 1])


@cython.final
cdef class TokenLists:
    cdef Interner[TokenId] lists


@cython.final
cdef class Rules:
    cdef Regexes regexes
    cdef Vec[Terminal] terminals
    # The lists of tokens that the TOKENS terminals take. A grammar shares this object with its rewritten form and with
    # the grammars embedded in it, so that a copied terminal's `tokens` stays valid.
    cdef TokenLists token_lists
    cdef Vec[SymbolId] ignored
    cdef bint ignores_at_start, ignores_at_end
    # None, except in a compact grammar: one that allows ignored text only where two terminals would run together (see
    # required_separators.pxi). In such a grammar this object chooses the text to allow, and `ignored` is empty.
    cdef RequiredSeparators required_separators
    cdef int symbol_count
    cdef SymbolId goal
    cdef DotId goal_dot  # the dot before the start symbol, in the goal's alternative
    # Indexed by dot: `symbol_at` has the symbol after the dot (or END), and `rule_at` the rule that the dot belongs to.
    # Both arrays can grow while a text is parsed, so a pointer into them may become invalid.
    cdef Vec[SymbolId] symbol_at, rule_at
    cdef Vec[uint8_t] nullable, productive  # indexed by symbol: whether it derives the empty text, and any text at all
    cdef Vec[ByteSet] first_bytes  # for each symbol, a superset of the bytes that can begin it
    # `alternatives` has the first dot of each alternative, grouped by rule. `uses` has each dot that stands before a
    # symbol, grouped by that symbol. Both leave out the alternatives that are unproductive or unreachable, and those
    # that are added after `load`.
    cdef DotsBySymbol alternatives, uses
    # The cached results of `bridge`, keyed by symbol and rule: the first dot of an added alternative `rule: symbol`.
    cdef Map[DotId] bridges
    cdef dict special  # maps each rule that is a member set or has example texts to its `ir.MemberSet` or `ir.Examples`
    cdef CountedRules counted  # None unless the grammar has a counted rule, such as `x{2,5}` (see counted_rules.pxi)
    cdef SetRules set_rules  # the rules by which member sets are parsed; None if the grammar has no member set
    # Some rules stand for a key or an item that must be new. Keyed by such a rule, this has a list of the rule's
    # distinct texts, of which an ending writes one that is not used yet (see `ir.Examples`).
    cdef Map[Examples] examples
    cdef Arena arena

    def __init__(self, Regexes regexes, TokenLists token_lists):
        self.regexes, self.token_lists = regexes, token_lists
        self.ignores_at_start = self.ignores_at_end = True

    cdef size_t bytes(self) noexcept nogil:
        # Several other tables grow with the number of dots, so `4 * symbol_at.bytes()` is an estimate for all of them.
        return (
            self.terminals.bytes() + self.first_bytes.bytes() + 4 * self.symbol_at.bytes() + self.bridges.bytes()
            + self.arena.bytes() + (self.set_rules.bytes() if self.set_rules is not None else 0)
            + (self.counted.bytes() if self.counted is not None else 0)
        )

    cdef inline bint is_terminal(self, SymbolId symbol) noexcept nogil:
        return symbol < self.terminals.size

    cdef inline bint is_used(self, SymbolId terminal) noexcept nogil:
        if self.terminals[terminal].ignored:
            return self.productive[terminal]
        return dots_of(&self.uses, terminal).size > 0

    cdef inline bint can_skip(self, DotId dot) noexcept nogil:
        """Whether a nullable symbol comes directly after the dot. At the end of an alternative the result is False."""
        return self.symbol_at[dot] != END and self.nullable[self.symbol_at[dot]]

    cdef inline Span[TokenId] tokens_of(self, SymbolId terminal) noexcept nogil:
        """Returns the named tokens that the terminal takes. Only a TOKENS terminal has any."""
        if self.terminals[terminal].end_rule != TOKENS:
            return span(<TokenId*>NULL, 0)
        return self.token_lists.lists[self.terminals[terminal].tokens]

    cdef inline MemberSetId set_of(self, SymbolId rule) noexcept nogil:
        """Returns the member set that the program declares the rule to be, or UNKNOWN for any other symbol."""
        return self.set_rules.set_of_rule.get(rule) if self.set_rules is not None else UNKNOWN

    cdef inline bint is_jump(self, DotId dot) noexcept nogil:
        return self.counted is not None and self.counted.is_jump(self.symbol_at[dot])

    cdef inline DotId past_jump(self, DotId dot) except -1 nogil:
        """Returns the dot itself, unless it stands before a jump: the symbol for "the remaining repetitions" in a
        counted rule (see counted_rules.pxi). Then it returns the first dot of the alternative for those repetitions."""
        return self.counted.follow(self, dot) if self.is_jump(dot) else dot

    cdef bint is_productive_from(self, DotId dot) noexcept nogil:
        while self.symbol_at[dot] != END and self.productive[self.symbol_at[dot]]:
            dot += 1
        return self.symbol_at[dot] == END

    cdef bint add_first_bytes_from(self, DotId dot, ByteSet* found) noexcept nogil:
        """Adds to `found` a superset of the bytes that can begin the rest of the alternative, from the dot on. Returns
        whether that rest is nullable."""
        while self.symbol_at[dot] != END:
            add_bytes(found, &self.first_bytes[self.symbol_at[dot]])
            if not self.can_skip(dot):
                return False
            dot += 1
        return True

    cdef int add_corners(self, SymbolId rule, Vec[DotId]* dots) except -1 nogil:
        """Appends the dots before the rule's left corners: the symbols that have only nullable symbols before them.

        For a member set or a counted rule, the dots are in an alternative that is made on demand, not in the declared
        ones (see `bridge` and counted_rules.pxi).
        """
        cdef DotId dot
        if rule > self.goal:
            self.set_rules.make_alternatives(self, rule)
            dot = self.set_rules.symbol(rule).first_dot
            while dot < self.set_rules.symbol(rule).stop_dot:
                self._add_corners_from(dot, dots)
                while self.symbol_at[dot] != END:
                    dot += 1
                dot += 1
            return 0
        if self.set_of(rule) != UNKNOWN:
            return dots.push(self.bridge(self.set_rules.start_of(self, self.set_of(rule)), rule))
        if self.counted is not None and self.counted.rules.has(rule):
            return self.counted.add_corner(self, rule, dots)
        return self._add_own_corners(rule, dots)

    cdef inline int _add_own_corners(self, SymbolId rule, Vec[DotId]* dots) except -1 nogil:
        cdef DotId dot
        for dot in dots_of(&self.alternatives, rule):
            self._add_corners_from(dot, dots)
        return 0

    cdef inline int _add_corners_from(self, DotId dot, Vec[DotId]* dots) except -1 nogil:
        while self.symbol_at[dot] != END:
            dots.push(dot)
            if not self.can_skip(dot):
                break
            dot += 1
        return 0

    cdef int add_followers(self, Span[SymbolId] terminals, Vec[SymbolId]* found) except -1 nogil:
        """Appends to `found` the terminals that the rules allow directly after any of `terminals`. Ignored text is not
        taken into account. In or next to a member set, the result may include some that cannot really follow."""
        # Indexed by symbol. `has_ended`: the rule can end with one of `terminals`. `has_begun`: the symbol can begin
        # directly after one of them. Each keeps its loop below from handling a symbol twice.
        cdef Vec[uint8_t] has_ended, has_begun
        cdef Vec[SymbolId] ended
        cdef Vec[DotId] begun
        cdef SymbolId symbol
        cdef DotId dot
        has_ended.pad(self.symbol_count, False)
        has_begun.pad(self.symbol_count, False)
        self.regexes.work.spend(self.symbol_at.size)
        ended.extend(terminals)
        while ended.size:
            symbol = ended.pop()
            for dot in dots_of(&self.uses, symbol):
                dot += 1
                while self.can_skip(dot):
                    begun.push(dot)
                    dot += 1
                if self.symbol_at[dot] != END:
                    begun.push(dot)
                elif not has_ended[self.rule_at[dot]]:
                    has_ended[self.rule_at[dot]] = True
                    ended.push(self.rule_at[dot])
                    if self.set_of(self.rule_at[dot]) != UNKNOWN:
                        self._add_own_corners(self.rule_at[dot], &begun)
        while begun.size:
            symbol = self.symbol_at[begun.pop()]
            if not has_begun[symbol]:
                has_begun[symbol] = True
                if self.is_terminal(symbol):
                    found.push(symbol)
                self._add_own_corners(symbol, &begun)
        return 0

    # The methods below append dots and symbols, also while texts are parsed. They reserve their memory first, so that a
    # failure leaves nothing half made.

    cdef DotId bridge(self, SymbolId symbol, SymbolId rule) except -1 nogil:
        """Returns the first dot of an extra alternative `rule: symbol`, which is made on first use and is not listed in
        `alternatives`. It lets an Earley item wait for `symbol` and then finish `rule`."""
        cdef DotId dot = self.bridges.get(key_of(symbol, rule))
        if dot == UNKNOWN:
            dot = self.add_dots(rule, span(&symbol, 1))
            self.bridges.put(key_of(symbol, rule), dot)
        return dot

    cdef DotId add_dots(self, SymbolId rule, Span[SymbolId] symbols) except -1 nogil:
        cdef DotId first = self._reserve_dots(symbols.size + 1)
        cdef SymbolId symbol
        for symbol in symbols:
            self._push_dot(symbol, rule)
        self._push_dot(END, rule)
        return first

    cdef SymbolId add_symbol(self, bint nullable, const ByteSet* first_bytes) except -1 nogil:
        self.nullable.reserve(self.symbol_count + 1)
        self.productive.reserve(self.symbol_count + 1)
        self.first_bytes.push(first_bytes[0])
        self.nullable.push(nullable)
        self.productive.push(True)
        self.symbol_count += 1
        return self.symbol_count - 1

    cdef int add_alternative(self, SymbolId rule, DotId model, SymbolId last) except -1 nogil:
        """Appends the dots of a new alternative of `rule`. It has the symbols of the alternative whose first dot is
        `model`, and then the symbol `last` unless that is NO_SYMBOL. It is not listed in `alternatives`."""
        cdef DotId dot, stop = model
        while self.symbol_at[stop] != END:
            stop += 1
        self._reserve_dots(stop - model + 2)
        for dot in range(model, stop):
            self._push_dot(self.symbol_at[dot], rule)
        if last != NO_SYMBOL:
            self._push_dot(last, rule)
        return self._push_dot(END, rule)

    cdef inline DotId _reserve_dots(self, int count) except -1 nogil:
        self.rule_at.reserve(self.rule_at.size + count)
        self.symbol_at.reserve(self.symbol_at.size + count)
        return self.symbol_at.size

    # The methods below build the grammar. The caller adds every terminal first, and then calls `load`.

    cdef SymbolId add_terminal(self, StateId pattern, StateId first_state, int end_rule) except -1:
        cdef Terminal terminal
        memset(&terminal, 0, sizeof(terminal))
        terminal.pattern, terminal.first_state, terminal.end_rule = pattern, first_state, end_rule
        terminal.spelling, terminal.number_in_program = ANY_TEXT, self.terminals.size
        self.terminals.push(terminal)
        return self.terminals.size - 1

    cdef SymbolId copy_terminal(self, const Terminal* model) except -1:
        cdef SymbolId terminal = self.add_terminal(model.pattern, model.first_state, model.end_rule)
        self.terminals[terminal].tokens, self.terminals[terminal].role = model.tokens, model.role
        self.terminals[terminal].is_named_token = model.is_named_token
        return terminal

    cdef int load(self, rules, int start, ignored, dict special) except -1:
        """Stores and analyses the rules, and adds the goal and an ignored copy of each terminal in `ignored`. The
        arguments number their symbols as an `ir.Program` does: rule i is i, and terminal i is ~i."""
        cdef Vec[DotId] alternatives
        cdef int first, declared = self.terminals.size
        cdef Terminal copy
        for symbol in ignored:
            if not 0 <= ~symbol < declared:
                raise ArgumentError(f"the ignored symbol {symbol} is no terminal")
            copy = self.terminals[~symbol]
            copy.ignored = True
            self.terminals.push(copy)
        cdef SymbolId rule = self.terminals.size
        self.goal = rule + <int>len(rules)
        self.symbol_count = self.goal + 1
        self.special = {}
        for index, definition in special.items():
            if isinstance(definition, ir.Counted):
                self.counted = self.counted or CountedRules()
                item = self._renumbered(definition.item, declared)
                self.counted.add(rule + index, item, count_of(definition.least), count_of(definition.most))
            else:
                self.special[rule + index] = definition
        for bodies in rules:
            first = alternatives.size
            for body in bodies:
                alternatives.push(self.symbol_at.size)
                for symbol in body:
                    self._push_dot(self._renumbered(symbol, declared), rule)
                self._push_dot(END, rule)
            if special and rule in self.special:
                self._add_special(rule, self.special[rule], alternatives.view().skip(first))
            rule += 1
        self.goal_dot = self.symbol_at.size
        alternatives.push(self.goal_dot)
        self._push_dot(self._renumbered(start, declared), self.goal)
        self._push_dot(END, self.goal)
        with nogil:
            self._analyse(&alternatives)
        return 0

    cdef int _add_special(self, SymbolId rule, definition, Span[DotId] alternatives) except -1:
        cdef Examples examples
        cdef bytes encoded
        cdef int i
        if isinstance(definition, ir.MemberSet):
            if self.set_rules is None:
                self.set_rules = SetRules(self.regexes.work)
            self._push_dot(END, rule)
            return self.set_rules.add(rule, definition, alternatives, self.symbol_at.size - 1)
        examples.count, examples.are_names = len(definition.texts), definition.are_names
        examples.needed = examples.count - definition.spare
        examples.texts = <Span[uint8_t]*>self.arena.take(examples.count * sizeof(Span[uint8_t]))
        for i in range(examples.count):
            encoded = definition.texts[i].encode()
            examples.texts[i] = span(<uint8_t*><char*>encoded, len(encoded))
            examples.texts[i].data = copy_into(&self.arena, examples.texts[i])
        return self.examples.put(rule, examples)

    cdef SymbolId _renumbered(self, int symbol, int declared) except -1:
        if not -declared <= symbol < self.goal - self.terminals.size:
            raise ArgumentError(f"the symbol {symbol} is not defined")
        return ~symbol if symbol < 0 else self.terminals.size + symbol

    cdef inline int _push_dot(self, SymbolId symbol, SymbolId rule) except -1 nogil:
        self.rule_at.push(rule)
        return self.symbol_at.push(symbol)

    cdef int _analyse(self, Vec[DotId]* alternatives) except -1 nogil:
        cdef SymbolId terminal
        cdef StateId state
        self.nullable.pad(self.symbol_count, False)
        self.productive.pad(self.symbol_count, False)
        self.first_bytes.pad(self.symbol_count, no_bytes())
        for terminal in range(self.terminals.size):
            state = self.terminals[terminal].first_state
            if is_alive(self.regexes, state):
                self.productive[terminal], self.nullable[terminal] = True, self.regexes.nullable(state)
                if self.terminals[terminal].end_rule == TOKENS:
                    add_byte(&self.first_bytes[terminal], NAMED_TOKEN)
                else:
                    self.first_bytes[terminal] = first_bytes_of(self.regexes, state)[0]
                if self.required_separators is not None and not self.terminals[terminal].in_part:
                    add_bytes(&self.first_bytes[terminal], &self.required_separators.first_bytes)
                if self.terminals[terminal].ignored:
                    self.ignored.push(terminal)
        self._index(alternatives.view())
        self._spread(alternatives.view(), self.productive.data)
        self._spread(alternatives.view(), self.nullable.data)
        if self._prune(alternatives):
            self._index(alternatives.view())
        self._spread_first_bytes()
        if self.counted is not None:
            self.counted.finish_analysis(self)
        return self.set_rules.finish_analysis(self) if self.set_rules is not None else 0

    cdef int _index(self, Span[DotId] alternatives) except -1 nogil:
        cdef Vec[SymbolDot] by_rule, uses
        cdef DotId dot
        for dot in alternatives:
            by_rule.push(SymbolDot(self.rule_at[dot], dot))
            while self.symbol_at[dot] != END:
                uses.push(SymbolDot(self.symbol_at[dot], dot))
                dot += 1
        group_dots(by_rule.view(), self.symbol_count, &self.alternatives)
        return group_dots(uses.view(), self.symbol_count, &self.uses)

    cdef int _spread(self, Span[DotId] alternatives, uint8_t* is_true) except -1 nogil:
        """Spreads a property from the terminals to the rules. `is_true` is the array `nullable` or `productive`.

        A rule gets the property if all the symbols of one of its alternatives have it. A member set is the exception:
        it is never marked nullable, and `SetRules.is_productive` decides whether it is productive.
        """
        # The dots from which the loop has yet to scan on. `is_true` holds for every symbol before them in their
        # alternative.
        cdef Vec[DotId] todo
        cdef Vec[SymbolId] changed_sets
        # Indexed by dot: whether a scan has ever stopped there, either at END or at a symbol for which `is_true` did
        # not hold yet. When `is_true` is set for that symbol, the dot goes back on `todo`.
        cdef Vec[uint8_t] is_waiting
        cdef SymbolId rule
        cdef DotId dot
        is_waiting.pad(self.symbol_at.size, False)
        todo.extend(alternatives)
        while todo.size or changed_sets.size:
            if todo.size:
                dot = todo.pop()
                while self.symbol_at[dot] != END and is_true[self.symbol_at[dot]]:
                    dot += 1
                is_waiting[dot], rule = True, self.rule_at[dot]
                if self.symbol_at[dot] != END or is_true[rule]:
                    continue
                if self.set_of(rule) != UNKNOWN:
                    if is_true == self.productive.data and (changed_sets.size == 0 or changed_sets.last() != rule):
                        changed_sets.push(rule)
                    continue
            else:
                rule = changed_sets.pop()
                if is_true[rule] or not self.set_rules.is_productive(self, self.set_of(rule)):
                    continue
            is_true[rule] = True
            for dot in dots_of(&self.uses, rule):
                if is_waiting[dot]:
                    todo.push(dot)
        return 0

    cdef int _prune(self, Vec[DotId]* alternatives) except -1 nogil:
        """Reduces `alternatives`, a list of first dots, to the productive alternatives that the goal reaches through
        productive alternatives. Returns whether the list became shorter."""
        cdef Vec[SymbolId] todo
        # Indexed by symbol: whether the search from the goal has met the symbol in a productive alternative.
        cdef Vec[uint8_t] is_reached
        cdef SymbolId symbol, rule
        cdef DotId first, stop
        cdef int before = alternatives.size
        is_reached.pad(self.symbol_count, False)
        todo.push(self.goal)
        alternatives.clear()
        while todo.size:
            rule = todo.pop()
            for first in dots_of(&self.alternatives, rule):
                stop = first
                while self.symbol_at[stop] != END and self.productive[self.symbol_at[stop]]:
                    stop += 1
                if self.symbol_at[stop] != END:
                    continue
                alternatives.push(first)
                for symbol in self.symbol_at.view().between(first, stop):
                    if not is_reached[symbol]:
                        is_reached[symbol] = True
                        todo.push(symbol)
        return alternatives.size < before

    cdef int _spread_first_bytes(self) except -1 nogil:
        cdef Vec[SymbolId] todo
        cdef Vec[uint8_t] is_corner  # for each dot, whether only nullable symbols precede it in its alternative
        cdef SymbolId symbol, rule
        cdef DotId dot
        is_corner.pad(self.symbol_at.size, False)
        for dot in self.alternatives.dots.view():
            is_corner[dot] = True
            while self.can_skip(dot):
                dot += 1
                is_corner[dot] = True
        for symbol in range(self.terminals.size):
            todo.push(symbol)
        while todo.size:
            symbol = todo.pop()
            for dot in dots_of(&self.uses, symbol):
                rule = self.rule_at[dot]
                if is_corner[dot] and has_byte_outside(&self.first_bytes[symbol], &self.first_bytes[rule]):
                    add_bytes(&self.first_bytes[rule], &self.first_bytes[symbol])
                    todo.push(rule)
        return 0
